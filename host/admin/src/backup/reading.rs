//! Reads an archive that anyone may have made. No path that it hands on leaves the home or leads through a link.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Component, Path, PathBuf};

use creel_core::{Home, text};
use flate2::read::GzDecoder;
use tar::{Archive, Entries, Entry, EntryType};

use super::format::{HOME, MANIFEST, MAX_PATH_BYTES, Manifest, STORE, VERSION, is_left_out};

/// For the manifest, and for what stands between two files' contents. The tar crate reads a long name into memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub(super) struct Item {
    /// From the home.
    pub path: PathBuf,
    /// Without the set-id bits.
    pub mode: u32,
    /// In seconds since 1970.
    pub modified: i64,
    pub size: u64,
}

pub(super) enum Step<'a> {
    FolderBegins,
    /// All that it holds has come.
    FolderEnds,
    File(&'a mut dyn Read),
    Link(&'a Path),
    Fifo,
}

/// Fails once it has given as many bytes as it is allowed.
struct Rationed<'a> {
    source: GzDecoder<&'a File>,
    allowance: &'a Cell<u64>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self
            .source
            .read(buffer)
            .map_err(|error| io::Error::other(format!("it is damaged or cut short: {error}")))?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("it has a header of over 1 MiB"))?);
        Ok(count)
    }
}

fn open<'a>(mut file: &'a File, allowance: &'a Cell<u64>) -> io::Result<Archive<Rationed<'a>>> {
    file.rewind()?;
    Ok(Archive::new(Rationed { source: GzDecoder::new(file), allowance }))
}

pub(super) fn manifest(file: &File) -> io::Result<Manifest> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    take_manifest(&mut open(file, &allowance)?.entries()?)
}

fn take_manifest(entries: &mut Entries<'_, Rationed<'_>>) -> io::Result<Manifest> {
    let foreign = || io::Error::other("it is no backup of creel's");
    let first = entries.next().and_then(Result::ok).filter(|entry| *entry.path_bytes() == *MANIFEST.as_bytes());
    let json: serde_json::Value = serde_json::from_reader(first.ok_or_else(foreign)?).map_err(|_| foreign())?;
    if let Some(found) = json["format"].as_u64().filter(|found| *found > u64::from(VERSION)) {
        let why = format!("it has format version {found}, and this creel knows up to {VERSION}; upgrade creel");
        return Err(io::Error::other(why));
    }
    let manifest = serde_json::from_value::<Manifest>(json).ok();
    manifest.filter(|manifest| manifest.home.is_absolute() && manifest.home_spelt.is_absolute()).ok_or_else(foreign)
}

/// Gives `visit` each entry in order. The checksum is known to hold only once this has returned.
pub(super) fn read(file: &File, mut visit: impl FnMut(&Item, Step<'_>) -> io::Result<()>) -> io::Result<()> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = open(file, &allowance)?;
    let mut entries = archive.entries()?;
    take_manifest(&mut entries)?;
    let (mut open_folders, mut has_store) = (Vec::<Item>::new(), false);
    allowance.set(MAX_HEADER_BYTES);
    for entry in entries {
        let mut entry = entry?;
        let (item, kind) = (item_of(&entry)?, entry.header().entry_type());
        let parent = item.path.parent().filter(|parent| !parent.as_os_str().is_empty());
        while let Some(folder) = open_folders.pop_if(|folder| Some(&*folder.path) != parent) {
            visit(&folder, Step::FolderEnds)?;
        }
        if parent.is_some() && open_folders.is_empty() {
            return Err(unfit(&item.path, "it does not follow a folder that holds it"));
        }
        match kind {
            EntryType::Regular => {
                has_store |= item.path == Path::new(STORE);
                allowance.set(item.size);
                visit(&item, Step::File(&mut entry))?;
                io::copy(&mut entry, &mut io::sink())?;
            }
            EntryType::Directory => {
                visit(&item, Step::FolderBegins)?;
                open_folders.push(item);
            }
            EntryType::Symlink => visit(&item, Step::Link(&entry.link_name()?.unwrap_or_default()))?,
            EntryType::Fifo => visit(&item, Step::Fifo)?,
            _ => return Err(unfit(&item.path, "it is no file, folder, symbolic link or FIFO")),
        }
        allowance.set(MAX_HEADER_BYTES);
    }
    open_folders.iter().rev().try_for_each(|folder| visit(folder, Step::FolderEnds))?;
    // The checksum comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    has_store.then_some(()).ok_or_else(|| io::Error::other("it holds no store"))
}

fn item_of(entry: &Entry<'_, Rationed<'_>>) -> io::Result<Item> {
    let (name, header) = (entry.path()?, entry.header());
    let is_plain = |path: &&Path| {
        (1..=MAX_PATH_BYTES).contains(&path.as_os_str().len())
            && path.components().all(|part| matches!(part, Component::Normal(_)))
    };
    let path =
        name.strip_prefix(HOME).ok().filter(is_plain).ok_or_else(|| unfit(&name, "it is no path inside a home"))?;
    let kind = header.entry_type();
    // creel follows links at these names.
    let is_own = Home::new(PathBuf::new(), PathBuf::new()).contents().any(|part| part == path);
    if is_left_out(path, kind.is_dir()) || (is_own && !kind.is_dir() && !kind.is_file()) {
        return Err(unfit(path, "creel saves no such thing"));
    }
    Ok(Item {
        path: path.components().collect(),
        mode: header.mode()? & 0o777,
        modified: header.mtime()?.try_into().unwrap_or(0),
        size: entry.size(),
    })
}

fn unfit(path: &Path, why: &str) -> io::Error {
    let name = path.to_string_lossy();
    io::Error::other(format!("it holds {}, and {why}", text::one_line(&text::shorten(&name, 200))))
}
