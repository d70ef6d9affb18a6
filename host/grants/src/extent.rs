//! How far a permit reaches once all its layers are counted, as lists for people to read.

use std::path::PathBuf;

use creel_core::path::GuestPath;
use creel_core::rules::NetRule;

use crate::{FileOp, MountKind, Permit};

impl Permit {
    /// The mounts and listed paths on which every layer allows `op`, as a guest spells them. A plugin's own folders are
    /// left out.
    pub fn places(&self, op: FileOp) -> Vec<PathBuf> {
        let listed = self.layers.iter().flat_map(|layer| [&layer.read, &layer.write]).flatten().flatten();
        let allowed = |host: &PathBuf| {
            let mount = self.mounts.holding(host)?;
            let guest = self.mounts.guest_path(host);
            let is_shared = matches!(mount.kind, MountKind::Workspace | MountKind::Tmp | MountKind::Granted);
            (is_shared && self.check_file(op, mount, host, &GuestPath::new(&guest)).is_ok()).then_some(guest)
        };
        self.mounts.iter().map(|mount| &mount.host).chain(listed).filter_map(allowed).collect()
    }

    /// The requests that every layer allows.
    pub fn network(&self) -> Vec<NetRule> {
        let shared = |so_far: Vec<NetRule>, rules: Vec<NetRule>| {
            let mut shared = Vec::new();
            for rule in so_far.iter().flat_map(|ours| rules.iter().filter_map(|theirs| ours.shared_with(theirs))) {
                if !shared.contains(&rule) {
                    shared.push(rule);
                }
            }
            shared
        };
        self.layers.iter().filter_map(|layer| layer.net.clone()).reduce(shared).unwrap_or_default()
    }
}
