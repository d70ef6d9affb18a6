//! The format of the files that name a repository or a work tree: a `.git` that is a file, `commondir` and `gitdir`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// How a file starts that git follows to a repository.
pub const POINTER: &[u8; 8] = b"gitdir: ";

/// Where git outside goes from `folder`, by the `content` of such a file there.
pub fn followed(folder: &Path, content: &[u8]) -> PathBuf {
    folder.join(OsStr::from_bytes(without_line_end(content.strip_prefix(POINTER).unwrap_or(content))))
}

pub(super) fn without_line_end(mut text: &[u8]) -> &[u8] {
    while let [rest @ .., b'\n' | b'\r'] = text {
        text = rest;
    }
    text
}
