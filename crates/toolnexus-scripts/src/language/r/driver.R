# Makes one call. The script gets the global environment to itself, as under Rscript.
local(envir = new.env(parent = baseenv()), {
  folder <- commandArgs(trailingOnly = TRUE)[[1]]
  # A container often has no locale, and R then writes <U+00E9> for an accented letter.
  if (!l10n_info()[["UTF-8"]]) suppressWarnings(Sys.setlocale("LC_CTYPE", "C.UTF-8"))

  write <- function(text, name) {
    writeLines(enc2utf8(as.character(text)), file.path(folder, name), useBytes = TRUE)
  }

  # jsonlite would read the strings "NA", "NaN" and "Inf" as missing or special values. Add a
  # unique prefix to them before parsing, and remove it afterwards.
  read_request <- function() {
    mark <- basename(folder)
    json <- readLines(file.path(folder, "request.json"), encoding = "UTF-8", warn = FALSE)
    json <- gsub('(?<=[[,:])"(NA|NaN|-?Inf)"(?=[],}])', paste0('"', mark, '\\1"'), json, perl = TRUE)
    unmark <- function(value) if (is.character(value)) sub(paste0("^", mark), "", value) else value
    rapply(jsonlite::parse_json(json, simplifyVector = TRUE), unmark, how = "replace")
  }

  # Converts a value so that it keeps what jsonlite would drop: names, labels, time zones, units, NaN and Inf.
  to_jsonable <- function(value) {
    is_special <- is.double(value) && any(is.nan(value) | is.infinite(value))
    if (is.data.frame(value)) {
      value[] <- lapply(value, function(column) if (is.null(dim(column))) to_jsonable(unname(column)) else column)
      value
    } else if (inherits(value, "POSIXt")) {
      to_jsonable(format(value, "%Y-%m-%dT%H:%M:%S%z"))
    } else if (inherits(value, "difftime")) {
      to_jsonable(ifelse(is.na(value), NA, paste(unclass(value), units(value))))
    } else if (length(dim(value)) > 1 && (is_special || !is.null(dimnames(value)))) {
      lapply(asplit(unclass(value), 1), to_jsonable)
    } else if (is.list(value)) {
      lapply(unclass(value), to_jsonable)
    } else if (is.atomic(value) && (!is.null(names(value)) || is_special && length(value) > 1)) {
      lapply(value, to_jsonable)
    } else if (is_special) {
      as.character(value)
    } else {
      value
    }
  }

  call <- function() {
    if (!requireNamespace("jsonlite", quietly = TRUE)) {
      stop('R tools need the package jsonlite: run install.packages("jsonlite")')
    }
    request <- read_request()
    eval(parse(text = request$source, keep.source = FALSE, encoding = "UTF-8"), globalenv())
    tool <- get(request[["function"]], globalenv(), mode = "function", inherits = FALSE)
    value <- to_jsonable(do.call(tool, as.list(request$arguments), quote = TRUE))
    # A single NA would be written as null, which means that the function returned nothing.
    if (is.atomic(value) && length(value) == 1 && is.na(value)) value <- "NA"
    jsonlite::toJSON(value, auto_unbox = TRUE, digits = NA, null = "null", na = "null", force = TRUE)
  }

  # Report the last warning too: it often has the cause of an error like "cannot open the connection".
  warned <- NULL
  remember <- function(warning) warned <<- paste("Warning:", conditionMessage(warning))
  tryCatch(
    write(withCallingHandlers(call(), warning = remember), "value.json"),
    error = function(error) write(c(conditionMessage(error), warned), "error.txt")
  )
})
