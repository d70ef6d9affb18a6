//! Paths that git stores and follows later.
//!
//! Such a path has two readings. Git in the sandbox takes it for a guest path, and git outside for a host path.

use std::path::{Component, Path, PathBuf};

use creel_core::config::Access;
use creel_core::path::{GuestPath, PROGRAM_HOME, fold, join, within};

use super::bare::is_repository;
use super::gitfile::{POINTER, without_line_end};
use super::layout::{self, is_in_git_folder};
use super::verdict::{Verdict, shown};
use crate::permit::Holder;
use crate::{FileOp, Permit};

/// Each name of a path is looked up on the disk, so their number is limited.
const MAX_NAMES: usize = 64;
const MAX_ALTERNATES: usize = 16;
const ENDINGS_THAT_GIT_TRIES: [&str; 5] = ["", "/.git", ".git", ".git/.git", ".bundle"];

pub(super) fn check_git_file(permit: &Permit, folder: &Path, content: &[u8]) -> Verdict {
    let path = content.strip_prefix(POINTER).ok_or("a .git that is a file must start with `gitdir: `")?;
    check_writable_repository(permit, folder, path_in(without_line_end(path))?)
}

/// Only a linked work tree's own may be written. From any other folder, git could resolve `core.worktree` to any place.
pub(super) fn check_common_dir(permit: &Permit, folder: &Path, content: &[u8]) -> Verdict {
    let path = path_in(without_line_end(content))?;
    check_writable_repository(permit, folder, path)?;
    let own = layout::common_folder_of(folder);
    let named = permit.mounts.locate(&guest_reading(permit, folder, path));
    if own.is_some() && named.is_some_and(|(_, host)| Some(host.as_path()) == own) {
        return Ok(());
    }
    Err("only a linked work tree may have a commondir, which must name its own repository".into())
}

fn check_writable_repository(permit: &Permit, folder: &Path, path: &Path) -> Verdict {
    check_git_folder(permit, folder, path)?;
    check_may_commit_to(permit, folder, path)
}

/// `path` is relative to `folder`, unless it is absolute.
pub(super) fn check_may_commit_to(permit: &Permit, folder: &Path, path: &Path) -> Verdict {
    let real = (permit.disk.trail)(&join(folder, path)).real;
    // An absolute path may be a guest's, which means nothing on the host.
    let means_nothing =
        || path.is_absolute() && permit.mounts.holding(&real).is_none() && !is_repository(&real, permit.disk);
    let is_safe_outside = may_commit_to(permit, &real) || means_nothing();
    // Inside a sandbox the path may name another repository, to which a session with more authority would commit.
    let inside = permit.mounts.locate(&guest_reading(permit, folder, path));
    if is_safe_outside && inside.is_none_or(|(_, host)| may_commit_to(permit, &(permit.disk.trail)(&host).real)) {
        return Ok(());
    }
    Err(format!("it would lead git to {}, a repository that the program may not write", shown_path(path)))
}

fn may_commit_to(permit: &Permit, git_folder: &Path) -> bool {
    let head = git_folder.join("HEAD");
    let may_write = |mount| permit.check_file_as(Holder::Programs, FileOp::Write, mount, &head, &GuestPath::new(&head));
    permit.mounts.holding(&head).is_some_and(|mount| may_write(mount).is_ok())
}

/// Git runs itself in each repository that lends objects, and a commit updates the times of those. `folder` is `objects/info`.
pub(super) fn check_alternates(permit: &Permit, folder: &Path, content: &[u8]) -> Verdict {
    let lines = content.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    for (count, line) in lines.enumerate() {
        let path = path_in(line)?;
        // Git reads escapes in a line that starts with a quote.
        match path.parent().filter(|_| path.ends_with("objects") && !line.starts_with(b"\"")) {
            Some(git_folder) if count < MAX_ALTERNATES => {
                check_writable_repository(permit, folder.parent().unwrap_or(folder), git_folder)?;
            }
            _ => return Err(format!("it may name only the `objects` of up to {MAX_ALTERNATES} repositories")),
        }
    }
    Ok(())
}

