//! Code that both parsers use: a wrapper for syntax trees, and functions that split up the text of
//! a type.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use serde_json::Value;
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

/// The time limit for parsing one file. On invalid input, tree-sitter's error recovery can take
/// more than linear time.
const PARSE_TIMEOUT: Duration = Duration::from_secs(5);
/// How deeply a type in a documentation comment may be nested.
pub(super) const MAX_NESTING: usize = 16;
/// The most parameters that may share one description. Each gets a copy of it, so this bounds the
/// memory used.
pub(super) const MAX_NAMES: usize = 32;

pub(super) fn parse(grammar: &tree_sitter::Language, source: &str) -> Option<Tree> {
    let (mut parser, began) = (Parser::new(), Instant::now());
    parser.set_language(grammar).ok()?;
    let mut check_deadline = |_: &ParseState| {
        if began.elapsed() < PARSE_TIMEOUT {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    };
    let mut rest = |offset, _| source.as_bytes().get(offset..).unwrap_or_default();
    parser.parse_with_options(
        &mut rest,
        None,
        Some(ParseOptions::new().progress_callback(&mut check_deadline)),
    )
}

/// A syntax node together with the source, so that it can return its own text.
#[derive(Clone, Copy)]
pub(super) struct Syntax<'a> {
    node: Node<'a>,
    source: &'a str,
}

impl<'a> Syntax<'a> {
    pub(super) fn root(tree: &'a Tree, source: &'a str) -> Self {
        Self {
            node: tree.root_node(),
            source,
        }
    }

    pub(super) fn kind(self) -> &'a str {
        self.node.kind()
    }

    pub(super) fn text(self) -> &'a str {
        self.source.get(self.node.byte_range()).unwrap_or_default()
    }

    pub(super) fn line(self) -> usize {
        self.node.start_position().row + 1
    }

    pub(super) fn field(self, name: &str) -> Option<Self> {
        Some(Self {
            node: self.node.child_by_field_name(name)?,
            ..self
        })
    }

    /// Returns the named children, which leaves out punctuation and keywords.
    pub(super) fn children(self) -> Vec<Self> {
        self.node
            .named_children(&mut self.node.walk())
            .map(|node| Self { node, ..self })
            .collect()
    }

    /// Returns the named children that are code, which also leaves out comments.
    pub(super) fn code(self) -> Vec<Self> {
        let mut children = self.children();
        children.retain(|child| !matches!(child.kind(), "comment" | "line_continuation"));
        children
    }

    pub(super) fn first_error(self) -> Option<Self> {
        let inner = |node: &Node<'a>| node.children(&mut node.walk()).find(Node::has_error);
        let path = std::iter::successors(Some(self.node).filter(Node::has_error), inner);
        path.last().map(|node| Self { node, ..self })
    }
}

/// Replaces each no-break, wide or invisible space with a plain one.
pub(super) fn plain_spaces(text: &str) -> String {
    text.replace(toolnexus_io::text::is_odd_space, " ")
}

/// Splits `text` at each `separator` that is outside brackets and quotes. The pieces are trimmed,
/// and empty ones are dropped.
pub(super) fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut depth, mut quote, mut previous) = (0_usize, None, ' ');
    let is_between = move |c| {
        match (c, quote) {
            (_, Some(open)) => quote = Some(open).filter(|_| c != open || previous == '\\'),
            // An apostrophe inside a word does not open a quote.
            ('"' | '\'', None) if !previous.is_alphanumeric() => quote = Some(c),
            ('(' | '[' | '{', None) => depth += 1,
            (')' | ']' | '}', None) => depth = depth.saturating_sub(1),
            _ => {}
        }
        previous = c;
        c == separator && depth == 0 && quote.is_none()
    };
    text.split(is_between)
        .map(str::trim)
        .filter(|piece| !piece.is_empty())
}

/// Parses a string, number or boolean literal of R or Python. A string with escapes is not parsed.
pub(super) fn literal(text: &str) -> Option<Value> {
    let quoted = |quote| {
        text.strip_prefix(quote)?
            .strip_suffix(quote)
            .filter(|inner: &&str| !inner.contains([quote, '\\']))
    };
    match text {
        "True" | "TRUE" => Some(true.into()),
        "False" | "FALSE" => Some(false.into()),
        _ if text.starts_with(['"', '\'']) => quoted('"').or(quoted('\'')).map(Value::from),
        _ => text.trim_end_matches('L').parse().ok().map(Value::Number),
    }
}
