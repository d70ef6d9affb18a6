use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use creel_core::config::Config;
use creel_core::path::GuestPath;
use creel_core::{AgentId, Home, SessionKey};
use creel_grants::{Authority, Chain, Claim};

use super::Files;

/// Programs' files in a new workspace that holds the folder `old`. From the second time that a claim on `old` would
/// matter, which is after a move has inspected it, `late` runs and says whether there is one.
pub(super) fn files_with(late: impl Fn(&Path) -> bool + Send + Sync + 'static) -> (tempfile::TempDir, PathBuf, Files) {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().canonicalize().unwrap();
    let (home, workspace) = (Home::new(root.join("home"), root.join("home")), root.join("workspace"));
    let old = workspace.join("old");
    std::fs::create_dir_all(old.join(".git")).unwrap();
    let config = Arc::new(Config::parse(home.clone(), &home.config(), "{}").unwrap());
    let chain = Chain::root(AgentId::main(), Some(workspace.clone()), home.scratch("tmp"));
    let mut authority = Authority::resolve(&config, &chain, crate::fs::DISK).unwrap();
    authority.keep_program_files_in(home.scratch("programs"));
    let permit = authority.permit_for_programs(&authority.file_tools_permit(), "shell").unwrap();
    let (claim, was_asked) = (Claim::Path(old.join("notes")), AtomicBool::new(false));
    let claims: crate::Claims = Arc::new(move |test| {
        let is_claimed = test(&claim) && was_asked.swap(true, Ordering::SeqCst) && late(&old);
        Ok(is_claimed.then(|| SessionKey::main(&AgentId::main())))
    });
    (scratch, workspace, Files::new(Arc::new(permit), claims, crate::Footprint::default()))
}

#[test]
fn a_claim_that_is_made_while_a_folder_is_inspected_stops_its_move() {
    let (_scratch, workspace, files) = files_with(|_| true);
    let refusal = files.rename(&GuestPath::new("old"), &GuestPath::new("new")).unwrap_err();
    assert!(refusal.to_string().contains("it is claimed by"), "{refusal}");
    assert!(workspace.join("old").exists());
}

#[test]
fn a_lock_that_git_takes_while_its_repository_is_inspected_keeps_its_name() {
    let (_scratch, workspace, files) = files_with(|old| std::fs::write(old.join(".git/config.lock"), "").is_err());
    let refusal = files.rename(&GuestPath::new("old"), &GuestPath::new("new")).unwrap_err();
    assert!(refusal.to_string().contains("git holds a lock"), "{refusal}");
    assert!(workspace.join("old/.git/config.lock").exists() && !workspace.join("new").exists());
}
