//! One line of JSON for each call.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use serde_json::{Value, json};
use tokio::sync::Mutex;
use toolnexus_core::{Arguments, Error, Tool, ToolResult};

/// A client chooses these texts, and must not be able to fill the disk with them.
const MAX_NAME: usize = 200;

pub(super) struct Audit {
    /// The lock keeps a burst of calls from taking a thread each.
    file: Mutex<Arc<Path>>,
    with_arguments: bool,
}

/// A call that has begun.
pub(super) struct Record {
    line: Value,
    began: Instant,
}

impl Audit {
    pub(super) fn new(file: PathBuf, with_arguments: bool) -> Self {
        let file = Mutex::new(toolnexus_io::home::expand(file).into());
        Self {
            file,
            with_arguments,
        }
    }

    pub(super) async fn check(&self) -> Result<(), String> {
        self.append(String::new()).await
    }

    pub(super) fn begin(&self, client: &str, tool: &str, args: &Arguments) -> Record {
        let cut = |name: &str| name.chars().take(MAX_NAME).collect::<String>();
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let mut line = json!({"time": time, "client": cut(client), "source": null, "tool": cut(tool), "outcome": null, "durationMs": null});
        // Under discovery, this one tool stands for most of the others.
        if let ("call_tool", Some(Value::String(target))) = (tool, args.get("name")) {
            line["target"] = cut(target).into();
        }
        if self.with_arguments {
            line["arguments"] = args.clone().into();
        }
        let began = Instant::now();
        Record { line, began }
    }

    pub(super) async fn end(
        &self,
        Record { mut line, began }: Record,
        tool: Option<&dyn Tool>,
        source: &str,
        outcome: &Result<ToolResult, Error>,
    ) {
        if let Some(spec) = tool.map(Tool::spec) {
            line["source"] = spec
                .origin()
                .map_or(source, |origin| origin.source().as_str())
                .into();
            line["tool"] = spec.name().into();
        }
        line["outcome"] = match outcome {
            Ok(result) => json!(if result.is_error() { "error" } else { "ok" }),
            Err(error) => json!(error.kind()),
        };
        line["durationMs"] = (began.elapsed().as_micros() as f64 / 1000.0).into();
        if let Err(problem) = self.append(format!("{line}\n")).await {
            tracing::error!("{problem}");
        }
    }

    async fn append(&self, text: String) -> Result<(), String> {
        let file = self.file.lock().await;
        let path = Arc::clone(&file);
        let written = tokio::task::spawn_blocking(move || append(&path, &text)).await;
        let written = written.unwrap_or_else(|error| Err(io::Error::other(error)));
        written.map_err(|error| format!("cannot write the audit file {}: {error}", file.display()))
    }
}

/// The file is opened each time, so that it can be rotated.
fn append(path: &Path, text: &str) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // Windows locks only a file that is open for reading or for writing in full.
    let mut file = options.read(true).append(true).create(true).open(path)?;
    file.lock()?;
    file.write_all(text.as_bytes())
}
