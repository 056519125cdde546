//! Decides which failures are transient, and how long to wait before a retry.

use std::io;
use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::header::HeaderMap;
use serde_json::Value;
use toolnexus_core::ErrorKind;

use super::Provider;
use super::json::text;
use crate::style::list;

/// If a provider asks for a longer wait than this, the request is not retried.
const MAX_WAIT: Duration = Duration::from_secs(120);
const MAX_MESSAGE_CHARS: usize = 1000;

/// Why one attempt failed.
pub(super) struct Failure {
    pub(super) kind: ErrorKind,
    message: String,
    pub(super) status: Option<u16>,
    is_transient: bool,
    /// Whether the provider blames the request, so that one with less in it may succeed.
    is_refusal: bool,
    /// Whether the provider has only refused a call of the model's, as Groq does.
    pub(super) is_malformed_call: bool,
    /// Whether the request is too long for the model's context.
    pub(super) is_full: bool,
    /// Whether the model may have worked on the request all the same.
    pub(super) is_billed: bool,
    retry_after: Option<Duration>,
}

/// Returns the delays between attempts, which apply when the provider does not ask for one.
pub(super) fn back_off(retries: usize) -> impl Iterator<Item = Duration> + Send {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(500))
        .with_max_delay(Duration::from_secs(16))
        .with_max_times(retries)
        .with_jitter()
        .build()
}

