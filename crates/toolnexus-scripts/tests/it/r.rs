use serde_json::json;

use crate::read;

pub(crate) const SAMPLE: &str = r#"library(stats)

helper <- function(x) x  # Not a tool.

#' Add numbers
#'
#' @description Adds two numbers,
#'   for ada@@example.com.
#' @param x,y numeric An
#'   addend.
#' @param na.rm logical Whether to drop what's missing.
#' @keywords internal mcpr_tool
#' @export

# A plain comment does not end the block.
add.up = function(x,
                  y = c(1, 2),  # ) a trap
                  na.rm = FALSE, label = "a, b)") {
  x + y
}
"#;

#[tokio::test]
async fn a_block_becomes_a_description_and_a_schema() {
    let (tools, notices) = read("tool-add.R", SAMPLE).await;
    let properties = json!({
        "x": {"type": "number", "description": "An addend."},
        "y": {"type": "number", "description": "An addend."},
        "na.rm": {"type": "boolean", "description": "Whether to drop what's missing.", "default": false},
        "label": {"default": "a, b)"},
    });
    let schema = json!({"type": "object", "properties": properties, "required": ["x"], "additionalProperties": false});
    assert_eq!(
        tools,
        json!([{"name": "add_up", "description": "Adds two numbers,\nfor ada@example.com.", "inputSchema": schema}])
    );
    assert_eq!(notices, [""; 0]);
}

#[tokio::test]
async fn the_title_stands_in_for_a_missing_description() {
    for title in ["#' Says hello", "##' @title Says hello"] {
        let (tools, _) = read(
            "tool-a.R",
            format!("{title}\n#' @keywords mcpr_tool\n`hello` <- \\() 1"),
        )
        .await;
        assert_eq!(
            (&tools[0]["name"], &tools[0]["description"]),
            (&json!("hello"), &json!("Says hello"))
        );
    }
}

#[tokio::test]
async fn every_type_has_its_schema() {
    let inner =
        json!({"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]});
    let fields = json!({"name": {"type": "string"}, "mode": {"type": "string", "enum": ["a", "b"]}, "inner": inner});
    for (written, schema) in [
        (
            &["character", "string", "String"][..],
            json!({"type": "string"}),
        ),
        (
            &["numeric", "number", "numeric."],
            json!({"type": "number"}),
        ),
        (&["integer", "int"], json!({"type": "integer"})),
        (&["logical", "boolean", "bool"], json!({"type": "boolean"})),
        (&["array", "json_array"], json!({"type": "array"})),
        (
            &["object", "list", "named_list", "json_object"],
            json!({"type": "object"}),
        ),
        (
            &["enum(fast|Very slow)", "enum('fast' | \"Very slow\")"],
            json!({"type": "string", "enum": ["fast", "Very slow"]}),
        ),
        (
            &["object{name: string, mode?: enum(a|b),\n#'   inner: object{on: bool},}"],
            json!({"type": "object", "properties": fields, "required": ["name", "inner"]}),
        ),
    ] {
        for written in written {
            let (tools, notices) = read(
                "tool-a.R",
                format!(
                    "#' @param x {written} It's this.\n#' @keywords mcpr_tool\nf <- function(x) x"
                ),
            )
            .await;
            let mut expected = schema.clone();
            expected["description"] = "It's this.".into();
            assert_eq!(
                (&tools[0]["inputSchema"]["properties"]["x"], notices.len()),
                (&expected, 0),
                "{written}"
            );
        }
    }
}

#[tokio::test]
async fn an_unknown_type_is_reported_with_its_line_and_takes_any_value() {
    let (tools, notices) = read("tool-a.R", "#' F\n#' @param x tibble The rows.\n#' @param z int Gone.\n#' @keywords mcpr_tool\nf <- function(x) x").await;
    assert_eq!(
        tools[0]["inputSchema"]["properties"],
        json!({"x": {"description": "tibble The rows."}})
    );
    assert!(
        notices[0].starts_with("2: `x` has the unknown type `tibble`"),
        "{notices:?}"
    );
    assert_eq!(notices[1..], ["3: `f` has no parameter `z`"]);
}

#[tokio::test]
async fn dots_take_what_is_documented_and_anything_else() {
    let (tools, notices) = read("tool-a.R", "#' @param ... More.\n#' @param a, b string Optional.\n#' @keywords mcpr_tool\nf <- function(...) 1").await;
    let optional = json!({"type": "string", "description": "Optional."});
    assert_eq!(
        tools[0]["inputSchema"],
        json!({"type": "object", "properties": {"a": optional, "b": optional}, "required": [], "additionalProperties": true})
    );
    assert_eq!(notices, [""; 0]);
}

#[tokio::test]
async fn a_tag_counts_only_in_a_block_over_a_function() {
    let source = "text <- \"\n#' @keywords mcpr_tool\nf <- function() 1\n\"\n# @keywords mcpr_tool\ng <- function() 1\n#' @keywords mcpr_tool\nh <- 3\n#' @keywords mcpr_tool\n";
    let (tools, notices) = read("tool-a.R", source).await;
    assert_eq!(tools, json!([]));
    assert_eq!(
        notices,
        [
            "7: no `name <- function(…)` follows this block",
            "9: no `name <- function(…)` follows this block"
        ]
    );
}

#[tokio::test]
async fn a_syntax_error_is_reported_with_its_line() {
    let (_, notices) = read(
        "tool-a.R",
        "#' @keywords mcpr_tool\nf <- function() 1\n\ng <- function(a b) 1\n",
    )
    .await;
    assert!(
        notices[0].starts_with("4: this does not read as R"),
        "{notices:?}"
    );
}

#[tokio::test]
async fn prose_that_starts_with_the_name_of_a_type_stays_whole() {
    let block = "#' @param n Number of rows\n#' @param l List of names\n#' @param v numeric vector.\n#' @keywords mcpr_tool";
    let (tools, _) = read("tool-a.R", format!("{block}\nf <- function(n, l, v) 1")).await;
    let number = json!({"type": "number"});
    assert_eq!(
        tools[0]["inputSchema"]["properties"],
        json!({
            "n": {"type": "number", "description": "Number of rows"},
            "l": {"description": "List of names"},
            "v": {"anyOf": [number, {"type": "array", "items": number}], "description": "numeric vector."},
        })
    );
}

#[tokio::test]
async fn a_scan_that_finds_nothing_says_what_it_looks_for() {
    let (_, notices) = read("tool-a.R", "#' @keyword mcpr_tool\nf <- function() 1").await;
    assert!(notices[0].contains("needs `@keywords mcpr_tool`"));
}
