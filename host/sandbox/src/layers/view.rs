//! The disk as it looks through a stack of drafts. With no draft, it is the disk itself.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, FileType, FileTypeExt, Metadata, MetadataExt};
use creel_grants::{Permit, Trail};
use rustix::io::Errno;

use super::version::{Content, Stamp, Version};
use crate::disk::{Walked, trail, trail_with, walk};

/// Each entry's name and type, and its device and inode.
pub(crate) type Listing = Box<dyn Iterator<Item = io::Result<(OsString, FileType, (u64, u64))>> + Send>;

/// Where the draft in `draft` keeps its own version of `host`.
pub(crate) fn in_draft(draft: &Path, host: &Path) -> PathBuf {
    let mut path = draft.join("files");
    path.extend(host.iter().skip(1));
    path
}

/// Where `path` leads for the holder of `permit`, whose drafts may have other links than the disk.
pub fn trail_for(permit: &Permit, path: &Path) -> Trail {
    if permit.drafts().is_empty() {
        return trail(path);
    }
    trail_with(path, |link| View::new(permit.drafts_over(link)).link_target(link).ok()?)
}

#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    /// The drafts' folders, lowest first.
    drafts: &'a [PathBuf],
}

/// What lies on the way to a folder.
pub(crate) enum Way<'a> {
    Folder(Folder<'a>),
    /// The first link.
    Link {
        at: PathBuf,
        target: PathBuf,
    },
    Missing,
}

/// One folder, open in each layer that has it. There is at least one, and the topmost comes first.
pub(crate) struct Folder<'a>(Vec<Layer<'a>>);

struct Layer<'a> {
    folder: Dir,
    /// `None` is the disk itself.
    draft: Option<&'a Path>,
}

impl Layer<'_> {
    fn is_whiteout(&self, kind: FileType) -> bool {
        self.draft.is_some() && kind.is_fifo()
    }

    fn look(&self, name: &OsStr) -> io::Result<Option<Metadata>> {
        match self.folder.symlink_metadata(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }
}

impl<'a> View<'a> {
    pub fn new(drafts: &'a [PathBuf]) -> Self {
        Self { drafts }
    }

    /// The real files, with no draft over them.
    pub fn disk() -> Self {
        Self { drafts: &[] }
    }

    /// Where each layer keeps `host`, whether or not it has it. The topmost comes first.
    pub fn places_of(self, host: &Path) -> Vec<PathBuf> {
        self.drafts.iter().rev().map(|draft| in_draft(draft, host)).chain([host.into()]).collect()
    }

