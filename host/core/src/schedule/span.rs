//! Lengths of time, as the config and schedules write them.

use serde::Deserialize;

use crate::Millis;

/// A positive length of time, written like `90s`, `2h` or `7d`.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Span(pub Millis);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let unit = (jiff::Unit::Millisecond, jiff::SpanRelativeTo::days_are_24_hours());
        let span = text.to_lowercase().parse::<jiff::Span>();
        match span.and_then(|span| span.total(unit)) {
            Ok(millis) if millis >= 1.0 => Ok(Self(millis as Millis)),
            _ => Err(format!("{text:?} is not a length of time like \"90s\", \"2h\" or \"7d\"")),
        }
    }
}
