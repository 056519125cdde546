//! Printing. Results go to stdout, and everything else goes to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use comfy_table::presets::NOTHING;
use comfy_table::{Attribute, Cell, ColumnConstraint, ContentArrangement, Table};
use serde::Serialize;
use toolnexus::Progress;
pub(crate) use toolnexus_io::text::visible;

const MAX_SUMMARY: usize = 100;

/// Writes a result, and adds a final newline if it has none. A pipe gets it unchanged, and a terminal
/// gets it [`visible`].
pub(crate) fn result(text: &str) -> io::Result<()> {
    match io::stdout().is_terminal() {
        true => write(&visible(text)),
        false => write(text),
    }
}

fn write(text: &str) -> io::Result<()> {
    let end = if text.is_empty() || text.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    write!(io::stdout().lock(), "{text}{end}")
}

pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    result(&serde_json::to_string_pretty(value)?)
}

pub(crate) fn note(text: impl Display) {
    // If writing to stderr fails, there is nowhere left to report that.
    drop(writeln!(
        io::stderr().lock(),
        "{}",
        printable(&text.to_string())
    ));
}

pub(crate) fn table<const N: usize>(
    header: Option<[&str; N]>,
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows = Vec::from_iter(rows.into_iter().map(Vec::from));
    table_of(header.as_ref().map_or(&[], |it| &it[..]), &rows)
}

/// Like [`table`], for any number of columns. An empty header is left out.
pub(crate) fn table_of(header: &[impl ToString], rows: &[Vec<String>]) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(NOTHING);
    if !header.is_empty() {
        let bold = |title: String| Cell::new(title).add_attribute(Attribute::Bold);
        table.set_header(header.iter().map(ToString::to_string).map(bold));
    }
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell).replace('\t', " ")));
    }
    // Only the last column wraps, so that a name can always be copied whole.
    let count = table.column_count();
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, if index + 1 < count { 2 } else { 0 }));
        if index + 1 < count {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    if table.width().is_some_and(|width| width > 0) {
        table.set_content_arrangement(ContentArrangement::Dynamic);
    }
    write(&table.trim_fmt())
}

/// The first sentence or line, short enough for a table.
pub(crate) fn summary(text: &str) -> String {
    let line = text.trim().lines().next().unwrap_or_default();
    let sentence = line
        .split_inclusive(". ")
        .next()
        .unwrap_or_default()
        .trim_end();
    truncate(sentence, MAX_SUMMARY)
}

/// Truncates a call's arguments or result for display.
pub(crate) fn shortened(text: &str) -> String {
    truncate(text, 2 * MAX_SUMMARY)
}

/// The rows and columns of the terminal.
pub(crate) fn screen_size() -> (usize, usize) {
    let size = terminal_size::terminal_size_of(io::stderr());
    size.map_or((24, 80), |(width, height)| {
        (height.0.into(), width.0.into())
    })
}

/// Returns as much of the start of `text` as fills this many rows of the terminal, and how many of
/// its lines are then missing or cut.
pub(crate) fn cut_to_rows(text: &str, mut rows: usize) -> (String, usize) {
    let (columns, mut lines, mut kept) = (screen_size().1, text.lines(), Vec::new());
    while let Some(line) = lines.next() {
        let width: usize = line.chars().map(|it| if it == '\t' { 8 } else { 1 }).sum();
        let Some(left) = rows.checked_sub(width.div_ceil(columns).max(1)) else {
            kept.extend((rows > 0).then(|| truncate(line, rows * columns - 1)));
            return (kept.join("\n"), lines.count() + 1);
        };
        kept.push(line.to_owned());
        rows = left;
    }
    (kept.join("\n"), 0)
}

fn truncate(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()),
        None => text.to_owned(),
    }
}

/// Replaces control characters with spaces, so that text from a server or a skill cannot send
/// escape sequences to the terminal.
pub(crate) fn printable(text: &str) -> String {
    visible(&text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), " "))
}

pub(crate) fn progress(progress: &Progress) -> String {
    match (progress.message(), progress.total()) {
        (Some(message), _) => message
            .trim_end()
            .lines()
            .last()
            .unwrap_or_default()
            .to_owned(),
        (None, Some(total)) => format!("{} of {total}", progress.done()),
        (None, None) => progress.done().to_string(),
    }
}
