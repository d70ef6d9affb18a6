//! A tool call in one line, for people.

use creel_core::text::{head, one_line, shorten};
use serde_json::Value;

const MAX_BYTES: usize = 200;

/// The tool's name, a space, and what the call is about: `grep TODO in src`. It holds no control character.
pub fn summarize(tool: &str, arguments: &Value) -> String {
    let field = |name: &str| arguments.get(name).map(plain).unwrap_or_default();
    let after = |words: &str, name: &str| match field(name) {
        value if value.is_empty() => value,
        value => format!("{words}{value}"),
    };
    let subject = match tool {
        "read" | "memory_get" => field("path") + &after(" from line ", "offset") + &after(" from line ", "from"),
        "write" | "edit" | "ls" => field("path"),
        "apply_patch" => patched_files(arguments["input"].as_str().unwrap_or_default()),
        "grep" => field("pattern") + &after(" in ", "path") + &after(" for ", "glob"),
        "exec" => field("command") + &after(" in ", "workdir"),
        "python" => field("code"),
        "web_fetch" => field("url"),
        "web_search" | "memory_search" | "tools_search" => field("query"),
        "sessions_spawn" if field("label").is_empty() => field("task"),
        "sessions_spawn" => field("label") + &after(": ", "task"),
        "process" => field("action") + &after(" ", "sessionId"),
        "subagents" => field("action") + &after(" ", "target") + &after(": ", "message"),
        _ => String::new(),
    };
    let subject = if subject.is_empty() { all_of(arguments) } else { subject };
    let summary = format!("{} {}", shorten(tool, 64), subject.trim());
    one_line(&shorten(summary.trim_end(), MAX_BYTES)).into_owned()
}

/// A value without quotes, and with a mark for each line break.
fn plain(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => head(text, 4 * MAX_BYTES).into(),
        other => other.to_string(),
    };
    let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    lines.join(" ↵ ").replace('\t', " ")
}

fn all_of(arguments: &Value) -> String {
    let Some(fields) = arguments.as_object() else { return plain(arguments) };
    let given = fields.iter().filter(|(_, value)| !value.is_null());
    given.map(|(name, value)| format!("{name}: {}", plain(value))).collect::<Vec<_>>().join(", ")
}

fn patched_files(patch: &str) -> String {
    let files = patch.lines().filter_map(|line| Some(line.strip_prefix("*** ")?.split_once(" File:")?.1.trim()));
    files.collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_is_told_by_what_it_is_about() {
        let patch = "*** Begin Patch\n*** Update File: a.rs\n-x\n*** Delete File: b.rs\n*** End Patch";
        for (tool, arguments, summary) in [
            ("read", json!({ "path": "a.rs", "offset": 40 }), "read a.rs from line 40"),
            ("write", json!({ "content": "long", "path": "a.rs" }), "write a.rs"),
            ("ls", json!({}), "ls"),
            ("grep", json!({ "pattern": "TODO", "path": "src", "glob": null }), "grep TODO in src"),
            ("exec", json!({ "command": "cd a\n  make\n" }), "exec cd a ↵ make"),
            ("apply_patch", json!({ "input": patch }), "apply_patch a.rs, b.rs"),
            ("sessions_spawn", json!({ "task": "Review it", "label": "kid" }), "sessions_spawn kid: Review it"),
            ("weather", json!({ "city": "北京", "days": [1, 2] }), "weather city: 北京, days: [1,2]"),
            ("read", json!({ "file": "a.rs" }), "read file: a.rs"),
            ("read", json!("{broken"), "read {broken"),
        ] {
            assert_eq!(summarize(tool, &arguments), summary);
        }
    }

    #[test]
    fn a_summary_is_short_and_cannot_steer_a_terminal() {
        assert_eq!(summarize("a\nb", &json!({ "\x1b[2J": "\u{202e}" })), r"a\nb \u{1b}[2J: \u{202e}");
        assert_eq!(summarize("exec", &json!({ "command": "é".repeat(100_000) })).chars().count(), 103);
    }
}
