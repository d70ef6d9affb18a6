//! What the repositories in an agent's mounts give away, which no verdict on a file can prevent.

use std::collections::BTreeSet;
use std::path::Path;

use creel_core::path::GuestPath;
use creel_core::text;
use creel_grants::git::unprotected_code_settings;
use creel_grants::{FileOp, Permit};
use creel_sandbox::fs::trail;

use super::repository::Repository;

const MAX_NAMED_FILES: usize = 5;

/// `own` is the permit of the agent's tools, and `subagents` shows what its subagents may see.
pub(super) fn warnings(own: &Permit, subagents: &Permit) -> Vec<String> {
    let mounts = own.mounts().iter().filter(|mount| !mount.kind.is_scratch());
    let repositories: BTreeSet<Repository> = mounts.flat_map(|mount| Repository::around(&mount.host)).collect();
    let mut warnings = Vec::new();
    for repository in &repositories {
        warnings.extend(tracked_secrets(repository, subagents));
        warnings.extend(writable_code(repository, own));
        warnings.extend(writable_hooks(repository, own));
    }
    warnings
}

fn tracked_secrets(repository: &Repository, permit: &Permit) -> Option<String> {
    let is_in_a_mount = |host: &Path| permit.mounts().holding(host).is_some();
    let objects = repository.common_folder.join("objects");
    if !is_in_a_mount(&objects) || !permit.shows(&objects) {
        return None;
    }
    let top = &repository.working_tree;
    let (mut named, mut has_more) = (BTreeSet::new(), false);
    let listed = repository.for_each_tracked(|file| {
        if is_in_a_mount(&file) && !permit.shows(&file) {
            named.insert(file.strip_prefix(top).unwrap_or(&file).display().to_string());
            has_more |= named.len() > MAX_NAMED_FILES && named.pop_last().is_some();
        }
    });
    match listed {
        Err(error) => Some(format!("cannot tell whether git tracks a hidden file in {}: {error}", top.display())),
        Ok(()) if named.is_empty() => None,
        Ok(()) => Some(format!(
            "git tracks hidden or private files in {}, and a program can read them from its history: {}{}. \
             Take them out of the history, or add \".git\" to grants.hide",
            top.display(),
            text::listed(named),
            if has_more { " and more" } else { "" },
        )),
    }
}

fn writable_code(repository: &Repository, permit: &Permit) -> Vec<String> {
    let mut warnings = Vec::new();
    for (config, content) in repository.configs() {
        for setting in unprotected_code_settings(&content) {
            for file in setting.files(&repository.working_tree, &config) {
                let Some(guest) = if_writable(permit, &file) else { continue };
                warnings.push(format!(
                    "{} in {} makes git run or include {guest}, which the agent can change. \
                     Add {:?} to grants.readOnly",
                    setting.name,
                    config.display(),
                    guest.to_string(),
                ));
            }
        }
    }
    warnings
}

/// Hooks that are links to a file which the agent can change. One that leads out of its own repository may be such a link.
fn writable_hooks(repository: &Repository, permit: &Permit) -> Vec<String> {
    let hooks = std::fs::read_dir(repository.common_folder.join("hooks")).into_iter().flatten().flatten();
    let warn = |hook: std::fs::DirEntry| {
        let guest = if_writable(permit, &hook.path())?.to_string();
        let hook = hook.path();
        Some(format!(
            "the hook {} is {guest}, which the agent can change. Add {guest:?} to grants.readOnly",
            hook.display()
        ))
    };
    hooks.filter_map(warn).collect()
}

/// The guest path of the file, or of a link on the way to it, if that can be changed.
fn if_writable(permit: &Permit, file: &Path) -> Option<GuestPath> {
    let way = trail(file);
    way.links.iter().chain([&way.real]).find_map(|host| {
        let guest = GuestPath::new(permit.mounts().guest_path(host));
        permit.check_file(FileOp::Write, permit.mounts().holding(host)?, host, &guest).ok()?;
        Some(guest)
    })
}
