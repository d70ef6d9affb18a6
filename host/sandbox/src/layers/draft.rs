//! Changes to the topmost draft of a view. The caller holds that draft's lock.
//!
//! An entry is made in the draft's `spare` folder and then renamed, so that nobody sees it half made.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, FileTypeExt, Metadata, MetadataExt};
use creel_core::path::{join, within};
use rustix::fs::{Access, AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::MAX_TEXT_BYTES;
use super::log::{Kept, Log, Record, State};
use super::version::{Content, Kind, Stamp, Version};
use super::view::{View, in_draft, name_of};
use crate::disk::{Walked, make_private_folder, open_in, plain_mode, walk};
use crate::removal::remove_tree;

/// The name of an entry that is being made in `spare`.
const NEW: &str = "new";
const BASES: &str = "bases";
/// About what a change adds to the log, beside its path.
const RECORD_BYTES: u64 = 256;

pub(crate) struct Draft<'a> {
    pub folder: &'a Path,
    pub view: View<'a>,
    /// The view without this draft.
    pub below: View<'a>,
    /// Is told the size of each copy and record before it is made, and can refuse it.
    pub charge: Option<Charge<'a>>,
}

type Charge<'a> = Box<dyn Fn(u64) -> io::Result<()> + 'a>;

/// What a draft itself has for a path.
#[derive(PartialEq)]
enum Own {
    Nothing,
    /// The path, or a folder above it, has been removed.
    Whiteout,
    /// It may be there only to hold what the draft has changed below it.
    Folder,
    FileOrLink,
}

impl<'a> Draft<'a> {
    /// The last of `drafts`.
    pub fn on_top_of(drafts: &'a [PathBuf]) -> Option<Self> {
        let (folder, below) = drafts.split_last()?;
        Some(Self { folder, view: View::new(drafts), below: View::new(below), charge: None })
    }

    /// Opens one of the draft's own folders, and makes it if need be. An empty `name` is the draft's folder itself.
    pub fn open(&self, name: &str) -> io::Result<Dir> {
        let path = join(self.folder, Path::new(name));
        if let Walked::Folder(folder) = walk(&path)? {
            return Ok(folder);
        }
        make_private_folder(&path)?;
        Dir::open_ambient_dir(path, cap_std::ambient_authority())
    }

    /// Whether the draft, and nothing below it, decides what `host` is.
    pub fn decides(&self, host: &Path) -> io::Result<bool> {
        Ok(self.own(host)? != Own::Nothing)
    }

    /// Records what `host` is, unless the draft has changed it before. A merge starts from that. A copy serves only to
    /// merge lines, so none is kept of a file that is `to_be_removed`.
    pub fn note_before(&self, host: &Path, to_be_removed: bool) -> io::Result<()> {
        let own = self.own(host)?;
        if own == Own::FileOrLink {
            return Ok(());
        }
        if own == Own::Whiteout && !to_be_removed {
            self.keep_base(host)?;
        }
        let mut log = Log::open(self.folder)?;
        let version = if own == Own::Whiteout { Version::default() } else { self.below.version(host)? };
        let needs_no_copy = own != Own::Nothing || (to_be_removed && version.kind() == Kind::File);
        let copied = if needs_no_copy || version.size() > MAX_TEXT_BYTES { 0 } else { version.size() };
        self.pay(RECORD_BYTES + host.as_os_str().len() as u64 + copied)?;
        let kept = if needs_no_copy { Kept::Nothing } else { log.keep(&version, MAX_TEXT_BYTES)? };
        let state = State { path: host.into(), stamp: version.stamp, kept };
        log.add(&[if own == Own::Nothing { Record::Before(state) } else { Record::BeforeUnlessKnown(state) }])
    }

    /// The content that `host` had with `stamp`, if the log has no copy of it. It may still lie below.
    pub fn earlier_content(&self, host: &Path, stamp: Stamp) -> io::Result<Content> {
        let below = self.below.version(host)?;
        if below.stamp.and_then(Stamp::content_id) == stamp.content_id() {
            return Ok(below.content);
        }
        Ok(View::disk().version(&self.folder.join(BASES).join(base_name(stamp)))?.content)
    }

