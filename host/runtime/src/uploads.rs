//! Files that come with a message. They are put in the session's `/tmp`, and a model is shown the pictures as well.

use base64::Engine;
use creel_core::{Content, Ids, Message, Sender, text};
use creel_grants::Chain;
use creel_tools::Setup;

use crate::Error;
use crate::attachments::Attached;
use crate::request::Upload;

/// In base64 this is 5 MB, the most that Anthropic takes.
const MAX_IMAGE_BYTES: usize = 3_750_000;
const MAX_IMAGES: usize = 8;

/// The message, with a line for each file. A file that cannot be stored is told of, and the message goes on.
pub(crate) fn attach(
    setup: &Setup,
    chain: &Chain,
    ids: &dyn Ids,
    mut text: String,
    files: &[Upload],
) -> Result<(Message, Attached), Error> {
    if files.is_empty() {
        return Ok((Message::user(text), Attached::default()));
    }
    let authority = setup.authority(chain).map_err(|refusal| Error::Usage(refusal.to_string()))?;
    let attached = Attached::new(&authority, &ids.uuid().to_string());
    for (Upload { name, bytes }, number) in files.iter().zip(1..) {
        let plain = |c: char| if c.is_alphanumeric() || ".-".contains(c) { c } else { '_' };
        let name: String = text::head(name, 100).chars().map(plain).collect();
        text += &match attached.add(&authority, &format!("{number}-{name}"), bytes) {
            Ok(path) => format!("\n[Attached: {path}]"),
            Err(error) => format!("\n[The file {name} could not be stored: {error}]"),
        };
    }
    let images = files.iter().filter_map(|file| image(&file.bytes)).take(MAX_IMAGES).collect();
    Ok((Message::User { text: text.trim_start().into(), sender: Sender::Requester, images }, attached))
}

/// Known by its first bytes, since a provider rejects a picture whose type is misstated.
fn image(bytes: &[u8]) -> Option<Content> {
    let kind = match bytes {
        _ if bytes.len() > MAX_IMAGE_BYTES => return None,
        [0x89, b'P', b'N', b'G', ..] => "png",
        [0xff, 0xd8, 0xff, ..] => "jpeg",
        [b'G', b'I', b'F', b'8', ..] => "gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "webp",
        _ => return None,
    };
    Some(Content::Image {
        data: base64::engine::general_purpose::STANDARD.encode(bytes),
        mime_type: format!("image/{kind}"),
    })
}
