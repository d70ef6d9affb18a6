//! Which files the log has, and removing the old ones.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use creel_core::Millis;

use super::log::day_of;
use super::{AuditError, AuditLog};

impl AuditLog {
    /// The log's files, by the part of their name before the first dot.
    pub(super) fn files_by_day(&self) -> Result<BTreeMap<String, Vec<PathBuf>>, AuditError> {
        let unusable = |error| AuditError(self.folder.clone(), error);
        let mut days = BTreeMap::<String, Vec<PathBuf>>::new();
        let entries = match self.folder.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(days),
            entries => entries.map_err(unusable)?,
        };
        for entry in entries {
            let entry = entry.map_err(unusable)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if let Some((day, _)) = name.split_once('.').filter(|_| name.ends_with(".jsonl")) {
                days.entry(day.into()).or_default().push(entry.path());
            }
        }
        days.values_mut().for_each(|files| files.sort());
        Ok(days)
    }

    /// Removes the files of the days that had ended by `time`. A file that is not named after a day stays.
    pub fn remove_days_before(&self, time: Millis) -> Result<(), AuditError> {
        let first_kept = day_of(time.max(0));
        let old = self.files_by_day()?.into_iter().filter(|(day, _)| is_day(day) && *day < first_kept);
        for path in old.flat_map(|(_, files)| files) {
            match std::fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(AuditError(path, error)),
                _ => {}
            }
        }
        Ok(())
    }
}

/// Whether `name` has the form `2026-01-31`.
pub(super) fn is_day(name: &str) -> bool {
    name.replace(|c: char| c.is_ascii_digit(), "0") == "0000-00-00"
}
