//! Files and locations, which a plain message and a block of a rich one hold in the same way.

use serde_json::Value;

use crate::content::Remote;
use crate::http::items;

/// The fields that hold a file, each with a name for a file that has none.
const FILES: [(&str, &str); 9] = [
    ("photo", "photo.jpg"),
    ("live_photo", "live-photo.mp4"),
    ("animation", "animation.mp4"),
    ("document", "document"),
    ("audio", "audio"),
    ("video", "video.mp4"),
    ("video_note", "video.mp4"),
    ("voice", "voice.ogg"),
    ("voice_note", "voice.ogg"),
];

pub fn place(location: &Value) -> String {
    format!("Location: latitude {}, longitude {}", location["latitude"], location["longitude"])
}

/// The files of a message, or of a block of a rich one.
pub fn files(holder: &Value) -> Vec<Remote> {
    let mut files: Vec<Remote> = Vec::new();
    for (key, usual_name) in FILES {
        // A photo is a list of its sizes, the largest last.
        let file = items(&holder[key]).last().unwrap_or(&holder[key]);
        let Some(locator) = file["file_id"].as_str() else { continue };
        // An animation is repeated as a `document`.
        if files.iter().all(|other| other.locator != locator) {
            files.push(Remote {
                name: file["file_name"].as_str().unwrap_or(usual_name).into(),
                locator: locator.into(),
            });
        }
    }
    files
}
