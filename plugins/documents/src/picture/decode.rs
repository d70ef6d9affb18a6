//! Decodes the four formats that providers take. Of an animation, that is the first frame.

use std::io::Cursor;

use creel_sdk::{Error, Result};
use handover::Format;
use jpeg_decoder::PixelFormat;

use super::pixels::Pixels;

/// A small file can claim any size. This is 50 megapixels with alpha, and fits in a call's usual memory.
const MAX_DECODED_BYTES: u64 = 200 << 20;
const MAX_SIDE: usize = 100_000;
/// A JPEG is decoded at down to an eighth of its size. Phones make 200 megapixels.
const MAX_JPEG_PIXELS: u64 = 250_000_000;

pub struct Decoded {
    pub pixels: Pixels,
    /// The width and height that the file states.
    pub size: (usize, usize),
    pub exif: Option<Vec<u8>>,
    pub mime_type: &'static str,
}

/// The pixels may be fewer than the file's, as long as they have a side of `enough`.
pub fn decode(bytes: &[u8], format: Format, enough: usize) -> Result<Decoded> {
    match format {
        Format::Jpeg => jpeg(bytes, enough),
        Format::Png => png(bytes),
        Format::Gif => gif(bytes),
        Format::WebP => webp(bytes),
        _ => Err("this is a HEIC or AVIF picture, which creel cannot decode; export it as a JPEG".into()),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    format!("this picture is damaged: {cause}").into()
}

fn too_large((width, height): (usize, usize)) -> Error {
    format!("this picture has {width}×{height} pixels, which is too many to decode").into()
}

/// Room for the pixels, unless there are too many.
fn blank((width, height): (usize, usize), channels: usize) -> Result<Pixels> {
    if width == 0 || height == 0 {
        return Err(damaged("it has no pixels"));
    }
    if width.max(height) > MAX_SIDE || width as u64 * height as u64 * channels as u64 > MAX_DECODED_BYTES {
        return Err(too_large((width, height)));
    }
    Ok(Pixels { width, height, channels, bytes: vec![0; width * height * channels] })
}

fn jpeg(bytes: &[u8], enough: usize) -> Result<Decoded> {
    let mut decoder = jpeg_decoder::Decoder::new(bytes);
    decoder.read_info().map_err(damaged)?;
    let about = decoder.info().ok_or_else(|| damaged("it has no header"))?;
    let size = (about.width.into(), about.height.into());
    if u64::from(about.width) * u64::from(about.height) > MAX_JPEG_PIXELS {
        return Err(too_large(size));
    }
    let (width, height) = decoder.scale(enough as u16, enough as u16).map_err(damaged)?;
    let decoded = decoder.decode().map_err(damaged)?;
    let (channels, bytes) = match about.pixel_format {
        PixelFormat::L8 => (1, decoded),
        PixelFormat::RGB24 => (3, decoded),
        PixelFormat::CMYK32 => (3, decoded.as_chunks().0.iter().flat_map(rgb_of_cmyk).collect()),
        PixelFormat::L16 => return Err("this JPEG has over 8 bits for each pixel; export it with 8".into()),
    };
    let pixels = Pixels { width: width.into(), height: height.into(), channels, bytes };
    Ok(Decoded { pixels, size, exif: decoder.exif_data().map(Vec::from), mime_type: "image/jpeg" })
}

fn rgb_of_cmyk(&[cyan, magenta, yellow, black]: &[u8; 4]) -> [u8; 3] {
    [cyan, magenta, yellow].map(|ink| (u16::from(255 - ink) * u16::from(255 - black) / 255) as u8)
}

fn png(bytes: &[u8]) -> Result<Decoded> {
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let header = decoder.read_header_info().map_err(damaged)?;
    let size = (header.width as usize, header.height as usize);
    let mut reader = decoder.read_info().map_err(|error| match error {
        png::DecodingError::LimitsExceeded => too_large(size),
        error => damaged(error),
    })?;
    let mut pixels = blank(size, reader.output_color_type().0.samples())?;
    reader.next_frame(&mut pixels.bytes).map_err(damaged)?;
    Ok(Decoded { pixels, size, exif: reader.info().exif_metadata.as_deref().map(Vec::from), mime_type: "image/png" })
}

fn gif(bytes: &[u8]) -> Result<Decoded> {
    let mut options = gif::DecodeOptions::new();
    options.set_color_output(gif::ColorOutput::RGBA);
    let mut decoder = options.read_info(bytes).map_err(damaged)?;
    let screen = (usize::from(decoder.width()), usize::from(decoder.height()));
    let frame = decoder.next_frame_info().map_err(damaged)?.ok_or_else(|| damaged("it has no frame"))?;
    let mut pixels = blank((frame.width.into(), frame.height.into()), 4)?;
    decoder.read_into_buffer(&mut pixels.bytes).map_err(damaged)?;
    let size = (screen.0.max(pixels.width), screen.1.max(pixels.height));
    Ok(Decoded { pixels, size, exif: None, mime_type: "image/gif" })
}

fn webp(bytes: &[u8]) -> Result<Decoded> {
    let mut decoder = image_webp::WebPDecoder::new(Cursor::new(bytes)).map_err(damaged)?;
    let size = (decoder.dimensions().0 as usize, decoder.dimensions().1 as usize);
    let mut pixels = blank(size, if decoder.has_alpha() { 4 } else { 3 })?;
    decoder.read_image(&mut pixels.bytes).map_err(damaged)?;
    Ok(Decoded { pixels, size, exif: decoder.exif_metadata().map_err(damaged)?, mime_type: "image/webp" })
}
