use std::fs::FileType;
use std::path::Path;

use creel_sdk::{Output, Result, json};
use handover::page;

use crate::about;
use crate::walk::{self, Glob, Walk};

/// List a folder, or find files below it by glob. Folders end in /, links in @.
#[creel_sdk::tool(rename_all = "camelCase")]
pub fn ls(
    path: Option<String>,
    glob: Option<String>,
    /// Entries to skip.
    offset: Option<usize>,
    include_ignored: Option<bool>,
) -> Result<Output> {
    let (path, offset) = (path.unwrap_or(".".into()), offset.unwrap_or(0));
    let (all, notes, if_none) = match Glob::new(glob)? {
        Some(glob) => {
            let (found, notes) = find(path.as_ref(), glob, include_ignored == Some(true))?;
            (found, notes, "No matches\n")
        }
        None => (walk::entries(path.as_ref()).map_err(about(&path))?, String::new(), "(empty)"),
    };
    let mut room = page::capacity().saturating_sub(page::weight(notes.as_bytes()));
    let (mut text, mut shown) = (String::new(), Vec::new());
    for (name, kind) in all.iter().skip(offset) {
        // Each name appears in the text and in the data.
        let Some(left) = room.checked_sub(2 * page::weight(name.as_bytes()) + 40) else { break };
        let (sign, kind) = if kind.is_dir() {
            ("/", "folder")
        } else if kind.is_symlink() {
            ("@", "link")
        } else {
            ("", "file")
        };
        text.extend([name, sign, "\n"]);
        shown.push(json!({ "name": name, "type": kind }));
        room = left;
    }
    let next = Some(offset + shown.len()).filter(|next| *next < all.len());
    if shown.is_empty() && next.is_none() {
        text += if_none;
    }
    text += &notes;
    if let Some(next) = next {
        text += &format!("[{} more entries. Use offset={next} to continue.]", all.len() - next);
    }
    Ok(Output::new().text(text).data(json!({ "entries": shown, "nextOffset": next })))
}

/// The paths that match, and notes on what was left out.
fn find(root: &Path, glob: Glob, include_ignored: bool) -> Result<(Vec<(String, FileType)>, String)> {
    let mut walk = Walk::new(root, walk::Options { glob: Some(glob), max_depth: None, include_ignored })?;
    let found = std::iter::from_fn(|| walk.next_entry());
    let found = found.map(|(path, kind)| (walk::shown(&path).display().to_string(), kind)).collect();
    let mut notes = walk.note_on_ignored();
    if let Some(first) = walk.failures.first() {
        notes += &format!("[{} paths could not be read, such as {first}]\n", walk.failures.len());
    }
    Ok((found, notes))
}
