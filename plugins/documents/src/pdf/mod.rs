//! A PDF's text, page by page. `hayro-syntax` parses and decrypts the file, and these modules follow what it draws.

mod annotations;
mod content;
mod encoding;
mod font;
mod layout;
mod matrix;
mod streams;

use creel_sdk::{Output, Result};
use hayro_syntax::object::Dict;
use hayro_syntax::page::Page;
use hayro_syntax::{DecryptionError, LoadPdfError, Pdf};
use memchr::memmem;

use self::content::Fonts;
use crate::excerpt::Excerpt;

pub fn read(bytes: Vec<u8>, mut excerpt: Excerpt) -> Result<Output> {
    let is_cut_short = is_cut_short(&bytes);
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(DecryptionError::PasswordProtected) => {
            "this PDF is encrypted, and needs a password; save a copy without one".to_string()
        }
        LoadPdfError::Decryption(cause) => format!("this PDF is encrypted, and cannot be opened: {cause}"),
        LoadPdfError::Invalid if is_cut_short => "this PDF is damaged: it is cut short".into(),
        LoadPdfError::Invalid => "this PDF is damaged: its pages cannot be found".into(),
    })?;
    let pages = pdf.pages();
    // The parser passes over what is damaged, so these checks keep a part from passing for the whole.
    let mut damage = match stated_page_count(&pdf) {
        _ if is_cut_short => Some("it is cut short".to_string()),
        Some(stated) if stated > pages.len() => Some(format!("only {} of its {stated} pages are there", pages.len())),
        _ => None,
    };
    let mut fonts = Fonts::default();
    for index in excerpt.wanted_pages(pages.len(), "page")? {
        if !excerpt.begin_page(index, &format!("Page {} of {}", index + 1, pages.len())) {
            break;
        }
        let is_whole = add_page(&pages[index], &mut fonts, &mut excerpt)
            .map_err(|cause| format!("page {} of this PDF {cause}", index + 1))?;
        if !is_whole {
            damage.get_or_insert(format!("page {} cannot be read whole", index + 1));
        }
    }
    let output = excerpt.finish()?;
    Ok(match damage {
        Some(cause) => output.text(format!("[This PDF is damaged, so text may be missing: {cause}.]")).failed(),
        None => output,
    })
}

/// Returns whether all of the page could be read.
fn add_page(page: &Page<'_>, fonts: &mut Fonts, excerpt: &mut Excerpt) -> Result<bool> {
    let drawn = content::draw(page, fonts)?;
    let text = drawn.layout.finish();
    excerpt.add(match text.trim_matches('\n') {
        "" if drawn.has_picture => "[No text: this page is a scan or a picture.]",
        "" => "[No text.]",
        text => text,
    });
    if drawn.has_unknown_glyphs {
        excerpt.add("[A font on this page does not say what some of its characters are. They show as \u{fffd}.]");
    }
    annotations::lines(page).iter().for_each(|line| excerpt.add(line));
    Ok(!drawn.is_damaged)
}

/// Whether the end marker is missing, or objects follow the last one.
fn is_cut_short(bytes: &[u8]) -> bool {
    memmem::rfind(bytes, b"%%EOF").is_none_or(|end| memmem::find(&bytes[end..], b" obj").is_some())
}

fn stated_page_count(pdf: &Pdf) -> Option<usize> {
    let catalog: Dict<'_> = pdf.xref().get(pdf.xref().root_id())?;
    catalog.get::<Dict<'_>>("Pages")?.get("Count")
}
