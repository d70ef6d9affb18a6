//! Makes a home from a backup. It is unpacked and checked in a folder inside the home, and then moved up.

use std::fs::{DirEntry, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use creel_core::{Home, text};
use creel_runtime::Error;
use creel_sandbox::remove_tree;
use creel_store::StoreFile;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Timespec, Timestamps};

use super::format::{DISPOSABLE, Manifest, Report, STORE};
use super::moving;
use super::reading::{self, Item, Step};

/// The least room that an entry takes on a disk.
const BLOCK_BYTES: u64 = 4096;
const STORE_IS_A_FILE: &str = "the store was in PostgreSQL, and is now the home's creel.sqlite. Until you put it back, creel refuses store.url. Take \
    `store` out of the config, run `creel store copy URL` with an empty database, and set store.url to that";

/// The home must be missing or empty, and after a failure it still is. It blocks.
pub fn restore(home: &Home, file: &Path) -> Result<Report, Error> {
    check_and_restore(home, file).map_err(|error| {
        Error::Failed(format!("cannot restore {} to {}: {error}", file.display(), home.spelt().display()))
    })
}

fn check_and_restore(home: &Home, file: &Path) -> io::Result<Report> {
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is no file"));
    }
    let archive = File::open(file)?;
    let manifest = reading::manifest(&archive)?;
    check_vacant(home, None)?;
    check_archive(&archive, home.root())?;

    let was_missing = !home.root().exists();
    home.create()?;
    let staging = home.root().join(format!(".restoring-{}", uuid::Uuid::new_v4().simple()));
    let restored = restore_through(&staging, home, &archive, &manifest);
    let removed = remove_tree(&staging);
    if restored.is_err() && was_missing {
        let _ = std::fs::remove_dir(home.root());
    }
    let mut warnings = restored?;
    warnings.extend(manifest.clustered.then(|| STORE_IS_A_FILE.into()));
    removed.map(|()| Report { time: manifest.time, not_saved: manifest.not_saved, warnings })
}

/// Returns its warnings.
fn restore_through(staging: &Path, home: &Home, archive: &File, manifest: &Manifest) -> io::Result<Vec<String>> {
    rustix::fs::mkdir(staging, Mode::RWXU)?;
    let folder = File::open(staging)?;
    reading::read(archive, |item, step| unpack(&folder, item, step))?;
    let unpacked = Home::new(staging.into(), staging.into());
    let warnings = moving::fit(&unpacked, manifest, home)?;
    if manifest.clustered {
        // The archive may have put a link there, which must not be followed.
        let made = File::create_new(unpacked.restored_mark());
        made.map(drop).or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })?;
    }
    let store = StoreFile(home);
    let prepared = store.prepare(&staging.join(STORE), &manifest.home);
    prepared.map_err(|error| io::Error::other(format!("its store cannot be used: {error}")))?;
    rustix::fs::syncfs(&folder)?;

    let _alone = store.lock_if_unused().map_err(io::Error::other)?.ok_or_else(in_use)?;
    check_vacant(home, Some(staging))?;
    std::fs::set_permissions(home.root(), Permissions::from_mode(0o700))?;
    for entry in staging.read_dir()?.collect::<io::Result<Vec<_>>>()? {
        move_entry(&entry, home.root())?;
    }
    File::open(home.root())?.sync_all()?;
    Ok(warnings)
}

/// A folder moves only while it is writable.
fn move_entry(entry: &DirEntry, into: &Path) -> io::Result<()> {
    let (about, moved) = (entry.metadata()?, into.join(entry.file_name()));
    if !about.is_dir() {
        return std::fs::rename(entry.path(), moved);
    }
    std::fs::set_permissions(entry.path(), Permissions::from_mode(0o700))?;
    std::fs::rename(entry.path(), &moved)?;
    std::fs::set_permissions(moved, about.permissions())
}

fn check_vacant(home: &Home, staging: Option<&Path>) -> io::Result<()> {
    if StoreFile(home).is_in_use() {
        return Err(in_use());
    }
    let entries = match home.root().read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !DISPOSABLE.contains(&name.as_str()) && Some(&*entry.path()) != staging {
            let advice = "move that folder away, or set CREEL_HOME to a new one";
            return Err(io::Error::other(format!("the home has data, such as {}; {advice}", text::one_line(&name))));
        }
    }
    Ok(())
}

fn in_use() -> io::Error {
    io::Error::other("creel is running in that home; stop it, and move the folder away")
}

/// Reads all of it, and writes nothing.
fn check_archive(archive: &File, home: &Path) -> io::Result<()> {
    let disk = rustix::fs::statvfs(home.ancestors().find(|folder| folder.exists()).unwrap_or(home))?;
    let (free, mut needed) = (disk.f_bavail.saturating_mul(disk.f_frsize), 0_u64);
    reading::read(archive, |item, _| {
        needed = needed.saturating_add(item.size.max(BLOCK_BYTES));
        let too_large = || io::Error::other(format!("it needs more than the {} MiB that are free there", free >> 20));
        (needed <= free).then_some(()).ok_or_else(too_large)
    })
}

/// Nothing is ever overwritten, so a second entry with one path fails.
fn unpack(root: &File, Item { path, mode, modified, .. }: &Item, step: Step<'_>) -> io::Result<()> {
    match step {
        // It gets its mode last, since that may forbid writing.
        Step::FolderBegins => return Ok(rustix::fs::mkdirat(root, path, Mode::RWXU)?),
        Step::Link(target) => return Ok(rustix::fs::symlinkat(target, root, path)?),
        Step::FolderEnds => {}
        Step::Fifo => rustix::fs::mknodat(root, path, FileType::Fifo, Mode::RUSR, 0)?,
        Step::File(content) => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            io::copy(content, &mut File::from(rustix::fs::openat(root, path, flags, Mode::RUSR)?))?;
        }
    }
    let time = Timespec { tv_sec: *modified, tv_nsec: 0 };
    rustix::fs::utimensat(root, path, &Timestamps { last_access: time, last_modification: time }, AtFlags::empty())?;
    Ok(rustix::fs::chmodat(root, path, Mode::from_raw_mode(*mode), AtFlags::empty())?)
}
