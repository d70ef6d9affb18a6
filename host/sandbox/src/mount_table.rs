//! The machine's mounts: which have changed, and the other paths that they give to a folder, as Docker's `-v` does if it is given one
//! folder twice.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::path::{join, within};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// The table is asked for many times a second while a program runs, and a container's is long.
static TABLE: Mutex<Option<Table>> = Mutex::new(None);

struct Table {
    /// The kernel marks it for `poll` when the mounts change.
    file: File,
    mounts: Arc<Vec<Mount>>,
}

impl Table {
    fn read() -> io::Result<Self> {
        let (mut file, mut text) = (File::open("/proc/self/mountinfo")?, Vec::new());
        file.read_to_end(&mut text)?;
        Ok(Self { file, mounts: Arc::new(parse(&text)) })
    }

    fn is_current(&self) -> bool {
        poll(&mut [PollFd::new(&self.file, PollFlags::PRI)], Some(&Timespec::default())) == Ok(0)
    }
}

/// A line of `/proc/self/mountinfo`.
#[derive(PartialEq, Eq, Hash)]
struct Mount {
    device: Vec<u8>,
    /// The folder that it shows, from the top of its file system.
    root: PathBuf,
    place: PathBuf,
}

/// The mounts at one time.
pub struct MountTable(Arc<Vec<Mount>>);

impl MountTable {
    pub fn now() -> Self {
        let mut cached = TABLE.lock();
        *cached = cached.take().filter(Table::is_current).or_else(|| Table::read().ok());
        Self(cached.as_ref().map(|table| table.mounts.clone()).unwrap_or_default())
    }

    /// Brings it up to date, and returns the places where something has been mounted or unmounted.
    pub fn refresh(&mut self) -> Vec<PathBuf> {
        let earlier = std::mem::replace(self, Self::now());
        if Arc::ptr_eq(&earlier.0, &self.0) {
            return Vec::new();
        }
        let [before, after] = [&earlier, self].map(|table| table.0.iter().collect::<HashSet<_>>());
        before.symmetric_difference(&after).map(|mount| mount.place.clone()).collect()
    }
}

/// The other paths at which `places`, which are free of links, or parts of them can be reached.
pub(crate) fn other_paths_to(places: &[&Path]) -> Vec<PathBuf> {
    let table = MountTable::now();
    places.iter().flat_map(|real| other_paths_in(&table.0, real)).collect()
}

fn other_paths_in(table: &[Mount], real: &Path) -> Vec<PathBuf> {
    let holder =
        table.iter().filter(|mount| within(real, &mount.place)).max_by_key(|mount| mount.place.as_os_str().len());
    let inner = table.iter().filter(|mount| within(&mount.place, real)).map(|mount| (mount, mount.root.clone()));
    let own = holder.and_then(|mount| Some((mount, join(&mount.root, real.strip_prefix(&mount.place).ok()?))));
    let mut paths = Vec::new();
    for (part, folder) in own.into_iter().chain(inner) {
        for other in table.iter().filter(|other| other.device == part.device) {
            match folder.strip_prefix(&other.root) {
                Ok(rest) => paths.push(join(&other.place, rest)),
                Err(_) if within(&other.root, &folder) => paths.push(other.place.clone()),
                Err(_) => {}
            }
        }
    }
    // Another mount may lie over the way there.
    paths.retain(|path| !within(path, real) && path.exists());
    paths
}

fn parse(table: &[u8]) -> Vec<Mount> {
    let mount = |line: &[u8]| {
        let mut columns = line.split(|byte| *byte == b' ').skip(2);
        Some(Mount {
            device: columns.next()?.into(),
            root: unescape(columns.next()?),
            place: unescape(columns.next()?),
        })
    };
    table.split(|byte| *byte == b'\n').filter_map(mount).collect()
}

/// The kernel writes a space, a tab, a line break and a backslash as a backslash and three octal digits.
fn unescape(path: &[u8]) -> PathBuf {
    let mut pieces = path.split(|byte| *byte == b'\\');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at(piece.len().min(3));
        bytes.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}
