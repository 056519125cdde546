//! What a script logs and returns, within its limits.

use crate::protocol::{Cause, MAX_MEDIA};

pub(super) struct Output {
    lines: Vec<String>,
    media: Vec<String>,
    /// Each line takes one byte more, for the line break before it. The first has none.
    text_left: usize,
    media_left: usize,
}

impl Output {
    pub(super) fn new(max_text: usize) -> Self {
        Self {
            lines: Vec::new(),
            media: Vec::new(),
            text_left: max_text.saturating_add(1),
            media_left: MAX_MEDIA,
        }
    }

    /// A line that is too long is kept too, since its start shows the model what it has logged.
    pub(super) fn add_line(&mut self, line: String) -> Result<(), Cause> {
        let left = self.text_left.checked_sub(line.len() + 1);
        self.lines.extend((self.text_left > 0).then_some(line));
        self.text_left = left.unwrap_or(0);
        left.map(drop).ok_or(Cause::Output)
    }

    pub(super) fn add_media(&mut self, json: String) -> Result<(), Cause> {
        self.media_left = self
            .media_left
            .checked_sub(json.len())
            .ok_or(Cause::Media)?;
        self.media.push(json);
        Ok(())
    }

    /// Takes the lines and the media that are new.
    pub(super) fn take(&mut self) -> (Vec<String>, Vec<String>) {
        (
            std::mem::take(&mut self.lines),
            std::mem::take(&mut self.media),
        )
    }
}
