//! Checks the results that guests, servers and embedding programs return.

use base64::Engine;
use creel_core::{Content, ToolOutput};

#[derive(Debug, thiserror::Error)]
pub enum BadOutput {
    #[error("an image must be PNG, JPEG, GIF or WebP, in base64")]
    Image,
    #[error("its data nests more than 64 deep")]
    TooDeep,
    #[error("{0}")]
    Json(#[from] serde_json::Error),
}

/// The result in a guest's envelope.
pub(crate) fn parse_output(envelope: &str) -> Result<ToolOutput, BadOutput> {
    check_output(serde_json::from_str(envelope)?)
}

/// Checks a result that creel's own code did not make. A picture that providers reject would fail every later request
/// of the session, and data that nests too deep could not be read back from the store.
pub fn check_output(output: ToolOutput) -> Result<ToolOutput, BadOutput> {
    for block in &output.content {
        let Content::Image { data, mime_type } = block else { continue };
        let is_known_type = ["image/png", "image/jpeg", "image/gif", "image/webp"].contains(&mime_type.as_str());
        if !is_known_type || base64::engine::general_purpose::STANDARD.decode(data).is_err() {
            return Err(BadOutput::Image);
        }
    }
    if !output.structured_content.as_ref().is_none_or(creel_core::is_shallow) {
        return Err(BadOutput::TooDeep);
    }
    Ok(output)
}
