//! Queries. Files are read from their end, no further than the limit asks, and only a line that may match is parsed.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use creel_core::Millis;
use memchr::memmem::Finder;
use serde::Deserialize;

use super::log::day_of;
use super::record::{ENDED, STARTED};
use super::{AuditError, AuditLog, AuditQuery, AuditRecord, CallOutcome, writers};

const BLOCK_BYTES: usize = 64 << 10;

impl AuditLog {
    /// One record for each call that has ended or was cut off, oldest first.
    pub fn query(&self, query: &AuditQuery) -> Result<Vec<AuditRecord>, AuditError> {
        let (limit, mut found) = (query.limit.unwrap_or(usize::MAX), Vec::new());
        let (first, last) = (query.since.map(day_of), query.until.map(day_of));
        for (day, files) in self.files_by_day()?.into_iter().rev() {
            let room = limit - found.len();
            if room == 0 {
                break;
            }
            if first.as_ref().is_some_and(|first| day < *first) || last.as_ref().is_some_and(|last| day > *last) {
                continue;
            }
            let mut of_day = Vec::new();
            for path in &files {
                of_day.extend(self.newest_in(path, query, room).map_err(|error| AuditError(path.clone(), error))?);
            }
            if files.len() > 1 {
                of_day.sort_by_key(|record| Reverse(record.time));
            }
            found.extend(of_day.into_iter().take(room));
        }
        found.reverse();
        Ok(found)
    }

    /// Up to `limit` records of one file, newest first.
    fn newest_in(&self, path: &Path, query: &AuditQuery, limit: usize) -> io::Result<Vec<AuditRecord>> {
        let mut found = Vec::new();
        let file = match File::open(path) {
            // It has just grown too old.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(found),
            file => file?,
        };
        // A writer may come or go while the length is taken.
        let mut alive = writers::alive(&self.writers);
        let length = file.metadata()?.len();
        alive.extend(writers::alive(&self.writers));
        let mut reader = Reader::new(query, alive);
        lines_backwards(&file, length, |line| {
            found.extend(reader.record(line));
            found.len() < limit
        })?;
        Ok(found)
    }
}

/// Gives `visit` each line of the first `length` bytes, last first, until it returns false.
fn lines_backwards(file: &File, length: u64, mut visit: impl FnMut(&[u8]) -> bool) -> io::Result<()> {
    // `rest` is the end of a line whose start has not been read yet.
    let (mut unread, mut rest) = (length, Vec::new());
    while unread > 0 {
        let size = unread.min(BLOCK_BYTES.max(rest.len()) as u64);
        unread -= size;
        let mut block = vec![0; size as usize];
        file.read_exact_at(&mut block, unread)?;
        block.append(&mut rest);
        while let Some(newline) = memchr::memrchr(b'\n', &block) {
            if !visit(&block[newline + 1..]) {
                return Ok(());
            }
            block.truncate(newline);
        }
        rest = block;
    }
    visit(&rest);
    Ok(())
}

/// Turns one file's lines, last first, into the records that match a query.
struct Reader<'a> {
    query: &'a AuditQuery,
    /// What every matching line holds.
    needles: Vec<Finder<'static>>,
    record_start: Finder<'static>,
    live_writers: HashSet<String>,
    /// Calls whose end has been read, and whose start has not yet.
    ended: HashSet<Vec<u8>>,
}

/// What a start line says of its call.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Start {
    v: u32,
    time: Millis,
    agent_id: String,
    session_key: Option<String>,
    plugin: Option<String>,
    tool: String,
    arguments: String,
}

impl<'a> Reader<'a> {
    fn new(query: &'a AuditQuery, live_writers: HashSet<String>) -> Self {
        let names = [&query.session, &query.plugin, &query.tool, &query.agent].into_iter().flatten();
        let mut needles: Vec<String> = names.map(|name| serde_json::Value::from(name.as_str()).to_string()).collect();
        if query.refused {
            // Either `"refused"` or `"refusals"`.
            needles.push("\"refus".into());
        }
        let needles = needles.iter().map(|needle| Finder::new(needle).into_owned()).collect();
        Self { query, needles, record_start: Finder::new("{\"v\":"), live_writers, ended: HashSet::new() }
    }

    fn record(&mut self, line: &[u8]) -> Option<AuditRecord> {
        let (before_call, call) = split_call(line);
        let outcome = before_call.strip_suffix(b"\"").unwrap_or_default();
        let (is_start, is_only_an_end) = (outcome.ends_with(STARTED.as_bytes()), outcome.ends_with(ENDED.as_bytes()));
        if !is_only_an_end && !self.needles.iter().all(|needle| needle.find(line).is_some()) {
            return None;
        }
        match call {
            Some(call) if is_start => {
                let has_ended = self.ended.remove(call);
                if has_ended || self.is_under_way(call) {
                    return None;
                }
            }
            // With `refused`, start lines are filtered out above, so a remembered end would never be removed.
            Some(call) if !self.query.refused => {
                self.ended.insert(call.to_vec());
            }
            _ => {}
        }
        // After a full disk, half a line can stand before a whole one.
        let line = &line[self.record_start.find_iter(line).last().unwrap_or(0)..];
        if time_of(line).is_some_and(|time| !self.query.covers(time)) {
            return None;
        }
        let record =
            if is_start { cut_off(serde_json::from_slice(line).ok()?) } else { serde_json::from_slice(line).ok()? };
        self.query.matches(&record).then_some(record)
    }

    fn is_under_way(&self, call: &[u8]) -> bool {
        String::from_utf8_lossy(call).split_once('-').is_some_and(|(writer, _)| self.live_writers.contains(writer))
    }
}

fn cut_off(Start { v, time, agent_id, session_key, plugin, tool, arguments }: Start) -> AuditRecord {
    let outcome = CallOutcome::Interrupted;
    AuditRecord { v, time, agent_id, session_key, plugin, tool, arguments, outcome, ..AuditRecord::default() }
}

/// What stands before a line's last field, and that field's value, if it is `call`.
fn split_call(line: &[u8]) -> (&[u8], Option<&[u8]>) {
    if let Some(fields) = line.strip_suffix(b"\"}")
        && let Some(quote) = memchr::memrchr(b'"', fields)
        && let Some(before) = fields[..quote].strip_suffix(b",\"call\":")
    {
        return (before, Some(&fields[quote + 1..]));
    }
    (&[], None)
}

/// The time of a line that begins as creel's do.
fn time_of(line: &[u8]) -> Option<Millis> {
    let digits = line.strip_prefix(b"{\"v\":1,\"time\":")?;
    std::str::from_utf8(&digits[..memchr::memchr(b',', digits)?]).ok()?.parse().ok()
}
