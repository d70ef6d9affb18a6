//! What `ls`, `stat` and `find` show of a file.

use std::fs::{self, Metadata};
use std::path::PathBuf;

use jiff::Zoned;

use crate::interpreter::shell::Shell;
use crate::system::error::{About, Result};
use crate::system::files::modified;
use crate::text::dates;

/// Files have no owners that a guest could see.
pub const OWNER: &str = "user";

pub struct Facts {
    pub name: String,
    pub path: PathBuf,
    pub found: Metadata,
}

impl Facts {
    /// A link that leads nowhere is described itself.
    pub fn of(shell: &Shell, name: &str, follows_links: bool) -> Result<Self> {
        let path = shell.path(name);
        let found = fs::symlink_metadata(&path).about(format_args!("cannot access '{name}'"))?;
        let found = if follows_links && found.is_symlink() { fs::metadata(&path).unwrap_or(found) } else { found };
        if name.ends_with('/') && found.is_file() {
            return Err(format!("cannot access '{name}': Not a directory").into());
        }
        Ok(Self { name: name.into(), path, found })
    }

    /// `d`, `l` or `f`.
    pub fn kind(&self) -> char {
        match (self.found.is_dir(), self.found.is_symlink()) {
            (true, _) => 'd',
            (_, true) => 'l',
            _ => 'f',
        }
    }

    pub fn mode(&self, shell: &Shell) -> u32 {
        shell.mode(&self.path, &self.found)
    }

    /// Such as `drwxr-xr-x`.
    pub fn permissions(&self, shell: &Shell) -> String {
        mode_letters(self.kind(), self.mode(shell))
    }

    pub fn target(&self) -> String {
        let target = self.found.is_symlink().then(|| fs::read_link(&self.path).ok()).flatten();
        target.unwrap_or_default().to_string_lossy().into()
    }

    pub fn time(&self, shell: &Shell) -> Result<Zoned> {
        Ok(modified(&self.found).to_zoned(dates::zone(shell.variables.exported_text("TZ"))?))
    }
}

pub fn mode_letters(kind: char, mode: u32) -> String {
    let letters =
        "rwxrwxrwx".chars().enumerate().map(|(at, letter)| if mode & (0o400 >> at) == 0 { '-' } else { letter });
    [if kind == 'f' { '-' } else { kind }].into_iter().chain(letters).collect()
}
