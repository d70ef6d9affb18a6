//! Paths, compared without touching the disk.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

/// The guest's current folder.
pub const WORKSPACE: &str = "/workspace";
/// Scratch space that one tree shares.
pub const TMP: &str = "/tmp";
/// One plugin's storage for one agent.
pub const DATA: &str = "/data";
/// Holds the folders that programs have of their own.
pub const SANDBOX_FOLDER: &str = "/run/creel";
/// The `HOME` of one compartment's programs.
pub const PROGRAM_HOME: &str = "/run/creel/home";
/// Where one session keeps the whole output of its commands.
pub const OUTPUT: &str = "/run/creel/output";
/// Python's own folder, which holds the packages that the operator has added.
pub const PYTHON_LIBRARY: &str = "/python";
/// The machine's programs and libraries, which native programs see read-only.
pub const SYSTEM_FOLDERS: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
/// The kernel's own files. /proc alone holds the host's environment, with every secret in it.
pub const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

/// Whether the clean, absolute `path` is one of [`KERNEL_FOLDERS`] or lies in one.
pub fn is_in_kernel_folder(path: &Path) -> bool {
    KERNEL_FOLDERS.iter().any(|folder| within(path, Path::new(folder)))
}

/// Whether the clean, absolute `path` is one of [`SYSTEM_FOLDERS`] or lies in one.
pub fn is_in_system_folder(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| within(path, Path::new(folder)))
}

/// An absolute path as a guest spells it, without `.` or `..`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct GuestPath(PathBuf);

impl GuestPath {
    /// Reads `path`, which is relative to the workspace unless it is absolute.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self(join(Path::new(WORKSPACE), path.as_ref()))
    }

    #[must_use]
    pub fn join(&self, path: impl AsRef<Path>) -> Self {
        Self(join(&self.0, path.as_ref()))
    }

    pub fn as_path(&self) -> &Path {
        &self.0
    }
}

impl From<String> for GuestPath {
    fn from(path: String) -> Self {
        Self::new(path)
    }
}

impl fmt::Display for GuestPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

/// Joins `path` to the clean, absolute `base`, and resolves `.` and `..` by name alone.
pub fn join(base: &Path, path: &Path) -> PathBuf {
    let mut joined = PathBuf::with_capacity(base.as_os_str().len() + path.as_os_str().len() + 1);
    joined.push(base);
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                joined.pop();
            }
            other => joined.push(other),
        }
    }
    joined
}

/// What follows `base` in `path`, if `path` is `base` or lies under it. Both are clean and absolute.
///
/// It compares bytes, which is several times cheaper than [`Path::strip_prefix`], and runs on every file operation.
pub fn below<'a>(path: &'a str, base: &str) -> Option<&'a str> {
    match path.strip_prefix(base)? {
        rest if rest.is_empty() || base == "/" => Some(rest),
        rest => rest.strip_prefix('/'),
    }
}

/// Whether `path` is `base` or lies under it. Both are clean and absolute.
pub fn within(path: &Path, base: &Path) -> bool {
    let path = path.as_os_str().as_encoded_bytes();
    let base = base.as_os_str().as_encoded_bytes();
    path.strip_prefix(base).is_some_and(|rest| rest.is_empty() || rest[0] == b'/' || base == b"/")
}

/// One spelling for all names that some filesystem treats as equal, by letter case or Unicode form.
///
/// Rules that refuse compare folded paths, so `.GIT` is no way round `.git` on a disk that ignores case.
pub fn fold(path: impl AsRef<Path>) -> String {
    if let Some(text) = path.as_ref().to_str().filter(|text| text.is_ascii()) {
        return text.to_ascii_lowercase();
    }
    let text = path.as_ref().to_string_lossy();
    let is_invisible = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let visible = text.nfd().filter(|c| !is_invisible(c));
    // Passing through upper case joins letters that have several lower-case forms, such as `ſ` and `s`.
    let upper = visible.flat_map(char::to_lowercase).flat_map(char::to_uppercase);
    upper.flat_map(char::to_lowercase).nfc().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guest_paths_are_clean_and_absolute() {
        for (given, clean) in [("a/./b//c/", "/workspace/a/b/c"), ("../../..", "/"), ("/x/../y", "/y"), ("", WORKSPACE)]
        {
            assert_eq!(GuestPath::new(given).to_string(), clean);
        }
    }

    #[test]
    fn a_sibling_with_the_same_start_is_not_below() {
        assert_eq!((below("/a/bc", "/a/b"), below("/a/b/c", "/a/b"), below("/a", "/")), (None, Some("c"), Some("a")));
        assert!(!within(Path::new("/a/bc"), Path::new("/a/b")) && within(Path::new("/a"), Path::new("/")));
    }

    #[test]
    fn folding_joins_the_spellings_of_a_name() {
        assert_eq!(fold("\u{17f}OUL.MD"), "soul.md");
        assert_eq!(fold(".g\u{200c}it"), ".git");
        assert_eq!(fold("CAFE\u{301}"), fold("café"));
    }
}
