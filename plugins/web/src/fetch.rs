use creel_sdk::schemars::JsonSchema;
use creel_sdk::{Result, http};
use dom_smoothie::{Config, Readability, TextMode};
use encoding_rs::{Encoding, UTF_8};
use serde::Deserialize;

use crate::user_agent::USER_AGENT;

const DEFAULT_CHARS: usize = 20_000;
/// Far above any real article, and low enough that a hostile page is refused quickly.
const MAX_ELEMENTS: usize = 200_000;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(crate = "creel_sdk::schemars")]
pub enum Mode {
    Markdown,
    Text,
}

/// Fetch a URL and return its readable content.
#[creel_sdk::tool(rename_all = "camelCase")]
pub fn web_fetch(
    url: String,
    extract_mode: Option<Mode>,
    #[schemars(range(min = 1))] max_chars: Option<usize>,
    /// Characters to skip.
    offset: Option<usize>,
) -> Result<String> {
    let accept = "text/markdown, text/html;q=0.9, */*;q=0.5";
    let response = http::get(url).header("user-agent", USER_AGENT).header("accept", accept).send()?.ok()?;
    let kind = response.header("content-type").unwrap_or("text/plain").to_ascii_lowercase();
    let is_html = kind.contains("html");
    if !(is_html || ["text/", "json", "xml", "javascript", "yaml"].iter().any(|word| kind.contains(word))) {
        return Err(format!("{} is {kind}, and web_fetch reads only text", response.url).into());
    }
    let start = String::from_utf8_lossy(&response.body[..response.body.len().min(1024)]).to_ascii_lowercase();
    let encoding = charset(&kind).or_else(|| charset(&start).filter(|_| is_html).map(Encoding::output_encoding));
    let (text, ..) = encoding.unwrap_or(UTF_8).decode(&response.body);
    let text = if is_html {
        readable(&text, &response.url, extract_mode.unwrap_or(Mode::Markdown))?
    } else {
        text.into_owned()
    };

    // A character takes at most six bytes as JSON.
    let most = max_chars.unwrap_or(DEFAULT_CHARS).min(creel_sdk::context().output_bytes.saturating_sub(300) / 6);
    let (skip, mut chars) = (offset.unwrap_or(0), text.chars());
    let page: String = chars.by_ref().skip(skip).take(most).collect();
    Ok(match chars.count() {
        0 => page,
        left => format!("{page}\n[{left} more characters. Use offset={} to continue.]", skip + most),
    })
}

/// The encoding that a header or a `<meta>` tag declares.
fn charset(declaration: &str) -> Option<&'static Encoding> {
    let label = declaration.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    Encoding::for_label(label.split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
}

fn readable(html: &str, url: &str, mode: Mode) -> Result<String> {
    let (text_mode, heading) = match mode {
        Mode::Markdown => (TextMode::Markdown, "# "),
        Mode::Text => (TextMode::Formatted, ""),
    };
    let config = Config { text_mode, max_elements_to_parse: MAX_ELEMENTS, ..Config::default() };
    let article = Readability::new(html, Some(url), Some(config)).and_then(|mut page| page.parse());
    let article =
        article.map_err(|error| format!("{url} has no readable content ({error}); it may need JavaScript"))?;
    let body = article.text_content.trim();
    Ok(if article.title.is_empty() { body.into() } else { format!("{heading}{}\n\n{body}", article.title) })
}
