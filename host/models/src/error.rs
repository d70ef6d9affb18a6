//! Why an attempt failed, sorted by what can be done about it.

use std::time::Duration;

use creel_core::text;
use reqwest::header::HeaderMap;
use serde_json::Value;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The message may quote the provider, so it must be masked before it is kept or shown.
    pub message: String,
    /// How long the provider asked to be left alone.
    pub retry_after: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ErrorKind {
    /// The request is longer than the model's window.
    TooLong,
    /// The provider's policy does not allow the request.
    Refused,
    RateLimited,
    /// The provider rejects something in the request, and would do so again.
    BadEntry(Suspect),
    /// The key is missing or wrong.
    Authentication,
    /// The account has no credit left.
    Quota,
    UnknownModel,
    /// The model or its server takes no tools.
    NoTools,
    /// No connection could be made.
    Unreachable,
    /// Something answers at the address, but not this API.
    WrongAddress,
    /// The provider failed, or its stream broke. The same request may work.
    Unavailable,
    /// Nothing of the reply came within the idle timeout.
    Silent,
    /// The reply is empty, too large, or in a shape that creel does not know.
    Unreadable,
}

/// The part of a request that a rejection seems to be about.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Suspect {
    /// Reasoning that the provider wrote earlier.
    Reasoning,
    Picture,
    Unknown,
}

impl ErrorKind {
    /// Whether the very same request may work a little later.
    pub fn is_passing(self) -> bool {
        matches!(self, Self::RateLimited | Self::Unreachable | Self::Unavailable | Self::Silent)
    }
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn unreadable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unreadable, message)
    }

    pub(crate) fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let parsed: Value = serde_json::from_str(body).unwrap_or_default();
        // Google wraps its error in a list, and Mistral does not wrap it at all.
        let error = parsed.get("error").or(parsed[0].get("error")).unwrap_or(&parsed);
        let said = message_of(error).unwrap_or_else(|| body.trim().into());
        let kind = classify(status, &format!("{said} {}", codes_of(error)));
        let hint = if kind == ErrorKind::Authentication { " (check the provider's apiKey)" } else { "" };
        Self { kind, message: format!("HTTP {status}{hint}: {said}"), retry_after: retry_after(headers) }
    }

    /// An error that arrives inside a stream that began well.
    pub(crate) fn from_event(error: &Value) -> Self {
        let said = message_of(error).unwrap_or_else(|| error.to_string());
        let codes = codes_of(error);
        let status = match error["code"].as_u64() {
            Some(status @ 400..600) => status as u16,
            _ if codes.contains("rate_limit") => 429,
            _ if codes.contains("authentication") => 401,
            _ if codes.contains("invalid") || codes.contains("image") => 400,
            _ => 500,
        };
        Self::new(classify(status, &format!("{said} {codes}")), format!("the stream reported an error: {said}"))
    }

    /// Masks first and cuts afterwards, so that the cut cannot leave half a key unmasked.
    #[must_use]
    pub fn tidied(self, mask: &creel_core::Mask) -> Self {
        Self { message: text::shorten(&mask.masked(self.message), 1000).into_owned(), ..self }
    }
}

/// The error's message. OpenRouter puts that of the provider behind it in `metadata.raw`, which is added.
fn message_of(error: &Value) -> Option<String> {
    let message = error["message"].as_str().or(error["detail"].as_str()).or(error.as_str())?.trim();
    Some(match &error["metadata"]["raw"] {
        Value::Null => message.into(),
        Value::String(raw) => format!("{message}: {}", raw.trim()),
        raw => format!("{message}: {raw}"),
    })
}

/// The error's machine-readable codes, joined by spaces.
fn codes_of(error: &Value) -> String {
    let fields = [&error["code"], &error["type"], &error["metadata"]["error_type"], &error["details"]["error_code"]];
    fields.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
}

