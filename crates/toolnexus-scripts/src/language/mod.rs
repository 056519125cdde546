//! The supported languages. Each has a module with a parser for its documentation comments, and a
//! driver script that makes a call inside its interpreter.

mod function;
mod python;
mod r;
mod syntax;

use std::collections::HashSet;
use std::path::Path;
use std::{fmt, io};

use toolnexus_core::NoticeKind;
use toolnexus_io::text;

use self::function::Parameter;
pub(crate) use self::function::{Conversions, Function};
use self::syntax::Syntax;

const MAX_FILE: u64 = 1 << 20;

/// A language whose functions can be tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// R. Tag a top-level function with `@keywords mcpr_tool` in the `#'` block above it. Calling
    /// it requires the jsonlite package.
    R,
    /// Python. Tag a top-level function with `@tool` at the end of a line of its docstring.
    Python,
}

/// How to parse and run the scripts of one language.
pub(crate) struct LanguageSpec {
    pub(crate) extension: &'static str,
    pub(crate) program: &'static str,
    pub(crate) environment: &'static [(&'static str, &'static str)],
    pub(crate) driver: &'static str,
    /// The path and the text of each file that the driver imports.
    pub(crate) driver_modules: &'static [(&'static str, &'static str)],
    grammar: fn() -> tree_sitter::Language,
    functions: fn(Syntax<'_>, &Path, &mut Parsed),
}

#[derive(Debug, Default)]
pub(crate) struct Parsed {
    pub(crate) functions: Vec<Function>,
    /// The kind, the line and the message of each problem.
    pub(crate) problems: Vec<(NoticeKind, usize, String)>,
}

impl Language {
    pub(crate) fn spec(self) -> &'static LanguageSpec {
        match self {
            Self::R => &r::SPEC,
            Self::Python => &python::SPEC,
        }
    }

    pub(crate) fn of(file: &Path) -> Option<Self> {
        let extension = file.extension()?;
        [Self::R, Self::Python]
            .into_iter()
            .find(|language| extension.eq_ignore_ascii_case(language.spec().extension))
    }

    /// Finds the tools in `source`, the text of `file`. It may read the files that `file` imports.
    pub(crate) fn parse(self, source: &str, file: &Path) -> Parsed {
        let (spec, mut parsed) = (self.spec(), Parsed::default());
        let Some(tree) = syntax::parse(&(spec.grammar)(), source) else {
            parsed.problems.push((
                NoticeKind::Skipped,
                1,
                format!("it takes too long to read as {self}"),
            ));
            return parsed;
        };
        let root = Syntax::root(&tree, source);
        // A syntax error is only a warning, because the interpreter may support newer syntax than
        // our grammar does.
        if let Some(error) = root.first_error() {
            parsed.warn(
                error.line(),
                format!("this does not read as {self}, so tools here may be missing or fail"),
            );
        }
        (spec.functions)(root, file, &mut parsed);
        parsed.drop_repeated_parameters();
        parsed
    }
}

impl Parsed {
    /// The grammars allow a parameter to be named twice. The interpreters do not, and neither does
    /// the `required` of a schema.
    fn drop_repeated_parameters(&mut self) {
        for function in &mut self.functions {
            let mut names = HashSet::new();
            function.parameters.retain(|Parameter { name, .. }| {
                let is_first = names.insert(name.clone());
                if !is_first {
                    let message = format!("`{}` has the parameter `{name}` twice", function.name);
                    self.problems
                        .push((NoticeKind::Warning, function.line, message));
                }
                is_first
            });
        }
    }

    fn unknown_type(&mut self, line: usize, name: &str, written: &str, cause: &str) {
        self.warn(
            line,
            format!(
                "`{name}` has the unknown type `{written:.100}`, so it takes any value. {cause}"
            ),
        );
    }

    fn warn(&mut self, line: usize, message: String) {
        self.problems.push((NoticeKind::Warning, line, message));
    }
}

/// Reads a script, with its encoding and line endings normalized. The parser and the interpreter
/// are both given this text, so that they agree.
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
