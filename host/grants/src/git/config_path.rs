//! Resolves a path as git does when a config names it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::User;

/// Stands for the folder in which git is installed, which is taken to be `/usr`. A whole path after it stays as it is.
const INSTALL_PREFIX: &str = "%(prefix)/";

/// The host path that git takes `written` for, in `folder`.
pub(super) fn resolve(folder: &Path, written: &Path) -> PathBuf {
    if let Some(rest) = written.as_os_str().as_bytes().strip_prefix(INSTALL_PREFIX.as_bytes()) {
        return Path::new("/usr").join(OsStr::from_bytes(rest));
    }
    let mut names = written.iter();
    let home = match names.next().and_then(|first| first.to_str()?.strip_prefix('~')) {
        Some("") => std::env::home_dir(),
        Some(user) => User::from_name(user).ok().flatten().map(|user| user.dir),
        None => None,
    };
    home.map_or_else(|| folder.join(written), |home| home.join(names.as_path()))
}

/// Git expands no variable, so `$HOME/a` is relative too.
pub(super) fn is_relative(written: &str) -> bool {
    !written.is_empty() && !written.starts_with(['/', '~']) && !written.starts_with(INSTALL_PREFIX)
}
