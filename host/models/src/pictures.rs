//! How many pictures one request may hold, and what they cost. Only what is sent changes, never what is stored.

use std::borrow::Cow;

use creel_core::{Content, Message};

use crate::{Model, tokens};

/// Anthropic takes 100 pictures and 32 MB in one request.
const MAX_PICTURES: usize = 50;
const MAX_TOTAL_BYTES: usize = 20_000_000;
/// About what providers charge for a large picture.
const PICTURE_TOKENS: u64 = 1600;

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

    fn message(pictures: usize) -> Message {
        let images = vec![Content::Image { data: "AQ==".into(), mime_type: "image/gif".into() }; pictures];
        Message::User { text: "look".into(), sender: Sender::Requester, images }
    }

    #[test]
    fn the_newest_pictures_stay_when_a_request_cannot_hold_them_all() {
        let mut messages = [30, 30, 30].map(|count| Cow::Owned(message(count)));
        limit_pictures(&mut messages);
        assert_eq!(messages.each_ref().map(|message| message.pictures().count()), [0, 20, 30]);
        assert!(messages[0].text().contains("left out") && messages[2].text() == "look");
    }
}
