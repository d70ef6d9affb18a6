//! Takes a deleted session's text out of the log. That it made each call, and when and with what outcome, stays.
//!
//! A line is overwritten where it stands, by one of the same length, so no other process has to stop appending. A call
//! that is still under way is written without its text, because its process finds the session's mark.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use creel_core::Millis;
use memchr::memmem;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::files::is_day;
use super::log::day_of;
use super::{AuditError, AuditLog, AuditRecord, CallPlace};

const KEPT_FIELDS: [&str; 11] =
    ["v", "time", "agentId", "sessionKey", "plugin", "tool", "arguments", "outcome", "micros", "place", "call"];
const ERASED_ARGUMENTS: &str = "(deleted)";
/// A process notices within a second that a session has gone, unless it is suspended.
const MARKS_LAST: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Other sessions may have had its key before and after it.
pub struct DeletedSession {
    pub id: String,
    pub key: String,
    /// The time in which the key was this session's.
    pub span: std::ops::Range<Millis>,
}

/// What a line says of whose call it is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Owner {
    time: Millis,
    session_key: Option<String>,
    place: Option<CallPlace>,
    call: Option<String>,
}

struct Replacement {
    offset: u64,
    bytes: Vec<u8>,
    call: Option<String>,
}

impl AuditLog {
    /// Marks come first: a line that is written without regard to them is then in its file before that is read.
    pub fn erase(&self, sessions: &[DeletedSession]) -> Result<(), AuditError> {
        self.mark(sessions).map_err(|error| AuditError(self.deleted.clone(), error))?;
        let Some(first_day) = sessions.iter().map(|session| session.span.start).min().map(day_of) else {
            return Ok(());
        };
        let by_key = sessions.iter().map(|session| (session.key.as_str(), session)).collect();
        let days = self.files_by_day()?.into_iter().filter(|(day, _)| !is_day(day) || *day >= first_day);
        for path in days.flat_map(|(_, files)| files) {
            match erase_in(&path, &by_key) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(AuditError(path, error)),
                _ => {}
            }
        }
        Ok(())
    }

    /// The `line` of `record`, without its text if its session has been deleted.
    pub(super) fn unless_deleted(&self, record: &AuditRecord, line: Vec<u8>) -> Vec<u8> {
        if !record.session_id.as_ref().is_some_and(|id| self.deleted.join(id).exists()) {
            return line;
        }
        [without_text(line.trim_ascii_end()), vec![b'\n']].concat()
    }

    fn mark(&self, sessions: &[DeletedSession]) -> io::Result<()> {
        std::fs::create_dir_all(&self.deleted)?;
        for mark in self.deleted.read_dir()?.flatten() {
            let made = mark.metadata().and_then(|about| about.modified());
            if made.is_ok_and(|made| made.elapsed().is_ok_and(|age| age > MARKS_LAST)) {
                let _ = std::fs::remove_file(mark.path());
            }
        }
        sessions.iter().try_for_each(|session| File::create(self.deleted.join(&session.id)).map(drop))
    }
}

fn erase_in(path: &Path, by_key: &HashMap<&str, &DeletedSession>) -> io::Result<()> {
    let replacements = replacements_in(File::open(path)?, by_key)?;
    if replacements.is_empty() {
        return Ok(());
    }
    let file = File::options().write(true).open(path)?;
    for Replacement { offset, bytes, .. } in replacements {
        file.write_all_at(&bytes, offset)?;
    }
    file.sync_data()
}

fn replacements_in(file: File, by_key: &HashMap<&str, &DeletedSession>) -> io::Result<Vec<Replacement>> {
    let (mut replacements, mut others_calls, mut line_offset) = (Vec::new(), HashSet::new(), 0);
    for line in BufReader::new(file).split(b'\n') {
        let line = line?;
        for (start, record) in records_of(&line) {
            let owner = serde_json::from_slice(record).ok().or_else(|| owner_of_half(record));
            let Some(Owner { time, session_key: Some(key), place, call }) = owner else { continue };
            let Some(session) = by_key.get(key.as_str()) else { continue };
            if place.map_or(session.span.contains(&time), |place| place.session_id == session.id) {
                replacements.push(Replacement {
                    offset: line_offset + start as u64,
                    bytes: without_text(record),
                    call,
                });
            } else {
                others_calls.extend(call);
            }
        }
        line_offset += line.len() as u64 + 1;
    }
    // Only a call's last line has its place, which tells for certain whose it is.
    replacements.retain(|replacement| replacement.call.as_ref().is_none_or(|call| !others_calls.contains(call)));
    Ok(replacements)
}

/// Each record with its offset. After a full disk, half of one can stand before a whole one.
fn records_of(line: &[u8]) -> Vec<(usize, &[u8])> {
    let starts: Vec<usize> = memmem::find_iter(line, b"{\"v\":").chain([line.len()]).collect();
    starts.iter().zip(&starts[1..]).map(|(start, end)| (*start, &line[*start..*end])).collect()
}

/// All of a record's text comes after `plugin`.
fn owner_of_half(half: &[u8]) -> Option<Owner> {
    serde_json::from_slice(&[&half[..memmem::find(half, b",\"plugin\":")?], b"}"].concat()).ok()
}

/// As many bytes as `record` has. Spaces fill its start, since a reader looks for the call's id at the very end.
fn without_text(record: &[u8]) -> Vec<u8> {
    let mut erased = Vec::new();
    if let Ok(mut fields) = serde_json::from_slice::<Map<String, Value>>(record) {
        fields.retain(|name, _| KEPT_FIELDS.contains(&name.as_str()));
        let with_arguments = |arguments: &str| {
            fields.insert("arguments".into(), arguments.into());
            serde_json::to_vec(&fields).ok().filter(|shorter| shorter.len() <= record.len())
        };
        erased = [ERASED_ARGUMENTS, ""].into_iter().find_map(with_arguments).unwrap_or_default();
    }
    [vec![b' '; record.len() - erased.len()], erased].concat()
}
