//! Reads text files in the encodings that editors save them in, and makes text safe to show.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Text from UTF-8, or from UTF-16 with a BOM.
#[derive(Debug)]
pub struct Decoded<'a> {
    /// The text without its BOM. Each invalid byte has become U+FFFD.
    pub text: Cow<'a, str>,
    /// The first line, from 1, that has an invalid byte.
    pub invalid_line: Option<usize>,
}

/// Turns bytes into text.
pub fn decode(bytes: &[u8]) -> Decoded<'_> {
    let (text, _, is_invalid) = encoding_rs::UTF_8.decode(bytes);
    let first_invalid = || text.lines().position(|line| line.contains('\u{FFFD}'));
    let invalid_line = is_invalid.then(first_invalid).flatten().map(|at| at + 1);
    Decoded { text, invalid_line }
}

/// All of `reader`, or [`FileTooLarge`](io::ErrorKind::FileTooLarge) once it passes `limit` bytes.
pub fn read_limited(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        let message = format!("it is larger than the limit of {} MiB", limit >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

/// The text of a file that must be exact, such as a config. An invalid byte is an error.
pub fn read_exact(path: &Path, limit: u64) -> io::Result<String> {
    let bytes = read_limited(File::open(path)?, limit)?;
    let Decoded { text, invalid_line } = decode(&bytes);
    match invalid_line {
        None => Ok(text.into_owned()),
        Some(line) => {
            let message = format!("line {line} is not UTF-8; save the file as UTF-8");
            Err(io::Error::new(io::ErrorKind::InvalidData, message))
        }
    }
}

/// Whether this is a no-break, wide or invisible space. They come with text that is pasted from a web
/// page or a word processor.
pub fn is_odd_space(c: char) -> bool {
    let is_invisible = matches!(c, '\u{180E}' | '\u{200B}' | '\u{2060}' | '\u{FEFF}');
    is_invisible || !c.is_ascii() && c.is_whitespace()
}

/// Writes out each character that would steer a terminal, or reorder or hide the text around it, as
/// JSON would: `\u001b`. JSON therefore stays valid.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let is_plain = matches!(c, '\n' | '\t') || text[at..].starts_with("\r\n");
        let is_invisible = matches!(c, '\u{61C}' | '\u{200B}' | '\u{200E}' | '\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2060}'..='\u{2069}' | '\u{E0000}'..='\u{E007F}');
        match c.is_control() && !is_plain || is_invisible {
            true => shown.extend(
                c.encode_utf16(&mut [0; 2])
                    .iter()
                    .map(|it| format!("\\u{it:04x}")),
            ),
            false => shown.push(c),
        }
    }
    shown
}
