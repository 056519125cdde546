//! The log: on stderr if `TOOLNEXUS_LOG` is set, and in a file for each server with `--log-dir`.

use std::fmt::Debug;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context as _, anyhow};
use toolnexus::name;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, fmt};

use crate::log_queue;
use crate::output::visible;
use crate::telemetry::Telemetry;

pub(crate) fn init(folder: Option<&Path>, telemetry: Option<&Telemetry>) -> anyhow::Result<()> {
    let stderr = std::env::var("TOOLNEXUS_LOG")
        .ok()
        .as_deref()
        .map(stderr_filter)
        .transpose()?;
    let folder = folder.map(toolnexus_io::home::expand);
    if let Some(folder) = &folder {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let of_servers = Targets::new().with_target("toolnexus_mcp", Level::DEBUG);
    tracing_subscriber::registry()
        .with(stderr.map(|filter| fmt::layer().with_writer(|| Stderr).with_filter(filter)))
        .with(folder.map(|folder| ServerLogs(folder).with_filter(of_servers)))
        .with(telemetry.map(Telemetry::layer))
        .init();
    Ok(())
}

fn stderr_filter(text: &str) -> anyhow::Result<Targets> {
    let filter: Targets = text
        .parse()
        .map_err(|error| anyhow!("TOOLNEXUS_LOG: {error}"))?;
    Ok(match filter.default_level() {
        // At trace level rmcp logs whole messages, which would expose any secret that the config
        // pins as a tool's argument.
        Some(LevelFilter::TRACE) => filter.with_target("rmcp", Level::DEBUG),
        _ => filter,
    })
}

/// Writes each event that names a server into that server's file.
struct ServerLogs(PathBuf);

#[derive(Default)]
struct Line {
    server: Option<String>,
    message: String,
}

impl<S: Subscriber> Layer<S> for ServerLogs {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line::default();
        event.record(&mut line);
        let Some(server) = line.server else { return };
        let kind = event.metadata().target().strip_prefix("toolnexus_mcp::");
        let kind = kind.filter(|kind| !kind.contains(':')).unwrap_or("state");
        let time = humantime::format_rfc3339_millis(SystemTime::now());
        let file = self.0.join(name::expose(&[server]).concat() + ".log");
        log_queue::to_file(
            file,
            &format!("{time} {kind}: {}\n", visible(&line.message)),
        );
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "server" {
            self.server = Some(value.to_owned());
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if field.name() == "message" {
            self.message = format!("{value:?}");
        }
    }
}

/// The formatter writes each event in one piece, so no secret is split between two writes.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        log_queue::to_stderr(&visible(&String::from_utf8_lossy(event)));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
