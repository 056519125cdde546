//! What one role allows. Every function here is pure.

use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};
use toolnexus_core::{SourceId, Tool, ToolSource, ToolSpec, name};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

#[derive(Debug, Default)]
pub(crate) struct Role {
    pub(crate) name: String,
    pub(crate) patterns: Vec<Pattern>,
    pub(crate) is_read_only: bool,
    pub(crate) limits: Limits,
}

/// How much one caller may call under a role. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Limits {
    pub(crate) per_minute: Option<u32>,
    pub(crate) in_flight: Option<u32>,
}

/// One item of a role's `tools`. Letter case does not count, so that an exclusion cannot fail by it.
#[derive(Debug)]
pub(crate) struct Pattern {
    /// As it was written, without its sign.
    pub(crate) text: String,
    pub(crate) line: usize,
    is_exclusion: bool,
    /// Whether it is for tools and kinds. A pattern with a colon is for sources.
    is_for_names: bool,
    matcher: Matcher,
}

#[derive(Debug)]
enum Matcher {
    Exact,
    /// Plain text and a star, as most globs are. It costs a call far less than a general one.
    Prefix(String),
    Glob(GlobMatcher),
}

impl Role {
    /// A role with every tool and no limits.
    pub(crate) fn unrestricted() -> Self {
        Self {
            patterns: Vec::from_iter(Pattern::parse("*", 0)),
            ..Self::default()
        }
    }

    pub(crate) fn allows(&self, tool: &ToolSpec) -> bool {
        // Only a caller who may reach a server is offered its sign-in, and needs it for any tool.
        if tool.is_sign_in() {
            return self.decide(|it| it.matches_tool(tool) || !it.is_exclusion && it.is_for_names);
        }
        (!self.is_read_only || tool.hints().is_read_only()) && self.includes(tool)
    }

    /// Whether the role has the source as a whole, and so its prompts and resources too. Whoever
    /// excludes all of a source's tools, as with `-github_*`, means the source.
    pub(crate) fn allows_source(&self, source: &SourceId, tools: &[Arc<dyn Tool>]) -> bool {
        self.decide(|pattern| pattern.matches_source(source))
            && (tools.is_empty() || tools.iter().any(|tool| self.includes(tool.spec())))
    }

    /// Whether the role may allow a tool of a source whose list is not known yet.
    pub(crate) fn may_reach(&self, source: &dyn ToolSource) -> bool {
        self.decide(|pattern| match pattern.is_exclusion {
            _ if pattern.matches_source(source.id()) => true,
            true => pattern.names_all_of(source),
            false => pattern.may_name(source),
        })
    }

    pub(crate) fn hides_nothing(&self) -> bool {
        !self.is_read_only && self.decide(|it| it.is_exclusion || it.text == "*")
    }

    fn includes(&self, tool: &ToolSpec) -> bool {
        self.decide(|pattern| pattern.matches_tool(tool))
    }

    /// An exclusion wins, wherever it stands in the list.
    fn decide(&self, matches: impl Fn(&Pattern) -> bool) -> bool {
        let any = |is_exclusion| {
            let mut patterns = self.patterns.iter();
            patterns.any(|it| it.is_exclusion == is_exclusion && matches(it))
        };
        any(false) && !any(true)
    }
}

impl Limits {
    /// Orders limits from the strictest to the most generous.
    pub(crate) fn generosity(self) -> [u32; 2] {
        match [self.per_minute, self.in_flight].map(|limit| limit.unwrap_or(u32::MAX)) {
            limits if limits.contains(&0) => [0, 0],
            limits => limits,
        }
    }
}

impl Pattern {
    pub(crate) fn parse(written: &str, line: usize) -> Result<Self, String> {
        let written = written.trim();
        let text = written.strip_prefix(['-', '+']).unwrap_or(written).trim();
        // Only a source's name, after the colon, may have spaces and any punctuation.
        let before_colon = text.split(':').next().unwrap_or_default();
        let is_plain = |c: char| c.is_alphanumeric() || "_-./*?[]{,}".contains(c);
        // In `--tools`, a comma stands between two ids. Here it would hide the second.
        let is_list = text.contains(',') && !text.contains('{');
        let is_whole = !before_colon.is_empty() && !text.ends_with(':');
        if is_list || !is_whole || !before_colon.chars().all(is_plain) {
            return Err(format!(
                "{written:?} is not one id or glob, such as \"mcp:github\" or \"-github_delete_*\""
            ));
        }
        let matcher = match text.strip_suffix('*') {
            _ if !text.contains(WILDCARDS) => Matcher::Exact,
            Some(start) if globset::escape(start) == start && !start.contains('\\') => {
                Matcher::Prefix(start.to_owned())
            }
            _ => {
                let glob = GlobBuilder::new(text).case_insensitive(true).build();
                Matcher::Glob(glob.map_err(|error| error.to_string())?.compile_matcher())
            }
        };
        Ok(Self {
            text: text.to_owned(),
            line,
            is_exclusion: written.starts_with('-'),
            is_for_names: !text.contains(':'),
            matcher,
        })
    }

