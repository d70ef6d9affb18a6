//! A tool call on one line.

use creel_core::text;
use serde_json::Value;

/// The arguments that say most about a call, in that order.
const TELLING: [&str; 9] = ["command", "url", "query", "pattern", "path", "label", "task", "action", "message"];
const MAX_BYTES: usize = 160;

/// The tool's name, and the argument that says most about the call.
pub fn summarize(tool: &str, arguments: &Value) -> String {
    let telling = TELLING.iter().find_map(|name| arguments[name].as_str());
    let first_text = || arguments.as_object()?.values().find_map(Value::as_str);
    let line = format!("{tool} {}", telling.or_else(first_text).unwrap_or_default());
    text::one_line(&text::shorten(line.trim_end(), MAX_BYTES)).into_owned()
}
