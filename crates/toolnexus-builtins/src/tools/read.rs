use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use toolnexus_core::{Content, Context, Error, FnTool, ToolResult};

use crate::resolved_path::ResolvedPath;
use crate::text::MAX_LINE;
use crate::workspace::{Access, Workspace};

const DESCRIPTION: &str = "Reads a text file, shows an image, or lists a folder. \
    A long file comes in pages, and each page says how to go on.";

const DEFAULT_LINES: usize = 2000;
const MAX_PAGE: usize = 1 << 20;
const MAX_IMAGE: u64 = 20 << 20;

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The file or folder, as an absolute path or from the working folder.
    path: String,
    /// The first line to read, counted from 1.
    offset: Option<usize>,
    /// The most lines to read. The default is 2000. A line over 2000 bytes is cut, unless this is 1.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    /// With `limit` 1, the byte of that line to start at, counted from 1.
    column: Option<usize>,
}

pub(super) fn tool(workspace: Arc<Workspace>) -> FnTool {
    let run = move |args: Args, cx: Context| {
        let target = workspace.resolve(&args.path, Access::Read)?;
        // Noted first, so that a change during the read counts as one that the model has not seen.
        workspace.seen.note(&target, &cx);
        read(&target, &args, &cx)
    };
    FnTool::new("read", DESCRIPTION, run).with_hints(super::read_only_hints())
}

fn read(target: &ResolvedPath, args: &Args, cx: &Context) -> Result<ToolResult> {
    if target.existing()?.is_dir() {
        let listing = listing(target).with_context(|| format!("cannot list {target}"))?;
        return page(listing.as_bytes(), args, cx);
    }
    let mut file = BufReader::new(target.open()?);
    if let Some(mime_type) = image_type(file.fill_buf()?) {
        let bytes = toolnexus_io::text::read_limited(file, MAX_IMAGE);
        let bytes = bytes.with_context(|| format!("cannot show {target}"))?;
        return Ok(ToolResult::new([Content::image(
            BASE64_STANDARD.encode(bytes),
            mime_type,
        )]));
    }
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file);
    let mut text = BufReader::with_capacity(64 << 10, text);
    // Read a full 8 KiB to check for binary data. One `fill_buf` is not enough, because the
    // decoder's first read returns only the few bytes that it checked for a byte order mark.
    let mut start = Vec::new();
    text.by_ref().take(8 << 10).read_to_end(&mut start)?;
    ensure!(!start.contains(&0), "{target} is a binary file");
    page(start.chain(text), args, cx)
}

fn listing(folder: &ResolvedPath) -> io::Result<String> {
    let line = |entry: io::Result<cap_std::fs::DirEntry>| {
        let entry = entry?;
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        Ok(format!("{}{slash}\n", entry.file_name().display()))
    };
    let mut lines: Vec<String> = folder
        .dir
        .read_dir(&folder.inside)?
        .map(line)
        .collect::<io::Result<_>>()?;
    lines.sort_unstable();
    Ok(lines.concat())
}

/// Detects the image formats that providers accept, by their magic bytes.
fn image_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [
            b'R',
            b'I',
            b'F',
            b'F',
            _,
            _,
            _,
            _,
            b'W',
            b'E',
            b'B',
            b'P',
            ..,
        ] => Some("image/webp"),
        _ => None,
    }
}

fn page(mut text: impl BufRead, args: &Args, cx: &Context) -> Result<ToolResult> {
    let first = args.offset.unwrap_or(1).max(1);
    let skipped = args.column.unwrap_or(1).saturating_sub(1);
    let is_one_line = args.limit == Some(1) || skipped > 0;
    let (count, width) = if is_one_line {
        (1, MAX_PAGE)
    } else {
        (args.limit.unwrap_or(DEFAULT_LINES), MAX_LINE)
    };
    let (mut page, mut line, mut number, mut notes) = (String::new(), Vec::new(), 1, Vec::new());
    while !text.fill_buf()?.is_empty() {
        if number >= first.saturating_add(count) || page.len() >= MAX_PAGE {
            notes.push(format!(
                "[Lines {first}-{}. There is more: go on with offset={number}.]",
                number - 1
            ));
            break;
        }
        let kept = if number < first {
            0..0
        } else {
            skipped..skipped.saturating_add(width)
        };
        let (length, has_newline) = next_line(&mut text, &mut line, kept.clone(), cx)?;
        if number >= first {
            ensure!(
                skipped == 0 || skipped < length,
                "column {} is past the end: the line has {length} bytes",
                skipped + 1
            );
            let is_cut = length > kept.end;
            // The cut must not split a character.
            let split = line
                .utf8_chunks()
                .last()
                .filter(|_| is_cut)
                .map_or(0, |it| it.invalid().len());
            line.truncate(line.len() - split);
            page += &String::from_utf8_lossy(&line);
            page.extend(
                is_cut
                    .then_some("… [line cut]")
                    .into_iter()
                    .chain(has_newline.then_some("\n")),
            );
            if is_cut && notes.is_empty() {
                let column = skipped + line.len() + 1;
                notes.push(format!("[Line {number} has {length} bytes. For its rest, read with offset={number}, limit=1, column={column}.]"));
            }
        }
        number += 1;
    }
    ensure!(
        first == 1 || first < number,
        "offset {first} is past the end: there are {} lines",
        number - 1
    );
    page.extend((!notes.is_empty() && !page.ends_with('\n')).then_some('\n'));
    Ok(ToolResult::text(page + &notes.join("\n")).with_partial(!notes.is_empty()))
}

/// Reads one line, of which only the bytes in `kept` go into `line`. Returns its length, and whether
/// it ends with a newline.
fn next_line(
    text: &mut impl BufRead,
    line: &mut Vec<u8>,
    kept: Range<usize>,
    cx: &Context,
) -> Result<(usize, bool)> {
    line.clear();
    let mut length = 0;
    loop {
        let buffer = text.fill_buf()?;
        let newline = memchr::memchr(b'\n', buffer);
        let more = newline.unwrap_or(buffer.len());
        let [start, end] = [kept.start, kept.end].map(|it| it.saturating_sub(length).min(more));
        line.extend_from_slice(&buffer[start..end]);
        length += more;
        text.consume(more + usize::from(newline.is_some()));
        if newline.is_some() || more == 0 {
            return Ok((length, newline.is_some()));
        }
        if cx.is_cancelled() {
            bail!(Error::cancelled());
        }
    }
}
