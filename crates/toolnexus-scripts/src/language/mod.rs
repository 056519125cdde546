//! A language is one module: a parser of its documentation, and a driver that makes a call.

mod function;
mod python;
mod r;
mod syntax;

use std::path::Path;
use std::{fmt, io};

use toolnexus_core::NoticeKind;
use toolnexus_io::text;

pub(crate) use self::function::Function;
use self::syntax::Syntax;

const MAX_FILE: u64 = 1 << 20;

/// The languages in which a function can be a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// A function under a `#'` block that has `@keywords mcpr_tool`. A call needs the package jsonlite.
    R,
    /// A function whose docstring has `@tool`.
    Python,
}

pub(crate) struct Support {
    pub(crate) extension: &'static str,
    pub(crate) program: &'static str,
    pub(crate) environment: &'static [(&'static str, &'static str)],
    pub(crate) driver: &'static str,
    grammar: fn() -> tree_sitter::Language,
    functions: fn(Syntax<'_>, &mut Parsed),
}

#[derive(Debug, Default)]
pub(crate) struct Parsed {
    pub(crate) functions: Vec<Function>,
    /// Each with its line.
    pub(crate) problems: Vec<(NoticeKind, usize, String)>,
}

impl Language {
    pub(crate) fn support(self) -> &'static Support {
        match self {
            Self::R => &r::SUPPORT,
            Self::Python => &python::SUPPORT,
        }
    }

    pub(crate) fn of(file: &Path) -> Option<Self> {
        let extension = file.extension()?;
        [Self::R, Self::Python]
            .into_iter()
            .find(|language| extension.eq_ignore_ascii_case(language.support().extension))
    }

    pub(crate) fn parse(self, source: &str) -> Parsed {
        let (support, mut parsed) = (self.support(), Parsed::default());
        let Some(tree) = syntax::parse(&(support.grammar)(), source) else {
            parsed.problems.push((
                NoticeKind::Skipped,
                1,
                format!("it takes too long to read as {self}"),
            ));
            return parsed;
        };
        let root = Syntax::root(&tree, source);
        // The interpreter has the last word, since it may know newer syntax than the grammar.
        if let Some(error) = root.first_error() {
            parsed.warn(
                error.line(),
                format!("this does not read as {self}, so tools here may be missing or fail"),
            );
        }
        (support.functions)(root, &mut parsed);
        parsed
    }
}

impl Parsed {
    fn unknown_type(&mut self, line: usize, name: &str, written: &str, known: &str) {
        self.warn(
            line,
            format!(
                "`{name}` has the unknown type `{written:.100}`, so it takes any value. {known}"
            ),
        );
    }

    fn warn(&mut self, line: usize, message: String) {
        self.problems.push((NoticeKind::Warning, line, message));
    }
}

/// A script's text, the same however it was saved. The parser and the interpreter both get this.
pub(crate) fn read(file: &Path) -> io::Result<String> {
    Ok(text::read_exact(file, MAX_FILE)?
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
