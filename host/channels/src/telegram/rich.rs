//! A rich message's blocks as Markdown. Styles that change no meaning are left out.

use creel_core::text;
use serde_json::Value;

use super::media;
use crate::content::{Remote, join_lines};
use crate::http::{items, string};

/// The files in the blocks are added to `files`.
pub fn blocks(list: &Value, files: &mut Vec<Remote>) -> String {
    join_lines(items(list).map(|one| block(one, files)))
}

fn block(block: &Value, files: &mut Vec<Remote>) -> String {
    let text = inline(&block["text"]);
    // Any kind is read for the fields that blocks have in common, so a new one keeps its words.
    let mut lines = vec![inline(&block["summary"])];
    let kind = string(&block["type"]);
    match kind {
        "anchor" => return String::new(),
        "heading" => lines.push(format!("{} {text}", "#".repeat(block["size"].as_u64().unwrap_or(1).min(6) as usize))),
        "pre" => lines.push(text::fenced(&text)),
        "divider" => lines.push("---".into()),
        "mathematical_expression" => lines.push(format!("$${}$$", string(&block["expression"]))),
        "list" => lines.extend(items(&block["items"]).map(|item| list_item(item, files))),
        "table" => lines.extend(items(&block["cells"]).map(table_row)),
        "buttons" => lines.extend(items(&block["buttons"]).map(inline)),
        "map" => lines.push(format!("[{}]", media::place(&block["location"]))),
        _ => lines.push(text),
    }
    for file in media::files(block) {
        lines.push(format!("[File: {}]", file.name));
        files.push(file);
    }
    lines.push(blocks(&block["blocks"], files));
    lines.extend([&block["caption"], &block["caption"]["credit"], &block["credit"]].map(inline));
    let whole = join_lines(lines);
    match kind {
        "blockquote" | "expandable_blockquote" | "pullquote" => format!("> {}", whole.replace('\n', "\n> ")),
        "paragraph" => whole,
        _ if whole.is_empty() => format!("[A block of the kind {kind:?}]"),
        _ => whole,
    }
}

fn list_item(item: &Value, files: &mut Vec<Remote>) -> String {
    let checkbox = match (item["has_checkbox"] == true, item["is_checked"] == true) {
        (false, _) => "",
        (true, false) => "[ ] ",
        (true, true) => "[x] ",
    };
    let label = item["label"].as_str().filter(|label| !label.is_empty()).unwrap_or("-");
    format!("{label} {checkbox}{}", blocks(&item["blocks"], files).replace('\n', "\n  "))
}

fn table_row(row: &Value) -> String {
    let mut line = String::from("|");
    for cell in items(row) {
        line += &format!(" {} |", inline(&cell["text"]).replace('|', "\\|").replace('\n', " "));
    }
    line
}

/// A `RichText`: a string, a list of them, or an object that styles one.
fn inline(rich: &Value) -> String {
    let fields = match rich {
        Value::String(text) => return text.clone(),
        Value::Array(parts) => return parts.iter().map(inline).collect(),
        Value::Object(_) => rich,
        _ => return String::new(),
    };
    let text = inline(&fields["text"]);
    if let Some(url) = fields["url"].as_str().filter(|url| *url != text) {
        return format!("[{text}]({url})");
    }
    match string(&fields["type"]) {
        "code" => format!("`{text}`"),
        "strikethrough" => format!("~~{text}~~"),
        "superscript" => format!("^({text})"),
        "subscript" => format!("_({text})"),
        "mathematical_expression" => format!("${}$", string(&fields["expression"])),
        "custom_emoji" => string(&fields["alternative_text"]).into(),
        "button" => inline(&fields["button"]),
        kind @ ("email_address" | "phone_number") if fields[kind] != text => {
            format!("{text} ({})", string(&fields[kind]))
        }
        _ => text,
    }
}