// Errors are told apart by these phrases. Providers share no codes for most kinds, and their statuses disagree too:
// Google answers a wrong key with 400, and llama.cpp a picture that it cannot show with 500.
const QUOTA: &[&str] = &[
    "insufficient_quota",
    "billing_hard_limit",
    "billing_error",
    "credit_balance",
    "credit balance",
    "spend_limit",
    "usage_limit",
    "api usage limits",
    "insufficient balance",
];
const TOO_LONG: &[&str] = &[
    "context_length",
    "context length",
    "context_size",
    "context size",
    "context window",
    "contextwindowexceeded",
    "context limit",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "message too long",
    "prompt exceeds max",
    "maximum prompt length",
    "maximum allowed input length",
    "range of input length",
    "input token count",
    "prompt token count",
    "model token limit",
    "exceed the configured limit",
    "reduce the length of the messages",
    "`inputs` tokens",
    "`inputs` must have less",
    "while limit is",
];
const NO_TOOLS: &[&str] = &[
    "not support tools",
    "support tool use",
    "tool choice requires",
    "tools param requires",
    "not support function calling",
    "function call is not supported",
    "function calling is not",
    "tool calling is not supported",
    "tool calling` is not supported",
    "function tools with",
];
const POLICY: &[&str] = &["_policy", "content_filter", "invalid_prompt", "management policy", "moderation", "flagged"];
const REASONING: &[&str] =
    &["signature", "encrypted", "reasoning_content", "`thinking` block", "'reasoning' was provided", "'rs_"];
const NO_PICTURES: &[&str] = &["image input", "support images", "support multimodal"];
const WRONG_KEY: &[&str] = &["valid api key", "api key not valid", "incorrect api key"];
const UNKNOWN_MODEL: &[&str] =
    &["not found", "not_found", "not exist", "unknown model", "invalid model", "valid model", "model names"];

fn classify(status: u16, said: &str) -> ErrorKind {
    let said = said.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    let is_rejection = (400..500).contains(&status);
    let names_unknown_model = (said.contains("model") && says(UNKNOWN_MODEL)) || said.contains("no endpoints found");
    match status {
        _ if status == 402 || says(QUOTA) => ErrorKind::Quota,
        _ if status == 401 || says(WRONG_KEY) => ErrorKind::Authentication,
        // One request that alone is over a rate limit never gets through, however long it waits.
        429 if said.contains("request too large") => ErrorKind::TooLong,
        413 => ErrorKind::TooLong,
        429 => ErrorKind::RateLimited,
        _ if says(TOO_LONG) => ErrorKind::TooLong,
        _ if says(NO_TOOLS) => ErrorKind::NoTools,
        _ if says(POLICY) => ErrorKind::Refused,
        403 => ErrorKind::Authentication,
        _ if says(NO_PICTURES) => ErrorKind::BadEntry(Suspect::Picture),
        408 | 409 | 500.. => ErrorKind::Unavailable,
        _ if is_rejection && says(REASONING) => ErrorKind::BadEntry(Suspect::Reasoning),
        _ if names_unknown_model => ErrorKind::UnknownModel,
        ..400 | 404 | 405 => ErrorKind::WrongAddress,
        _ if said.contains("image") => ErrorKind::BadEntry(Suspect::Picture),
        _ => ErrorKind::BadEntry(Suspect::Unknown),
    }
}

/// The wait that the headers ask for, as milliseconds, seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let seconds = if let Some(Ok(millis)) = header("retry-after-ms").map(str::parse::<f64>) {
        millis / 1e3
    } else {
        let text = header("retry-after")?;
        text.parse().ok().or_else(|| seconds_until(text))?
    };
    Some(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX))
}

