//! The text of xlsx, docx and pptx files.

mod formula;
mod numbering;
mod package;
mod sheets;
mod slides;
mod word;
mod xml;

use creel_sdk::{Output, Result};

use self::package::Package;
use crate::excerpt::Excerpt;

pub fn read(bytes: &[u8], mut excerpt: Excerpt) -> Result<Output> {
    let mut package = Package::open(bytes)?;
    let links = package.links("")?;
    let main = links.of_kind("officeDocument").filter(|main| main.ends_with(".xml"));
    match main.map(|main| (main, main.split('/').next())) {
        Some((_, Some("xl"))) => sheets::read(bytes, &mut excerpt)?,
        Some((main, Some("word"))) => word::read(&mut package, main, &mut excerpt)?,
        Some((main, Some("ppt"))) => slides::read(&mut package, main, &mut excerpt)?,
        _ => return Err("this is a ZIP archive, and no xlsx, docx or pptx file; unpack it, or save it as one".into()),
    }
    excerpt.finish()
}

/// Why a compound file gives no text.
pub fn why_unreadable(bytes: &[u8]) -> &'static str {
    let stream_name: Vec<u8> = "EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes).collect();
    if memchr::memmem::find(bytes, &stream_name).is_some() {
        "this Office file is encrypted, and needs a password; save a copy without one"
    } else {
        "this is in an old Office format, such as doc, xls or ppt; save it as docx, xlsx or pptx"
    }
}
