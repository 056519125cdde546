use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::{python, python_types, r, read};

const SAMPLES: [(&str, &str); 3] = [
    ("tool-a.R", r::SAMPLE),
    ("tool-a.py", python::SAMPLE),
    ("tool-b.py", python_types::SAMPLE),
];

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    for (name, text) in SAMPLES {
        let (clean, marked) = (read(name, text).await, format!("\u{FEFF}{text}"));
        assert_eq!(read(name, marked.replace('\n', "\r\n")).await, clean);
        assert_eq!(read(name, text.replace('\n', "\r")).await, clean);
        assert_eq!(
            read(name, text.replace('\n', "  \n").trim_end()).await,
            clean
        );
        assert_eq!(
            read(
                name,
                Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes))
            )
            .await,
            clean
        );
    }
}

#[tokio::test]
async fn any_kind_of_space_in_the_documentation_reads_as_a_space() {
    let r =
        "#'~Adds.\n#'~@param~x~enum(a~|~b)~An~addend.\n#'~@keywords~mcpr_tool\nf <- function(x) x";
    let python = "def f(x):\n  '''Adds.~@tool\n\n  Args:~\n  ~~x~({'a',~'b'}):~An~addend.\n  '''";
    for (name, text) in [("tool-a.R", r), ("tool-a.py", python)] {
        let clean = read(name, text.replace('~', " ")).await;
        let x = &clean.0[0]["inputSchema"]["properties"]["x"];
        assert_eq!(
            (&x["enum"], &x["description"]),
            (&json!(["a", "b"]), &json!("An addend."))
        );
        for space in ["\u{A0}", "\u{202F}", "\u{2009}", "\u{3000}", "\u{200B}"] {
            assert_eq!(
                read(name, text.replace('~', space)).await,
                clean,
                "{name} {space:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_file_that_is_not_utf8_or_is_too_large_is_skipped_with_the_reason() {
    assert_eq!(
        read("tool-a.R", b"1\n# caf\xE9\n").await.1,
        ["0: line 2 is not UTF-8; save the file as UTF-8"]
    );
    assert_eq!(
        read("tool-a.R", "#".repeat((1 << 20) + 1)).await.1,
        ["0: it is larger than the limit of 1 MiB"]
    );
}

#[tokio::test]
async fn deep_nesting_is_an_unknown_type() {
    let r = format!(
        "#' @param x {}int{}\n#' @keywords mcpr_tool\nf <- function(x) x",
        "object{a: ".repeat(20_000),
        "}".repeat(20_000)
    );
    let python = format!(
        "def f(x: {}int{}):\n  '@tool'",
        "list[".repeat(20_000),
        "]".repeat(20_000)
    );
    for (name, text) in [("tool-a.R", r), ("tool-a.py", python)] {
        let (tools, notices) = read(name, text).await;
        assert_eq!((&tools[0]["name"], notices.len()), (&json!("f"), 1));
        assert!(notices[0].contains("unknown type") && notices[0].len() < 500);
    }
}

fn piece() -> impl Strategy<Value = String> {
    let known = [
        "#' @param ",
        "#' @keywords mcpr_tool\n",
        "@tool",
        "\n",
        "    ",
        "\"\"\"",
        "enum(",
        "object{",
        "list[",
        "Args:\n",
        "---\n",
        ":param ",
        "é",
        "\u{3000}",
        "...",
    ];
    prop_oneof![
        proptest::sample::select(known.to_vec()).prop_map(str::to_owned),
        "[ -~]{0,3}"
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_gives_valid_tools_or_notices(edits in prop::collection::vec((any::<prop::sample::Index>(), 0..6_usize, piece()), 1..8)) {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        for (name, text) in SAMPLES {
            let mut chars = Vec::from_iter(text.chars());
            for (place, length, piece) in &edits {
                let at = place.index(chars.len());
                chars.splice(at..chars.len().min(at + length), piece.chars());
            }
            // A panic in the scan would be an error here.
            let (tools, _) = runtime.block_on(read(name, String::from_iter(chars)));
            for tool in tools.as_array().unwrap() {
                prop_assert!(toolnexus_core::name::is_valid(tool["name"].as_str().unwrap()) && tool["inputSchema"]["type"] == "object");
            }
        }
    }
}

#[tokio::test]
async fn a_parameter_that_is_named_twice_is_listed_once_with_a_warning() {
    for (name, text) in [
        (
            "tool-a.R",
            "#' @keywords mcpr_tool\nf <- function(a, b, a) a\n",
        ),
        ("tool-a.py", "\ndef f(a, b, a):\n    '@tool'\n"),
    ] {
        let (tools, notices) = read(name, text).await;
        assert_eq!(tools[0]["inputSchema"]["required"], json!(["a", "b"]));
        assert_eq!(notices, ["2: `f` has the parameter `a` twice"]);
    }
}
