//! Finds the owner's links that do not mean to an agent what they seem to.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use creel_core::path::DATA;
use creel_grants::{MountKind, Permit};
use creel_sandbox::fs::trail;

use crate::program_path::follow_as_a_program;

/// A mount may be a whole disk.
const MAX_NAMES: usize = 200_000;
const MAX_WARNINGS: usize = 5;

pub(super) fn warnings(permit: &Permit) -> Vec<String> {
    let names = names_in_mounts(permit);
    let misleading = names.iter().filter_map(|name| misleading_link(permit, name)).take(MAX_WARNINGS).collect();
    [misleading, second_names(permit, names)].concat()
}

/// A link out of the mounts can lead a program to one of creel's own folders, as `../data` does.
fn misleading_link(permit: &Permit, host: &Path) -> Option<String> {
    let link = Some(host)
        .filter(|host| host.is_symlink() && permit.may_read(host))
        .map(|host| permit.mounts().guest_path(host))?;
    let reached = follow_as_a_program(permit, &link).ok()?;
    let mount = permit.mounts().locate(&reached).map(|(mount, _)| mount.kind);
    let is_in_scratch = reached.as_path().starts_with(DATA) || mount == Some(MountKind::Tmp);
    let real = trail(host).real;
    (is_in_scratch && permit.mounts().holding(&real).is_none()).then(|| {
        let link = link.display();
        if real == reached.as_path() {
            format!("the link {link} leads a program to the sandbox's own {reached}, not to the machine's. Move its target, and grant that")
        } else {
            format!("the link {link} leads a program to the sandbox's own {reached}, not to {}. Grant that folder", real.display())
        }
    })
}

/// Rules go by names, so a hidden file can be read under a second one.
fn second_names(permit: &Permit, names: Vec<PathBuf>) -> Vec<String> {
    let is_readable = |host: &Path| permit.mounts().holding(host).is_some() && permit.may_read(host);
    let (readable, hidden): (Vec<PathBuf>, Vec<PathBuf>) = names.into_iter().partition(|name| is_readable(name));
    let links = hidden.iter().filter(|name| name.is_symlink()).map(|link| (link, trail(link).real));
    let mut pairs: Vec<(&PathBuf, PathBuf)> =
        links.filter(|(_, target)| is_readable(target) && target.exists()).collect();
    let shared: HashMap<_, _> = hidden.iter().filter_map(|name| Some((id_if_shared(name)?, name))).collect();
    if !shared.is_empty() {
        pairs.extend(readable.into_iter().filter_map(|name| Some((*shared.get(&id_if_shared(&name)?)?, name))));
    }
    let warn = |(hidden, other): (&PathBuf, PathBuf)| {
        let [hidden, other] = [hidden, &other].map(|host| permit.mounts().guest_path(host));
        format!("{} is hidden, but can be read as {}. Add {other:?} to grants.hide", hidden.display(), other.display())
    };
    pairs.into_iter().take(MAX_WARNINGS).map(warn).collect()
}

/// Up to `MAX_NAMES` paths, sorted. The search is breadth first, so the deepest are left out. It enters no hidden folder.
fn names_in_mounts(permit: &Permit) -> Vec<PathBuf> {
    let mounts = permit.mounts().iter().filter(|mount| !mount.kind.is_scratch());
    let (mut names, mut level): (Vec<PathBuf>, Vec<PathBuf>) =
        (Vec::new(), mounts.map(|mount| mount.host.clone()).collect());
    while !level.is_empty() {
        let entries = std::mem::take(&mut level).into_iter().flat_map(std::fs::read_dir).flatten().flatten();
        for entry in entries.take(MAX_NAMES - names.len()) {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) && permit.shows(&entry.path()) {
                level.push(entry.path());
            }
            names.push(entry.path());
        }
    }
    names.sort();
    names.dedup();
    names
}

/// The device and inode of a file that has several hard links.
fn id_if_shared(name: &Path) -> Option<(u64, u64)> {
    let found = name.symlink_metadata().ok().filter(|found| found.is_file() && found.nlink() > 1)?;
    Some((found.dev(), found.ino()))
}
