//! Takes the names of the tools that a caller may not use out of the texts that it is sent.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use toolnexus_core::{Override, SourceId, Tool, ToolSpec};

/// What stands in a text for the name of a tool that its reader may not use.
const UNAVAILABLE: &str = "[unavailable]";

/// The names of the tools that one caller may not use.
#[derive(Default)]
pub(super) struct HiddenNames<'a> {
    /// A server's texts use its own names for its tools, which lack our prefix.
    own: HashSet<(&'a SourceId, &'a str)>,
    exposed: HashSet<&'a str>,
}

impl<'a> HiddenNames<'a> {
    pub(super) fn of(tools: impl Iterator<Item = &'a ToolSpec>) -> Self {
        let mut names = Self::default();
        for tool in tools {
            let own = tool.origin().map(|it| (it.source(), it.name()));
            names.exposed.insert(tool.name());
            names.own.extend(own);
        }
        names
    }

    /// The tool, with no hidden name in its description or its titles.
    pub(super) fn remove_from_tool(&self, tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
        let spec = tool.spec();
        let Some(origin) = spec.origin().filter(|_| !self.exposed.is_empty()) else {
            return tool;
        };
        let clean = |text: &str| self.replace_all(text, origin.source());
        // Before MCP gave a tool a title, its hints had one.
        let mut hints = json!(spec.hints());
        let old_title = hints.get("title").and_then(|it| clean(it.as_str()?));
        let hints = old_title.and_then(|title| {
            hints["title"] = title.into();
            serde_json::from_value(hints).ok()
        });
        let (description, title) = (clean(spec.description()), spec.title().and_then(clean));
        if description.is_none() && title.is_none() && hints.is_none() {
            return tool;
        }
        Arc::new(Override::new(tool).map_spec(|spec| {
            let spec = description
                .into_iter()
                .fold(spec, ToolSpec::with_description);
            let spec = title.into_iter().fold(spec, ToolSpec::with_title);
            hints.into_iter().fold(spec, ToolSpec::with_hints)
        }))
    }

    /// A text of `source`, with no hidden name in it.
    pub(super) fn remove_from(&self, text: String, source: &SourceId) -> String {
        self.replace_all(&text, source).unwrap_or(text)
    }

    /// It is `None` if the text has no hidden name.
    pub(super) fn replace_all(&self, text: &str, source: &SourceId) -> Option<String> {
        if self.exposed.is_empty() {
            return None;
        }
        // A server's own name for a tool may have dots and slashes, which can also stand between names.
        let dotted = self.replace_words(text, source, "_-./");
        let plain = self.replace_words(dotted.as_deref().unwrap_or(text), source, "_-");
        plain.or(dotted)
    }

    fn has(&self, word: &str, source: &SourceId) -> bool {
        let has = |word: &str| self.exposed.contains(word) || self.own.contains(&(source, word));
        // A name may begin a sentence.
        has(word) || word.starts_with(char::is_uppercase) && has(&word.to_lowercase())
    }

    fn replace_words(&self, text: &str, source: &SourceId, joiners: &str) -> Option<String> {
        let (mut replaced, mut copied, mut at) = (String::new(), 0, 0);
        let is_separator = |c: char| !c.is_alphanumeric() && !joiners.contains(c);
        for piece in text.split_inclusive(is_separator) {
            let whole = piece.trim_end_matches(is_separator).trim_end_matches('.');
            // Markdown emphasizes with underscores.
            let word = match self.has(whole, source) {
                true => whole,
                false => whole.trim_matches('_'),
            };
            let start = at + whole.find(word).unwrap_or_default();
            let end = start + word.len();
            if self.has(word, source) && is_used_as_name(&text[..start], word, &text[end..]) {
                replaced.extend([&text[copied..start], UNAVAILABLE]);
                copied = end;
            }
            at += piece.len();
        }
        (copied > 0).then(|| replaced + &text[copied..])
    }
}

/// A tool may be called `search`, and that word must stay where it is only a word.
fn is_used_as_name(before: &str, word: &str, after: &str) -> bool {
    const QUOTES: [char; 4] = ['`', '"', '\'', '*'];
    let is_ordinary = word.chars().skip(1).all(char::is_lowercase);
    !is_ordinary
        || before.ends_with(QUOTES) && after.starts_with(QUOTES)
        || after.starts_with('(')
        || after.starts_with(" tool")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_name_is_replaced_wherever_it_is_used_as_one() {
        let (git, other) = (SourceId::new("vcs:git"), SourceId::new("vcs:other"));
        let hidden = HiddenNames {
            exposed: ["git_push", "git_search", "git_repo_drop"].into(),
            own: [(&git, "push"), (&git, "search"), (&git, "repo.drop")].into(),
        };
        for (text, expected) in [
            ("Git_push or _git_push_", "[unavailable] or _[unavailable]_"),
            ("Then git_push.", "Then [unavailable]."),
            ("git_push/git_log", "[unavailable]/git_log"),
            ("é git_push’s", "é [unavailable]’s"),
            ("git_push_all, xgit_push", "git_push_all, xgit_push"),
            (
                "Use `push` or repo.drop.",
                "Use `[unavailable]` or [unavailable].",
            ),
            (
                "the search tool, push()",
                "the [unavailable] tool, [unavailable]()",
            ),
            ("Do not push, search first", "Do not push, search first"),
        ] {
            assert_eq!(hidden.remove_from(text.to_owned(), &git), expected);
        }
        let of_other = hidden.remove_from("`push`, git_push".to_owned(), &other);
        assert_eq!(of_other, "`push`, [unavailable]");
    }
}
