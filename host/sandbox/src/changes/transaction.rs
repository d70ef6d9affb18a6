//! Replaces many entries as one step, also across a kill.
//!
//! New entries are first made in full under spare names, so a full disk is met before anything changes. Then each old
//! entry is renamed aside, and the new one into its place. The plan is saved first, under a name that says how far it has
//! come. After a kill, the next creel takes back an unfinished transaction, and tidies up after a finished one.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use creel_core::Home;
use creel_grants::REPLACEMENT_NAME;
use rustix::fs::{Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::error::{Conflict, Error, Result, at};
use crate::disk::{Walked, make_private_folder, open_in, open_regular_file, walk};
use crate::fs::inherit;
use crate::layers::log::{Log, Record, StoredPath};
use crate::layers::{Content, Draft, Kind, Stamp, UNDONE, Version, View, make_whiteout};
use crate::removal::remove_tree;

/// The names of the plan: while only spare names are in use, while entries are renamed, and once all have been.
const PREPARING: &str = "preparing.json";
const APPLYING: &str = "applying.json";
const APPLIED: &str = "applied.json";

/// One entry to replace. Its path is where it really lies, which for a draft is in that draft's folder.
pub(super) struct Replacement {
    pub path: PathBuf,
    pub old: Option<Stamp>,
    pub new: New,
    /// A folder on the same disk that stays.
    pub spare_folder: PathBuf,
    /// Whether an old folder goes with all that it holds. Otherwise it must be empty by its turn.
    pub takes_contents: bool,
}

pub(super) enum New {
    Nothing,
    Whiteout,
    Version(Version),
    /// The old folder stays, with these permissions.
    Permissions(u32),
    /// The old file stays, cut to this length.
    Length(u64),
}

/// What is done once the entries are in place. Doing it twice does no harm.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Finish {
    EndDraft(StoredPath),
    /// These paths of a draft have been merged.
    GiveUp(StoredPath, Vec<StoredPath>),
    MarkUndone(Vec<StoredPath>),
    /// It cannot be taken back, so it comes last.
    Truncate(StoredPath, Stamp, u64),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Step {
    MoveAside { path: StoredPath, spare: StoredPath, stamp: Stamp, must_be_empty: bool },
    MoveIn { path: StoredPath, spare: StoredPath, stamp: Stamp },
    SetPermissions { path: StoredPath, from: u32, to: u32 },
}

#[derive(Default, Serialize, Deserialize)]
struct Plan {
    spares: Vec<StoredPath>,
    steps: Vec<Step>,
    finish: Vec<Finish>,
}

/// The right to merge or undo in a home. One process has it at a time.
pub(super) struct Transaction {
    folder: PathBuf,
    _lock: fs::File,
}

/// Whether a merge or an undo is under way, or was cut off.
pub fn has_unfinished_transaction(home: &Home) -> bool {
    [PREPARING, APPLYING, APPLIED].iter().any(|name| home.undo().join(name).exists())
}

/// Settles a merge or an undo that a kill cut off.
pub fn recover(home: &Home) -> Result {
    if has_unfinished_transaction(home) { Transaction::begin(home).map(drop) } else { Ok(()) }
}

impl Transaction {
    /// Waits for any other transaction, and settles one that was cut off.
    pub fn begin(home: &Home) -> Result<Self> {
        let folder = home.undo();
        make_private_folder(&folder).map_err(at(&folder))?;
        let lock = fs::File::open(&folder)?;
        lock.lock()?;
        let transaction = Self { folder, _lock: lock };
        transaction.settle()?;
        Ok(transaction)
    }

    /// `replacements` are sorted by path. `before_renaming` runs once only renames are left; its result is held until
    /// the transaction has ended.
    pub fn run<T>(
        &self,
        replacements: &[Replacement],
        finish: Vec<Finish>,
        before_renaming: impl FnOnce() -> Result<T>,
    ) -> Result {
        let mut held = None;
        let outcome = self.prepare(replacements, finish).and_then(|plan| {
            held = Some(before_renaming()?);
            self.save(&plan, APPLYING)?;
            for step in &plan.steps {
                stop_here_in_tests()?;
                step.make()?;
            }
            Ok(fs::rename(self.folder.join(APPLYING), self.folder.join(APPLIED))?)
        });
        stop_here_in_tests()?;
        // The next start tries again, and the outcome stands either way.
        if let Err(error) = self.settle() {
            tracing::warn!("a merge or undo could not be tidied up; `creel resume` tries again: {error}");
        }
        outcome
    }

    fn prepare(&self, replacements: &[Replacement], finish: Vec<Finish>) -> Result<Plan> {
        let id = format!("{:016x}", fastrand::u64(..));
        let spare_names = |(number, replacement): (usize, &Replacement)| {
            ["old", "new"]
                .map(|age| StoredPath(replacement.spare_folder.join(format!("{REPLACEMENT_NAME}-{id}-{number}-{age}"))))
        };
        let spares: Vec<[StoredPath; 2]> = replacements.iter().enumerate().map(spare_names).collect();
        let mut plan = Plan { spares: spares.concat(), steps: Vec::new(), finish };
        self.save(&plan, PREPARING)?;

        // Folders are opened up first, emptied from the deepest, filled from the highest, and given their modes last.
        let (mut opening, mut emptying, mut filling, mut closing) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (Replacement { path, old, new, takes_contents, .. }, [aside, staged]) in replacements.iter().zip(spares) {
            stop_here_in_tests()?;
            let stored = || StoredPath(path.clone());
            let mut old = *old;
            if let Some(folder) = old.as_mut().filter(|old| old.kind() == Kind::Folder && old.mode & 0o700 != 0o700) {
                opening.push(Step::SetPermissions {
                    path: stored(),
                    from: folder.permissions(),
                    to: folder.permissions() | 0o700,
                });
                folder.mode |= 0o700;
            }
            match (new, old) {
                (New::Permissions(to), Some(old)) => {
                    closing.push(Step::SetPermissions { path: stored(), from: old.permissions(), to: *to })
                }
                (New::Length(length), Some(old)) => plan.finish.insert(0, Finish::Truncate(stored(), old, *length)),
                (_, Some(stamp)) => {
                    let step = Step::MoveAside { path: stored(), spare: aside, stamp, must_be_empty: !takes_contents };
                    // A file that gets a successor keeps its name for as long as it can.
                    let goes_first = stamp.kind() == Kind::Folder || matches!(new, New::Nothing);
                    if goes_first { emptying.push(step) } else { filling.push(step) }
                }
                (_, None) => {}
            }
            let Some(stamp) = stage(new, path, &staged.0).map_err(at(path))? else { continue };
            filling.push(Step::MoveIn { path: stored(), spare: staged, stamp });
            if let New::Version(folder) = new
                && folder.kind() == Kind::Folder
                && folder.permissions() != stamp.permissions()
            {
                closing.push(Step::SetPermissions {
                    path: stored(),
                    from: stamp.permissions(),
                    to: folder.permissions(),
                });
            }
        }
        plan.steps = opening
            .into_iter()
            .chain(emptying.into_iter().rev())
            .chain(filling)
            .chain(closing.into_iter().rev())
            .collect();
        Ok(plan)
    }

    /// Brings whatever plan is saved to its end.
    fn settle(&self) -> Result {
        let rename = |from: &str, to: &str| fs::rename(self.folder.join(from), self.folder.join(to));
        if let Some(plan) = self.load(APPLIED)? {
            for finish in &plan.finish {
                finish.make()?;
            }
            rename(APPLIED, PREPARING)?;
        }
        if let Some(plan) = self.load(APPLYING)? {
            for step in plan.steps.iter().rev() {
                stop_here_in_tests()?;
                step.take_back()?;
            }
            rename(APPLYING, PREPARING)?;
        }
        if let Some(plan) = self.load(PREPARING)? {
            for StoredPath(spare) in &plan.spares {
                remove_spare(spare).map_err(at(spare))?;
            }
            fs::remove_file(self.folder.join(PREPARING))?;
        }
        Ok(())
    }

    fn save(&self, plan: &Plan, name: &str) -> io::Result<()> {
        let unfinished = self.folder.join("plan.tmp");
        let written = fs::write(&unfinished, serde_json::to_vec(plan)?);
        written.inspect_err(|_| drop(fs::remove_file(&unfinished))).map_err(at(&unfinished))?;
        fs::rename(unfinished, self.folder.join(name))
    }

    fn load(&self, name: &str) -> io::Result<Option<Plan>> {
        let path = self.folder.join(name);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => serde_json::from_slice(&bytes?).map_err(io::Error::from).map_err(at(&path)),
        }
    }
}

