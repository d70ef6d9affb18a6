//! This node's lease, and what it may do under it.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use creel_core::Home;
use parking_lot::Mutex;

use super::nodes::Profile;
use crate::{Membership, Result, Setting, Standing, owner};

/// How long a gateway that takes work may differ from the leader. Nodes take up an edit of a shared config one by one.
const GRACE: Duration = Duration::from_secs(3);
pub const STOPPING: &str = "it is stopping";

pub struct Lease {
    pub node: String,
    pub length: Duration,
    pub serves: bool,
    host: String,
    /// Where each node has a file of its id, to show who shares the home. It keeps that file locked.
    markers: PathBuf,
    own_marker: Mutex<Option<File>>,
    state: Mutex<State>,
}

struct State {
    setting: Setting,
    /// Never later than the expiry in the database, since it counts from before the renewal was sent.
    ends_at: Instant,
    standing: Standing,
    differs_since: Option<Instant>,
    /// Its config when it last stood by for a difference, and that difference.
    stood_by_with: Option<(String, String)>,
    is_stopping: bool,
}

impl Lease {
    pub fn new(node: String, home: &Home, membership: &Membership) -> Self {
        let state = State {
            setting: membership.setting.clone(),
            ends_at: Instant::now(),
            standing: Standing::CutOff,
            differs_since: None,
            stood_by_with: None,
            is_stopping: false,
        };
        let (length, serves, markers) = (membership.lease, membership.serves, home.owners().join("nodes"));
        Self {
            node,
            length,
            serves,
            host: creel_core::host_name(),
            markers,
            own_marker: Mutex::default(),
            state: Mutex::new(state),
        }
    }

    pub fn standing(&self) -> Standing {
        let state = self.state.lock();
        match &state.standing {
            _ if state.ends_at <= Instant::now() => Standing::CutOff,
            _ if state.is_stopping => Standing::StandsBy(STOPPING.into()),
            standing => standing.clone(),
        }
    }

    pub fn config(&self) -> String {
        self.state.lock().setting.config.clone()
    }

    pub fn follow(&self, setting: Setting) {
        self.state.lock().setting = setting;
    }

    pub fn stop_taking_work(&self) {
        self.state.lock().is_stopping = true;
    }

    pub fn profile(&self) -> Profile {
        let Setting { config, workspaces } = self.state.lock().setting.clone();
        let folders = workspaces.into_iter().filter_map(|folder| Some((folder.metadata().ok()?.ino(), folder)));
        let folders = folders.map(|(inode, folder)| (folder, inode)).collect();
        Profile { id: self.node.clone(), host: self.host.clone(), config, folders }
    }

    pub fn renewed(&self, asked_at: Instant, standing: Standing) {
        let mut state = self.state.lock();
        state.ends_at = asked_at + self.length;
        state.standing = standing;
    }

    pub fn lose(&self) {
        self.state.lock().ends_at = Instant::now();
    }

    /// Why this gateway may take no work beside `leader`.
    pub fn reason_to_stand_by(&self, own: &Profile, leader: &Profile) -> Option<String> {
        let difference = self.difference(own, leader);
        let mut state = self.state.lock();
        if state.is_stopping {
            return Some(STOPPING.into());
        }
        let Some(difference) = difference else {
            state.differs_since = None;
            state.stood_by_with = None;
            return None;
        };
        let is_in_grace = state.differs_since.get_or_insert_with(Instant::now).elapsed() < GRACE;
        if is_in_grace && matches!(state.standing, Standing::Works | Standing::Leads) {
            return None;
        }
        state.stood_by_with = Some((own.config.clone(), difference.clone()));
        Some(difference)
    }

    /// Why this gateway may not take the lead that nobody has. One that differed from the last leader would run the
    /// cluster's trees under another config, unless its config has been edited since.
    pub fn reason_not_to_lead(&self) -> Option<String> {
        let state = self.state.lock();
        match &state.stood_by_with {
            _ if state.is_stopping => Some(STOPPING.into()),
            Some((config, difference)) if *config == state.setting.config => Some(difference.clone()),
            _ => None,
        }
    }

    fn difference(&self, own: &Profile, leader: &Profile) -> Option<String> {
        if leader.id == own.id {
            return None;
        }
        let other = format!("the leading node on {}", leader.host);
        let mut theirs = leader.folders.iter();
        let unshared = theirs.find(|(folder, inode)| own.folders.get(*folder) != Some(inode));
        if !self.markers.join(&leader.id).exists() {
            Some(format!("it does not share its home with {other}; put the home on a volume that all nodes mount"))
        } else if own.config != leader.config {
            Some(format!("its config is not that of {other}; only `gateway` and `store` may differ, and no path"))
        } else {
            unshared.map(|(folder, _)| format!("it does not share {} with {other}; mount it on both", folder.display()))
        }
    }

    pub fn leave_marker(&self) -> Result {
        let mut own = self.own_marker.lock();
        *own = None;
        *own = Some(owner::lock(&self.markers.join(&self.node))?);
        Ok(())
    }

    /// Whether a node on this machine has certainly ended, so that nobody need wait for its lease. The kernel frees its
    /// lock however it dies. Between machines, a volume may have no locks.
    pub fn has_died(&self, neighbour: &str) -> bool {
        creel_core::text::is_name(neighbour)
            && File::open(self.markers.join(neighbour)).is_ok_and(|marker| marker.try_lock_shared().is_ok())
    }

    /// `node` comes from the database, and so may be no plain name.
    pub fn remove_marker(&self, node: &str) {
        if creel_core::text::is_name(node) {
            let _ = std::fs::remove_file(self.markers.join(node));
        }
    }
}
