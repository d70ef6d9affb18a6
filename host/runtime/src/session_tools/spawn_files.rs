//! Files that a spawn hands to its child, in the child's `/tmp`.

use base64::Engine;
use creel_core::text;
use creel_grants::Authority;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::{Result, failed};
use crate::attachments::Attached;

const MAX_FILES: usize = 50;
const MAX_NAME_BYTES: usize = 255;
const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_TOTAL_BYTES: usize = 5 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Attachment {
    name: String,
    content: String,
    encoding: Option<Encoding>,
    #[schemars(skip)]
    mime_type: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    #[serde(alias = "utf-8")]
    Utf8,
    Base64,
}

/// The written files, and for the child's prompt each one's guest path, with its type if one was given.
pub(super) fn write(
    child: &Authority,
    child_uuid: &str,
    attachments: &[Attachment],
) -> Result<(Attached, Vec<String>)> {
    if attachments.is_empty() {
        return Ok((Attached::default(), Vec::new()));
    }
    let contents = attachments.iter().map(decode).collect::<Result<Vec<_>>>()?;
    if contents.len() > MAX_FILES || contents.iter().map(Vec::len).sum::<usize>() > MAX_TOTAL_BYTES {
        return Err(failed(
            "attachments may be at most 50 files and 5 MiB together; name files in the workspace instead",
        ));
    }
    let attached = Attached::new(child, child_uuid);
    let mut described = Vec::new();
    for (Attachment { name, mime_type, .. }, content) in attachments.iter().zip(contents) {
        let added = attached.add(child, name, &content);
        let path = added.map_err(|error| failed(format!("the attachment {name:?} cannot be written: {error}")))?;
        described.push(match mime_type {
            Some(kind) => format!("{path} ({})", text::one_line(text::head(kind, 100))),
            None => path.to_string(),
        });
    }
    Ok((attached, described))
}

fn decode(Attachment { name, content, encoding, .. }: &Attachment) -> Result<Vec<u8>> {
    let has_bad_character = name.contains(|c: char| c == '/' || c.is_control());
    if matches!(name.as_str(), "" | "." | "..") || name.len() > MAX_NAME_BYTES || has_bad_character {
        let name = text::head(name, 80);
        return Err(failed(format!("{name:?} is not a file name for an attachment; give one like \"data.csv\"")));
    }
    let bytes = match encoding {
        Some(Encoding::Base64) => {
            let packed: String = content.split_whitespace().collect();
            let decoded = base64::engine::general_purpose::STANDARD.decode(packed);
            decoded.map_err(|error| failed(format!("the attachment {name:?} is not base64: {error}")))?
        }
        Some(Encoding::Utf8) | None => content.clone().into_bytes(),
    };
    if bytes.len() > MAX_FILE_BYTES {
        return Err(failed(format!("the attachment {name:?} is over the limit of 1 MiB")));
    }
    Ok(bytes)
}
