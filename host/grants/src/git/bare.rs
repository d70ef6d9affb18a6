//! Repositories whose folder is not named `.git`. Only their `HEAD` tells them from any other folder.

use std::path::Path;

use creel_core::path::fold;

use super::guarded::Guarded;
use super::layout::{Entry, classify, guard, is_git_folder, is_reference, locked_by};
use super::verdict::Verdict;
use crate::Disk;

/// What in such a folder decides which code git runs.
pub const STEERING: [&str; 4] = ["config", "config.worktree", "commondir", "hooks"];

/// Whether `host` is, or lies in, the settings or the hooks of such a repository. `folded` is `host`, folded.
pub(crate) fn steers_a_bare_repository(host: &Path, folded: &str, disk: Disk) -> bool {
    let is_steering = |path: &&Path| path.file_name().is_some_and(|name| STEERING.contains(&fold(name).as_str()));
    folded.split('/').any(|name| STEERING.contains(&name))
        && !folded.contains("/.git/")
        && host.ancestors().filter(is_steering).filter_map(Path::parent).any(|folder| is_repository(folder, disk))
}

/// Whether `host` is a file of such a repository that its work trees act on, such as an index, and of which kind.
pub(super) fn guarded_in_a_bare_repository(host: &Path, folded: &str, disk: Disk) -> Option<Guarded> {
    let mut names = folded.rsplit('/');
    let (name, folder, outer) = (names.next()?, names.next()?, names.next().unwrap_or_default());
    let remote = matches!(folder, "remotes" | "branches").then_some(Guarded::RemoteFile);
    let grafts = (folder == "info" && name == "grafts").then_some(Guarded::Grafts);
    // A new work tree's folder has no `HEAD` of its own yet.
    let of_work_tree = guard(&[], name).filter(|_| outer == "worktrees");
    let by_depth = [
        guard(&[], name),
        guard(&[folder], name).or(remote).or(grafts),
        guard(&[outer, folder], name).or(of_work_tree),
    ];
    let mut candidates = by_depth.into_iter().zip(host.ancestors().skip(1));
    let guarded = candidates.find_map(|(kind, repository)| kind.filter(|_| is_repository(repository, disk)));
    let may_be_reference = folded.contains("/refs/") || is_reference(&[name]);
    guarded
        .or_else(|| (may_be_reference && is_a_repositorys_reference(host, folded, disk)).then_some(Guarded::Reference))
}

/// Whether `host`, or the file that it is the lock of, is more than data to a repository, be it bare or not.
pub fn can_steer_git(host: &Path, disk: Disk) -> bool {
    let name = fold(host.file_name().unwrap_or_default());
    let host = &host.with_file_name(locked_by(&name).unwrap_or(&name));
    let folded = fold(host);
    match classify(&folded) {
        Some(entry) => entry != Entry::Data,
        None => guarded_in_a_bare_repository(host, &folded, disk).is_some(),
    }
}

pub(super) fn is_a_repositorys_reference(host: &Path, folded: &str, disk: Disk) -> bool {
    let names: Vec<&str> = folded.split('/').collect();
    let below_each_folder = (1..names.len()).rev().map(|start| &names[start..]);
    let mut folders = host.ancestors().skip(1).zip(below_each_folder);
    folders.any(|(folder, below)| is_reference(below) && is_repository(folder, disk))
}

/// Whether `host`, which `folded` spells too, lies below the folder `inside` of a repository, be it bare or not.
pub(super) fn lies_in_a_repositorys(inside: &str, host: &Path, folded: &str, disk: Disk) -> bool {
    let is_repository = |folder: &Path| is_git_folder(&fold(folder)) || is_repository(folder, disk);
    let mut ends = host.ancestors().skip(1).filter(|folder| Path::new(&fold(folder)).ends_with(inside));
    folded.contains(inside) && ends.any(|end| end.ancestors().nth(inside.split('/').count()).is_some_and(is_repository))
}

/// Whether a folder above `host`, up to `top`, is such a repository.
pub(super) fn is_in_a_bare_repository(host: &Path, top: &Path, disk: Disk) -> bool {
    host.ancestors().skip(1).take_while(|folder| folder.starts_with(top)).any(|folder| is_repository(folder, disk))
}

/// Whether `folder` has a repository's `HEAD`. One that cannot be read counts, since a program may have taken its
/// permissions away for a while.
pub fn is_repository(folder: &Path, disk: Disk) -> bool {
    (disk.start_of)(&folder.join("HEAD"), Guarded::Head.judged_bytes())
        .is_none_or(|head| is_head_of_a_repository(&head))
}

/// A bare repository that the operator made may change its branch.
pub(super) fn check_head(folder: &Path, old: &[u8], new: &[u8], disk: Disk) -> Verdict {
    // Its work trees have a `HEAD` of their own, and would go on using settings that nothing protects any more.
    let has = |name: &&str| (disk.start_of)(&folder.join(name), 1).is_none_or(|start| !start.is_empty());
    if is_head_of_a_repository(old) && !is_head_of_a_repository(new) && ["config", "commondir"].iter().any(has) {
        return Err("without this HEAD, the settings and hooks of its bare git repository would be unprotected".into());
    }
    if !is_head_of_a_repository(new) || is_head_of_a_repository(old) {
        return Ok(());
    }
    Err("this HEAD would make its folder a bare git repository, whose config and hooks run code for whoever uses it; \
         make bare repositories in $HOME or $TMPDIR"
        .into())
}

/// Git takes a folder for a repository only if its `HEAD` starts with a reference or an object's id.
pub fn is_head_of_a_repository(content: &[u8]) -> bool {
    match content.strip_prefix(b"ref:") {
        Some(rest) => rest.trim_ascii_start().starts_with(b"refs/"),
        None => content.get(..40).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Trail;

    #[test]
    fn a_head_that_cannot_be_read_still_protects_its_repository() {
        let steers = |start_of| {
            let disk = Disk {
                trail: |path| Trail { real: path.into(), ..Trail::default() },
                links_in: |_, _| Vec::new(),
                repositories_in: |_| Default::default(),
                other_paths_to: |_| Vec::new(),
                start_of,
            };
            steers_a_bare_repository(Path::new("/w/a.git/config"), "/w/a.git/config", disk)
        };
        assert_eq!([steers(|_, _| None), steers(|_, _| Some(Vec::new()))], [true, false]);
    }
}
