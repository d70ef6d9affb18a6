//! Fetches a server's package once, at install. The package manager is confined, and reaches only its registry.

use std::path::Path;
use std::sync::Arc;

use creel_core::rules::NetRule;
use creel_core::text;
use creel_grants::{PACKAGE, Permit};
use creel_programs::Attached;
use creel_sandbox::Footprint;
use creel_sandbox::programs::Command;
use serde_json::Value;

use super::definition::{Fetched, Manager, Package, packages_folder};
use super::error::{ServerError, failed, quoted};
use super::pipes::LastWords;
use crate::Access;
use crate::programs::Starter;

const MAX_MANIFEST_BYTES: u64 = 1 << 20;

pub(super) async fn fetch(
    access: &Access,
    plugin: &str,
    package: &Package,
    footprint: &Footprint,
) -> Result<Fetched, ServerError> {
    let name = format!("{plugin}.{}", uuid::Uuid::new_v4().simple());
    let folder = packages_folder(&access.setup.config.home).join(&name);
    std::fs::create_dir_all(&folder)
        .map_err(|error| failed(format_args!("cannot make {}: {error}", folder.display())))?;
    // A package's scripts must not be able to publish anything.
    let download_from = |site: &String| site.parse::<NetRule>()?.with_methods(&["GET".into(), "HEAD".into()]);
    let sites = package.sites().iter().map(download_from).collect::<Result<Vec<_>, String>>().map_err(failed)?;
    let permit = access.authority_for_programs().permit_for_fetching(plugin, &folder, &sites);
    let permit = Arc::new(permit.ok_or_else(|| failed("its package has nowhere to go"))?);
    for words in commands(package) {
        run(access, plugin, &permit, &words, footprint).await?;
    }
    let program = match package.manager {
        Manager::Npm => format!("node_modules/.bin/{}", npm_program(&folder, package)?),
        Manager::Pip => format!("bin/{}", package.program.as_ref().unwrap_or(&package.name)),
    };
    if folder.join(&program).symlink_metadata().is_err() {
        return Err(failed(format_args!("its package has no program {}", quoted(&program))));
    }
    Ok(Fetched { folder: name, program: format!("{PACKAGE}/{program}") })
}

fn commands(Package { manager, requirement, registry, .. }: &Package) -> Vec<Vec<&str>> {
    let registry = registry.as_str();
    match manager {
        Manager::Npm => vec![vec![
            "npm",
            "install",
            "--no-audit",
            "--no-fund",
            "--prefix",
            PACKAGE,
            "--registry",
            registry,
            "--",
            requirement,
        ]],
        Manager::Pip => vec![
            vec!["python3", "-m", "venv", PACKAGE],
            vec!["bin/python", "-m", "pip", "install", "--no-cache-dir", "--index-url", registry, "--", requirement],
        ],
    }
}

async fn run(
    access: &Access,
    plugin: &str,
    permit: &Arc<Permit>,
    words: &[&str],
    footprint: &Footprint,
) -> Result<(), ServerError> {
    let mut words = words.iter().map(ToString::to_string);
    let name = words.next().unwrap_or_default();
    // With these, a registry on this machine would be looked for on the compartment's own `localhost`.
    let env = ["NO_PROXY", "no_proxy"].map(|name| (name.to_string(), String::new())).into();
    let command =
        Command { program: name.clone(), args: words.collect(), cwd: Some(PACKAGE.into()), env, ..Command::default() };
    let launcher = access.launcher(Starter::Installer { name: plugin.into() }, permit.clone()).note_use();
    let footprint = footprint.clone();
    let started =
        tokio::task::spawn_blocking(move || launcher.start_attached(command, footprint)).await.map_err(failed)?;
    let Attached { stdin, stdout, stderr, program } = started?;
    drop(stdin);
    let _stdout = LastWords::of(stdout, Arc::default()).map_err(failed)?;
    let stderr = LastWords::of(stderr, Arc::default()).map_err(failed)?;
    let ended = tokio::time::timeout(permit.limits().programs.timeout(), program.wait()).await;
    let _ = tokio::task::spawn_blocking(move || drop(program)).await;
    let cause = match ended {
        Ok(status) if status.exit_code == Some(0) => return Ok(()),
        Ok(status) => status.stopped.unwrap_or_else(|| format!("{name} failed")),
        Err(_) => format!("{name} reached its time limit (grants.limits.programs.timeoutSeconds)"),
    };
    let words = quoted(&stderr.read(&access.setup.mask).await);
    Err(failed(format_args!("its package could not be fetched: {cause}; its last words were {words}")))
}

/// The program that `npx` would choose: the package's only one, or the one with the package's name.
fn npm_program(folder: &Path, package: &Package) -> Result<String, ServerError> {
    if let Some(program) = &package.program {
        return Ok(program.clone());
    }
    let file = folder.join("node_modules").join(&package.name).join("package.json");
    let is_plain = file.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_MANIFEST_BYTES);
    let manifest = if is_plain { std::fs::read(&file).unwrap_or_default() } else { Vec::new() };
    let manifest: Value = serde_json::from_slice(&manifest).unwrap_or_default();
    let own_name = package.name.rsplit('/').next().unwrap_or_default();
    let programs: Vec<&str> = match &manifest["bin"] {
        Value::String(_) => vec![own_name],
        Value::Object(programs) => programs.keys().map(String::as_str).filter(|name| !name.contains('/')).collect(),
        _ => Vec::new(),
    };
    match programs[..] {
        [only] => Ok(only.into()),
        _ if programs.contains(&own_name) => Ok(own_name.into()),
        _ => Err(failed(format_args!(
            "its package has the programs {}; name one with: npx --package {} PROGRAM",
            quoted(&text::listed(programs)),
            text::shell_word(&package.requirement)
        ))),
    }
}
