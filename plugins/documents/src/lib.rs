//! Turns a document into text, or fits a picture for a model.
//!
//! This guest is no plugin, and no model calls it. The host runs it with the file on its stdin, and with no files or
//! network, so a file that takes over a parser gains nothing. `plugins/handover` says how a file gets here.

mod excerpt;
mod office;
mod pdf;
mod picture;

use std::io::Read;

use creel_sdk::{Output, Result};
use handover::{Format, Span};

use crate::excerpt::Excerpt;

creel_sdk::plugin! { tools: [convert] }

/// Converts the `size` bytes on stdin. An error reads on from the file's name.
#[creel_sdk::tool]
fn convert(size: usize, page: Option<usize>, span: Option<Span>) -> Result<Output> {
    let mut bytes = vec![0; size];
    std::io::stdin().read_exact(&mut bytes)?;
    let excerpt = Excerpt::new(page.unwrap_or(1), span);
    match Format::of(&bytes).ok_or("it is no document or picture that creel knows")? {
        Format::Pdf => pdf::read(bytes, excerpt),
        Format::Zip => office::read(&bytes, excerpt),
        Format::CompoundFile => Err(office::why_unreadable(&bytes).into()),
        format => picture::fit(&bytes, format),
    }
}
