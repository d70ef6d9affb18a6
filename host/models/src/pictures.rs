//! Fits pictures to limits that every provider accepts. Only what is sent changes, never what is stored.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::Cursor;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use creel_core::{Content, Message};
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::{Model, tokens};

/// Anthropic takes no longer side once a request has more than 20 pictures, and shrinks much larger ones anyway.
const MAX_SIDE: u32 = 2000;
/// The size of one picture, in base64.
const MAX_PICTURE_BYTES: usize = 4_000_000;
/// Anthropic takes 100 pictures and 32 MB in one request.
const MAX_PICTURES: usize = 50;
const MAX_TOTAL_BYTES: usize = 20_000_000;
/// Enough for 80 megapixels. A small file can claim any size.
const MAX_DECODED_BYTES: u64 = 256 << 20;
const MAX_CACHE_BYTES: usize = 32 << 20;
/// About what providers charge for a large picture.
const PICTURE_TOKENS: u64 = 1600;

/// Scales pictures. It remembers the results, since every turn sends a conversation's pictures again.
pub struct Pictures {
    hasher: RandomState,
    /// The results of scaling, by the hash of the original.
    fitted: Mutex<HashMap<u64, Fitted>>,
    /// Bounds the memory that decoding takes, however many sessions have pictures.
    decoders: Semaphore,
}

#[derive(Clone)]
struct Fitted {
    /// `None` if the picture could not be scaled.
    picture: Option<Content>,
    /// Tells the model what was done.
    note: String,
}

impl Default for Pictures {
    fn default() -> Self {
        Self { hasher: RandomState::new(), fitted: Mutex::default(), decoders: Semaphore::new(2) }
    }
}

impl Pictures {
    /// Scales those of the message's pictures that are too large, and says so in its text.
    pub async fn fit(&self, message: &mut Message) {
        let Some(blocks) = message.blocks_mut() else { return };
        let mut notes = Vec::new();
        for mut block in std::mem::take(blocks) {
            match self.fit_block(&mut block).await {
                None => blocks.push(block),
                Some(Fitted { picture, note }) => {
                    blocks.extend(picture);
                    notes.push(note);
                }
            }
        }
        for note in notes {
            message.add_note(&note);
        }
    }

    /// `None` if the block can go as it is, at most with its type corrected.
    async fn fit_block(&self, block: &mut Content) -> Option<Fitted> {
        let Content::Image { data, mime_type } = block else { return None };
        // What creel cannot read, the provider may. If it rejects the picture, that is dealt with then.
        let bytes = STANDARD.decode(&data).ok()?;
        let reader = ImageReader::new(Cursor::new(&bytes)).with_guessed_format().ok()?;
        let format = reader.format()?;
        let (width, height) = reader.into_dimensions().ok()?;
        if width.max(height) <= MAX_SIDE && data.len() <= MAX_PICTURE_BYTES {
            // Providers reject a picture whose type is misstated.
            *mime_type = format.to_mime_type().into();
            return None;
        }
        let key = self.hasher.hash_one(&data);
        let _decoder_slot = self.decoders.acquire().await;
        if let Some(known) = self.fitted.lock().get(&key) {
            return Some(known.clone());
        }
        let scaled =
            tokio::task::spawn_blocking(move || scale(&bytes, format).map_err(|error| error.to_string())).await;
        let fitted = match scaled.unwrap_or_else(|panic| Err(panic.to_string())) {
            Ok(picture) => Fitted {
                picture: Some(picture),
                note: format!("A picture of {width}×{height} pixels was scaled down to fit."),
            },
            Err(why) => Fitted {
                picture: None,
                note: format!("A picture of {width}×{height} pixels could not be scaled, and is left out: {why}"),
            },
        };
        let mut cache = self.fitted.lock();
        let size = |fitted: &Fitted| fitted.note.len() + fitted.picture.as_ref().map_or(0, picture_bytes);
        if cache.values().map(size).sum::<usize>() > MAX_CACHE_BYTES {
            cache.clear();
        }
        cache.insert(key, fitted.clone());
        Some(fitted)
    }
}

fn scale(bytes: &[u8], format: ImageFormat) -> ImageResult<Content> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    // The copy has no metadata, so a photo that is stored sideways must be turned.
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    if picture.width().max(picture.height()) > MAX_SIDE {
        picture = picture.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    picture.apply_orientation(orientation);

    let fits = |encoded: &[u8]| encoded.len() / 3 * 4 < MAX_PICTURE_BYTES;
    let content = |encoded: &[u8], format: ImageFormat| Content::Image {
        data: STANDARD.encode(encoded),
        mime_type: format.to_mime_type().into(),
    };
    // PNG keeps a screenshot's text sharp.
    if format != ImageFormat::Jpeg {
        let mut encoded = Vec::new();
        picture.write_to(Cursor::new(&mut encoded), ImageFormat::Png)?;
        if fits(&encoded) {
            return Ok(content(&encoded, ImageFormat::Png));
        }
    }
    let pixels = picture.into_rgb8();
    let mut encoded = Vec::new();
    for quality in [85, 50, 20] {
        encoded.clear();
        JpegEncoder::new_with_quality(&mut encoded, quality).encode_image(&pixels)?;
        if fits(&encoded) {
            break;
        }
    }
    Ok(content(&encoded, ImageFormat::Jpeg))
}

