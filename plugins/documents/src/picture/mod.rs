//! Makes a picture upright, and small enough for every provider and for the call's result.

mod decode;
mod pixels;

use std::io::{Cursor, Write};

use creel_sdk::{Output, Result};
use handover::Format;
use jpeg_encoder::{ColorType, SamplingFactor};

use self::decode::{Decoded, decode};
use self::pixels::Pixels;

/// Anthropic takes no longer side once a request has more than 20 pictures, and shrinks much larger ones anyway.
const MAX_SIDE: usize = 2000;
/// In base64 this is 4 MB. Anthropic takes 5.
const MAX_BYTES: usize = 3_000_000;
const MIN_SIDE: usize = 16;
/// Room for the envelope and the note.
const RESERVE: usize = 300;

pub fn fit(bytes: &[u8], format: Format) -> Result<Output> {
    let room = MAX_BYTES.min(creel_sdk::context().output_bytes.saturating_sub(RESERVE) / 4 * 3);
    let Decoded { pixels, size, exif, mime_type } = decode(bytes, format, MAX_SIDE)?;
    // Providers ignore Exif data, and so would see a photo sideways. It also says where the photo was taken.
    if size.0.max(size.1) <= MAX_SIDE && bytes.len() <= room && exif.is_none() {
        return Ok(Output::new().image(bytes, mime_type));
    }
    let orientation = exif.and_then(orientation).unwrap_or(1);
    let (width, height) = if orientation >= 5 { (size.1, size.0) } else { size };
    let largest = pixels.within(MAX_SIDE).upright(orientation);
    let (shown, encoded, mime_type) = encode_within(&largest, room, format != Format::Jpeg)?;
    let output = Output::new().image(&encoded, mime_type);
    if shown == (width, height) {
        return Ok(output);
    }
    Ok(output.text(format!("[A picture of {width}×{height} pixels was scaled down to {}×{}.]", shown.0, shown.1)))
}

fn orientation(exif: Vec<u8>) -> Option<u32> {
    // Some writers of WebP keep the header that the data has in a JPEG.
    let exif = exif.strip_prefix(b"Exif\0\0").unwrap_or(&exif).to_vec();
    let read = exif::Reader::new().continue_on_error(true).read_raw(exif);
    let fields = read.or_else(|error| error.distill_partial_result(drop)).ok()?;
    fields.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0).filter(|value| *value <= 8)
}

/// Gives up sharpness, then quality, then size, until the picture takes at most `room` bytes.
fn encode_within(
    largest: &Pixels,
    room: usize,
    may_be_drawing: bool,
) -> Result<((usize, usize), Vec<u8>, &'static str)> {
    let size = (largest.width, largest.height);
    // PNG keeps a screenshot's text sharp.
    if may_be_drawing && let Some(encoded) = png(largest, room) {
        return Ok((size, encoded, "image/png"));
    }
    let encoded = jpeg(largest, 85)?;
    if encoded.len() <= room {
        return Ok((size, encoded, "image/jpeg"));
    }
    let mut side = size.0.max(size.1);
    while side >= MIN_SIDE {
        let smaller = largest.within(side);
        let encoded = jpeg(&smaller, 65)?;
        if encoded.len() <= room {
            return Ok(((smaller.width, smaller.height), encoded, "image/jpeg"));
        }
        side = (side as f64 * 0.97 * (room as f64 / encoded.len() as f64).sqrt()) as usize;
    }
    Err(format!("it cannot be shown in the {room} bytes that grants.limits.outputKb leaves for a picture").into())
}

/// `None` as soon as it outgrows `room`.
fn png(pixels: &Pixels, room: usize) -> Option<Vec<u8>> {
    let mut encoded = Cursor::new(vec![0; room].into_boxed_slice());
    let mut encoder = png::Encoder::new(&mut encoded, pixels.width as u32, pixels.height as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header().ok()?;
    let mut rows = writer.stream_writer().ok()?;
    rows.write_all(&pixels.bytes).ok()?;
    rows.finish().ok()?;
    writer.finish().ok()?;
    Some(encoded.get_ref()[..encoded.position() as usize].to_vec())
}

fn jpeg(pixels: &Pixels, quality: u8) -> Result<Vec<u8>> {
    let mut encoded = Vec::new();
    let mut encoder = jpeg_encoder::Encoder::new(&mut encoded, quality);
    encoder.set_sampling_factor(SamplingFactor::F_2_2);
    encoder.encode(&pixels.bytes, pixels.width as u16, pixels.height as u16, ColorType::Rgb)?;
    Ok(encoded)
}
