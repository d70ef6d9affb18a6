//! How `read` and `web_fetch` hand a document or picture to the documents guest.
//!
//! The tool writes the bytes to its stdout, and returns that guest's arguments as its data. The host then runs the
//! documents guest on those bytes, with no files or network, and its result is the call's.

pub mod page;

use std::io::{self, Read, Write};

use creel_sdk::schemars::JsonSchema;
use creel_sdk::{Output, json};
use serde::{Deserialize, Serialize};

/// A kind of file that is not plain text.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Pdf,
    /// What xlsx, docx and pptx files are.
    Zip,
    /// The container of doc, xls and ppt files, and of any Office file that has a password.
    CompoundFile,
    Png,
    Jpeg,
    Gif,
    WebP,
    /// HEIC or AVIF.
    Heif,
}

impl Format {
    /// Goes by the first bytes, since names and servers often misstate a type.
    pub fn of(start: &[u8]) -> Option<Self> {
        Some(match start {
            [b'P', b'K', 3, 4, ..] => Self::Zip,
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Self::CompoundFile,
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            [0xff, 0xd8, 0xff, ..] => Self::Jpeg,
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Self::Gif,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Self::WebP,
            _ if matches!(start.get(4..12), Some(b"ftypheic" | b"ftypheix" | b"ftypmif1" | b"ftypavif")) => Self::Heif,
            _ if start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start).trim_ascii_start().starts_with(b"%PDF-") => {
                Self::Pdf
            }
            _ => return None,
        })
    }
}

/// The part of a document's text that is wanted. It is counted from the start of the first page that is wanted.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(crate = "creel_sdk::schemars")]
pub enum Span {
    /// At most `most` lines from line `first`, which counts from 1, without that line's first `column` bytes.
    Lines {
        first: usize,
        column: usize,
        most: usize,
    },
    Characters {
        skip: usize,
        most: usize,
    },
}

/// The result with which a tool hands `content` over. `name` is what errors call it.
pub fn hand_over(name: &str, mut content: impl Read, page: Option<usize>, span: Span) -> io::Result<Output> {
    let mut stdout = io::stdout().lock();
    io::copy(&mut content, &mut stdout)?;
    stdout.flush()?;
    Ok(Output::new().data(json!({ "name": name, "page": page, "span": span })))
}
