use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use creel_sdk::{Output, Result};
use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use handover::{Format, Span, hand_over, page};
use memchr::memchr_iter;

use crate::{about, encoding};

const MAX_LINES: usize = 2000;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// Read a text file, an image, a PDF, xlsx, docx or pptx. Long files come in parts.
#[creel_sdk::tool]
pub fn read(
    path: String,
    /// First line, from 1.
    offset: Option<usize>,
    /// Most lines to return.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    /// Bytes of the first line to skip.
    column: Option<u64>,
    /// First page, sheet or slide.
    page: Option<usize>,
    /// If not UTF-8.
    encoding: Option<String>,
) -> Result<Output> {
    let named = encoding::named(encoding.as_deref())?;
    let failed = |error: io::Error| match error.kind() {
        ErrorKind::IsADirectory => format!("{path} is a folder; list it with ls"),
        _ => about(&path)(error),
    };
    let mut file = BufReader::new(File::open(&path).map_err(about(&path))?);
    let start = file.fill_buf().map_err(failed)?;
    let (first, column, most) = (offset.unwrap_or(1).max(1), column.unwrap_or(0), limit.unwrap_or(MAX_LINES));
    if Format::of(start).is_some() {
        let span = Span::Lines { first, column: usize::try_from(column)?, most };
        return Ok(hand_over(&path, file, page, span).map_err(failed)?);
    }
    if let Some(mime_type) = type_by_name(&path).filter(|_| named.is_none()) {
        let advice = "it is damaged, or is text, which encoding=utf-8 shows";
        return Err(format!("{path} is not {mime_type}, as its name says; {advice}").into());
    }
    if page.is_some_and(|page| page > 1) {
        return Err(format!("{path} is no document with pages; use offset").into());
    }
    let encoding = encoding::of(start, named).map_err(|why| format!("{path}: {why}"))?;
    if named.is_none() && !encoding::is_utf_16(encoding) && start.contains(&0) {
        let advice = "if it is text, say so with encoding=utf-16le, or utf-8";
        return Err(format!("{path}: this is binary, and no picture or document that read knows; {advice}").into());
    }
    let (bytes, note) = if encoding == UTF_8 {
        part_of(&mut file, first, most, column)
    } else {
        let decoder = DecodeReaderBytesBuilder::new().encoding(Some(encoding)).bom_sniffing(false).build(file);
        part_of(&mut BufReader::new(decoder), first, most, column)
    }
    .map_err(failed)?;
    let (text, is_malformed) = match String::from_utf8(bytes) {
        Ok(text) => {
            let is_malformed = encoding != UTF_8 && text.contains('\u{fffd}');
            (text, is_malformed)
        }
        Err(error) if named.is_some() => (String::from_utf8_lossy(error.as_bytes()).into_owned(), true),
        Err(_) => {
            let advice = encoding::ADVICE;
            return Err(format!("{path} is not UTF-8; {advice}. With utf-8, bad bytes show as \u{fffd}").into());
        }
    };
    let mut text = text + &note;
    if is_malformed {
        text += &format!("\n[The file is not all {}: some bytes show as \u{fffd}.]", encoding.name());
    }
    Ok(Output::new().text(text))
}

/// The wanted lines of a UTF-8 text, as far as they fit, and the note on how to go on.
fn part_of(mut file: &mut dyn BufRead, first: usize, limit: usize, column: u64) -> io::Result<(Vec<u8>, String)> {
    if file.fill_buf()?.starts_with(BOM) {
        file.consume(BOM.len());
    }
    for line in 1..first {
        if file.skip_until(b'\n')? == 0 || file.fill_buf()?.is_empty() {
            return Err(io::Error::other(format!("offset {first} is past the end; the file has {line} lines at most")));
        }
    }
    if column > 0 {
        io::copy(&mut (&mut file).take(column), &mut io::sink())?;
        // The column may lie within a character.
        let rest_of_character = file.fill_buf()?.iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count();
        file.consume(rest_of_character);
    }
    let capacity = page::capacity();
    let mut bytes = Vec::with_capacity(file.fill_buf()?.len() + 1);
    file.take(capacity as u64 + 1).read_to_end(&mut bytes)?;

    // The usual file fits whatever it holds, and needs no second look.
    let fits = bytes.len() * 6 <= capacity && limit >= MAX_LINES && memchr_iter(b'\n', &bytes).count() < limit;
    let fitting = if fits { &bytes[..] } else { page::fitting(&bytes, capacity) };
    let mut note = String::new();
    if !fits {
        let whole = |line: &&[u8]| line.ends_with(b"\n") || fitting.len() == bytes.len();
        let lines = fitting.split_inclusive(|byte| *byte == b'\n').take_while(whole).take(limit);
        let (count, length) = lines.fold((0, 0), |(count, length), line| (count + 1, length + line.len()));
        let end = if count == 0 { fitting.len() } else { length };
        if end < bytes.len() && count == 0 {
            note =
                format!("\n[Line {first} goes on. Use offset={first} and column={} to continue.]", column + end as u64);
        } else if end < bytes.len() {
            note =
                format!("\n[Showing lines {first}-{}. Use offset={} to continue.]", first + count - 1, first + count);
        }
        bytes.truncate(end);
    }
    Ok((bytes, note))
}

fn type_by_name(path: &str) -> Option<&'static str> {
    Some(match path.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "pdf" => "a PDF",
        "docx" | "pptx" | "xlsx" => "an Office file",
        _ => return None,
    })
}
