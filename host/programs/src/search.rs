//! Finds the program that a command names, and asks whether it may be started.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::path::{GuestPath, WORKSPACE, is_in_system_folder, join, within};
use creel_core::rules::ProgramRule;
use creel_core::text;
use creel_grants::{MountKind, Permit, Refusal};
use creel_sandbox::fs::{is_plain_target, trail, visible_program};
use creel_sandbox::programs::StartError;

use crate::environment::{TMPDIR, search_path};
use crate::overmounts::Overmounts;

/// Returns the path of `program` if it could be started from the workspace, or else why not. Nothing is started.
pub fn check_start(permit: &Arc<Permit>, program: &str) -> Result<PathBuf, StartError> {
    let found = find_to_start(permit, program, &GuestPath::new(WORKSPACE), search_path(permit))?;
    Overmounts::under(permit)?;
    check(permit, &found)?;
    Ok(found.path.as_path().into())
}

/// Fails if the rules of `permit` let no program start at all.
pub fn check_any_program_can_start(permit: &Arc<Permit>) -> Result<(), Refusal> {
    Overmounts::under(permit).map(drop)
}

pub(crate) struct Found {
    pub path: GuestPath,
    /// The program's file on the host, with links resolved; `None` if the host cannot tell: in `TMPDIR`, and behind some links in `HOME`.
    file: Option<PathBuf>,
}

/// As [`find`]. If a rule hides all of `/usr`, the error gives that as the reason why the program is missing.
pub(crate) fn find_to_start(
    permit: &Arc<Permit>,
    program: &str,
    folder: &GuestPath,
    path: &str,
) -> Result<Found, StartError> {
    let with_cause = |missing| Overmounts::under(permit).err().map_or(missing, StartError::from);
    find(permit, program, folder, path).map_err(with_cause)
}

pub(crate) fn find(permit: &Permit, program: &str, folder: &GuestPath, path: &str) -> Result<Found, StartError> {
    let at = |path: GuestPath| {
        let host = permit.mounts().locate(&path).map_or_else(|| path.as_path().into(), |(_, host)| host);
        if passes_a_guests_own_link(permit, &host) {
            return Some(Found { path, file: None });
        }
        Some(Found { file: Some(visible_program(permit, &host)?), path })
    };
    let shown = text::one_line(&text::shorten(program, 200)).into_owned();
    if program.contains('/') {
        let path = folder.join(program);
        if within(path.as_path(), Path::new(TMPDIR)) {
            return Ok(Found { path, file: None });
        }
        return at(path)
            .ok_or_else(|| StartError::NotFound(format!("{shown} is no program that this session can see")));
    }
    let found = path.split(':').find_map(|entry| at(folder.join(entry).join(program)));
    found.ok_or_else(|| {
        let mut cause = format!("{shown} is not on the PATH of programs ({})", text::shorten(path, 400));
        if permit.check_program(&[program]).is_ok() {
            cause += ". If it is installed elsewhere, grant reading its folder, and add that to grants.env.PATH";
        }
        StartError::NotFound(cause)
    })
}

/// Whether the way to `host` has a link in `HOME` that may lead elsewhere for a program than on the host. Those hold guest paths.
fn passes_a_guests_own_link(permit: &Permit, host: &Path) -> bool {
    let Some(home) = permit.mounts().of_kind(MountKind::ProgramHome).filter(|home| within(host, &home.host)) else {
        return false;
    };
    let means_the_same = |link: &PathBuf| {
        let target = link.read_link().unwrap_or_default();
        let leads_to = join(link.parent().unwrap_or(link), &target);
        let stays = if target.is_absolute() { is_in_system_folder(&leads_to) } else { within(&leads_to, &home.host) };
        stays && is_plain_target(&target)
    };
    !trail(host).links.iter().filter(|link| within(link, &home.host)).all(means_the_same)
}

/// Checks `found` against `grants.programs`. A listed name allows only the file that it finds on the operator's `PATH`.
/// A caller's own `PATH` may reach that file another way, as a venv does, but cannot lend the name to another file.
pub(crate) fn check(permit: &Permit, found: &Found) -> Result<(), StartError> {
    let whole_path = found.path.to_string();
    // This saves the search of the `PATH`.
    if permit.check_program(&[&whole_path]).is_ok() {
        return Ok(());
    }
    let own_name = whole_path.rsplit('/').next().unwrap_or_default();
    let listed = permit.programs();
    // One file may act as several programs, depending on its name, so the name must match too. Versions are ignored,
    // because `python` and `python3` are the same program.
    let versions =
        listed.iter().map(ProgramRule::as_str).filter(|name| without_version(name) == without_version(own_name));
    let is_the_same = |named: Found| named.path == found.path || (named.file.is_some() && named.file == found.file);
    let leads_to_it =
        |name: &&str| find(permit, name, &GuestPath::new(WORKSPACE), search_path(permit)).is_ok_and(is_the_same);
    let names: BTreeSet<&str> = versions.filter(|name| *name != own_name).collect();
    let spellings: Vec<&str> = [own_name].into_iter().chain(names).filter(leads_to_it).chain([&*whole_path]).collect();
    Ok(permit.check_program(&spellings)?)
}

fn without_version(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}
