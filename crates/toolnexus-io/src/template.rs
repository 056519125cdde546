//! Text in which only `${caller:NAME}` is left to expand.
//!
//! A caller's value is put in last, when it is known where the text goes. So it is never expanded
//! again, and it is made safe for that place even if it got there through another variable.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use toolnexus_core::Context;

use crate::fields::Problem;
use crate::secrets::Secrets;

const OPEN: &str = "${caller:";
const MAX_VALUE: usize = 64 << 10;

/// It stands on both sides of each placeholder. It is random, so that no text can pose as one.
static DELIMITER: LazyLock<String> =
    LazyLock::new(|| format!("\0{:016x}\0", RandomState::new().hash_one(())));

/// A text whose variables are expanded, but for those of the caller.
#[derive(Clone)]
#[expect(missing_debug_implementations, reason = "it may hold secrets")]
pub struct Template(pub(crate) String);

/// Where a text goes, which decides what a caller's value may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// One argument, variable or header, which the value cannot get out of.
    Text,
    /// The value is percent-encoded, and cannot be a part of the host.
    Url,
    /// The value is one name, unless it is the folder at which the path starts.
    Path,
}

/// One `${caller:NAME}` in a config.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallerVariable {
    /// The name after `caller:`.
    pub name: String,
    /// Whether it has no default.
    pub is_required: bool,
}

impl CallerVariable {
    /// Finds them in a text as it is written. It reads no file, and no other variable need be set.
    pub fn all_in(text: &str) -> Vec<Self> {
        let read = |at: usize| {
            let (inner, _) = text[at + OPEN.len()..].split_once('}')?;
            let (name, default) = split_default(inner);
            Some(Self {
                name: name.trim().to_owned(),
                is_required: default.is_none(),
            })
        };
        starts(text).into_iter().filter_map(read).collect()
    }

    /// Returns the caller's value. An empty one counts as none.
    pub fn value<'a>(&self, caller: &'a Context) -> Option<&'a str> {
        caller.variable(&self.name).filter(|it| !it.is_empty())
    }

    /// Says that a caller lacks it.
    pub fn missing(&self) -> Problem {
        format!("this caller has no value for `{OPEN}{}}}`", self.name)
    }
}

impl Template {
    /// Returns the text, if it is the same for every caller.
    pub fn fixed(&self) -> Option<&str> {
        Some(self.0.as_str()).filter(|text| !text.contains(&*DELIMITER))
    }

    /// Puts in the caller's values, and adds each to `secrets`.
    pub fn fill(
        &self,
        caller: &Context,
        place: Place,
        mut secrets: Option<&mut Secrets>,
    ) -> Result<String, Problem> {
        let pieces = Vec::from_iter(self.0.split(&*DELIMITER));
        if place == Place::Url && pieces.len() > 1 {
            let outline = Vec::from_iter(pieces.iter().step_by(2).copied());
            check_host(&outline.join("${caller:_}"))?;
        }
        let mut text = pieces[0].to_owned();
        for pair in pieces[1..].chunks_exact(2) {
            let ((name, default), after) = (split_default(pair[0]), pair[1]);
            let variable = CallerVariable {
                name: name.to_owned(),
                is_required: default.is_none(),
            };
            let Some(value) = variable.value(caller) else {
                text.extend([default.ok_or_else(|| variable.missing())?, after]);
                continue;
            };
            let is_folder = text.is_empty()
                && (after.starts_with(['/', '\\']) || after.is_empty() && pieces.len() == 3);
            let written = write(value, place, is_folder)
                .map_err(|fault| format!("this caller's `{OPEN}{name}}}` {fault}"))?;
            if let Some(secrets) = &mut secrets {
                for spelling in [value, &written] {
                    secrets.add(&format!("caller:{name}"), spelling);
                }
            }
            text.extend([written.as_str(), after]);
        }
        Ok(text)
    }
}

/// Refuses a URL in which a caller's value could choose the scheme, the host or the port.
pub fn check_host(url: &str) -> Result<(), Problem> {
    // A URL's parser ignores these, wherever they are.
    let url = url.replace(['\t', '\r', '\n'], "");
    let (scheme, rest) = url.split_once("://").unwrap_or(("", &url));
    // A URL's parser skips any further slashes before the host.
    let rest = rest.trim_start_matches(['/', '\\']);
    let authority = rest.split(['/', '\\', '?', '#']).next().unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default();
    let has_no_host = host.is_empty() || host.ends_with(':');
    match is_in(scheme) || is_in(host) || has_no_host && is_in(rest) {
        true => Err(format!(
            "`{OPEN}…}}` can stand in the path or the query, and cannot choose the host"
        )),
        false => Ok(()),
    }
}

/// Whether a text, as it is written, has a `${caller:` that is not escaped.
pub fn is_in(text: &str) -> bool {
    !starts(text).is_empty()
}

pub(crate) fn is_at_start(text: &str) -> bool {
    // `${CALLER:-x}` is an environment variable with a default.
    let parts = text.split_at_checked(OPEN.len());
    parts.is_some_and(|(start, rest)| start.eq_ignore_ascii_case(OPEN) && !rest.starts_with('-'))
}

pub(crate) fn placeholder(name: &str, default: Option<&str>) -> String {
    let default = default.map(|it| format!(":-{it}")).unwrap_or_default();
    format!("{0}{name}{default}{0}", *DELIMITER)
}

