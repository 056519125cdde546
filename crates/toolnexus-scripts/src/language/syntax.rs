//! What the languages' parsers share: a syntax tree, and the pieces of a written type.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use serde_json::Value;
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

/// Recovering from errors can take time that grows faster than the file.
const PATIENCE: Duration = Duration::from_secs(5);
/// How deep one type may stand in others.
pub(super) const MAX_NESTING: usize = 16;
/// How many parameters may share one description, which each of them gets a copy of.
pub(super) const MAX_NAMES: usize = 32;

pub(super) fn parse(grammar: &tree_sitter::Language, source: &str) -> Option<Tree> {
    let (mut parser, began) = (Parser::new(), Instant::now());
    parser.set_language(grammar).ok()?;
    let mut go_on = |_: &ParseState| {
        if began.elapsed() < PATIENCE {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    };
    let mut rest = |offset, _| source.as_bytes().get(offset..).unwrap_or_default();
    parser.parse_with_options(
        &mut rest,
        None,
        Some(ParseOptions::new().progress_callback(&mut go_on)),
    )
}

/// A node that knows its text.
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

    /// Without punctuation.
    pub(super) fn children(self) -> Vec<Self> {
        self.node
            .named_children(&mut self.node.walk())
            .map(|node| Self { node, ..self })
            .collect()
    }

    pub(super) fn first_error(self) -> Option<Self> {
        let inner = |node: &Node<'a>| node.children(&mut node.walk()).find(Node::has_error);
        let path = std::iter::successors(Some(self.node).filter(Node::has_error), inner);
        path.last().map(|node| Self { node, ..self })
    }
}

/// The trimmed pieces between each `separator` that is outside brackets and quotes.
pub(super) fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut depth, mut quote, mut previous) = (0_usize, None, ' ');
    let is_between = move |c| {
        match (c, quote) {
            (_, Some(open)) => quote = Some(open).filter(|_| c != open || previous == '\\'),
            // Not the apostrophe inside a word.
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

/// A plain string, number or truth value, as R or Python writes it.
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
