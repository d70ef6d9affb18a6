//! Fits a message's pictures to limits that every provider accepts, wherever they came from. The host reads only a
//! picture's header, and the documents guest decodes it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use creel_core::{Content, Message};
use creel_sandbox::Digest;
use imagesize::ImageType;

use crate::Documents;

/// Anthropic takes no longer side once a request has more than 20 pictures.
const MAX_SIDE: usize = 2000;
/// The size of one picture, in base64.
const MAX_PICTURE_BYTES: usize = 4_000_000;
/// A JPEG's Exif data, which says which way is up, starts within this.
const HEADER_BYTES: usize = 1 << 10;
const MAX_CACHE_BYTES: usize = 32 << 20;

impl Documents {
    /// Scales those of the message's pictures that are too large, turns photos upright, and says so in its text.
    pub async fn fit_pictures(&self, message: &mut Message) {
        let Some(blocks) = message.blocks_mut() else { return };
        let mut notes = Vec::new();
        for mut block in std::mem::take(blocks) {
            let Some(bytes) = if_unfit(&mut block) else {
                blocks.push(block);
                continue;
            };
            for block in self.fit(bytes).await {
                match block {
                    Content::Text { text } => notes.push(text),
                    picture => blocks.push(picture),
                }
            }
        }
        for note in notes {
            message.add_note(note.trim_matches(['[', ']']));
        }
    }

    /// The picture as it is to be sent, if it can be, and what the model is told of it.
    async fn fit(&self, bytes: Vec<u8>) -> Vec<Content> {
        let digest = Digest::of(&bytes).to_string();
        if let Some(known) = self.fitted.lock().get(&digest) {
            return known.clone();
        }
        let fitted = match self.fitted_picture(bytes).await {
            Ok(output) => output.content,
            Err(cause) => vec![Content::Text { text: format!("A picture is left out: {cause}") }],
        };
        let mut cache = self.fitted.lock();
        let size = |block: &Content| if let Content::Image { data, .. } = block { data.len() } else { 1 << 10 };
        if cache.values().flatten().map(size).sum::<usize>() > MAX_CACHE_BYTES {
            cache.clear();
        }
        cache.insert(digest, fitted.clone());
        fitted
    }
}

/// A picture's bytes, unless the block can go as it is, at most with its type corrected.
fn if_unfit(block: &mut Content) -> Option<Vec<u8>> {
    let Content::Image { data, mime_type } = block else { return None };
    let bytes = STANDARD.decode(&data).ok()?;
    // What creel cannot measure, the provider may. If it rejects the picture, that is dealt with then.
    let is_too_large = imagesize::blob_size(&bytes).is_ok_and(|size| size.width.max(size.height) > MAX_SIDE);
    let has_exif = memchr::memmem::find(&bytes[..bytes.len().min(HEADER_BYTES)], b"Exif\0\0").is_some();
    if is_too_large || has_exif || data.len() > MAX_PICTURE_BYTES {
        return Some(bytes);
    }
    // Providers reject a picture whose type is misstated.
    *mime_type = match imagesize::image_type(&bytes).ok()? {
        ImageType::Gif => "image/gif",
        ImageType::Jpeg => "image/jpeg",
        ImageType::Png => "image/png",
        ImageType::Webp => "image/webp",
        _ => return None,
    }
    .into();
    None
}