/// Whether a `$` that follows `text` starts a word.
pub(crate) fn is_before_word(text: &str) -> bool {
    !text.ends_with(|c: char| c.is_alphanumeric() || c == '$')
}

fn starts(text: &str) -> Vec<usize> {
    let is_escaped = |at: usize| text[..at].strip_suffix('$').is_some_and(is_before_word);
    let dollars = text.match_indices('$').map(|(at, _)| at);
    Vec::from_iter(dollars.filter(|&at| is_at_start(&text[at..]) && !is_escaped(at)))
}

fn split_default(inner: &str) -> (&str, Option<&str>) {
    let split = inner.split_once(":-");
    split.map_or((inner, None), |(name, default)| (name, Some(default)))
}

fn write(value: &str, place: Place, is_folder: bool) -> Result<String, &'static str> {
    let is_dots = [".", ".."].contains(&value);
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    match place {
        _ if value.len() > MAX_VALUE => Err("is longer than the limit of 64 KiB"),
        Place::Url if is_dots => Err("would lead to another path"),
        Place::Url => Ok(value.bytes().map(escape).collect()),
        Place::Path if !is_folder && (is_dots || value.contains(['/', '\\'])) => {
            Err("would lead to another folder")
        }
        Place::Path | Place::Text => Ok(value.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::variables::Variables;

    fn fill(text: &str, value: &str, place: Place) -> Result<String, Problem> {
        let template = Variables::default().template(text, &mut Secrets::default())?;
        template.fill(&Context::new().with_variable("V", value), place, None)
    }

    #[test]
    fn a_value_stays_text_in_its_place() {
        use Place::{Path, Text, Url};
        for (text, value, place, expected) in [
            ("a ${caller:V}", "${HOME} $PATH", Text, "a ${HOME} $PATH"),
            ("${Caller: V }${caller:V}", "x", Text, "xx"),
            ("${caller:V:-d} ${caller:PATH:-e}", "", Text, "d e"),
            ("$${caller:V} a$${caller:V}", "x", Text, "${caller:V} a$x"),
            (
                "http://h/${caller:V}",
                "a/é?#",
                Url,
                "http://h/a%2F%C3%A9%3F%23",
            ),
            ("http://u:${caller:V}@h", "@e/", Url, "http://u:%40e%2F@h"),
            (
                "http://h?k=${caller:V}",
                "a&b=c",
                Url,
                "http://h?k=a%26b%3Dc",
            ),
            ("${caller:V}/work", "/home/ada", Path, "/home/ada/work"),
            ("keys/${caller:V}.env", "ada", Path, "keys/ada.env"),
        ] {
            assert_eq!(fill(text, value, place).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn what_cannot_stay_text_is_refused() {
        use Place::{Path, Text, Url};
        for (text, value, place, why) in [
            ("${caller:PATH}", "x", Text, "no value for `${caller:PATH}`"),
            ("${caller:V", "x", Text, "is not closed"),
            ("${caller:a b}", "x", Text, "needs a name"),
            (
                "${UNSET_:-${caller:V}}",
                "x",
                Text,
                "inside another variable",
            ),
            ("${caller:V}", &"x".repeat(MAX_VALUE + 1), Text, "64 KiB"),
            ("${caller:V}", "http://e", Url, "cannot choose the host"),
            ("http://h${caller:V}/", ".e", Url, "cannot choose the host"),
            ("http://h:${caller:V}/", "1", Url, "cannot choose the host"),
            ("http:///${caller:V}", "e", Url, "cannot choose the host"),
            ("http://\t/${caller:V}", "e", Url, "cannot choose the host"),
            ("http:\n/${caller:V}", "e", Url, "cannot choose the host"),
            ("http:/${caller:V}", "e", Url, "cannot choose the host"),
            ("http://h/a/${caller:V}/b", "..", Url, "another path"),
            ("keys/${caller:V}.env", "../bob", Path, "another folder"),
            ("${caller:V}.env", "/etc/x", Path, "another folder"),
        ] {
            let problem = fill(text, value, place).unwrap_err();
            assert!(problem.contains(why), "{text}: {problem}");
        }
    }

    #[test]
    fn finding_and_expanding_agree_on_what_is_a_callers_variable() {
        let given = [("WORD", "a"), ("DIR", "a/"), ("CALLER", "")];
        let variables = Variables {
            given: given.map(|(name, it)| (name.into(), it.into())).into(),
            ..Variables::default()
        };
        for (text, expected) in [
            ("${CALLER:-d}", "d"),
            ("${WORD}$${caller:V}", "a${caller:V}"),
            ("$DIR$${caller:V}", "a/$x"),
        ] {
            let template = variables.template(text, &mut Secrets::default()).unwrap();
            assert_eq!(template.fixed().is_none(), is_in(text), "{text}");
            let filled = template.fill(&Context::new().with_variable("V", "x"), Place::Text, None);
            assert_eq!(filled.as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn variables_are_found_without_expanding() {
        let found = CallerVariable::all_in("${UNSET_} ${caller:A} $${caller:B} ${CALLER:C:-}");
        let found = Vec::from_iter(found.iter().map(|it| (&*it.name, it.is_required)));
        assert_eq!(found, [("A", true), ("C", false)]);
    }
}
