//! Tells a model why its script has failed, and what it has done so far.

use std::collections::BTreeMap;

use toolnexus_core::{Error, ErrorKind, ToolResult};

use crate::protocol::{Call, Cause, Failure, Limits, MAX_MEDIA};

const MAX_QUOTED: usize = 160;
/// Each string of a call's arguments is cut to this, so that a long one hides none of the others.
const MAX_STRING: usize = 80;
/// Output that has passed its limit would fill the context, so only its start is shown.
const OUTPUT_EXCERPT: usize = 2000;
/// A longer list of calls has its middle left out.
const MAX_LISTED: usize = 60;
/// What models expect of Node or a browser.
const MISSING: [&str; 9] = [
    "require",
    "process",
    "fetch",
    "setTimeout",
    "setInterval",
    "Buffer",
    "fs",
    "TextEncoder",
    "URL",
];

/// A call that has started.
pub(crate) struct MadeCall {
    name: String,
    arguments: String,
    pub(crate) is_read_only: bool,
    pub(crate) ended: Ended,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ended {
    Done,
    /// It has left out a part of its data.
    Partial,
    Failed,
    /// It was refused before its tool began.
    NotRun,
    Interrupted,
}

impl MadeCall {
    pub(crate) fn new(call: &Call, is_read_only: bool) -> Self {
        Self {
            name: start_of(&call.name, MAX_QUOTED),
            arguments: shorten_strings(&call.arguments, MAX_STRING, 2 * MAX_QUOTED),
            is_read_only,
            ended: Ended::Interrupted,
        }
    }

    fn line(&self) -> String {
        let ended = match self.ended {
            Ended::Done | Ended::Partial => "done",
            Ended::Failed | Ended::NotRun => "failed",
            Ended::Interrupted => "interrupted, and may have had its effect",
        };
        format!("- {} {}: {ended}", self.name, self.arguments)
    }
}

impl Ended {
    pub(crate) fn of(outcome: &Result<ToolResult, Error>) -> Self {
        use ErrorKind::{Denied, Disabled, InvalidArguments, UnknownTool};

        match outcome.as_ref().map_err(Error::kind) {
            Ok(result) if result.is_error() => Self::Failed,
            Ok(result) if result.is_partial() => Self::Partial,
            Ok(_) => Self::Done,
            Err(Denied | Disabled | InvalidArguments | UnknownTool) => Self::NotRun,
            Err(ErrorKind::Cancelled | ErrorKind::TimedOut) => Self::Interrupted,
            _ => Self::Failed,
        }
    }
}

pub(crate) fn report(
    failure: &Failure,
    code: &str,
    output: &[String],
    made: &[MadeCall],
    limits: &Limits,
) -> Vec<String> {
    let mut parts = match failure.cause {
        Cause::Output => vec![start_of(&output.join("\n"), OUTPUT_EXCERPT)],
        _ => output.to_vec(),
    };
    // An error at the end of the input is on the line that closes our function around the code.
    let line = failure
        .line
        .map(|it| it.min(code.trim_end().lines().count()).max(1));
    let source = line
        .and_then(|line| code.lines().nth(line - 1))
        .map(str::trim);
    // A loop that calls nothing has no position of its own, and gets that of the statement before it.
    let at = if failure.cause == Cause::Time {
        "at or after"
    } else {
        "at"
    };
    let place = line
        .map(|it| format!(" {at} line {it}"))
        .unwrap_or_default();
    parts.push(format!(
        "The script failed{place}: {}",
        cause(&failure.cause, limits)
    ));
    parts.extend(source.map(|it| format!("    {}", start_of(it, MAX_QUOTED))));
    parts.extend(advice(&failure.cause, source.unwrap_or_default()).map(str::to_owned));
    parts.extend(calls(made));
    parts
}

/// What to say of a script without output, unless it has changed something.
pub(crate) fn if_idle(made: &[MadeCall]) -> Option<String> {
    let note = "The script has logged nothing, returned nothing and changed nothing. End it with `return`.";
    made.iter()
        .all(|it| it.is_read_only)
        .then(|| note.to_owned())
}

/// A tool says in its text that it has left something out, but only the script has had that text.
pub(crate) fn partial_results(made: &[MadeCall]) -> Option<String> {
    let mut partial = made.iter().filter(|it| it.ended == Ended::Partial);
    let MadeCall {
        name, arguments, ..
    } = partial.next()?;
    let more = match partial.count() {
        0 => String::new(),
        count => format!(", and so did {count} more calls"),
    };
    Some(format!(
        "Warning: {name} {arguments} gave only a part of its data{more}. Its text says what is left out."
    ))
}

fn cause(cause: &Cause, limits: &Limits) -> String {
    match cause {
        Cause::Syntax(error) | Cause::Thrown(error) => error.clone(),
        Cause::Unhandled(error) => format!("{error} (nothing awaited it)"),
        Cause::NeverSettles => "it waits for a promise that can never settle.".to_owned(),
        Cause::Time => format!(
            "it passed its limit of {:?} of computing time.",
            limits.time
        ),
        Cause::Memory => format!("it passed its limit of {} of memory.", bytes(limits.memory)),
        Cause::Calls => format!("it passed its limit of {} calls.", limits.calls),
        Cause::Output => format!(
            "it passed its limit of {} of output. Log and return less.",
            bytes(limits.output)
        ),
        Cause::Media => format!("it passed its limit of {} of images.", bytes(MAX_MEDIA)),
        Cause::Cancelled => "it was cancelled.".to_owned(),
        Cause::Engine(error) => format!("the engine failed: {error}."),
    }
}

fn advice(cause: &Cause, line: &str) -> Option<&'static str> {
    let is_missing = |error: &str| {
        let name = error.strip_prefix("ReferenceError: ");
        let name = name.and_then(|it| it.strip_suffix(" is not defined"));
        name.is_some_and(|it| MISSING.contains(&it)) || error.contains("could not load module")
    };
    let alone =
        "A script has no imports, files, network, timers or environment. Use `tools` for those.";
    match cause {
        Cause::Syntax(_) if line.starts_with("import ") || line.starts_with("export ") => {
            Some(alone)
        }
        Cause::Syntax(_) if is_typescript(&shorten_strings(line, 0, usize::MAX)) => Some(
            "This looks like TypeScript. Write plain JavaScript, with no types, `as` or `interface`.",
        ),
        Cause::Thrown(error) | Cause::Unhandled(error) if is_missing(error) => Some(alone),
        Cause::Thrown(error)
            if error.ends_with(" is not defined")
                && line.contains("tools.")
                && line.contains('-') =>
        {
            Some("A name with a dash needs brackets, as in `tools[\"get-sum\"]`.")
        }
        Cause::Thrown(error)
            if error.ends_with(" is not defined")
                && line.contains("await ")
                && !line.contains("tools") =>
        {
            Some("Each tool is a method of `tools`.")
        }
        Cause::Thrown(error)
            if error.starts_with("SyntaxError") && line.contains("JSON.parse(") =>
        {
            Some("A result that is JSON is parsed already.")
        }
        Cause::Thrown(error)
            if error.contains("not a function") || error.contains("of undefined") =>
        {
            Some(
                "A call is `await tools.NAME({…})`, and gives a plain value, as its declaration says. Log one to see its shape.",
            )
        }
        Cause::Thrown(error) if error.contains("Maximum call stack") => {
            Some("The stack has a limit too. Use a loop in place of deep recursion.")
        }
        _ => None,
    }
}

