//! Covers what programs must not reach in a system folder such as `/usr`, since those folders bypass `Files`.
//!
//! A workspace or a grant there is served from the view. Creel's home and hidden folders become empty.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::path::{SYSTEM_FOLDERS, fold, is_in_system_folder, within};
use creel_grants::{Permit, Refusal};
use creel_sandbox::fs::runs_as_root;
use creel_sandbox::fs::trail;
use rustix::fs::{Mode, OFlags, Stat};

use crate::namespaces::{BARE_VIEW, STAND_IN_FOR_ROOT, real_system_folders};

/// The mounts that cover those places for one program.
pub(crate) struct Overmounts {
    permit: Arc<Permit>,
    /// For bubblewrap.
    pub options: Vec<OsString>,
    /// Each is kept open, so that nothing new in its place can get its inode number.
    covered: Vec<(PathBuf, OwnedFd)>,
}

impl Overmounts {
    /// Fails if something private cannot be covered.
    pub fn under(permit: &Arc<Permit>) -> Result<Self, Refusal> {
        let mounts = spellings_of_mounts(permit);
        let mut places = private_places(permit);
        places.sort();
        places.dedup_by(|inner, outer| within(inner, outer));
        let mut overmounts = Self { permit: permit.clone(), options: Vec::new(), covered: Vec::new() };
        for place in places {
            if mounts.contains(&place.as_path()) && !place.exists() {
                let reason = format!("{} is a mount in a system folder, and does not exist", place.display());
                return Err(Refusal::new("start a program", "host", reason, Some("create it".into())));
            }
            let handle = rustix::fs::open(&place, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
            let (handle, options) =
                handle.ok().zip(options_to_cover(&place, &mounts)).ok_or_else(|| cannot_cover(&place))?;
            overmounts.options.extend(options);
            overmounts.covered.push((place, handle));
        }
        if let Some((pattern, key)) = permit.unenforceable_pattern() {
            let reason = "it gets a /proc, a /dev and a /run/creel of its own, in which no rule holds";
            let fix = format!("remove {:?} from {key}", pattern.to_string());
            return Err(Refusal::new("start a program", "host", reason, Some(fix)));
        }
        Ok(overmounts)
    }

    /// Why the program must end, if something private has no cover any more.
    pub fn reason_to_stop(&self) -> Option<String> {
        let is_uncovered = |place: &PathBuf| !self.covered.iter().any(|(covered, _)| within(place, covered));
        // A hidden name can be a link, and come to lead elsewhere.
        if let Some(place) = private_places(&self.permit).into_iter().find(is_uncovered) {
            return Some(format!(
                "the program was stopped, because {} in a system folder has become private",
                place.display()
            ));
        }
        // Whatever takes the name of a covered place has no cover.
        let identity = |found: rustix::io::Result<Stat>| found.ok().map(|found| (found.st_dev, found.st_ino));
        let has_gone = |(place, handle): &&(PathBuf, OwnedFd)| {
            identity(rustix::fs::lstat(place)) != identity(rustix::fs::fstat(handle))
        };
        let (place, _) = self.covered.iter().find(has_gone)?;
        Some(format!("the program was stopped, because {} in a system folder was moved or removed", place.display()))
    }
}

fn spellings_of_mounts(permit: &Permit) -> Vec<&Path> {
    permit.mounts().iter().flat_map(|mount| mount.spellings()).collect()
}

/// The places in the system folders that lie in a mount or are hidden, and that a program could reach.
fn private_places(permit: &Permit) -> Vec<PathBuf> {
    let mounts = spellings_of_mounts(permit);
    let hidden = permit.private_places().into_iter().filter(|place| is_in_system_folder(place));
    let mut places: Vec<PathBuf> = mounts.iter().map(PathBuf::from).chain(hidden.flat_map(spellings_on_disk)).collect();
    // A grant of `/` contains every system folder.
    if mounts.contains(&Path::new("/")) {
        places.extend(real_system_folders().map(PathBuf::from));
    }
    let is_missing_system_folder = |place: &Path| place.parent() == Some("/".as_ref()) && !place.exists();
    places
        .retain(|place| is_in_system_folder(place) && trail(place).real == *place && !is_missing_system_folder(place));
    places.retain(|place| can_be_reached(place));
    places
}

/// Rules ignore letter case, so each path that differs from `place` only in that is private too. If none exists, it returns `place`.
fn spellings_on_disk(place: PathBuf) -> Vec<PathBuf> {
    let mut spellings = vec![PathBuf::from("/")];
    for name in place.iter().skip(1) {
        let entries = spellings.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
        let alike = entries.filter(|entry| fold(entry.file_name()) == fold(name)).map(|entry| entry.path());
        // A folder may be closed to a listing, and open to whoever knows the name.
        let same = spellings.iter().map(|folder| folder.join(name)).filter(|path| path.exists());
        spellings = Vec::from_iter(alike.chain(same).collect::<BTreeSet<_>>());
    }
    if spellings.is_empty() { vec![place] } else { spellings }
}

/// Root's programs run as another user. What is closed to that user needs no cover, and bubblewrap could not mount one there.
fn can_be_reached(place: &Path) -> bool {
    let is_closed = |folder: &Path| {
        let bars_them =
            |found: Metadata| found.mode() & 0o001 == 0 && ![found.uid(), found.gid()].contains(&STAND_IN_FOR_ROOT);
        folder.metadata().is_ok_and(bars_them) && !has_access_list(folder)
    };
    !(runs_as_root() && place.ancestors().skip(1).any(is_closed))
}

pub(crate) fn has_access_list(path: &Path) -> bool {
    rustix::fs::getxattr(path, "system.posix_acl_access", &mut [0u8; 0]).is_ok()
}

fn options_to_cover(place: &Path, mounts: &[&Path]) -> Option<Vec<OsString>> {
    let in_view = Path::new(BARE_VIEW).join(place.strip_prefix("/").unwrap_or(place));
    let options: &[&OsStr] = if mounts.iter().any(|mount| within(mount, place) || within(place, mount)) {
        &["--bind".as_ref(), in_view.as_ref(), place.as_ref()]
    } else if place.is_dir() && !SYSTEM_FOLDERS.iter().any(|folder| place == Path::new(folder)) {
        &["--tmpfs".as_ref(), place.as_ref(), "--remount-ro".as_ref(), place.as_ref()]
    } else {
        return None;
    };
    Some(options.iter().map(Into::into).collect())
}

/// A file loses its cover whenever it is saved by a rename, and what is missing can have none.
fn cannot_cover(place: &Path) -> Refusal {
    let reason = format!("it could read {}, which is private, and lies in a system folder", place.display());
    let fix = "move that out of /usr; only a whole folder below /usr can be hidden, once it exists. \
        To hide a name in the mounts alone, give its pattern no leading slash, and let no link or bind mount join it to /usr";
    Refusal::new("start a program", "host", reason, Some(fix.into()))
}