    /// Opens the folder at the clean, absolute `host`, unless a link lies on the way.
    pub fn walk(self, host: &Path) -> io::Result<Way<'a>> {
        let mut layers = Vec::with_capacity(self.drafts.len() + 1);
        for draft in self.drafts.iter().rev().map(|draft| Some(draft.as_path())).chain([None]) {
            let walked = match draft {
                Some(draft) => walk(&in_draft(draft, host)),
                None => walk(host),
            };
            match walked {
                Ok(Walked::Folder(folder)) => layers.push(Layer { folder, draft }),
                Ok(Walked::Missing) => {}
                Ok(Walked::Link { at, target }) if self.drafts.is_empty() => return Ok(Way::Link { at, target }),
                Err(error) if self.drafts.is_empty() || error.kind() != ErrorKind::NotADirectory => return Err(error),
                // A higher layer may have put a folder in the place of what stands in the way.
                _ => return self.walk_name_by_name(host),
            }
        }
        Ok(if layers.is_empty() { Way::Missing } else { Way::Folder(Folder(layers)) })
    }

    fn walk_name_by_name(self, host: &Path) -> io::Result<Way<'a>> {
        let mut at = PathBuf::from("/");
        let mut layers = Vec::new();
        for (place, draft) in self.places_of(&at).iter().zip(self.drafts.iter().rev().map(Some).chain([None])) {
            if let Walked::Folder(folder) = walk(place)? {
                layers.push(Layer { folder, draft: draft.map(PathBuf::as_path) });
            }
        }
        for name in host.iter().skip(1) {
            at.push(name);
            let mut inner = Vec::new();
            for layer in &layers {
                let Some(found) = layer.look(name)? else { continue };
                if found.is_dir() {
                    inner.push(Layer { folder: layer.folder.open_dir_nofollow(name)?, draft: layer.draft });
                } else if !inner.is_empty() || layer.is_whiteout(found.file_type()) {
                    break;
                } else if found.is_symlink() {
                    return Ok(Way::Link { at, target: layer.folder.read_link_contents(name)? });
                } else {
                    return Err(Errno::NOTDIR.into());
                }
            }
            if inner.is_empty() {
                return Ok(Way::Missing);
            }
            layers = inner;
        }
        Ok(Way::Folder(Folder(layers)))
    }

    /// `None` unless `host` is a folder, with nothing but folders on the way.
    pub fn folder(self, host: &Path) -> io::Result<Option<Folder<'a>>> {
        match self.walk(host) {
            Ok(Way::Folder(folder)) => Ok(Some(folder)),
            Err(error) if error.kind() != ErrorKind::NotADirectory => Err(error),
            _ => Ok(None),
        }
    }

    /// What has the name `host`. No link is followed, so whatever lies beyond one is missing.
    pub fn stat(self, host: &Path) -> io::Result<Option<Metadata>> {
        Ok(self.find(host)?.map(|(_, found)| found))
    }

    /// As [`Self::stat`], with the way to its content.
    pub fn version(self, host: &Path) -> io::Result<Version> {
        let Some((layer, found)) = self.find(host)? else { return Ok(Version::default()) };
        let content = if found.is_symlink() {
            Content::Link(layer.folder.read_link_contents(name_of(host))?)
        } else if found.is_file() {
            Content::Stored { file: layer.draft.map_or_else(|| host.into(), |draft| in_draft(draft, host)), offset: 0 }
        } else {
            Content::Unknown
        };
        Ok(Version { stamp: Some(Stamp::of(&found)), content })
    }

    /// `None` unless `host` is a link.
    pub fn link_target(self, host: &Path) -> io::Result<Option<PathBuf>> {
        Ok(if let Content::Link(target) = self.version(host)?.content { Some(target) } else { None })
    }

    /// The names in the folder `host`; none if it is anything else.
    pub fn names_in(self, host: &Path) -> io::Result<Vec<OsString>> {
        let Some(folder) = self.folder(host)? else { return Ok(Vec::new()) };
        folder.entries()?.map(|entry| Ok(entry?.0)).collect()
    }

    /// The paths of all that the folder `host` holds, relative to it. A folder comes before what is in it.
    pub fn descendants(self, host: &Path) -> io::Result<Vec<PathBuf>> {
        let (mut found, mut pending) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(inside) = pending.pop() {
            let Some(folder) = self.folder(&creel_core::path::join(host, &inside))? else { continue };
            for entry in folder.entries()? {
                let (name, kind, _) = entry?;
                if kind.is_dir() {
                    pending.push(inside.join(&name));
                }
                found.push(inside.join(name));
            }
        }
        Ok(found)
    }

    fn find(self, host: &Path) -> io::Result<Option<(Layer<'a>, Metadata)>> {
        let Some(mut folder) = self.folder(host.parent().unwrap_or(host))? else { return Ok(None) };
        Ok(folder.position_of(name_of(host))?.map(|(position, found)| (folder.0.swap_remove(position), found)))
    }
}

impl Folder<'_> {
    /// What has the name, with this folder in the layer that holds it. If nothing does, that is the topmost.
    pub fn find(mut self, name: &OsStr) -> io::Result<(Dir, Option<Metadata>)> {
        let (position, found) = self.position_of(name)?.unzip();
        Ok((self.0.swap_remove(position.unwrap_or(0)).folder, found))
    }

    pub fn stat(&self, name: &OsStr) -> io::Result<Option<Metadata>> {
        Ok(self.position_of(name)?.map(|(_, found)| found))
    }

    pub fn topmost(&self) -> &Dir {
        &self.0[0].folder
    }

    /// The entries of the lowest layer are read as they are asked for.
    pub fn entries(self) -> io::Result<Listing> {
        let (mut drafted, mut taken) = (Vec::new(), HashSet::new());
        for layer in self.0 {
            let device = layer.folder.dir_metadata()?.dev();
            let describe = move |entry: io::Result<cap_std::fs::DirEntry>| {
                let entry = entry?;
                Ok::<_, io::Error>((entry.file_name(), entry.file_type()?, (device, entry.ino())))
            };
            let entries = layer.folder.entries()?.map(describe);
            if layer.draft.is_none() {
                let uncovered =
                    entries.filter(move |entry| !entry.as_ref().is_ok_and(|(name, ..)| taken.contains(name)));
                return Ok(Box::new(drafted.into_iter().chain(uncovered)));
            }
            for entry in entries {
                let (name, kind, identity) = entry?;
                if taken.insert(name.clone()) && !layer.is_whiteout(kind) {
                    drafted.push(Ok((name, kind, identity)));
                }
            }
        }
        Ok(Box::new(drafted.into_iter()))
    }

    fn position_of(&self, name: &OsStr) -> io::Result<Option<(usize, Metadata)>> {
        for (position, layer) in self.0.iter().enumerate() {
            if let Some(found) = layer.look(name)? {
                return Ok((!layer.is_whiteout(found.file_type())).then_some((position, found)));
            }
        }
        Ok(None)
    }
}

/// The name of `host` in its folder. The root is `.` in itself.
pub(super) fn name_of(host: &Path) -> &OsStr {
    host.file_name().unwrap_or(OsStr::new("."))
}