/// The size of a picture in base64, or 0 for a block of text.
fn picture_bytes(block: &Content) -> usize {
    if let Content::Image { data, .. } = block { data.len() } else { 0 }
}

/// Leaves out the oldest pictures, where there are more than one request may hold.
pub fn limit_pictures(messages: &mut [Cow<'_, Message>]) {
    let mut count = 0;
    let mut bytes = 0;
    for message in messages.iter_mut().rev() {
        let mut kept = 0;
        let sizes: Vec<usize> = message.pictures().map(picture_bytes).collect();
        for size in &sizes {
            count += 1;
            bytes += size;
            if count <= MAX_PICTURES && bytes <= MAX_TOTAL_BYTES {
                kept += 1;
            }
        }
        if kept < sizes.len() {
            message.to_mut().keep_pictures(kept, "Pictures are left out here, since one request cannot hold them all.");
        }
    }
}

/// The tokens of a request whose body has `bytes`. A picture costs far fewer than its base64 would as text.
pub(crate) fn estimate_tokens(model: &Model<'_>, messages: &[&Message], bytes: usize) -> u64 {
    let mut text_bytes = bytes;
    let mut picture_tokens = 0;
    if model.sees_pictures() {
        for picture in messages.iter().flat_map(|message| message.pictures()) {
            text_bytes = text_bytes.saturating_sub(picture_bytes(picture));
            picture_tokens += PICTURE_TOKENS;
        }
    }
    tokens::estimate(text_bytes) + picture_tokens
}

#[cfg(test)]
mod tests {
    use creel_core::Sender;

    use super::*;

    fn message(pictures: impl IntoIterator<Item = Vec<u8>>) -> Message {
        let image = |bytes| Content::Image { data: STANDARD.encode(bytes), mime_type: "image/gif".into() };
        Message::User {
            text: "look".into(),
            sender: Sender::Requester,
            images: pictures.into_iter().map(image).collect(),
        }
    }

    fn encoded(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
        let mut bytes = Vec::new();
        DynamicImage::new_luma8(width, height).write_to(Cursor::new(&mut bytes), format).unwrap();
        bytes
    }

    /// The type and size of each picture after fitting, and the message's text.
    async fn fitted(bytes: Vec<u8>) -> (Vec<(String, u32, u32)>, String) {
        let mut message = message([bytes]);
        Pictures::default().fit(&mut message).await;
        let measure = |block: &Content| {
            let Content::Image { data, mime_type } = block else { unreachable!() };
            let picture = image::load_from_memory(&STANDARD.decode(data).unwrap()).unwrap();
            (mime_type.clone(), picture.width(), picture.height())
        };
        (message.pictures().map(measure).collect(), message.text().into())
    }

    #[tokio::test]
    async fn a_large_picture_is_scaled_and_a_small_one_only_gets_its_true_type() {
        let note = "look\n[A picture of 100×4000 pixels was scaled down to fit.]";
        assert_eq!(
            fitted(encoded(100, 4000, ImageFormat::Png)).await,
            (vec![("image/png".into(), 50, 2000)], note.into())
        );
        assert_eq!(fitted(encoded(8, 8, ImageFormat::Jpeg)).await, (vec![("image/jpeg".into(), 8, 8)], "look".into()));
    }

    #[tokio::test]
    async fn a_picture_that_claims_a_vast_size_is_left_out_without_being_decoded() {
        let mut jpeg = encoded(8, 8, ImageFormat::Jpeg);
        let frame = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
        jpeg[frame + 5..frame + 9].copy_from_slice(&[0x4f, 0xff, 0x4f, 0xff]);
        let (pictures, text) = fitted(jpeg).await;
        assert!(pictures.is_empty() && text.contains("could not be scaled"), "{text}");
    }

    #[test]
    fn the_newest_pictures_stay_when_a_request_cannot_hold_them_all() {
        let mut messages = [30, 30, 30].map(|count| Cow::Owned(message(vec![vec![1]; count])));
        limit_pictures(&mut messages);
        assert_eq!(messages.each_ref().map(|message| message.pictures().count()), [0, 20, 30]);
        assert!(messages[0].text().contains("left out") && messages[2].text() == "look");
    }
}
