//! The `OTEL_*` variables that the SDK does not read, or whose mistakes it would pass over in silence.

use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use toolnexus_io::{http, secrets};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// A variable's name and value. As the specification says, an empty one counts as unset.
fn read(name: &str) -> Option<(String, String)> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then(|| (name.to_owned(), value))
}

/// A setting of the exporter. The one for traces comes before the one for all signals.
fn of_exporter(setting: &str) -> Option<(String, String)> {
    read(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
        .or_else(|| read(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}

/// Whether a variable's list has this word, if the variable is set.
fn lists(name: &str, word: &str) -> Option<bool> {
    let (_, list) = read(name)?;
    Some(
        list.split(',')
            .any(|it| it.trim().eq_ignore_ascii_case(word)),
    )
}

/// Whether the variables ask for traces: by naming an exporter, or else an endpoint.
pub(crate) fn is_wanted() -> bool {
    let names_exporter = lists("OTEL_TRACES_EXPORTER", "none").map(|is_none| !is_none);
    lists("OTEL_SDK_DISABLED", "true") != Some(true)
        && names_exporter.unwrap_or_else(|| of_exporter("ENDPOINT").is_some())
}

pub(super) fn propagates() -> bool {
    lists("OTEL_PROPAGATORS", "tracecontext").unwrap_or(true)
}

pub(super) fn timeout() -> anyhow::Result<Duration> {
    let Some((name, value)) = of_exporter("TIMEOUT") else {
        return Ok(DEFAULT_TIMEOUT);
    };
    let milliseconds = value.parse::<u32>().ok().filter(|it| *it > 0);
    let milliseconds =
        milliseconds.with_context(|| format!("{name} must be a number of milliseconds"))?;
    Ok(Duration::from_millis(milliseconds.into()))
}

/// Refuses what cannot be followed. No message quotes the endpoint or a header, which may be secret.
pub(super) fn check() -> anyhow::Result<()> {
    ensure!(
        lists("OTEL_TRACES_EXPORTER", "otlp") != Some(false),
        "OTEL_TRACES_EXPORTER must be `otlp` or `none`"
    );
    if let Some((name, protocol)) = of_exporter("PROTOCOL") {
        ensure!(
            protocol.eq_ignore_ascii_case("http/protobuf"),
            "{name} is `{protocol}`, and only `http/protobuf` is supported. \
             A collector usually takes that on port 4318"
        );
    }
    if let Some((name, endpoint)) = of_exporter("ENDPOINT") {
        ensure!(
            http::parse_url(&endpoint).is_some(),
            "{name} must be a URL, such as http://localhost:4318"
        );
    }
    if let Some((name, headers)) = of_exporter("HEADERS") {
        for pair in headers.split(',').filter(|it| !it.trim().is_empty()) {
            match pair.split_once('=') {
                Some((key, value)) if http::header(key.trim(), value).is_ok() => {
                    if secrets::is_credential(key.trim()) {
                        secrets::remember(&name, value.trim());
                    }
                }
                _ => bail!("{name} must be pairs such as `api-key=123`, with commas between"),
            }
        }
    }
    check_sampler()
}

/// With a sampler that it does not understand, the SDK would send every span.
fn check_sampler() -> anyhow::Result<()> {
    let Some((name, sampler)) = read("OTEL_TRACES_SAMPLER") else {
        return Ok(());
    };
    match sampler.strip_prefix("parentbased_").unwrap_or(&sampler) {
        "always_on" | "always_off" => {}
        "traceidratio" => {
            let is_ratio = |it: &str| it.parse().is_ok_and(|it: f64| (0.0..=1.0).contains(&it));
            ensure!(
                read("OTEL_TRACES_SAMPLER_ARG").is_none_or(|(_, ratio)| is_ratio(&ratio)),
                "OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1"
            );
        }
        _ => bail!(
            "{name} is `{sampler}`. It must be `always_on`, `always_off` or `traceidratio`, \
             with or without `parentbased_` in front"
        ),
    }
    Ok(())
}