    pub(crate) fn is_exclusion(&self) -> bool {
        self.is_exclusion
    }

    pub(crate) fn matches_tool(&self, tool: &ToolSpec) -> bool {
        let source = tool.origin().map(|origin| origin.source());
        source.is_some_and(|source| self.matches_source(source))
            || self.is_for_names
                && (self.matches(tool.name())
                    || full_name(tool).is_some_and(|it| self.matches(&it)))
    }

    /// A glob is never matched against a kind, or `m*` would allow every MCP server.
    pub(crate) fn matches_source(&self, source: &SourceId) -> bool {
        match self.is_for_names {
            true => self.text == "*" || self.text.eq_ignore_ascii_case(source.kind()),
            false => self.matches(source.as_str()),
        }
    }

    /// Whether it may match the name of one of the source's tools, going by their prefix.
    pub(crate) fn may_name(&self, source: &dyn ToolSource) -> bool {
        if !self.is_for_names {
            return false;
        }
        let start = self.text.split(WILDCARDS).next().unwrap_or_default();
        if source.claims_tool(start) {
            return true;
        }
        // A source that does not claim the usual names may have any.
        let Some(prefix) = claimed_prefix(source) else {
            return true;
        };
        let is_glob = !matches!(self.matcher, Matcher::Exact);
        starts_with(start, &prefix) || is_glob && starts_with(&prefix, start)
    }

    /// Whether it is the source's prefix and a star, as in `github_*`.
    fn names_all_of(&self, source: &dyn ToolSource) -> bool {
        let Matcher::Prefix(start) = &self.matcher else {
            return false;
        };
        start.ends_with('_')
            && claimed_prefix(source).is_some_and(|it| it.eq_ignore_ascii_case(start))
    }

    fn matches(&self, name: &str) -> bool {
        match &self.matcher {
            Matcher::Exact => self.text.eq_ignore_ascii_case(name),
            Matcher::Prefix(start) => starts_with(name, start),
            Matcher::Glob(glob) => glob.is_match(name),
        }
    }
}

fn usual_prefix(source: &SourceId) -> String {
    name::sanitize(source.name()) + "_"
}

/// The name that a tool would have, if it had not been cut and given a hash for an ending. Without
/// this, `-*_drop_table` would miss the tool of a server with a long name.
fn full_name(tool: &ToolSpec) -> Option<String> {
    let (origin, (_, ending)) = (tool.origin()?, tool.name().rsplit_once('_')?);
    let is_hash = ending.len() == 8 && ending.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash.then(|| name::sanitize(&(usual_prefix(origin.source()) + origin.name())))
}

/// The usual prefix, if the source says that its tools have it.
fn claimed_prefix(source: &dyn ToolSource) -> Option<String> {
    let mut name = usual_prefix(source.id());
    name.push('x');
    let is_claimed = source.claims_tool(&name);
    name.pop();
    is_claimed.then_some(name)
}

/// In any letter case.
fn starts_with(text: &str, start: &str) -> bool {
    (text.get(..start.len())).is_some_and(|it| it.eq_ignore_ascii_case(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_matches_what_its_glob_would() {
        let names = [
            "",
            "git",
            "git_",
            "GIT_log",
            "gité",
            "mcp:a/b c",
            "mcp:É",
            "mcp:é",
        ];
        for text in [
            "*", "git*", "Git_*", "git_l*", "gi?*", "mcp:a/*", "mcp:é*", r"mcp:\a*",
        ] {
            let glob = GlobBuilder::new(text).case_insensitive(true).build();
            let (ours, glob) = (
                Pattern::parse(text, 1).unwrap(),
                glob.unwrap().compile_matcher(),
            );
            for name in names {
                assert_eq!(ours.matches(name), glob.is_match(name), "{text} {name}");
            }
        }
    }
}
