//! Workspaces inside OpenClaw's folder are copied into creel's home. Others stay where they are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use creel_core::config::Credential;
use creel_core::{AgentId, Home, path};
use creel_runtime::Error;
use serde_json::Value;

use super::report::{Report, cannot_use};
use super::settings::{agents, take};

/// Gives each agent its `workspace`, and returns what to copy where. Agents that shared a folder share its copy.
pub fn relocate(settings: &mut Value, dir: &Path, home: &Home) -> BTreeMap<PathBuf, PathBuf> {
    let shared = take(settings, &["agents", "defaults", "workspace"]).unwrap_or_default();
    let mut copies = BTreeMap::new();
    for agent in agents(settings) {
        let Some(id) = agent["id"].as_str().and_then(|id| id.parse::<AgentId>().ok()) else { continue };
        let written = match agent["workspace"].as_str() {
            Some(own) => own.to_string(),
            // In OpenClaw the shared setting is only the default agent's.
            None if agent["default"] == true => shared.as_str().unwrap_or("workspace").to_string(),
            None => format!("workspace-{id}"),
        };
        let written = Credential::new(&written).reveal().unwrap_or(written);
        let source = find_folder(Path::new(&written), dir);
        let place = if written.contains("${") {
            PathBuf::from(written)
        } else if source == dir {
            // With OpenClaw's own folder as its workspace, an agent would change it.
            home.workspace(&id)
        } else if source.starts_with(dir) {
            copies.entry(source).or_insert_with(|| home.workspace(&id)).clone()
        } else {
            source
        };
        agent["workspace"] = place.to_string_lossy().into();
    }
    copies
}

/// Where the workspace that OpenClaw's config names lies on this machine.
fn find_folder(written: &Path, dir: &Path) -> PathBuf {
    let mut folder = match written.strip_prefix("~") {
        Ok(rest) => path::join(&std::env::home_dir().unwrap_or_default(), rest),
        Err(_) => path::join(dir, written),
    };
    // `dir` may have been copied from another machine, where it had its usual name.
    let inside: PathBuf = written.iter().skip_while(|part| *part != ".openclaw").skip(1).collect();
    if !folder.exists() && !inside.as_os_str().is_empty() {
        folder = path::join(dir, &inside);
    }
    folder.canonicalize().unwrap_or(folder)
}

/// Links are copied as links. What exists already is kept.
pub fn copy(from: &Path, to: &Path, home: &Home, report: &mut Report) -> Result<(), Error> {
    if !from.is_dir() {
        return Ok(());
    }
    let mut pending = vec![(from.to_path_buf(), to.to_path_buf())];
    while let Some((from, to)) = pending.pop() {
        // An agent may have put a link here since the last import.
        if to.is_symlink() || to.is_file() {
            report.leave_out(from.display(), "something that is no folder stands in its place");
            continue;
        }
        std::fs::create_dir_all(&to).map_err(cannot_use(&to))?;
        for entry in from.read_dir().map_err(cannot_use(&from))? {
            let entry = entry.map_err(cannot_use(&from))?;
            let kind = entry.file_type().map_err(cannot_use(&from))?;
            let (source, target) = (entry.path(), to.join(entry.file_name()));
            let copied = if source == home.root() {
                Err(std::io::Error::other("it is creel's own home"))
            } else if kind.is_dir() {
                pending.push((source, target));
                continue;
            } else if target.symlink_metadata().is_ok() {
                continue;
            } else if kind.is_symlink() {
                source.read_link().and_then(|link| std::os::unix::fs::symlink(link, &target))
            } else if kind.is_file() {
                copy_whole(&source, &target, &to)
            } else {
                Err(std::io::Error::other("it is no file, folder or link"))
            };
            match copied {
                Ok(()) => report.files += 1,
                Err(error) => report.leave_out(source.display(), error),
            }
        }
    }
    Ok(())
}

/// An interrupted copy must not leave half a file, which the next run would keep.
fn copy_whole(source: &Path, target: &Path, folder: &Path) -> std::io::Result<()> {
    let partial = tempfile::NamedTempFile::new_in(folder)?;
    std::fs::copy(source, partial.path())?;
    Ok(partial.persist_noclobber(target).map(drop)?)
}
