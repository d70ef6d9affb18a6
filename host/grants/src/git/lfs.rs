//! What git-lfs takes from a work tree and its history. The owner's git runs it unconfined, as a filter and from hooks.
//!
//! It means to take only harmless settings from `.lfsconfig`. But it finds the name of a transfer program anywhere in a setting's name,
//! and it follows includes. Where the work tree lacks that file, it reads the one in the index or in `HEAD`, so any blob may become it.

use std::collections::BTreeSet;
use std::path::Path;

use super::bare::is_repository;
use super::config::{Name, Setting, could_start_a_config, parse};
use super::config_paths::includes;
use super::layout::is_in_git_folder;
use super::pointers::is_safe_on_the_host;
use super::verdict::{Verdict, shown};
use super::warnings::file_named;
use crate::{Disk, Permit};

const TRANSFER_PROGRAM: &str = "customtransfer";

/// A `.lfsconfig` in a work tree.
pub(super) fn check_config(old: &[u8], new: &[u8]) -> Verdict {
    check_is_no_link(new)?;
    if old == new { Ok(()) } else { check_runs_nothing(new, |_| false) }
}

/// The whole content of a blob.
pub(super) fn check_blob(permit: &Permit, content: &[u8]) -> Verdict {
    check_runs_nothing(content, |written| {
        // Git refuses a relative path in a blob, and `%(prefix)` starts an absolute one.
        let file = file_named(Path::new(""), written);
        if file.is_absolute() { is_safe_on_the_host(permit, &file) } else { !written.starts_with("%(prefix)") }
    })
}

/// A `.gitattributes`, or a repository's `info/attributes`.
pub(super) fn check_attributes(old: &[u8], new: &[u8]) -> Verdict {
    check_is_no_link(new)?;
    if lockable_lines(old) == lockable_lines(new) {
        return Ok(());
    }
    Err("a program may not add, change or drop a line with `lockable`: at your next commit, git-lfs takes the write bits \
         off what those name, also outside the mounts"
        .into())
}

/// Whether `host`, which `folded` spells too, is a log. git-lfs writes its `GIT_*` variables to one whenever it fails.
pub(crate) fn is_log(host: &Path, folded: &str, disk: Disk) -> bool {
    folded.contains("/lfs/logs/")
        && (is_in_git_folder(host) || host.ancestors().nth(3).is_some_and(|folder| is_repository(folder, disk)))
}

fn check_runs_nothing(content: &[u8], may_include: impl Fn(&Path) -> bool) -> Verdict {
    if !could_start_a_config(content) {
        return Ok(());
    }
    // Quotes, escapes and continued lines can split a word.
    let letters = content.iter().filter(|byte| !b"\\\"\r\n".contains(byte));
    let letters: String = letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
    if !letters.contains(TRANSFER_PROGRAM) && !letters.contains("[include") {
        return Ok(());
    }
    let settings = parse(content).map_err(|why| format!("git-lfs could take settings from it, and {why}"))?;
    if let Some(setting) = settings.iter().find(|setting| hides_a_transfer_program(setting)) {
        return Err(format!("git-lfs could run what {} names", shown(&setting.name)));
    }
    match includes(content).iter().find(|written| !may_include(written)) {
        Some(written) => Err(format!(
            "git-lfs could take settings from {}, which it includes",
            shown(written.as_os_str().as_encoded_bytes())
        )),
        None => Ok(()),
    }
}

/// git-lfs ignores the plain form in a `.lfsconfig`, and people keep copies of their own configs in repositories.
fn hides_a_transfer_program(setting: &Setting) -> bool {
    let Name { section, subsection, key } = setting.split_name();
    let value = setting.value.as_deref().unwrap_or_default();
    let is_plain_form = section == "lfs"
        && matches!(key, "path" | "args" | "concurrent" | "direction")
        && !subsection.unwrap_or_default().contains(&b'=')
        && !value.contains(&b'\n');
    let line = String::from_utf8_lossy(&[&setting.name, value].concat()).to_ascii_lowercase();
    line.contains(TRANSFER_PROGRAM) && !is_plain_form
}

fn lockable_lines(attributes: &[u8]) -> BTreeSet<String> {
    let text = String::from_utf8_lossy(attributes);
    let lines = text.split(['\n', '\r']).filter(|line| !line.starts_with('#') && line.contains("lockable"));
    lines.map(String::from).collect()
}

/// A link under a guarded name is judged as a file that holds `ref: TARGET`. git-lfs would follow it to a file that nothing guards.
fn check_is_no_link(content: &[u8]) -> Verdict {
    if content.starts_with(b"ref: ") { Err("git-lfs reads this file, so it cannot be a link".into()) } else { Ok(()) }
}
