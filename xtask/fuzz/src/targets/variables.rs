//! An input is a value, a line break, and a text with variables. The whole is also an `envFile`.
//!
//! A value is never expanded again, and a caller's cannot choose a URL's host. The caller's
//! variables that a text uses can be found without expanding it.

use std::path::Path;

use reqwest::Url;
use tempfile::TempDir;
use toolnexus_core::{Context, literal};
use toolnexus_io::expander::Expander;
use toolnexus_io::secrets::Secrets;
use toolnexus_io::template::{CallerVariable, Place};
use toolnexus_io::variables::Variables;

use super::write;

/// It stands in for the value, and has nothing to expand.
const MARK: &str = "\u{E000}\u{E001}";

pub(super) fn check(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let (value, text) = input.split_once('\n').unwrap_or(("$A", &input));
    // The one file that a variable may read is ours.
    if text.replace("{file:value}", "").contains("file:") || input.contains(MARK) {
        return;
    }
    // A template marks its places with random text between NULs, which libFuzzer can learn by
    // watching comparisons.
    if input.contains('\0') {
        return;
    }
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    let marked = expand(text, MARK, folder).map(|it| it.replace(MARK, value));
    assert_eq!(expand(text, value, folder), marked, "{text:?}");

    let (variables, secrets) = (variables("word", folder), &mut Secrets::default());
    assert_eq!(variables.expand(&literal(text), secrets).unwrap(), text);
    if let Ok(template) = variables.template(text, secrets) {
        let is_for_callers = !CallerVariable::all_in(text).is_empty();
        assert_eq!(template.fixed().is_none(), is_for_callers, "{text:?}");
        let origin = |value: &str| {
            let url = template.fill(&caller(value), Place::Url, None).ok()?;
            let url = Url::parse(&url).ok()?;
            url.scheme().starts_with("http").then(|| url.origin())
        };
        if let (Some(one), Some(other)) = (origin("1"), origin(&format!("2{value}"))) {
            assert!(one == other || !one.is_tuple(), "{text:?}");
        }
    }

    write(&folder.join("env"), &*input);
    drop(Expander::new(&variables).env_file("env"));
    if !value.contains(['\'', '\r']) && !value.to_lowercase().contains("${caller:") {
        write(&folder.join("env"), format!("A='{value}'\n"));
        let read = Expander::new(&variables).env_file("env");
        assert_eq!(read.unwrap()["A"], value);
    }
}

/// Expands `text`, where each kind of variable has `value`.
fn expand(text: &str, value: &str, folder: &Path) -> Option<String> {
    // Whether a `$` starts a word depends on the character before it, which must not differ.
    let value = format!("<{value}>");
    let template = variables(&value, folder).template(text, &mut Secrets::default());
    template.ok()?.fill(&caller(&value), Place::Text, None).ok()
}

fn variables(value: &str, folder: &Path) -> Variables {
    write(&folder.join("value"), value);
    let given = [("A", value), ("EMPTY", "")];
    Variables {
        folder: folder.to_owned(),
        given: given.map(|(name, it)| (name.into(), it.into())).into(),
        inputs: [("id".into(), value.into())].into(),
        ..Variables::default()
    }
}

fn caller(value: &str) -> Context {
    Context::new().with_variable("V", value)
}
