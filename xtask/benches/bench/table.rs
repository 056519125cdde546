//! The report: one Markdown table, whose rows are printed as they are measured.
#![expect(clippy::print_stdout, reason = "it is the report")]

use std::time::Duration;

/// Something that is measured twice, for us and for a baseline.
pub(crate) trait Figure: Copy {
    fn amount(self) -> f64;
    fn shown(self) -> String;
}

/// An amount of memory.
#[derive(Clone, Copy)]
pub(crate) struct KiB(pub(crate) u64);

pub(crate) fn head() {
    println!("| What | Ours | Baseline | | Ratio | At most |\n|---|--:|---|--:|--:|---|");
}

pub(crate) fn note(text: &str) {
    println!("| {text} |");
}

pub(crate) fn report<F: Figure>(
    what: &str,
    baseline: &str,
    [ours, theirs]: [F; 2],
    target: impl Into<Option<f64>>,
) {
    let ratio = ours.amount() / theirs.amount();
    let target = match target.into() {
        Some(target) if ratio > target => format!("{target}, **missed**"),
        target => target.map(|target| target.to_string()).unwrap_or_default(),
    };
    let digits = if ratio < 0.1 { 3 } else { 2 };
    println!(
        "| {what} | {} | {baseline} | {} | {ratio:.digits$} | {target} |",
        ours.shown(),
        theirs.shown()
    );
}

impl Figure for Duration {
    fn amount(self) -> f64 {
        self.as_secs_f64()
    }

    fn shown(self) -> String {
        let text = format!("{self:.1?}");
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or_default());
        format!("{number} {unit}")
    }
}

impl Figure for KiB {
    fn amount(self) -> f64 {
        self.0 as f64
    }

    fn shown(self) -> String {
        format!("{:.1} MiB", self.amount() / 1024.0)
    }
}

impl Figure for usize {
    fn amount(self) -> f64 {
        self as f64
    }

    fn shown(self) -> String {
        self.to_string()
    }
}

impl Figure for f64 {
    fn amount(self) -> f64 {
        self
    }

    fn shown(self) -> String {
        format!("{self:.3}")
    }
}
