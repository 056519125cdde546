use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use schemars::JsonSchema;
use serde::Deserialize;
use toolnexus_core::{Context, FnTool, ToolResult};

use crate::text::{MAX_LINE, shown};
use crate::walk::{Hits, Reason, Walk};
use crate::workspace::Workspace;

const DESCRIPTION: &str = "Searches the contents of files, and gives `file:line:text` for each \
    matching line, in path order. It skips binary files, links, `.git` and what ignore files list, \
    unless `path` names one.";

/// The search of a file stops at a line that is longer than this.
const MAX_BUFFER: usize = 256 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Args {
    /// A regular expression, in ripgrep's syntax.
    pattern: String,
    /// The file or folder to search. The default is the working folder.
    path: Option<String>,
    /// Search only files that match this glob, such as `*.{ts,tsx}`, or with `!` those that do not.
    include: Option<String>,
    /// The most matching lines to give. The default is 100.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    /// Take the pattern as plain text.
    literal: Option<bool>,
    /// Match upper and lower case alike.
    ignore_case: Option<bool>,
    /// Also give this many lines before and after each match, as `file-line-text`.
    #[schemars(range(max = 100))]
    context: Option<u8>,
}

pub(super) fn tool(workspace: Arc<Workspace>) -> FnTool {
    let run = move |args: Args, cx: Context| grep(&workspace, &args, &cx);
    FnTool::new("grep", DESCRIPTION, run).with_hints(super::read_only_hints())
}

fn grep(workspace: &Workspace, args: &Args, cx: &Context) -> Result<ToolResult> {
    let matcher = RegexMatcherBuilder::new()
        .fixed_strings(args.literal.unwrap_or(false))
        .case_insensitive(args.ignore_case.unwrap_or(false))
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .build(&args.pattern)
        .context("the pattern is not a valid regular expression; for plain text, set `literal`")?;
    let context = args.context.unwrap_or(0).into();
    let walk = Walk::new(
        workspace,
        args.path.as_deref(),
        args.include.as_deref(),
        args.limit,
    )?;
    // A file that the call names is searched whatever it holds.
    let binary = if walk.is_one_file {
        BinaryDetection::none()
    } else {
        BinaryDetection::quit(0)
    };
    let mut searcher = SearcherBuilder::new();
    searcher
        .binary_detection(binary)
        .heap_limit(Some(MAX_BUFFER));
    searcher.before_context(context).after_context(context);

    let (walk, limit) = (&walk, walk.limit);
    walk.run(cx, || {
        let (matcher, mut searcher) = (matcher.clone(), searcher.build());
        move |path: &Path, shown: &str| {
            let mut lines = Lines {
                file: shown,
                matcher: &matcher,
                limit,
                context,
                after: 0,
                hits: Hits::default(),
            };
            let search =
                |file| searcher.search_reader(&matcher, UntilCancelled(file, cx), &mut lines);
            // The searcher's own error for its limit has no code from the system.
            match walk.open(path).and_then(search) {
                Err(error)
                    if error.kind() == io::ErrorKind::Other && error.raw_os_error().is_none() =>
                {
                    lines.hits.skipped = Some(Reason::LongLine)
                }
                Err(_) => lines.hits.skipped = Some(Reason::Unreadable),
                Ok(()) => {}
            }
            lines.hits
        }
    })
}

/// Collects the lines of one file.
struct Lines<'a> {
    file: &'a str,
    matcher: &'a RegexMatcher,
    limit: usize,
    context: usize,
    /// How many more lines of context belong to the last match.
    after: usize,
    hits: Hits,
}

impl Lines<'_> {
    fn push(&mut self, mark: &str, number: Option<u64>, line: &[u8]) {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let text = &mut self.hits.text;
        text.extend([self.file, mark]);
        let _ = write!(text, "{}", number.unwrap_or_default());
        // A long line is truncated for display. If that would cut off the match, show the line from
        // shortly before the match instead.
        let found = (line.len() > MAX_LINE)
            .then(|| self.matcher.find(line).ok()?)
            .flatten();
        let start = found
            .filter(|found| found.end() > MAX_LINE)
            .map_or(0, |found| found.start().saturating_sub(MAX_LINE / 10));
        let gap = if start > 0 { "…" } else { "" };
        let shown = shown(&line[start..]);
        let shown = if shown.contains('\0') {
            shown.replace('\0', "␀").into()
        } else {
            shown
        };
        text.extend([mark, gap, &shown, "\n"]);
    }
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.push(":", found.line_number(), found.bytes());
        self.hits.ends.push(self.hits.text.len());
        self.after = self.context;
        Ok(self.hits.ends.len() <= self.limit)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.push("-", line.line_number(), line.bytes());
        if let (Some(end), 1..) = (self.hits.ends.last_mut(), self.after) {
            (*end, self.after) = (self.hits.text.len(), self.after - 1);
        }
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.hits = Hits {
            skipped: Some(Reason::Binary),
            ..Hits::default()
        };
        Ok(false)
    }
}

/// A reader that reports the end of the file once the call is cancelled, so that one huge file does
/// not delay cancellation.
struct UntilCancelled<'a>(File, &'a Context);

impl Read for UntilCancelled<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() {
            Ok(0)
        } else {
            self.0.read(buffer)
        }
    }
}
