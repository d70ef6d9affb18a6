//! Takes a backup, while any number of processes use the home.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use creel_core::config::{Access, Config};
use creel_runtime::Error;
use creel_runtime::internal::{absolute, on_a_thread};
use creel_sandbox::fs::trail;
use creel_store::Store;

use super::format::{Manifest, Report, STORE, VERSION};
use super::{reading, writing};

/// `file` appears whole or not at all, and only its owner can read it.
pub(crate) async fn save(config: Arc<Config>, store: &Store, file: &Path) -> Result<Report, Error> {
    let file = trail(&absolute(file)?).real;
    check_place(&config, &file)?;
    let name = file.display().to_string();
    let failed = move |error: io::Error| Error::Failed(format!("no backup was written to {name}: {error}"));
    let folder = file.parent().unwrap_or(&file).to_owned();
    let work = tempfile::Builder::new()
        .prefix(".creel-backup-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(&folder);
    let work = work.map_err(failed.clone())?;
    let manifest = Manifest {
        format: VERSION,
        creel: env!("CARGO_PKG_VERSION").into(),
        time: creel_core::rfc3339(creel_core::now()),
        home: config.home.root().into(),
        home_spelt: config.home.spelt().into(),
        not_saved: outside_home(&config),
        clustered: config.cluster.is_some(),
    };
    // Files are written before the rows that name them, so the store goes first.
    let snapshot = work.path().join(STORE);
    store.snapshot(snapshot.clone()).await?;
    let write = move || {
        let archive = tempfile::NamedTempFile::new_in(work.path())?;
        let warnings = writing::write(archive.as_file(), &manifest, &snapshot, &config.home)?;
        archive.as_file().sync_all()?;
        archive.persist(&file)?;
        File::open(folder)?.sync_all()?;
        io::Result::Ok(Report { time: manifest.time, not_saved: manifest.not_saved, warnings })
    };
    on_a_thread(write).await?.map_err(failed)
}

fn check_place(config: &Config, file: &Path) -> Result<(), Error> {
    let (home, name) = (config.home.root(), file.display());
    if !home.is_dir() {
        return Err(Error::Usage(format!("there is no home at {}; set CREEL_HOME", home.display())));
    }
    let mut within_reach = config.home.contents().chain([home.to_owned()]).collect::<Vec<_>>();
    for agent in &config.agents {
        within_reach.push(agent.workspace.clone());
        within_reach.extend(agent.grants.fs.iter().map(|grant| grant.host.clone()));
    }
    if let Some(folder) = within_reach.iter().find(|folder| file.starts_with(trail(folder).real)) {
        let why = "a backup holds your keys, so it belongs neither in the home nor where an agent can read";
        return Err(Error::Usage(format!("{name} is inside {}: {why}", folder.display())));
    }
    let is_backup = || file.is_file() && File::open(file).and_then(|old| reading::manifest(&old)).is_ok();
    if file.exists() && !is_backup() {
        return Err(Error::Usage(format!("{name} exists, and is no backup; name a new file")));
    }
    Ok(())
}

/// The config, and the folders that agents can change.
fn outside_home(config: &Config) -> Vec<String> {
    let mut places = vec![(&config.file, "the config".to_string())];
    for agent in &config.agents {
        places.push((&agent.workspace, format!("the workspace of {}", agent.id)));
        let writable = agent.grants.fs.iter().filter(|grant| grant.access == Access::Write);
        places.extend(writable.map(|grant| (&grant.host, format!("which {} may write", agent.id))));
    }
    let home = &config.home;
    let saved: Vec<_> = home.contents().map(|part| trail(&part).real).chain([home.root().to_owned()]).collect();
    places.retain(|(path, _)| !saved.iter().any(|part| trail(path).real.starts_with(part)));
    places.into_iter().map(|(path, what)| format!("{}, {what}", trail(path).real.display())).collect()
}
