//! `creel python`. The library is always what pip makes of one list of requirements, so their versions agree.
//!
//! Only wheels are taken, so no package's code runs outside the sandbox.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use clap::Subcommand;
use creel_admin::Admin;
use creel_core::text::listed;
use creel_runtime::Error;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde_json::Value;

use super::building::{PIP, PIP_INSTALL, cannot_write, clear, folder_with_pip};
use crate::outcome::{Result, exit};
use crate::output::say;
use crate::plugin::project::run;

/// What the operator asked for, one on each line.
const REQUIREMENTS: &str = "requirements.txt";
const SITE_PACKAGES: &str = "site-packages";
const PURE_ONLY: [&str; 6] = ["--platform", "any", "--implementation", "py", "--abi", "none"];

#[derive(Subcommand)]
pub enum Packages {
    /// Add pure-Python packages from PyPI, with what they depend on.
    Add {
        /// Such as `openpyxl` or `pytest>=8`.
        #[arg(required = true, value_name = "PACKAGE")]
        requirements: Vec<String>,
    },
    /// Remove packages that were added, with what only they depend on.
    Remove {
        #[arg(required = true, value_name = "PACKAGE")]
        names: Vec<String>,
    },
    /// List the packages, with their versions.
    List,
}

pub fn packages(admin: &Admin, command: Packages) -> Result {
    let python = admin.plugins().inspect("python", false)?.filter(|python| !python.manifest.shell_commands.is_empty());
    let python = python.ok_or_else(|| Error::Failed("first run: creel plugin install python".into()))?;
    let home = &admin.config().home;
    let library = home.python_library();
    if let Packages::List = command {
        installed_in(&library).iter().for_each(say);
        return Ok(exit(true));
    }
    let lock = File::create(library.with_extension("lock")).map_err(cannot_write(&library))?;
    lock.lock().map_err(cannot_write(&library))?;
    let wanted = changed(read_requirements(&library)?, command)?;

    let new = library.with_extension("new");
    clear(&new)?;
    std::fs::create_dir_all(new.join(SITE_PACKAGES)).map_err(cannot_write(&new))?;
    let lines: String = wanted.values().map(|requirement| format!("{requirement}\n")).collect();
    std::fs::write(new.join(REQUIREMENTS), lines).map_err(cannot_write(&new))?;
    let filled = if wanted.is_empty() { Ok(()) } else { fill(&new, &folder_with_pip(home)?, &python.manifest.version) };
    let how = if library.exists() { RenameFlags::EXCHANGE } else { RenameFlags::empty() };
    let swap = || renameat_with(CWD, &new, CWD, &library, how).map_err(|error| cannot_write(&library)(error.into()));
    let swapped = filled.and_then(|()| swap());
    clear(&new)?;
    swapped?;
    say(format_args!("Python's packages: {}", listed(installed_in(&library))));
    Ok(exit(true))
}

/// By package name.
type Requirements = BTreeMap<String, String>;

fn read_requirements(library: &Path) -> Result<Requirements> {
    let file = library.join(REQUIREMENTS);
    match std::fs::read_to_string(&file) {
        Ok(text) => text.lines().map(|line| Ok((name_in(line)?, line.to_string()))).collect(),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Requirements::new()),
        Err(error) => Err(Error::Failed(format!("cannot read {}: {error}", file.display()))),
    }
}

fn changed(mut wanted: Requirements, command: Packages) -> Result<Requirements> {
    match command {
        Packages::Add { requirements } => {
            for requirement in requirements {
                wanted.insert(name_in(&requirement)?, requirement);
            }
        }
        Packages::Remove { names } => {
            for name in names {
                if wanted.remove(&name_in(&name)?).is_none() {
                    return Err(Error::Usage(format!("{name} was not added; these were: {}", listed(wanted.keys()))));
                }
            }
        }
        Packages::List => {}
    }
    Ok(wanted)
}

/// The name as PyPI compares it. A path, an address or an option is refused: pip would run code to build it.
fn name_in(requirement: &str) -> Result<String> {
    let is_plain = requirement.chars().all(|c| c.is_ascii_alphanumeric() || "._-[],<>=!~*".contains(c));
    let name = requirement.split(['[', '<', '>', '=', '!', '~']).next().unwrap_or_default().to_ascii_lowercase();
    let archives = [".zip", ".whl", ".tar", ".gz", ".tgz", ".bz2", ".tbz", ".xz", ".txz", ".tlz", ".lz", ".lzma"];
    let is_file = archives.iter().any(|end| name.ends_with(end));
    if !is_plain || is_file || !name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Err(Error::Usage(format!("{requirement:?} is not a package's name, such as openpyxl or 'pytest>=8'")));
    }
    Ok(name.replace(['_', '.'], "-"))
}

/// Installs the requirements that stand in `library`, for this version of Python. `tools` holds pip.
fn fill(library: &Path, tools: &Path, version: &str) -> Result<()> {
    let [requirements, target] = [REQUIREMENTS, SITE_PACKAGES].map(|name| library.join(name).display().to_string());
    let wheels = ["--only-binary=:all:", "--python-version", version, "-r", &requirements, "--target", &target];
    let pip = |more: &[&str]| run(tools, PIP, &[&PIP_INSTALL[..], &wheels, more].concat());
    let native = match pip(&PURE_ONLY) {
        Ok(_) => with_native_files(Path::new(&target)),
        // What would be installed on this machine tells which packages are in the way.
        Err(_) => match pip(&["--dry-run", "--report", "-"]).map(|report| with_native_wheels(&report)) {
            Ok(native) if !native.is_empty() => native,
            _ => {
                return Err(Error::Failed(
                    "nothing was changed: pip found no wheels that fit, as it says above".into(),
                ));
            }
        },
    };
    if native.is_empty() {
        return Ok(());
    }
    Err(Error::Failed(format!(
        "nothing was changed, because the sandbox cannot run the native code in: {}. For that, use the machine's own \
         Python: creel grant program python3",
        listed(native)
    )))
}

/// The packages in pip's report whose wheels are for one kind of machine.
fn with_native_wheels(report: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(report).unwrap_or_default();
    let packages = report["install"].as_array().into_iter().flatten();
    let is_native =
        |package: &&Value| !package["download_info"]["url"].as_str().unwrap_or_default().ends_with("-any.whl");
    packages.filter(is_native).filter_map(|package| Some(package["metadata"]["name"].as_str()?.to_string())).collect()
}

/// Some wheels say that they are pure, and are not.
fn with_native_files(site_packages: &Path) -> Vec<String> {
    let is_native = |line: &str| line.split(',').next().is_some_and(|file| file.ends_with(".so"));
    let has_native_file = |package: &String| {
        let record = std::fs::read_to_string(site_packages.join(format!("{package}.dist-info/RECORD")));
        record.is_ok_and(|record| record.lines().any(is_native))
    };
    distributions_in(site_packages).into_iter().filter(has_native_file).collect()
}

fn installed_in(library: &Path) -> Vec<String> {
    distributions_in(&library.join(SITE_PACKAGES)).iter().map(|package| package.replacen('-', " ", 1)).collect()
}

/// Each as `name-version`.
fn distributions_in(site_packages: &Path) -> Vec<String> {
    let entries = site_packages.read_dir().into_iter().flatten().flatten();
    let mut found: Vec<String> =
        entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".dist-info")?.into())).collect();
    found.sort();
    found
}