impl Step {
    fn make(&self) -> Result {
        let changed = |path: &Path| {
            Error::Conflicts(vec![Conflict { host: path.into(), reason: "somebody else has changed it just now" }])
        };
        match self {
            Self::MoveAside { path: StoredPath(path), spare: StoredPath(spare), stamp, must_be_empty } => {
                match rename(path, spare) {
                    Err(error) if error.kind() == ErrorKind::NotFound => return Err(changed(path)),
                    renamed => renamed.map_err(at(path))?,
                }
                // It is looked at after the rename, when no editor can find it by its name any more.
                if stamp_of(spare)? != Some(*stamp) || (*must_be_empty && !View::new(&[]).names_in(spare)?.is_empty()) {
                    return Err(changed(path));
                }
            }
            Self::MoveIn { path: StoredPath(path), spare, .. } => match rename(&spare.0, path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(changed(path)),
                renamed => renamed.map_err(at(path))?,
            },
            Self::SetPermissions { path: StoredPath(path), to, .. } => {
                set_folder_permissions(path, *to).map_err(at(path))?
            }
        }
        Ok(())
    }

    /// It does nothing if the step was never made, or has been taken back. What somebody else has changed since stays.
    fn take_back(&self) -> io::Result<()> {
        match self {
            Self::MoveAside { path: StoredPath(path), spare: StoredPath(spare), .. } => {
                if stamp_of(spare)?.is_none() || rename(spare, path).is_ok() {
                    return Ok(());
                }
                let name =
                    spare.file_name().unwrap_or_default().to_string_lossy().replace(REPLACEMENT_NAME, "creel-kept");
                let kept = spare.with_file_name(name);
                rename(spare, &kept).map_err(at(path))?;
                tracing::warn!(
                    "{} has been changed since a merge or undo was cut off; what it was before is now {}",
                    path.display(),
                    kept.display()
                );
            }
            Self::MoveIn { path: StoredPath(path), spare: StoredPath(spare), stamp } => {
                let is_untouched = stamp_of(path)? == Some(*stamp) && View::new(&[]).names_in(path)?.is_empty();
                if is_untouched && stamp_of(spare)?.is_none() {
                    rename(path, spare).map_err(at(path))?;
                }
            }
            Self::SetPermissions { path: StoredPath(path), from, to } => {
                if stamp_of(path)?.is_some_and(|stamp| stamp.kind() == Kind::Folder && stamp.permissions() == *to) {
                    set_folder_permissions(path, *from).map_err(at(path))?;
                }
            }
        }
        Ok(())
    }
}

