mod config;
mod index;
mod layout;
mod objects;
mod pointers;
mod references;
mod replay;

use creel_core::path::GuestPath;

use crate::tests::{file, main_with};
use crate::{FileOp, NetworkUse, Permit};

/// A component's permit and its programs'. The workspace is `/ws` on the host, and `/srv` is granted under its own name.
fn permits(grants: &str) -> (Permit, Permit) {
    let mut authority = main_with(&format!("grants: {{ fs: [{{ host: '/srv', access: 'write' }}], {grants} }}"));
    authority.keep_program_files_in("/h/scratch/1/programs".into());
    let component = authority.permit("shell", NetworkUse::AsWebFetch, None);
    let programs = authority.permit_for_programs(&component, "shell").unwrap();
    (component, programs)
}

fn programs() -> Permit {
    permits("").1
}

/// Asks what the filesystem asks before `path` goes from `old` to `new`.
fn change(permit: &Permit, path: &str, old: impl AsRef<[u8]>, new: impl AsRef<[u8]>) -> Result<(), String> {
    file(permit, FileOp::Write, path).map_err(|refusal| refusal.to_string())?;
    let asked = GuestPath::new(path);
    let (_, host) = permit.mounts().locate(&asked).unwrap();
    let Some(kind) = permit.guarded(&host) else { return Ok(()) };
    permit.check_content(kind, &host, &asked, old.as_ref(), new.as_ref()).map_err(|refusal| refusal.to_string())
}

#[track_caller]
fn assert_refused(verdict: Result<(), String>, words: &str, case: &str) {
    assert!(verdict.as_ref().is_err_and(|refusal| refusal.contains(words)), "{case:?} gave {verdict:?}");
}
