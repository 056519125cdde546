//! Rewrites a text of a client's config so that it means the same in ours.
//!
//! Our config expands the variables of every client, and each client only its own. So a text is
//! split by the rules of its client, and what was plain text there is escaped.

use std::collections::BTreeMap;

use toolnexus_core::literal;
use toolnexus_io::fields::Problem;
use toolnexus_io::secrets::Secrets;
use toolnexus_io::variables::Variables;

/// One way to write a variable.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Syntax {
    /// `$NAME`
    Bare,
    /// `${NAME}` and `${NAME:-default}`
    Braced,
    /// `${workspaceFolder}`, `${userHome}` and the like
    Editor,
    /// `${env:NAME}`
    Env,
    /// `$$NAME` and `${literal:HEX}`, which stand for text
    Escapes,
    /// `${file:path}`
    File,
    /// `${input:id}`
    Input,
    /// `{env:NAME}` and `{file:path}`
    Opencode,
}

impl Syntax {
    /// What our own config reads.
    pub(crate) const ALL: &[Self] = &[
        Self::Bare,
        Self::Braced,
        Self::Editor,
        Self::Env,
        Self::Escapes,
        Self::File,
        Self::Input,
        Self::Opencode,
    ];
}

/// The longest variable, with its braces. It keeps a text of unclosed braces from taking long.
const MAX_VARIABLE: usize = 4096;

/// A part of a text.
pub(crate) enum Piece<'a> {
    Text(String),
    /// An environment variable, and its default.
    Env(&'a str, Option<&'a str>),
    /// A `$name` that stays as text if it is not set.
    EnvOrText(&'a str),
    /// A variable of the editors that our config has too.
    Editor(&'a str),
    File(&'a str),
    Input(&'a str),
    /// All that is between the braces of a `${caller:NAME}`, which only our own config has.
    Caller(&'a str),
    /// A variable of this kind, whose value only the editor knows.
    Unknown(&'a str),
}

/// Splits `text` into plain text and the variables of `syntax`.
pub(crate) fn split<'a>(mut text: &'a str, syntax: &[Syntax]) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    while let Some(first) = text.chars().next() {
        let is_in_word = matches!(pieces.last(), Some(Piece::Text(before))
            if before.ends_with(|c: char| c.is_alphanumeric() || c == '$'));
        let (piece, rest) = leading_variable(text, syntax, is_in_word)
            .unwrap_or_else(|| (Piece::Text(first.into()), &text[first.len_utf8()..]));
        match (pieces.last_mut(), piece) {
            (Some(Piece::Text(before)), Piece::Text(more)) => before.push_str(&more),
            (_, piece) => pieces.push(piece),
        }
        text = rest;
    }
    pieces
}

fn leading_variable<'a>(
    text: &'a str,
    syntax: &[Syntax],
    is_in_word: bool,
) -> Option<(Piece<'a>, &'a str)> {
    let has = |it| syntax.contains(&it);
    if let Some(inner) = text.strip_prefix('{') {
        let (inner, rest) = closed(inner).filter(|_| has(Syntax::Opencode))?;
        return match inner.split_once(':')? {
            ("env", name) if is_name(name) => Some((Piece::Env(name, None), rest)),
            ("file", path) => Some((Piece::File(path), rest)),
            _ => None,
        };
    }
    let after = text.strip_prefix('$')?;
    if let Some(inner) = after.strip_prefix('{') {
        let (inner, rest) = closed(inner)?;
        return Some((braced(inner, syntax)?, rest));
    }
    if let Some(escaped) = after.strip_prefix('$') {
        let rest = escaped.strip_prefix(|c: char| c.is_ascii_uppercase() || c == '{')?;
        let piece = Piece::Text(after[..2].to_owned());
        return (has(Syntax::Escapes) && !is_in_word).then_some((piece, rest));
    }
    let (name, rest) = after.split_at(after.find(|c| !is_name_char(c)).unwrap_or(after.len()));
    let piece = match is_in_word || name.contains(char::is_lowercase) {
        true => Piece::EnvOrText(name),
        false => Piece::Env(name, None),
    };
    (has(Syntax::Bare) && is_name(name)).then_some((piece, rest))
}

fn closed(text: &str) -> Option<(&str, &str)> {
    let end = text.bytes().take(MAX_VARIABLE).position(|it| it == b'}')?;
    Some((&text[..end], &text[end + 1..]))
}

/// Reads what stands between `${` and `}`.
fn braced<'a>(inner: &'a str, syntax: &[Syntax]) -> Option<Piece<'a>> {
    let has = |it| syntax.contains(&it);
    let (name, default) = match inner.split_once(":-") {
        Some((name, default)) => (name, Some(default)),
        None => (inner, None),
    };
    Some(match name.split_once(':').unwrap_or(("", name)) {
        ("", "workspaceRoot") if has(Syntax::Editor) => Piece::Editor("workspaceFolder"),
        ("", "/") if has(Syntax::Editor) => Piece::Editor("pathSeparator"),
        ("", "workspaceFolder" | "workspaceFolderBasename" | "userHome" | "pathSeparator") => {
            has(Syntax::Editor).then_some(Piece::Editor(name))?
        }
        ("", name) if has(Syntax::Braced) && is_name(name) => Piece::Env(name, default),
        ("env", name) if has(Syntax::Env) && is_name(name) => Piece::Env(name, default),
        ("file", path) if has(Syntax::File) => Piece::File(path),
        ("input", id) if has(Syntax::Input) => Piece::Input(id),
        (kind, _) if has(Syntax::Escapes) && kind.eq_ignore_ascii_case("caller") => {
            Piece::Caller(inner)
        }
        ("literal", _) if has(Syntax::Escapes) => {
            let text =
                Variables::default().expand(&format!("${{{name}}}"), &mut Secrets::default());
            Piece::Text(text.ok()?)
        }
        // Our own config takes these as text.
        _ if has(Syntax::Escapes) || !has(Syntax::Editor) => return None,
        (kind @ ("command" | "config" | "env" | "input" | "workspaceFolder"), _)
        | ("", kind @ ("cwd" | "execPath" | "file" | "fileDirname" | "relativeFile")) => {
            Piece::Unknown(kind)
        }
        _ => return None,
    })
}

