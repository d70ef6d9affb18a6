//! Reads a config from the disk, together with all that it includes.

use std::path::{Path, PathBuf};

use super::config::{Name, ParseError, Setting, parse};
use super::config_path::resolve;
use super::guarded::Guarded;
use crate::Disk;

/// Includes can form a circle, so these limit a config and its includes together.
const MAX_CONFIGS: usize = 1000;
const MAX_BYTES: usize = 4 << 20;
const MAX_SETTINGS: usize = 200_000;

pub(super) struct ConfigFile {
    pub path: PathBuf,
    pub settings: Vec<Setting>,
}

/// Why creel cannot tell what a config names.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Unknown {
    /// Git does not obey it either, until the owner has repaired it.
    Malformed,
    /// It cannot be opened, or is past creel's limits. Git may obey it all the same.
    Unreadable,
}

/// The config at `path`, which holds `content`, and then all that it includes.
pub(super) fn with_includes(path: PathBuf, content: &[u8], disk: Disk) -> Result<Vec<ConfigFile>, Unknown> {
    let top = ConfigFile { path, settings: settings_in(content)? };
    let (mut total_bytes, mut total_settings) = (content.len(), top.settings.len());
    let (mut configs, mut next) = (vec![top], 0);
    while let Some(config) = configs.get(next) {
        let folder = config.path.parent().unwrap_or(&config.path).to_owned();
        for path in includes(&config.settings).iter().map(|written| resolve(&folder, written)) {
            let content = read_judged_part(&path, Guarded::Config, disk)?;
            let settings = settings_in(&content)?;
            total_bytes += content.len();
            total_settings += settings.len();
            if configs.len() >= MAX_CONFIGS || total_bytes > MAX_BYTES || total_settings > MAX_SETTINGS {
                return Err(Unknown::Unreadable);
            }
            configs.push(ConfigFile { path, settings });
        }
        next += 1;
    }
    Ok(configs)
}

/// The files that `settings` include, as they are written.
pub(super) fn includes(settings: &[Setting]) -> Vec<PathBuf> {
    let is_include = |Name { section, key, .. }: Name<'_>| matches!(section, "include" | "includeif") && key == "path";
    settings.iter().filter(|setting| is_include(setting.split_name())).flat_map(Setting::paths).collect()
}

/// A missing file, or anything but a regular one, reads as empty.
pub(super) fn read_judged_part(file: &Path, kind: Guarded, disk: Disk) -> Result<Vec<u8>, Unknown> {
    (disk.start_of)(file, kind.judged_bytes()).ok_or(Unknown::Unreadable)
}

fn settings_in(content: &[u8]) -> Result<Vec<Setting>, Unknown> {
    if content.len() >= Guarded::Config.judged_bytes() {
        return Err(Unknown::Unreadable);
    }
    parse(content).map_err(|error| match error {
        ParseError::Malformed(_) => Unknown::Malformed,
        ParseError::Nul | ParseError::TooLarge => Unknown::Unreadable,
    })
}