impl Finish {
    pub fn make(&self) -> io::Result<()> {
        match self {
            Self::EndDraft(StoredPath(folder)) => {
                // The draft ends with one rename, however long removing its files takes.
                let ended = folder.with_extension("ended");
                remove_tree(&ended)?;
                match fs::rename(folder, &ended) {
                    Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                    renamed => renamed.and_then(|()| remove_tree(&ended)),
                }
            }
            Self::GiveUp(StoredPath(folder), paths) => {
                let Some(draft) = Draft::on_top_of(std::slice::from_ref(folder)) else { return Ok(()) };
                paths.iter().try_for_each(|path| draft.give_up(&path.0))?;
                Log::open(folder)?.add(&paths.iter().cloned().map(Record::Merged).collect::<Vec<_>>())
            }
            Self::MarkUndone(parts) => parts.iter().try_for_each(|part| match fs::write(part.0.join(UNDONE), "") {
                // It has been pruned.
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                written => written,
            }),
            Self::Truncate(StoredPath(path), stamp, length) if stamp_of(path)? == Some(*stamp) => {
                open_regular_file(path, true)?.set_len(*length)
            }
            Self::Truncate(..) => Ok(()),
        }
    }
}

/// Makes `new` under the name `spare`, and returns its stamp. A folder is left open to its owner.
fn stage(new: &New, path: &Path, spare: &Path) -> io::Result<Option<Stamp>> {
    let version = match new {
        New::Nothing | New::Permissions(_) | New::Length(_) => return Ok(None),
        New::Whiteout => None,
        New::Version(version) => Some(version),
    };
    let (folder, name) = entry(spare)?;
    match version {
        None => make_whiteout(&folder, name)?,
        Some(Version { content: Content::Link(target), .. }) => folder.symlink_contents(target, name)?,
        Some(version) if version.kind() == Kind::Folder => {
            folder.create_dir(name)?;
            set_folder_permissions(spare, version.permissions() | 0o700)?;
        }
        Some(version) => {
            let mut file =
                open_in(&folder, name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, Mode::RUSR | Mode::WUSR)?;
            version.copy_to(&mut file)?;
            // As with any rename, the file changes hands if its owner cannot be kept.
            let _ = open_regular_file(path, false).and_then(|old| inherit(&file, &old));
            file.set_permissions(fs::Permissions::from_mode(version.permissions()))?;
        }
    }
    stamp_of(spare)
}