    /// Keeps a copy of the file that lies below `host`, once for each version of it.
    fn keep_base(&self, host: &Path) -> io::Result<()> {
        let below = self.below.version(host)?;
        let Some(stamp) = below.stamp.filter(|stamp| stamp.kind() == Kind::File && stamp.size <= MAX_TEXT_BYTES) else {
            return Ok(());
        };
        let (bases, name) = (self.open(BASES)?, base_name(stamp));
        if bases.exists(&name) {
            return Ok(());
        }
        self.pay(stamp.size)?;
        // Without it, a later edit below is a conflict. That is no reason to refuse the change.
        let _ = self.put(&bases, Path::new(&name), |spare, name| below.copy_to(&mut spare.create(name)?.into_std()));
        Ok(())
    }

    /// The draft's own folder for the folder `host` of its view.
    pub fn own_folder(&self, host: &Path) -> io::Result<Dir> {
        if let Walked::Folder(folder) = walk(&in_draft(self.folder, host))? {
            return Ok(folder);
        }
        let (mut folder, mut at) = (self.open("files")?, PathBuf::from("/"));
        for name in host.iter().skip(1) {
            at.push(name);
            if folder.symlink_metadata(name).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                let lower = self.below.stat(&at)?.filter(Metadata::is_dir).ok_or(Errno::NOENT)?;
                with_write_access(&folder, || folder.create_dir(name))?;
                rustix::fs::chmodat(&folder, name, Mode::from_raw_mode(lower.mode()), AtFlags::empty())?;
            }
            folder = folder.open_dir_nofollow(name)?;
        }
        Ok(folder)
    }

    /// Gives the draft its own copy of `host`, if that exists, and returns the draft's folder that has the name.
    pub fn take_over(&self, host: &Path) -> io::Result<Dir> {
        self.note_before(host, false)?;
        self.copy_up(host)
    }

    /// As [`Self::take_over`], for an entry that is about to get another name.
    fn take_over_for_move(&self, host: &Path) -> io::Result<Dir> {
        self.note_before(host, true)?;
        self.copy_up(host)
    }

    fn copy_up(&self, host: &Path) -> io::Result<Dir> {
        let parent = self.parent_of(host)?;
        if self.own(host)? != Own::Nothing {
            return Ok(parent);
        }
        let lower = self.below.version(host)?;
        match lower.stamp {
            None => {}
            Some(stamp) if stamp.kind() == Kind::Folder => drop(self.own_folder(host)?),
            Some(stamp) => {
                self.pay(stamp.size)?;
                with_write_access(&parent, || self.put(&parent, host, |spare, name| copy(&lower, stamp, spare, name)))?
            }
        }
        Ok(parent)
    }

    /// Has `make` make the entry `host`, under a name in a folder that it is given.
    pub fn create<T>(&self, host: &Path, make: impl FnOnce(&Dir, &OsStr) -> io::Result<T>) -> io::Result<T> {
        if self.view.stat(host)?.is_some() {
            return make(&self.take_over(host)?, name_of(host));
        }
        self.note_before(host, false)?;
        self.put(&self.parent_of(host)?, host, |spare, name| {
            let made = make(spare, name)?;
            // A new folder is empty, whatever one of its name holds below.
            if spare.symlink_metadata(name)?.is_dir() {
                self.hide_what_is_below(host, &spare.open_dir_nofollow(name)?)?;
            }
            Ok(made)
        })
    }

    pub fn remove(&self, host: &Path, is_folder: bool) -> io::Result<()> {
        self.check_replaceable(host, &self.view.stat(host)?.ok_or(Errno::NOENT)?, is_folder)?;
        self.note_before(host, true)?;
        let parent = self.parent_of(host)?;
        self.put(&parent, host, make_whiteout)?;
        self.drop_needless_whiteout(&parent, host)
    }

    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let is_folder = self.view.stat(from)?.ok_or(Errno::NOENT)?.is_dir();
        if within(to, from) {
            return Err(Errno::INVAL.into());
        }
        if let Some(replaced) = self.view.stat(to)? {
            self.check_replaceable(to, &replaced, is_folder)?;
        }
        let (old_parent, new_parent) = (self.take_over_for_move(from)?, self.parent_of(to)?);
        self.note_before(to, false)?;
        if is_folder {
            // What would fail the exchange must be met before `to` is replaced.
            let needs_writing = if from.parent() == to.parent() { OsStr::new(".") } else { name_of(from) };
            for name in [OsStr::new("."), needs_writing] {
                rustix::fs::accessat(&old_parent, name, Access::WRITE_OK, AtFlags::EACCESS)?;
            }
            self.take_over_contents(from, to)?;
            self.put(&new_parent, to, make_whiteout)?;
            exchange(&old_parent, name_of(from), &new_parent, name_of(to))?;
        } else {
            old_parent.rename(name_of(from), &new_parent, name_of(to))?;
            make_whiteout(&old_parent, name_of(from))?;
        }
        self.drop_needless_whiteout(&old_parent, from)
    }

    /// Lets what is below show again at `host`, which has been merged. A folder stays, since it may hold other changes.
    pub fn forget_merged(&self, host: &Path) -> io::Result<()> {
        let Ok(Walked::Folder(parent)) = walk(&in_draft(self.folder, host.parent().unwrap_or(host))) else {
            return Ok(());
        };
        match parent.symlink_metadata(name_of(host)) {
            Ok(found) if !found.is_dir() => with_write_access(&parent, || parent.remove_file(name_of(host))),
            _ => Ok(()),
        }
    }

    /// Readies the folder `from` to be moved to `to` by one rename within the draft.
    fn take_over_contents(&self, from: &Path, to: &Path) -> io::Result<()> {
        let contents = self.view.descendants(from)?;
        for inside in &contents {
            self.take_over_for_move(&from.join(inside))?;
            self.note_before(&to.join(inside), false)?;
        }
        for inside in contents.iter().map(PathBuf::as_path).chain([Path::new("")]) {
            if self.own(&join(from, inside))? == Own::Folder {
                self.hide_what_is_below(&join(to, inside), &self.own_folder(&join(from, inside))?)?;
            }
        }
        Ok(())
    }

    /// Adds a whiteout to `folder` for each name that it lacks, and that `host` holds below the draft.
    fn hide_what_is_below(&self, host: &Path, folder: &Dir) -> io::Result<()> {
        for name in self.below.names_in(host)? {
            match with_write_access(folder, || make_whiteout(folder, &name)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made?,
            }
        }
        Ok(())
    }

    /// Gives the errors that the kernel would, for taking the name of `found` away.
    fn check_replaceable(&self, host: &Path, found: &Metadata, as_folder: bool) -> io::Result<()> {
        let errno = match (found.is_dir(), as_folder) {
            (true, false) => Errno::ISDIR,
            (false, true) => Errno::NOTDIR,
            (true, true) if !self.view.names_in(host)?.is_empty() => Errno::NOTEMPTY,
            _ => return Ok(()),
        };
        Err(errno.into())
    }

    fn drop_needless_whiteout(&self, parent: &Dir, host: &Path) -> io::Result<()> {
        if self.below.stat(host)?.is_none() { parent.remove_file(name_of(host)) } else { Ok(()) }
    }

    /// Has `make` make an entry, and puts that in the place of whatever the draft has for `host`.
    fn put<T>(&self, parent: &Dir, host: &Path, make: impl FnOnce(&Dir, &OsStr) -> io::Result<T>) -> io::Result<T> {
        let spare = self.open("spare")?;
        match spare.remove_file(NEW) {
            Err(error) if error.kind() != ErrorKind::NotFound => remove_tree(&self.folder.join("spare").join(NEW))?,
            _ => {}
        }
        let made = make(&spare, NEW.as_ref()).inspect_err(|_| drop(spare.remove_file(NEW)))?;
        let place = || match spare.rename(NEW, parent, name_of(host)) {
            // A folder and a whiteout cannot replace each other. The next change clears `spare`.
            Err(error) if matches!(error.kind(), ErrorKind::IsADirectory | ErrorKind::NotADirectory) => {
                exchange(&spare, NEW.as_ref(), parent, name_of(host))
            }
            renamed => renamed,
        };
        match place() {
            // A read-only folder can be made and removed, but not moved into or out of `spare`.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                let folder = spare.open_dir_nofollow(NEW).or_else(|_| parent.open_dir_nofollow(name_of(host)));
                with_write_access(&folder.map_err(|_| error)?, place)?;
            }
            placed => placed?,
        }
        Ok(made)
    }

    fn pay(&self, bytes: u64) -> io::Result<()> {
        self.charge.as_ref().map_or(Ok(()), |charge| charge(bytes))
    }

    fn parent_of(&self, host: &Path) -> io::Result<Dir> {
        self.own_folder(host.parent().unwrap_or(host))
    }

    fn own(&self, host: &Path) -> io::Result<Own> {
        let parent = match walk(&in_draft(self.folder, host.parent().unwrap_or(host))) {
            Ok(Walked::Folder(parent)) => parent,
            Ok(Walked::Missing) => return Ok(Own::Nothing),
            Err(error) if error.kind() != ErrorKind::NotADirectory => return Err(error),
            _ => return Ok(Own::Whiteout),
        };
        Ok(match parent.symlink_metadata(name_of(host)) {
            Ok(found) if found.is_dir() => Own::Folder,
            Ok(found) if found.file_type().is_fifo() => Own::Whiteout,
            Ok(_) => Own::FileOrLink,
            Err(error) if error.kind() == ErrorKind::NotFound => Own::Nothing,
            Err(error) => return Err(error),
        })
    }
}