/// `git worktree repair` writes the file that this names.
pub(super) fn check_work_tree_link(permit: &Permit, folder: &Path, content: &[u8]) -> Verdict {
    let path = path_in(without_line_end(content))?;
    let guest = guest_reading(permit, folder, path);
    let stays_inside = path.is_absolute() || permit.mounts.holding(&join(folder, path)).is_some();
    if path.ends_with(".git") && is_plain(path) && stays_inside && is_in_the_sandbox(permit, &guest) {
        return Ok(());
    }
    Err(format!("{} is not the .git of a work tree in the mounts", shown_path(path)))
}

/// `core.worktree`, which says where a checkout writes. Git sets it for a submodule, as a relative path.
pub(super) fn check_work_tree(permit: &Permit, folder: &Path, value: &[u8]) -> Verdict {
    let path = path_in(value)?;
    let host = (permit.disk.trail)(&join(folder, path)).real;
    let asked = GuestPath::new(permit.mounts.guest_path(&host));
    // A status runs git in the repositories below a work tree, and in another mount nothing may guard them.
    let mount = permit.mounts.holding(&host).filter(|mount| permit.mounts.holding(folder) == Some(mount));
    let is_writable = mount.is_some_and(|mount| permit.check_link_end(mount, &host, &asked).is_ok())
        && !is_repository(&host, permit.disk);
    let is_submodule =
        fold(folder).split_once("/.git/").is_some_and(|(_, rest)| rest.split('/').any(|name| name == "modules"));
    if is_submodule && path.starts_with("..") && is_plain(path) && is_writable {
        return Ok(());
    }
    Err("only a submodule may have it, as a relative path to a plain folder that the program may write in the same mount".into())
}

/// A push runs the hooks of a remote that is a path, and a fetch reads its config.
pub(super) fn check_local_remote(permit: &Permit, text: &[u8]) -> Verdict {
    let path = path_in(text)?;
    // Git decodes `%` in a file URL, and takes all up to `@[...]` for a host. It would use another path than the one judged.
    if !text.iter().all(|byte| !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"/._-+~, ".contains(byte)) {
        return Err("the path of a remote may hold only letters, digits, spaces and any of /._-+~,".into());
    }
    if !is_in_the_sandbox(permit, &GuestPath::new(path)) {
        return Err("that path is outside the mounts".into());
    }
    check_leads_to_nothing_hidden(permit, path)?;
    // A session with more authority could fetch this path's hidden content into the repository.
    let in_a_mount = permit.mounts.locate(&GuestPath::new(path)).map(|(_, host)| (permit.disk.trail)(&host).real);
    if in_a_mount.is_some_and(|real| !permit.may_read(&real)) {
        return Err(format!("it would lead git to {}, which the program may not read", shown_path(path)));
    }
    // Below `modules` a program can write a file of any name and content, such as a bundle of objects that nobody has judged.
    let real = (permit.disk.trail)(path).real;
    if is_in_git_folder(&real) && !real.ends_with(".git") {
        return Err("a remote cannot lie inside a .git".into());
    }
    if is_safe_on_the_host(permit, path) {
        return Ok(());
    }
    Err("git outside the sandbox would run hooks from that path, which programs can write. Name the repository's .git \
         folder, or keep the repository in $HOME"
        .into())
}

/// `path` is relative to `base`, unless it is absolute.
fn check_git_folder(permit: &Permit, base: &Path, path: &Path) -> Verdict {
    let is_protected = |host: &Path| permit.protects_git_folder(&(permit.disk.trail)(host).real);
    let guest = guest_reading(permit, base, path);
    let is_safe_inside = if is_compartments_own(&guest) {
        layout::is_git_folder(&fold(guest.as_path()))
    } else {
        permit.mounts.locate(&guest).is_some_and(|(_, host)| is_protected(&host))
    };
    let is_scratch = |host: &Path| permit.mounts.holding(host).is_some_and(|mount| mount.kind.is_scratch());
    let is_safe_outside = if path.is_absolute() {
        is_safe_on_the_host(permit, path)
    } else {
        let host = (permit.disk.trail)(&join(base, path)).real;
        permit.protects_git_folder(&host) && (is_scratch(base) || !is_scratch(&host))
    };
    if is_plain(path) && is_safe_inside && is_safe_outside {
        return check_leads_to_nothing_hidden(permit, &join(base, path));
    }
    Err(format!(
        "it would lead git to {}, which is not a .git in the mounts whose config and hooks are protected",
        shown_path(path)
    ))
}