fn seconds_until(http_date: &str) -> Option<f64> {
    let time = jiff::fmt::rfc2822::parse(http_date).ok()?.timestamp();
    Some(time.duration_since(jiff::Timestamp::now()).as_secs_f64())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answered(status: u16, body: Value) -> Error {
        Error::from_response(status, &HeaderMap::new(), &body.to_string())
    }

    fn kind(status: u16, message: &str) -> ErrorKind {
        answered(status, json!({ "error": { "message": message } })).kind
    }

    #[test]
    fn an_overflow_is_known_however_the_common_servers_word_it() {
        for (status, message) in [
            (400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
            (400, "Your input exceeds the context window of this model."),
            (400, "prompt is too long: 213462 tokens > 200000 maximum"),
            (400, "input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000"),
            (400, "This model's maximum context length is 32768 tokens."),
            (400, "This model's maximum prompt length is 131072 but the request contains 140213 tokens."),
            (400, "Prompt contains 40960 tokens, too large for model with 32768 maximum context length"),
            (400, "Please reduce the length of the messages or completion."),
            (400, "Invalid request: Your request exceeded model token limit: 262144"),
            (400, "Prompt exceeds max length"),
            (400, "invalid params, context window exceeds limit"),
            (400, "Input is too long for requested model."),
            (400, "request (9214 tokens) exceeds the available context size (8192 tokens)"),
            (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096."),
            (500, "prompt too long; exceeded max context length by 812 tokens"),
            (413, "Request too large for model `x` on tokens per minute (TPM): Limit 8000, Requested 42136"),
        ] {
            assert_eq!(kind(status, message), ErrorKind::TooLong, "{message}");
            assert_eq!(Error::from_event(&json!({ "message": message, "code": status })).kind, ErrorKind::TooLong);
        }
    }

    #[test]
    fn other_failures_are_told_apart() {
        use ErrorKind::*;
        for (status, message, wanted) in [
            (429, "You exceeded your current quota: input token count per minute", RateLimited),
            (500, "context deadline exceeded", Unavailable),
            (400, "Your credit balance is too low", Quota),
            (400, "Please pass a valid API key", Authentication),
            (403, "Your input was flagged", Refused),
            (404, "The model `gpt-image-9` does not exist", UnknownModel),
            (404, "model 'qwen9' not found", UnknownModel),
            (404, "File Not Found", WrongAddress),
            (404, "No endpoints found that support tool use", NoTools),
            (400, "library/x does not support tools", NoTools),
            (500, "image input is not supported", BadEntry(Suspect::Picture)),
            (400, "At least one of the image dimensions exceed max allowed size", BadEntry(Suspect::Picture)),
            (400, "Invalid `signature` in `thinking` block", BadEntry(Suspect::Reasoning)),
            (400, "The encrypted content could not be verified", BadEntry(Suspect::Reasoning)),
            (400, "no", BadEntry(Suspect::Unknown)),
        ] {
            assert_eq!(kind(status, message), wanted, "{message}");
        }
    }

    #[test]
    fn the_cause_is_found_in_each_providers_wrapping() {
        for body in [
            json!([{ "error": { "code": 400, "message": "prompt is too long" } }]),
            json!({ "object": "error", "message": "prompt is too long" }),
            json!({ "code": "invalid-argument", "error": "prompt is too long" }),
            json!({ "error": { "message": "Provider returned error", "metadata": { "raw": "prompt is too long" } } }),
        ] {
            let error = answered(400, body);
            assert!(error.kind == ErrorKind::TooLong && error.message.ends_with(": prompt is too long"), "{error:?}");
        }
    }

    #[test]
    fn retry_after_is_read_in_each_of_its_forms() {
        let wait = |name: &'static str, value: &str| {
            retry_after(&HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]))
        };
        assert_eq!(wait("retry-after", "1.5"), Some(Duration::from_millis(1500)));
        assert_eq!(wait("retry-after-ms", "20"), Some(Duration::from_millis(20)));
        assert_eq!(wait("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert_eq!((wait("retry-after", "1e999"), wait("retry-after", "soon")), (Some(Duration::MAX), None));
    }
}
