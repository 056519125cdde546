use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use toolnexus_core::{Content, Context, Error, FnTool};

use crate::resolved_path::ResolvedPath;
use crate::text::{MAX_LINE, shown};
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
    /// The most lines to read. The default is 2000.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
}

pub(super) fn tool(workspace: Arc<Workspace>) -> FnTool {
    let run = move |args: Args, cx: Context| {
        read(&workspace.resolve(&args.path, Access::Read)?, &args, &cx)
    };
    FnTool::new("read", DESCRIPTION, run).with_hints(super::read_only_hints())
}

fn read(target: &ResolvedPath, args: &Args, cx: &Context) -> Result<Content> {
    if target.existing()?.is_dir() {
        let listing = listing(target).with_context(|| format!("cannot list {target}"))?;
        return page(listing.as_bytes(), args, cx).map(Content::text);
    }
    let mut file = BufReader::new(target.open()?);
    if let Some(mime_type) = image_type(file.fill_buf()?) {
        let bytes = toolnexus_io::text::read_limited(file, MAX_IMAGE);
        let bytes = bytes.with_context(|| format!("cannot show {target}"))?;
        return Ok(Content::image(BASE64_STANDARD.encode(bytes), mime_type));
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
    page(start.chain(text), args, cx).map(Content::text)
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

fn page(mut text: impl BufRead, args: &Args, cx: &Context) -> Result<String> {
    let first = args.offset.unwrap_or(1).max(1);
    let end = first.saturating_add(args.limit.unwrap_or(DEFAULT_LINES));
    let (mut page, mut line, mut number) = (String::new(), Vec::new(), 1);
    while !text.fill_buf()?.is_empty() {
        if number >= end || page.len() >= MAX_PAGE {
            let last = number - 1;
            return Ok(format!(
                "{page}[Lines {first}-{last}. There is more: go on with offset={number}.]"
            ));
        }
        next_line(&mut text, &mut line, cx)?;
        if number >= first {
            let body = line.strip_suffix(b"\n").unwrap_or(&line);
            page += &shown(body);
            page.extend((body.len() < line.len()).then_some('\n'));
        }
        number += 1;
    }
    ensure!(
        first == 1 || first < number,
        "offset {first} is past the end: there are {} lines",
        number - 1
    );
    Ok(page)
}

/// Reads one line, and keeps only as much of it as can be shown.
fn next_line(text: &mut impl BufRead, line: &mut Vec<u8>, cx: &Context) -> Result<()> {
    line.clear();
    loop {
        let buffer = text.fill_buf()?;
        let newline = memchr::memchr(b'\n', buffer);
        let length = newline.unwrap_or(buffer.len());
        line.extend_from_slice(&buffer[..length.min(MAX_LINE + 1 - line.len())]);
        text.consume(length + usize::from(newline.is_some()));
        if newline.is_some() || length == 0 {
            line.extend(newline.map(|_| b'\n'));
            return Ok(());
        }
        if cx.is_cancelled() {
            bail!(Error::cancelled());
        }
    }
}
