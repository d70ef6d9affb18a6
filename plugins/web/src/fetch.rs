use creel_sdk::http::{self, Response};
use creel_sdk::schemars::JsonSchema;
use creel_sdk::{Output, Result};
use handover::{Format, Span, hand_over};
use serde::Deserialize;
use url::Url;

use crate::charset;
use crate::html::Page;
use crate::user_agent::USER_AGENT;

const DEFAULT_CHARS: usize = 20_000;
const MAX_REFRESHES: usize = 5;
/// A page that shows less than this, and moves on within these seconds, is only a signpost.
const SIGNPOST_CHARS: usize = 1000;
const SIGNPOST_SECONDS: f64 = 10.0;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(crate = "creel_sdk::schemars")]
pub enum Mode {
    Markdown,
    Text,
    Full,
}

/// Fetch a URL and return its readable content. It reads documents and images too.
#[creel_sdk::tool(rename_all = "camelCase")]
pub fn web_fetch(
    url: String,
    extract_mode: Option<Mode>,
    #[schemars(range(min = 1))] max_chars: Option<usize>,
    /// Characters to skip.
    offset: Option<usize>,
    page: Option<usize>,
) -> Result<Output> {
    // A character takes at most six bytes as JSON.
    let most = max_chars.unwrap_or(DEFAULT_CHARS).min(creel_sdk::context().output_bytes.saturating_sub(600) / 6);
    let skip = offset.unwrap_or(0);
    let (mut next, mut notes) = (url.clone(), String::new());
    for _ in 0..=MAX_REFRESHES {
        let response = get(&next)?;
        if Format::of(&response.body).is_some() {
            return Ok(hand_over(&response.url, &response.body[..], page, Span::Characters { skip, most })?);
        }
        if page.is_some_and(|page| page > 1) {
            return Err(format!("{} is no document with pages; use offset", response.url).into());
        }
        match read(&response, extract_mode.unwrap_or(Mode::Markdown))? {
            Read::Refresh(target) => {
                notes = format!("\n[The page led on to {:.200}]", target.as_str());
                next = target.into();
            }
            Read::Text { text, notes: own } => return Ok(Output::new().text(part(&text, skip, most) + &notes + &own)),
        }
    }
    Err(format!("{url} redirects more than {MAX_REFRESHES} times by refreshing").into())
}

/// Asking for `identity` has the host unpack an answer that is compressed anyway, before it masks secrets in it.
fn get(url: &str) -> Result<Response> {
    let request = http::get(url).header("user-agent", USER_AGENT).header("accept-encoding", "identity");
    request.header("accept", "text/markdown, text/html;q=0.9, */*;q=0.5").send()?.ok()
}

enum Read {
    Text { text: String, notes: String },
    Refresh(Url),
}

fn read(response: &Response, mode: Mode) -> Result<Read> {
    let kind = response.header("content-type").unwrap_or("text/plain").to_ascii_lowercase();
    let is_html = kind.contains("html");
    let (text, is_malformed) = charset::decode(&response.body, &kind, is_html);
    // A download is often labelled as mere bytes, whatever it is.
    let is_called_text =
        is_html || ["text/", "json", "xml", "javascript", "yaml"].iter().any(|word| kind.contains(word));
    if (is_malformed || !is_called_text) && text.contains('\0') || is_malformed && !is_called_text {
        let reads = "text, PDF, xlsx, docx, pptx and pictures";
        return Err(
            format!("{} is {kind:.100} and holds binary data; web_fetch reads only {reads}", response.url).into()
        );
    }
    let mut notes = String::new();
    if is_malformed {
        notes += "\n[It does not state its true encoding: some bytes show as \u{fffd}.]";
    }
    if !is_html {
        return Ok(Read::Text { text, notes });
    }
    let url = Url::parse(&response.url)?;
    let page = Page::parse(&text, &url)?;
    if let Some(target) = refresh_target(response, &page).filter(|target| !is_same_page(target, &url)) {
        return Ok(Read::Refresh(target));
    }
    if mode != Mode::Full && page.remove_menus() {
        notes += "\n[Menus are left out. Use extractMode=\"full\" for the whole page.]";
    }
    let (body, heading) = if mode == Mode::Text { (page.text(), "") } else { (page.markdown(), "# ") };
    if body.is_empty() {
        return Err(format!("{url} has no readable content; it may need JavaScript").into());
    }
    let title = format!("{heading}{}", page.title());
    let text =
        if title == heading || body.lines().next() == Some(&title) { body } else { format!("{title}\n\n{body}") };
    Ok(Read::Text { text, notes })
}

/// Where a `Refresh` header or tag leads, if that is a redirect and not a page that reloads or signs its reader out.
fn refresh_target(response: &Response, page: &Page) -> Option<Url> {
    let (refresh, is_for_no_script) =
        response.header("refresh").map(|value| (value.into(), false)).or_else(|| page.refresh())?;
    let (delay, target) = refresh.split_once([';', ','])?;
    let delay: f64 = delay.trim().parse().ok()?;
    let target =
        target.split_once('=').filter(|(key, _)| key.trim().eq_ignore_ascii_case("url")).map_or(target, |(_, url)| url);
    let is_redirect = delay == 0.0 && !is_for_no_script || delay <= SIGNPOST_SECONDS && page.length() < SIGNPOST_CHARS;
    page.base
        .join(target.trim().trim_matches(['"', '\'']))
        .ok()
        .filter(|url| is_redirect && url.scheme().starts_with("http"))
}

fn is_same_page(a: &Url, b: &Url) -> bool {
    a[..url::Position::AfterQuery] == b[..url::Position::AfterQuery]
}

fn part(text: &str, skip: usize, most: usize) -> String {
    let mut characters = text.chars();
    let part: String = characters.by_ref().skip(skip).take(most).collect();
    match characters.count() {
        0 => part,
        left => format!("{part}\n[{left} more characters. Use offset={} to continue.]", skip + most),
    }
}
