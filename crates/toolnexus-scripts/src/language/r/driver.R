# Makes one call. The script gets the global environment to itself, as under Rscript.
local(envir = new.env(parent = baseenv()), {
  folder <- commandArgs(trailingOnly = TRUE)[[1]]
  # A container often has no locale, and R then writes <U+00E9> for an accented letter.
  if (!l10n_info()[["UTF-8"]]) suppressWarnings(Sys.setlocale("LC_CTYPE", "C.UTF-8"))

  write <- function(text, name) {
    writeLines(enc2utf8(as.character(text)), file.path(folder, name), useBytes = TRUE)
  }

  # jsonlite would drop the names of a vector, such as those of summary().
  named <- function(value) {
    if (is.data.frame(value) || inherits(value, "POSIXlt")) {
      value
    } else if (is.list(value)) {
      lapply(value, named)
    } else if (is.atomic(value) && !is.null(names(value))) {
      as.list(value)
    } else {
      value
    }
  }

  call <- function() {
    if (!requireNamespace("jsonlite", quietly = TRUE)) {
      stop('R tools need the package jsonlite: run install.packages("jsonlite")')
    }
    request <- jsonlite::read_json(file.path(folder, "request.json"), simplifyVector = TRUE)
    eval(parse(text = request$source, keep.source = FALSE, encoding = "UTF-8"), globalenv())
    tool <- get(request[["function"]], globalenv(), mode = "function", inherits = FALSE)
    value <- do.call(tool, as.list(request$arguments), quote = TRUE)
    jsonlite::toJSON(named(value), auto_unbox = TRUE, digits = NA, null = "null", force = TRUE)
  }

  tryCatch(write(call(), "value.json"), error = function(error) write(conditionMessage(error), "error.txt"))
})