fn remove_spare(spare: &Path) -> io::Result<()> {
    match stamp_of(spare)? {
        None => Ok(()),
        Some(stamp) if stamp.kind() == Kind::Folder => remove_tree(spare),
        Some(_) => entry(spare).and_then(|(folder, name)| folder.remove_file(name)),
    }
}

/// The folder that holds `path`, and its name there. A link on the way is an error.
fn entry(path: &Path) -> io::Result<(Dir, &OsStr)> {
    match (walk(path.parent().unwrap_or(path))?, path.file_name()) {
        (Walked::Folder(folder), Some(name)) => Ok((folder, name)),
        (Walked::Link { at, .. }, _) => Err(io::Error::other(format!("{} has become a link", at.display()))),
        _ => Err(ErrorKind::NotFound.into()),
    }
}

fn stamp_of(path: &Path) -> io::Result<Option<Stamp>> {
    Ok(View::new(&[]).stat(path)?.as_ref().map(Stamp::of))
}

/// It replaces nothing.
fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let ((old_folder, old_name), (new_folder, new_name)) = (entry(from)?, entry(to)?);
    match rustix::fs::renameat_with(&old_folder, old_name, &new_folder, new_name, RenameFlags::NOREPLACE) {
        // Network disks lack the flag.
        Err(Errno::INVAL) if stamp_of(to)?.is_some() => Err(ErrorKind::AlreadyExists.into()),
        Err(Errno::INVAL) => old_folder.rename(old_name, &new_folder, new_name),
        renamed => Ok(renamed?),
    }
}

/// `chmod` follows a link, so it is given a handle of the folder.
fn set_folder_permissions(path: &Path, permissions: u32) -> io::Result<()> {
    let Walked::Folder(folder) = walk(path)? else { return Err(ErrorKind::NotADirectory.into()) };
    Ok(rustix::fs::chmod(format!("/proc/self/fd/{}", folder.as_raw_fd()), Mode::from_raw_mode(permissions))?)
}

#[cfg(test)]
thread_local! {
    /// How many more steps this thread takes before it acts as if it had been killed.
    pub(super) static STEPS_UNTIL_KILL: std::cell::Cell<u64> = const { std::cell::Cell::new(u64::MAX) };
}

/// Lets a test cut a transaction off at each of its steps.
fn stop_here_in_tests() -> io::Result<()> {
    #[cfg(test)]
    if STEPS_UNTIL_KILL.replace(STEPS_UNTIL_KILL.get().saturating_sub(1)) == 0 {
        return Err(io::Error::other("killed"));
    }
    Ok(())
}
