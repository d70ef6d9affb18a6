//! Keeps a rename apart from other changes to the paths that it moves: this process's, and in a cluster every node's.
//!
//! A rename changes what paths mean. Without a hold, a file could be judged in one folder and made after that folder
//! had moved, or slip into a folder that has been inspected for a move. Changes elsewhere do not wait.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use creel_core::path::{fold, within};
use creel_grants::Permit;
use parking_lot::{Condvar, Mutex};

use super::error::{Error, Result};
use super::lock::lock_cluster_files;
use crate::control::Control;

/// How often a waiting call looks whether it must stop.
const STOP_CHECK: Duration = Duration::from_millis(1);

static HELD: Mutex<Vec<Arc<Paths>>> = Mutex::new(Vec::new());
static RELEASED: Condvar = Condvar::new();

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Any number of changes may hold one path.
    Change,
    /// A rename holds its two paths, and all below them, alone.
    Rename,
    /// As a rename. In a cluster it also keeps out every change of other processes.
    MoveFolder,
}

struct Paths {
    purpose: Purpose,
    /// Folded, since on some disks two spellings are one folder.
    hosts: Vec<PathBuf>,
}

impl Paths {
    fn moves_any_of(&self, other: &Self) -> bool {
        let is_moved = |path: &PathBuf| self.hosts.iter().any(|moved| within(path, moved));
        self.purpose != Purpose::Change && other.hosts.iter().any(is_moved)
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        self.moves_any_of(other) || other.moves_any_of(self)
    }
}

/// Lasts from before a change is judged until it is made.
pub struct Hold {
    paths: Arc<Paths>,
    in_cluster: Option<OwnedFd>,
}

impl Hold {
    /// Waits until nothing that conflicts is held.
    pub fn take(purpose: Purpose, hosts: &[impl AsRef<Path>], permit: &Permit, control: &Control) -> Result<Self> {
        let mut hold = Self::take_in_process(purpose, hosts, control)?;
        if let Some(home) = permit.shared_home() {
            hold.in_cluster = Some(lock_cluster_files(home, purpose == Purpose::MoveFolder, control)?);
        }
        Ok(hold)
    }

    fn take_in_process(purpose: Purpose, hosts: &[impl AsRef<Path>], control: &Control) -> Result<Self> {
        let wanted = Arc::new(Paths { purpose, hosts: hosts.iter().map(|host| fold(host).into()).collect() });
        let mut held = HELD.lock();
        while !control.must_stop() {
            if !held.iter().any(|other| other.conflicts_with(&wanted)) {
                held.push(wanted.clone());
                return Ok(Self { paths: wanted, in_cluster: None });
            }
            RELEASED.wait_for(&mut held, STOP_CHECK);
        }
        Err(Error::Stopped)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        HELD.lock().retain(|paths| !Arc::ptr_eq(paths, &self.paths));
        RELEASED.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rename_conflicts_with_what_it_moves_and_with_nothing_else() {
        let rename = Paths { purpose: Purpose::Rename, hosts: vec!["/w/old".into(), "/w/new".into()] };
        for (purpose, host, conflicts) in [
            (Purpose::Change, "/w/old", true),
            (Purpose::Change, "/w/new/a/b", true),
            (Purpose::Change, "/w/older", false),
            (Purpose::Change, "/w", false),
            (Purpose::Rename, "/w", true),
            (Purpose::Rename, "/w/old/a", true),
            (Purpose::Rename, "/w/other", false),
        ] {
            let other = Paths { purpose, hosts: vec![host.into()] };
            assert_eq!([rename.conflicts_with(&other), other.conflicts_with(&rename)], [conflicts; 2], "{host}");
        }
    }
}
