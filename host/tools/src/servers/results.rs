//! Turns a server's result into one that any model can be shown.

use creel_core::{Content, Mask, ToolOutput, text};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use super::error::{ServerError, failed, quoted};
use crate::check_output;

const PICTURES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// The content, and the structured result, may each hold `max_bytes`.
pub(super) fn output_of(result: CallToolResult, max_bytes: usize, mask: &Mask) -> Result<ToolOutput, ServerError> {
    let mut output = ToolOutput::default();
    output.is_error = result.is_error == Some(true);
    output.content = result.content.into_iter().map(content_of).collect();
    output.structured_content = result.structured_content;
    if let (true, Some(data)) = (output.content.is_empty(), &output.structured_content) {
        output.content.push(Content::Text { text: data.to_string() });
    }
    // It is masked before it is cut, so that the cut cannot leave half a secret.
    mask.output(&mut output);
    fit(&mut output, max_bytes);
    check_output(output).map_err(|why| failed(format_args!("its result is malformed: {why}")))
}

fn content_of(block: ContentBlock) -> Content {
    let text = match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::Image(image) => return picture(image.data, image.mime_type),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
            ResourceContents::BlobResourceContents { blob, mime_type, .. } => {
                return picture(blob, mime_type.unwrap_or_default());
            }
            _ => left_out("a resource"),
        },
        ContentBlock::ResourceLink(link) => format!("[{}: {}]", link.name, link.uri),
        ContentBlock::Audio(_) => left_out("sound"),
        _ => left_out("content"),
    };
    Content::Text { text }
}

fn picture(data: String, mime_type: String) -> Content {
    if PICTURES.contains(&mime_type.as_str()) {
        return Content::Image { data, mime_type };
    }
    Content::Text { text: left_out(&format!("data of the type {}", quoted(&mime_type))) }
}

fn left_out(what: &str) -> String {
    format!("[The server sent {what} that cannot be shown.]")
}

/// Text is cut, and says so. A picture cannot be, so one that does not fit fails the call.
fn fit(output: &mut ToolOutput, max_bytes: usize) {
    let (mut room, mut is_cut) = (max_bytes, false);
    for block in std::mem::take(&mut output.content) {
        match block {
            Content::Image { data, .. } if data.len() > room => {
                output.is_error = true;
                is_cut = true;
            }
            Content::Image { ref data, .. } => {
                room -= data.len();
                output.content.push(block);
            }
            Content::Text { text } => {
                let kept = text::head(&text, room);
                is_cut |= kept.len() < text.len();
                room -= kept.len();
                // Providers reject an empty block.
                output.content.extend((!kept.is_empty()).then(|| Content::Text { text: kept.into() }));
            }
            _ => {}
        }
    }
    is_cut |= output.structured_content.take_if(|data| data.to_string().len() > max_bytes).is_some();
    if is_cut {
        let kilobytes = max_bytes >> 10;
        let text = format!("[The result was cut at the output limit of {kilobytes} KiB (grants.limits.outputKb).]");
        output.content.push(Content::Text { text });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn output(result: Value) -> Result<ToolOutput, ServerError> {
        output_of(serde_json::from_value(result).unwrap(), 1024, &Mask::new(["hunter2-hunter2".to_string()]))
    }

    #[test]
    fn long_text_is_masked_and_then_cut() {
        let text = "a".repeat(1014) + "hunter2-hunter2 and more";
        let cut =
            output(json!({ "content": [{ "type": "text", "text": text }], "structuredContent": { "text": text } }));
        let cut = cut.unwrap();
        assert!(cut.to_text().contains("a[secret] a\n[The result was cut at the output limit of 1 KiB"), "{cut:?}");
        assert_eq!((cut.is_error, cut.structured_content), (false, None));
    }

    #[test]
    fn a_picture_that_is_too_large_or_damaged_fails_the_call() {
        let picture =
            |data: &str, kind| output(json!({ "content": [{ "type": "image", "data": data, "mimeType": kind }] }));
        assert!(!picture("AAAA", "image/png").unwrap().is_error);
        assert!(picture(&"A".repeat(2000), "image/png").unwrap().is_error);
        assert!(picture("not base64!", "image/png").is_err());
        assert!(picture("AAAA", "image/svg+xml").unwrap().to_text().contains("cannot be shown"));
    }

    #[test]
    fn a_result_that_is_only_structured_is_shown_as_json() {
        assert_eq!(
            output(json!({ "content": [], "structuredContent": { "a": 1 } })).unwrap(),
            ToolOutput::json(json!({ "a": 1 }))
        );
    }
}
