//! What stands in the way of restoring a home to another path. The store's own paths are moved by the store.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use creel_core::Home;
use creel_sandbox::changes::has_draft;
use creel_sandbox::remove_tree;

use super::format::Manifest;

const MAX_READ_BYTES: u64 = 16 << 20;

/// Fits the `unpacked` home to the path of `home`. Returns its warnings.
pub(super) fn fit(unpacked: &Home, manifest: &Manifest, home: &Home) -> io::Result<Vec<String>> {
    if manifest.home == home.root() {
        return Ok(Vec::new());
    }
    let old = manifest.home.display();
    let refuse = |why: &str, fix: &str| {
        let advice = format!("restore it there, or {fix} and take a new backup");
        Err(io::Error::other(format!("it was taken at {old}, and {why}; {advice}")))
    };
    if folders_in(&unpacked.draft("")).iter().any(|draft| has_draft(draft)) {
        return refuse("holds a draft, which is tied to that path", "merge or discard its drafts");
    }
    let names_old_home = |text: &str| {
        [&manifest.home, &manifest.home_spelt].into_iter().any(|old| old != home.spelt() && names(text, old))
    };
    if names_old_home(&text_of(&unpacked.config())?) {
        return refuse("its config names that path", "make those paths relative");
    }
    for plugin in folders_in(&unpacked.plugins()) {
        let approval: serde_json::Value = text_of(&plugin.join("plugin.json"))?.parse().unwrap_or_default();
        if names_old_home(&approval["server"].to_string()) {
            let name = plugin.file_name().unwrap_or_default().display();
            return refuse(&format!("the MCP server {name} is installed with that path"), "remove that plugin");
        }
    }
    // An undo would change the files of the old home.
    let has_history = !folders_in(&unpacked.undo()).is_empty();
    remove_tree(&unpacked.undo())?;
    let warning = format!("the backup was taken at {old}, so its earlier requests cannot be undone here");
    Ok(has_history.then_some(warning).into_iter().collect())
}

/// Whether a string of the JSON in `text` ends with `folder`, or goes on below it.
fn names(text: &str, folder: &Path) -> bool {
    let quoted = serde_json::Value::from(folder.to_string_lossy()).to_string();
    ['/', '"', '\''].iter().any(|next| text.contains(&format!("{}{next}", &quoted[1..quoted.len() - 1])))
}

/// No link is followed.
fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()).collect()
}

/// Empty unless it is a plain file.
fn text_of(file: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if file.symlink_metadata().is_ok_and(|about| about.is_file()) {
        std::fs::File::open(file)?.take(MAX_READ_BYTES).read_to_end(&mut bytes)?;
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
