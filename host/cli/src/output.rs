//! All printing but that of a diff. Results go to stdout and the rest to stderr, and no text that passes here can steer a terminal.

use std::fmt::Display;
use std::io::Write;

use creel_core::text::{one_line, printable};
use serde::Serialize;

use crate::json_log::JsonLog;
use crate::terminal::region;

/// A reader that has gone, as after `| head`, is no error.
fn line(mut stream: impl Write, text: &str) {
    region::above(|| drop(write!(stream, "{}{}", printable(text), if text.ends_with('\n') { "" } else { "\n" })));
}

pub fn say(text: impl Display) {
    line(std::io::stdout(), &text.to_string());
}

pub fn note(text: impl Display) {
    if JsonLog::is_on() {
        return JsonLog::note(&text.to_string());
    }
    line(std::io::stderr(), &text.to_string());
}

pub fn json(value: &impl Serialize) {
    let text = serde_json::to_string_pretty(value).unwrap_or_default();
    // JSON leaves some control characters as they are. Its own escapes keep the value the same.
    let safe = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => format!("\\u{:04x}", u32::from(c)),
        _ => c.into(),
    };
    say(if text.is_ascii() && !text.contains('\u{7f}') { text } else { text.chars().map(safe).collect() });
}

/// Prints `items` as JSON, or as a table with a row for each.
pub fn listing<T: Serialize, const N: usize>(
    items: &[T],
    as_json: bool,
    heading: [&str; N],
    row: impl Fn(&T) -> [String; N],
) {
    if as_json {
        return json(&items);
    }
    let rows = items.iter().map(|item| row(item).map(|cell| one_line(&cell).into_owned()));
    let rows: Vec<[String; N]> = [heading.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(80));
    for row in rows {
        say(row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>().trim_end());
    }
}