/// Whether a line that does not parse has one of TypeScript's own forms.
fn is_typescript(line: &str) -> bool {
    let declarations = [
        "interface ",
        "type ",
        "enum ",
        "declare ",
        "private ",
        "public ",
        "readonly ",
    ];
    let forms = [" as ", " satisfies ", "!.", "!;", "!)", "![", ">(", "?:"];
    let is_annotation = |(at, _)| {
        let before = line[..at].trim_end();
        let keyword = before.split_whitespace().nth_back(1).unwrap_or_default();
        let bracket = before.chars().rfind(|it| "(){}?".contains(*it));
        ["const", "let", "var"]
            .iter()
            .any(|it| keyword.ends_with(it))
            || bracket == Some('(')
            || before.ends_with(')') && !before.contains('?') && line[at..].contains(['{', '>'])
    };
    declarations.iter().any(|it| line.starts_with(it))
        || forms.iter().any(|it| line.contains(it))
        || line.match_indices(':').any(is_annotation)
}

/// Each call that may have changed something, in order, and a count of those that only read.
fn calls(made: &[MadeCall]) -> Vec<String> {
    let ran = made.iter().filter(|it| it.ended != Ended::NotRun);
    let (reads, changes): (Vec<_>, Vec<_>) = ran.partition(|it| it.is_read_only);
    if reads.is_empty() && changes.is_empty() {
        return vec!["No call has run.".to_owned()];
    }
    let mut lines = Vec::new();
    if changes.len() <= MAX_LISTED {
        lines.extend(changes.iter().map(|it| it.line()));
    } else {
        for alike in changes.chunk_by(|a, b| (&a.name, a.ended) == (&b.name, b.ended)) {
            lines.extend(without_middle(
                Vec::from_iter(alike.iter().map(|it| it.line())),
                2,
                "like these",
            ));
        }
        lines = without_middle(lines, MAX_LISTED, "lines");
    }
    let mut counts = BTreeMap::<_, usize>::new();
    reads
        .iter()
        .for_each(|it| *counts.entry(&it.name).or_default() += 1);
    lines.extend(
        counts
            .iter()
            .map(|(name, count)| format!("- {name}, which only reads: {count}")),
    );
    lines.insert(0, "These calls have already run:".to_owned());
    lines
}

fn without_middle(mut lines: Vec<String>, most: usize, what: &str) -> Vec<String> {
    if lines.len() > most + 1 {
        let left_out = lines.len() - most;
        lines.splice(
            most / 2..most / 2 + left_out,
            [format!("- … {left_out} more {what} …")],
        );
    }
    lines
}

/// Cuts each quoted string in code or JSON to `each` characters, and the whole to `all` bytes.
fn shorten_strings(text: &str, each: usize, all: usize) -> String {
    let (mut shown, mut quote, mut length, mut is_escaped) = (String::new(), None, 0, false);
    for c in text.chars() {
        let is_quote = !is_escaped && quote.map_or(matches!(c, '"' | '\'' | '`'), |it| it == c);
        is_escaped = c == '\\' && !is_escaped;
        if is_quote {
            (quote, length) = (quote.xor(Some(c)), 0);
        } else if quote.is_some() {
            length += 1;
        }
        if shown.len() > all {
            return shown + "…";
        } else if length <= each + 1 {
            shown.push(if length <= each { c } else { '…' });
        }
    }
    shown
}

fn bytes(count: usize) -> String {
    match count.trailing_zeros() {
        20.. => format!("{} MiB", count >> 20),
        10.. => format!("{} KiB", count >> 10),
        _ => format!("{count} bytes"),
    }
}

pub(crate) fn start_of(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
