//! Random changes to a tree. There are few names, so that they often meet.

use std::path::{Path, PathBuf};

use creel_core::path::GuestPath;

use super::world::{Entry, Tree};
use crate::fs::{Files, Open, Result};

pub const NAMES: [&str; 4] = ["a", "b", "c d", "\u{e9}\"e"];

#[derive(Debug)]
pub enum Operation {
    Replace(GuestPath, Vec<u8>),
    /// With no offset it appends.
    Write(GuestPath, Vec<u8>, Option<u64>),
    Resize(GuestPath, u64),
    MakeFolder(GuestPath),
    Remove(GuestPath, bool),
    RemoveTree(Vec<(GuestPath, bool)>),
    Rename(GuestPath, GuestPath),
    Link(GuestPath, PathBuf),
    SetMode(GuestPath, u32),
}

/// Lines of text, or now and then bytes that are none.
pub fn content(random: &mut fastrand::Rng) -> Vec<u8> {
    let pieces: [&[u8]; 7] = [b"one\n", b"two\n", b"three\r\n", b"\n", b"-- no end", b"\0\x01", b"\xff\n"];
    let kinds = if random.u8(..4) == 0 { pieces.len() } else { 5 };
    (0..random.usize(..12)).flat_map(|_| pieces[random.usize(..kinds)]).copied().collect()
}

impl Operation {
    pub fn random(random: &mut fastrand::Rng, tree: &Tree) -> Self {
        let is_folder = |path: &Path| matches!(tree.get(path), Some(Entry::Folder(_)));
        let folders: Vec<&Path> =
            tree.keys().map(PathBuf::as_path).filter(|path| is_folder(path)).chain([Path::new("")]).collect();
        let any = |random: &mut fastrand::Rng| random.choice(&folders).unwrap().join(random.choice(NAMES).unwrap());
        let existing = random.choice(tree.keys()).cloned().unwrap_or("a".into());
        let (path, old) = (GuestPath::new(any(random)), GuestPath::new(&existing));
        match random.u8(..14) {
            0 | 1 => Self::Replace(path, content(random)),
            2 => Self::Write(path, content(random), None),
            3 => Self::Write(old, content(random), Some(random.u64(..20))),
            4 => Self::Resize(old, random.u64(..30)),
            5 | 6 => Self::MakeFolder(path),
            7 => Self::Remove(old, random.bool()),
            8 => {
                let inside = tree.keys().rev().filter(|path| path.starts_with(&existing));
                Self::RemoveTree(inside.map(|path| (GuestPath::new(path), is_folder(path))).collect())
            }
            9..=11 => Self::Rename(old, path),
            12 => Self::Link(path, random.choice(NAMES).unwrap().into()),
            _ => Self::SetMode(old, random.choice([0o700, 0o750, 0o755]).unwrap()),
        }
    }

    pub fn apply(&self, files: &Files) -> Result {
        let open = |path, create| files.open_file(path, Open { write: true, create, ..Open::default() });
        match self {
            Self::Replace(path, bytes) => files.write(path, bytes),
            Self::Write(path, bytes, offset) => files.write_at(&*open(path, true)?, bytes, *offset),
            Self::Resize(path, size) => files.set_size(&*open(path, false)?, *size),
            Self::MakeFolder(path) => files.make_dir(path),
            Self::Remove(path, is_folder) => files.remove(path, *is_folder),
            Self::RemoveTree(paths) => paths.iter().try_for_each(|(path, is_folder)| files.remove(path, *is_folder)),
            Self::Rename(from, to) => files.rename(from, to),
            Self::Link(path, target) => files.symlink(target, path),
            Self::SetMode(path, mode) => files.set_mode(path, *mode),
        }
    }
}