pub(crate) fn make_whiteout(folder: &Dir, name: &OsStr) -> io::Result<()> {
    Ok(rustix::fs::mknodat(folder, name, FileType::Fifo, Mode::RUSR, 0)?)
}

/// The name in `bases` of the version of a file that has `stamp`.
fn base_name(stamp: Stamp) -> String {
    format!("{}-{}-{}-{}", stamp.inode, stamp.size, stamp.modified, stamp.changed)
}

/// A draft's folder has the mode that its view shows. This lends it write access, for the draft's own bookkeeping.
fn with_write_access(folder: &Dir, act: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let mode = folder.dir_metadata()?.mode();
    if mode & 0o700 == 0o700 {
        return act();
    }
    let set_mode = |mode| rustix::fs::chmod(format!("/proc/self/fd/{}", folder.as_raw_fd()), Mode::from_raw_mode(mode));
    set_mode(mode | 0o700)?;
    let outcome = act();
    set_mode(mode)?;
    outcome
}

/// Swaps a folder and a whiteout.
fn exchange(folder: &Dir, name: &OsStr, other_folder: &Dir, other_name: &OsStr) -> io::Result<()> {
    match rustix::fs::renameat_with(folder, name, other_folder, other_name, RenameFlags::EXCHANGE) {
        // Network disks cannot do it in one step.
        Err(Errno::INVAL) => {
            let aside = OsStr::new(creel_grants::REPLACEMENT_NAME);
            other_folder.rename(other_name, other_folder, aside)?;
            folder.rename(name, other_folder, other_name)?;
            other_folder.rename(aside, folder, name)
        }
        exchanged => Ok(exchanged?),
    }
}

/// The copy keeps its time, so that a build does not take it for changed.
fn copy(version: &Version, stamp: Stamp, folder: &Dir, name: &OsStr) -> io::Result<()> {
    match &version.content {
        Content::Link(target) => folder.symlink_contents(target, name)?,
        Content::Unknown => return Err(io::Error::other("a FIFO, socket or device cannot be moved in a draft")),
        _ => {
            let mut file = open_in(folder, name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, Mode::RUSR)?;
            version.copy_to(&mut file)?;
            file.set_permissions(std::fs::Permissions::from_mode(plain_mode(stamp.mode)))?;
        }
    }
    Ok(rustix::fs::utimensat(folder, name, &stamp.times(), AtFlags::SYMLINK_NOFOLLOW)?)
}
