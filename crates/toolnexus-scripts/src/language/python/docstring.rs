//! A docstring in the style of Google, NumPy or Sphinx.

use std::collections::HashMap;

use crate::language::syntax::MAX_NAMES;

const TAGS: [&str; 2] = ["@tool", "@keywords mcpr_tool"];
const HEADINGS: [&str; 4] = ["args", "arguments", "parameters", "params"];

#[derive(Default)]
pub(super) struct Docstring {
    pub(super) is_tagged: bool,
    /// The docstring without the tag and the descriptions of the parameters.
    pub(super) description: String,
    pub(super) parameters: HashMap<String, String>,
}

#[derive(Clone, Copy)]
struct Line<'a> {
    indent: usize,
    text: &'a str,
}

/// A line, and those that are indented under it.
struct Item<'a> {
    head: &'a str,
    body: &'a [Line<'a>],
}

impl Docstring {
    pub(super) fn read(text: &str) -> Self {
        let (mut docs, lines) = (Self::default(), dedented(text));
        let (items, mut prose, mut in_numpy_section) = (items(&lines), Vec::new(), false);
        for (index, item) in items.iter().enumerate() {
            let head = docs.without_tag(item.head);
            let is_heading = HEADINGS.contains(&&*head.trim_end_matches(':').to_lowercase());
            if items
                .get(index + 1)
                .is_some_and(|next| next.head.starts_with("---"))
            {
                in_numpy_section = is_heading;
            }
            if in_numpy_section {
                docs.add(head.split(':').next().unwrap_or_default(), "", item.body);
            } else if is_heading {
                for Item { head, body } in self::items(item.body) {
                    let (name, text) = head.split_once(':').unwrap_or((head, ""));
                    docs.add(name.split('(').next().unwrap_or_default(), text, body);
                }
            } else if let Some((name, text)) = head
                .strip_prefix(":param ")
                .and_then(|rest| rest.split_once(':'))
            {
                docs.add(name.rsplit(' ').next().unwrap_or_default(), text, item.body);
            } else if !head.starts_with(":type ") {
                prose.push(head.to_owned());
                prose.extend(
                    item.body
                        .iter()
                        .map(|line| " ".repeat(line.indent) + line.text),
                );
            }
        }
        prose.dedup_by(|a, b| a.is_empty() && b.is_empty());
        docs.description = prose.join("\n").trim().to_owned();
        docs
    }

    /// Strips a tag from the end of `line`, and records that there was one.
    ///
    /// Only unindented lines are passed here. An indented `@tool` is probably a decorator in a code
    /// example, and must not count as a tag.
    fn without_tag<'a>(&mut self, line: &'a str) -> &'a str {
        let rest = TAGS.iter().find_map(|tag| {
            let (start, _) = line.char_indices().nth_back(tag.len() - 1)?;
            let (rest, end) = line.split_at(start);
            (end.eq_ignore_ascii_case(tag) && !rest.ends_with(|c: char| !c.is_whitespace()))
                .then_some(rest)
        });
        self.is_tagged |= rest.is_some();
        rest.unwrap_or(line).trim_end()
    }

    fn add(&mut self, names: &str, text: &str, more: &[Line<'_>]) {
        let words = Vec::from_iter(
            [text]
                .into_iter()
                .chain(more.iter().map(|line| line.text))
                .flat_map(str::split_whitespace),
        );
        self.parameters.extend(
            names
                .split(',')
                .take(MAX_NAMES)
                .map(|name| (name.trim().to_owned(), words.join(" "))),
        );
    }
}

/// Removes the common indentation. As in Python's `inspect.cleandoc`, the first line does not count
/// towards it.
fn dedented(text: &str) -> Vec<Line<'_>> {
    let lines = text.lines().map(|line| Line {
        indent: line.len() - line.trim_start().len(),
        text: line.trim(),
    });
    let mut lines = Vec::from_iter(lines);
    let margin = lines
        .iter()
        .skip(1)
        .filter(|line| !line.text.is_empty())
        .map(|line| line.indent)
        .min()
        .unwrap_or_default();
    for (index, line) in lines.iter_mut().enumerate() {
        line.indent = if index == 0 || line.text.is_empty() {
            0
        } else {
            line.indent - margin
        };
    }
    lines
}

fn items<'a>(mut lines: &'a [Line<'a>]) -> Vec<Item<'a>> {
    let mut items = Vec::new();
    while let Some((head, rest)) = lines.split_first() {
        let is_under = |line: &&Line<'_>| {
            !head.text.is_empty() && (line.text.is_empty() || line.indent > head.indent)
        };
        let body;
        (body, lines) = rest.split_at(rest.iter().take_while(is_under).count());
        items.push(Item {
            head: head.text,
            body,
        });
    }
    items
}
