//! Finds the owner's links that do not mean to an agent what they seem to.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use creel_core::Home;
use creel_core::path::{DATA, KERNEL_FOLDERS};
use creel_grants::{MountKind, Permit};
use creel_sandbox::fs::trail;

use crate::program_path::follow_as_a_program;

/// A mount may be a whole disk.
const MAX_NAMES: usize = 200_000;
const MAX_WARNINGS: usize = 5;

pub(super) fn warnings(permit: &Permit, home: &Home) -> Vec<String> {
    let names = names_in_mounts(permit, home);
    let bypassed = names.iter().filter_map(|name| link_on_a_patterns_way(permit, name)).take(MAX_WARNINGS).collect();
    let misleading = names.iter().filter_map(|name| misleading_link(permit, name)).take(MAX_WARNINGS).collect();
    [misleading, bypassed, second_names(permit, names)].concat()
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

/// A program's kernel follows a link before creel is asked, so a pattern that names the link matches nothing for it.
fn link_on_a_patterns_way(permit: &Permit, host: &Path) -> Option<String> {
    let real = Some(host).filter(|host| host.is_symlink() && host.is_dir()).map(|link| trail(link).real)?;
    let is_bypassed = permit.may_read(&real) && permit.is_on_a_protected_way(host);
    is_bypassed.then(|| {
        let [link, real] = [host, &real].map(|host| permit.mounts().guest_path(host));
        format!(
            "a pattern goes through the link {}, so it does not bind programs. Name {} in it instead",
            link.display(),
            real.display()
        )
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

/// Up to `MAX_NAMES` paths, sorted. The search is breadth first, so the deepest are left out. It enters neither creel's home nor
/// the kernel's folders.
fn names_in_mounts(permit: &Permit, home: &Home) -> Vec<PathBuf> {
    let home = trail(home.root()).real;
    let is_skipped =
        |folder: &Path| folder == home || KERNEL_FOLDERS.iter().any(|kernels| folder == Path::new(kernels));
    let mounts = permit.mounts().iter().filter(|mount| !mount.kind.is_scratch());
    let (mut names, mut level): (Vec<PathBuf>, Vec<PathBuf>) =
        (Vec::new(), mounts.map(|mount| mount.host.clone()).collect());
    while !level.is_empty() {
        let entries = std::mem::take(&mut level).into_iter().flat_map(std::fs::read_dir).flatten().flatten();
        for entry in entries.take(MAX_NAMES - names.len()) {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !is_skipped(&entry.path()) {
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