/// Git outside would fetch from the host's `path`. A guest's `/tmp/a` may happen to be a repository or a bundle there too.
fn check_leads_to_nothing_hidden(permit: &Permit, path: &Path) -> Verdict {
    let is_hidden = |ending: &&str| {
        let mut tried = path.components().collect::<PathBuf>().into_os_string();
        tried.push(ending);
        let real = (permit.disk.trail)(Path::new(&tried)).real;
        if permit.mounts.holding(&real).is_some() {
            return !permit.may_read(&real);
        }
        is_repository(&real, permit.disk) || (permit.disk.start_of)(&real, 1).is_none_or(|start| !start.is_empty())
    };
    if ENDINGS_THAT_GIT_TRIES.iter().any(is_hidden) {
        return Err(format!("it would lead your own git to {}, which the program may not read", shown_path(path)));
    }
    Ok(())
}

/// Whether the absolute `path`, read as a host path, is out of every program's reach or is a protected repository.
fn is_safe_on_the_host(permit: &Permit, path: &Path) -> bool {
    let trail = permit.disk.trail;
    let mut passed = Vec::new();
    for start in path.ancestors() {
        let way = trail(start);
        passed.extend(way.links);
        passed.push(way.real);
    }
    // What /proc/self/cwd and the like lead to depends on who asks.
    if passed.iter().any(|place| place.starts_with("/proc") || place.starts_with("/dev")) {
        return false;
    }
    // Where a remote's path is no repository, git tries it with `.git` added.
    let mut with_suffix = path.components().collect::<PathBuf>().into_os_string();
    with_suffix.push(".git");
    passed.push(trail(Path::new(&with_suffix)).real);
    let open: Vec<String> = places_that_programs_write(permit).iter().map(fold).collect();
    let is_open = |place: &PathBuf| open.iter().any(|root| within(Path::new(&fold(place)), Path::new(root)));
    if !passed.iter().any(is_open) {
        return true;
    }
    let real = trail(path).real;
    is_plain(path)
        && permit.protects_git_folder(&real)
        && permit.mounts.holding(&real).is_some_and(|mount| !mount.kind.is_scratch())
}

/// Those of other agents count too, and so does creel's home, which holds every scratch folder.
fn places_that_programs_write(permit: &Permit) -> Vec<PathBuf> {
    let mut places = vec![permit.config.home.root()];
    places.extend(permit.mounts.iter().filter(|mount| mount.access == Access::Write).map(|mount| mount.host.as_path()));
    for agent in &permit.config.agents {
        places.push(&agent.workspace);
        places.extend(agent.grants.fs.iter().filter(|grant| grant.access == Access::Write).map(|grant| &*grant.host));
    }
    places.into_iter().map(|place| (permit.disk.trail)(place).real).collect()
}

fn guest_reading(permit: &Permit, base: &Path, path: &Path) -> GuestPath {
    GuestPath::new(permit.mounts.guest_path(base)).join(path)
}

fn is_in_the_sandbox(permit: &Permit, path: &GuestPath) -> bool {
    is_compartments_own(path) || permit.mounts.locate(path).is_some()
}

/// `HOME` and `TMPDIR` lie side by side, and mean another folder to every other compartment.
fn is_compartments_own(path: &GuestPath) -> bool {
    Path::new(PROGRAM_HOME).parent().is_some_and(|own| within(path.as_path(), own))
}

/// After a name, which may become a link, the meaning of `..` cannot be told from the text.
fn is_plain(path: &Path) -> bool {
    let mut from_first_name = path.components().skip_while(|part| !matches!(part, Component::Normal(_)));
    from_first_name.all(|part| matches!(part, Component::Normal(_)))
}

fn path_in(text: &[u8]) -> Result<&Path, String> {
    let is_one_line = !text.is_empty() && !text.iter().any(u8::is_ascii_control);
    let path = std::str::from_utf8(text).ok().filter(|_| is_one_line).map(Path::new);
    path.filter(|path| path.components().count() <= MAX_NAMES)
        .ok_or_else(|| format!("a path for git must be one line of UTF-8, with at most {MAX_NAMES} names"))
}

fn shown_path(path: &Path) -> String {
    shown(path.as_os_str().as_encoded_bytes())
}