/// Writes `pieces` for our config. `inputs` has the defaults of VS Code's inputs, and `whole` makes
/// the path of a file whole.
pub(crate) fn join(
    pieces: &[Piece<'_>],
    inputs: &BTreeMap<String, String>,
    whole: impl Fn(&str) -> String,
) -> Result<String, Problem> {
    let braced = |inner: &str| match inner.contains('}') {
        true => Err("a default or a path in one of its variables has a `}`".to_owned()),
        false => Ok(format!("${{{inner}}}")),
    };
    let env = |name: &str, default: Option<&str>| match default {
        Some(default) => braced(&format!("{name}:-{default}")),
        None => braced(name),
    };
    let written = pieces
        .iter()
        .enumerate()
        .map(|(index, piece)| match *piece {
            Piece::Text(ref text) => Ok(escape_before(text, index + 1 < pieces.len())),
            Piece::Env(name, default) => env(name, default),
            Piece::EnvOrText(name) => Ok(format!("${name}")),
            Piece::Editor(name) | Piece::Caller(name) => braced(name),
            Piece::File(path) => braced(&format!("file:{}", whole(path))),
            Piece::Input(id) => env(&input_variable(id), inputs.get(id).map(String::as_str)),
            Piece::Unknown(kind) => Err(format!("only the editor knows its `${{{kind}…}}`")),
        });
    written.collect()
}

/// The environment variable that stands in for an input, such as `API_KEY` for `api-key`.
pub(crate) fn input_variable(id: &str) -> String {
    let name = toolnexus_io::variables::input_variable(id);
    if is_name(&name) {
        name
    } else {
        format!("_{name}")
    }
}

/// Writes plain text so that our config expands nothing in it. Only the characters that could start
/// a variable change, so the rest stays readable.
pub(crate) fn escape(text: &str) -> String {
    escape_before(text, false)
}

fn escape_before(text: &str, is_before_variable: bool) -> String {
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        let after = &text[at + c.len_utf8()..];
        let could_start = match c {
            '$' if after.is_empty() => is_before_variable,
            '$' => after.starts_with(|c: char| c.is_ascii_alphabetic() || "_{$".contains(c)),
            '{' => after.starts_with("env:") || after.starts_with("file:"),
            _ => false,
        };
        match could_start {
            true => escaped.push_str(&literal(&c.to_string())),
            false => escaped.push(c),
        }
    }
    escaped
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_name_char)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn rewrite(text: &str, syntax: &[Syntax]) -> String {
        join(&split(text, syntax), &BTreeMap::new(), str::to_owned).unwrap()
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(2000) })]

        #[test]
        fn only_the_clients_own_variables_expand(text in r"(\$|\{|\}|A|b|é| |env:|file:|literal:|24|\$\{A\}){0,12}") {
            let variables = Variables { given: [("A".into(), "<$b>".into())].into(), ..Variables::default() };
            let expand = |text: &str| variables.expand(text, &mut Secrets::default());

            let plain = rewrite(&text, &[]);
            assert_eq!(expand(&plain).as_ref(), Ok(&text));
            let braced = rewrite(&text, &[Syntax::Braced]);
            if let Ok(expanded) = expand(&braced) {
                assert_eq!(expanded, text.replace("${A}", "<$b>"));
            }
            // Otherwise a second import would not find its entry again.
            for written in [plain, braced, rewrite(&text, &[Syntax::Braced, Syntax::Bare])] {
                assert_eq!(rewrite(&written, Syntax::ALL), written);
            }
        }
    }
}