impl Failure {
    pub(super) fn permanent(message: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Other,
            message: message.into(),
            status: None,
            is_transient: false,
            is_refusal: false,
            is_malformed_call: false,
            is_full: false,
            is_billed: false,
            retry_after: None,
        }
    }

    pub(super) fn from_response(
        provider: &dyn Provider,
        status: u16,
        headers: &HeaderMap,
        body: &str,
    ) -> Self {
        let body = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body.trim()));
        let error = error_in(body.get(0).unwrap_or(&body)).unwrap_or(&body);
        let mut failure = Self::with_status(provider, status, error);
        failure.message = format!("HTTP {status}: {}", failure.message);
        failure.status = Some(status);
        let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
        failure.is_transient = header("x-should-retry")
            .and_then(|it| it.parse().ok())
            .unwrap_or(failure.is_transient);
        let millis = header("retry-after-ms")
            .and_then(seconds)
            .map(|time| time / 1000);
        let stated =
            header("retry-after").and_then(|value| seconds(value).or_else(|| until(value)));
        failure.retry_after = millis.or(stated).or(failure.retry_after);
        failure
    }

    /// Detects an error that is reported in the body, or in a stream event, of a response with a
    /// success status.
    pub(super) fn from_body(provider: &dyn Provider, value: &Value) -> Option<Self> {
        let error = error_in(value)?;
        // Gateways write the status as a number or as a string. Other codes are no statuses.
        let code = error["code"]
            .as_u64()
            .or_else(|| text(&error["code"]).parse().ok());
        let status = code
            .and_then(|code| code.try_into().ok())
            .filter(|it| (400..600).contains(it));
        let named = [&error["code"], &error["type"]]
            .into_iter()
            .find_map(|name| match text(name) {
                "rate_limit_error" | "rate_limit_exceeded" | "slow_down" | "too_many_requests" => {
                    Some(429)
                }
                "api_error" | "internal_server_error" | "server_error" | "timeout_error" => {
                    Some(500)
                }
                name if name.contains("overloaded") || name.contains("unavailable") => Some(503),
                _ => None,
            });
        Some(Self::with_status(
            provider,
            status.or(named).unwrap_or(400),
            error,
        ))
    }

    fn with_status(provider: &dyn Provider, status: u16, error: &Value) -> Self {
        let message = error["message"].as_str().or(error.as_str());
        let mut message = message.map_or_else(|| error.to_string(), str::to_owned);
        // OpenRouter says only "Provider returned error", and keeps the cause here.
        match &error["metadata"]["raw"] {
            Value::Null => {}
            Value::String(cause) => message += &format!(": {}", cause.trim()),
            cause => message += &format!(": {cause}"),
        }
        // Local servers answer an image that their model cannot take with status 500.
        let lacks_vision = status == 500
            && message.contains("image input")
            && (message.contains("not supported") || message.contains("missing data"));
        // A rate limit can have the same words, as "please reduce the length of the messages".
        let is_full = status != 429 && is_context_overflow(error);
        let is_transient = provider.is_transient(status, error) && !lacks_vision && !is_full;
        let gemini_delay = |detail: &Value| seconds(text(&detail["retryDelay"]).strip_suffix('s')?);
        Self {
            kind: match status {
                401 | 403 => ErrorKind::Unauthorized,
                429 => ErrorKind::RateLimited,
                _ if status == 413 || is_full => ErrorKind::LimitExceeded,
                500.. => ErrorKind::Unreachable,
                _ => ErrorKind::Other,
            },
            message,
            status: None,
            is_transient,
            is_refusal: lacks_vision || matches!(status, 400 | 404 | 413 | 415 | 422) && !is_full,
            is_full,
            is_billed: false,
            is_malformed_call: error["code"] == "tool_use_failed",
            retry_after: list(&error["details"]).iter().find_map(gemini_delay),
        }
    }

    /// How long to wait before the next attempt, if there should be one.
    pub(super) fn wait(&self, back_off: &mut impl Iterator<Item = Duration>) -> Option<Duration> {
        let wait = self.retry_after.unwrap_or(back_off.next()?);
        (self.is_transient && wait <= MAX_WAIT).then_some(wait)
    }

    /// Returns the message in lower case, if it says what is wrong with the request.
    pub(super) fn complaint(&self) -> Option<String> {
        self.is_refusal.then(|| self.message.to_lowercase())
    }

    /// Returns the message, truncated for display. `hide` redacts secrets before the truncation,
    /// because it would not recognize a secret that had been cut in half.
    pub(super) fn describe(&self, hide: impl FnOnce(&str) -> String) -> String {
        let message: String = hide(&self.message)
            .chars()
            .take(MAX_MESSAGE_CHARS)
            .collect();
        match self.retry_after.filter(|wait| *wait > MAX_WAIT) {
            Some(wait) => format!("{message} (it asks for a wait of {} s)", wait.as_secs()),
            None => message,
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        if let Some(refusal) = toolnexus_io::http::refusal(&error) {
            // A token service that is down for a moment is worth another attempt.
            let kind = refusal.kind();
            return Self {
                kind,
                is_transient: matches!(kind, ErrorKind::Unreachable | ErrorKind::TimedOut),
                ..Self::permanent(refusal.to_string())
            };
        }
        let (kind, is_transient) = match error.kind() {
            io::ErrorKind::TimedOut => (ErrorKind::TimedOut, true),
            io::ErrorKind::FileTooLarge => (ErrorKind::LimitExceeded, false),
            io::ErrorKind::InvalidData | io::ErrorKind::Other => (ErrorKind::Other, false),
            _ => (ErrorKind::Unreachable, true),
        };
        Self {
            kind,
            is_transient,
            is_billed: matches!(
                error.kind(),
                io::ErrorKind::TimedOut | io::ErrorKind::UnexpectedEof
            ),
            ..Self::permanent(error.to_string())
        }
    }
}

/// Whether the error says that the conversation exceeds the context window. Only OpenAI, Mistral
/// and llama.cpp have an error code for that, so the messages of the others are matched too.
fn is_context_overflow(error: &Value) -> bool {
    let signs = [
        "context_length_exceeded",
        "exceed_context_size_error",
        "prompt_too_long",
        // Anthropic, and Bedrock
        "prompt is too long",
        "exceed context limit",
        "input is too long",
        // Gemini
        "exceeds the maximum number of tokens",
        // OpenAI's Responses API
        "exceeds the context window",
        // vLLM, OpenRouter and DeepSeek
        "maximum context length",
        // xAI, Groq and LM Studio
        "maximum prompt length",
        "reduce the length of the messages",
        "greater than the context length",
    ];
    let error = error.to_string().to_lowercase();
    signs.iter().any(|sign| error.contains(sign))
}

fn error_in(value: &Value) -> Option<&Value> {
    let nested = value.get("error").filter(|error| !error.is_null());
    nested.or((value["type"] == "error").then_some(value))
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

fn until(date: &str) -> Option<Duration> {
    let date = httpdate::parse_http_date(date).ok()?;
    Some(date.duration_since(SystemTime::now()).unwrap_or_default())
}
