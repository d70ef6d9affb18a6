//! Emphasis, code and links within one line.

use anstyle::Style;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::terminal::line::{ACCENT, DIM, Line};

/// Put before the text, so that the parser takes it for a paragraph whatever it begins with.
const LEAD: &str = ". ";

/// With `keeps_marks`, for a terminal without styles, the text stays as it was written.
pub fn render(text: &str, base: Style, keeps_marks: bool) -> Line {
    if keeps_marks {
        return Line::new(text, base);
    }
    // The parser would end the paragraph at a carriage return.
    let source = format!("{LEAD}{}", text.replace('\r', r"\\r"));
    let (mut line, mut styles, mut is_first) = (Line::default(), Vec::new(), true);
    // For each open link, its address and its words so far.
    let mut links: Vec<(String, String)> = Vec::new();
    for event in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH) {
        let style = styles.last().copied().unwrap_or(base);
        match event {
            Event::Start(Tag::Emphasis) => styles.push(style.italic()),
            Event::Start(Tag::Strong) => styles.push(style.bold()),
            Event::Start(Tag::Strikethrough) => styles.push(style.strikethrough()),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                styles.push(style.underline());
                links.push((dest_url.into_string(), String::new()));
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                styles.pop();
                // A link's words can lie about where it leads.
                if let Some((address, _)) = links.pop().filter(|(address, words)| address != words) {
                    line.push(&format!(" ({address})"), DIM);
                }
            }
            Event::End(_) => drop(styles.pop()),
            Event::Code(code) => line.push(&code, style.fg_color(ACCENT.get_fg_color())),
            Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => line.push(" ", style),
            Event::Text(words) | Event::InlineHtml(words) => {
                let words = if std::mem::take(&mut is_first) { words.get(LEAD.len()..).unwrap_or("") } else { &words };
                if let Some((_, so_far)) = links.last_mut() {
                    so_far.push_str(words);
                }
                line.push(words, style);
            }
            _ => {}
        }
    }
    line
}
