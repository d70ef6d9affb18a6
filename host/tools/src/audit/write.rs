//! Appending to the log.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use creel_core::{Mask, Millis};
use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
use serde::Serialize;

use super::log::{DayFile, State};
use super::record::{ENDED, STARTED, VERSION};
use super::writers::Writer;
use super::{AuditError, AuditLog, AuditRecord, Started};

const DAY: Millis = 24 * 60 * 60 * 1000;

/// A record as it is stored.
#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    record: &'a AuditRecord,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<&'a str>,
}

/// The line that is written before a call runs.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StartLine<'a> {
    v: u32,
    time: Millis,
    agent_id: &'a str,
    session_key: &'a Option<String>,
    plugin: &'a Option<String>,
    tool: &'a str,
    arguments: &'a str,
    outcome: &'static str,
    call: &'a str,
}

impl AuditLog {
    /// Records that a call is about to run. If this fails, it must not.
    pub(crate) fn start(&self, record: &AuditRecord, mask: &Mask) -> Result<Started, AuditError> {
        let mut state = self.state.lock();
        let time = creel_core::now();
        let mut start = || {
            let file = self.file_for(&mut state, time)?;
            state.catch_up(&file, time)?;
            let call = state.next_call(self)?;
            let AuditRecord { agent_id, session_key, plugin, tool, arguments, .. } = record;
            let (v, outcome) = (VERSION, STARTED);
            let line = StartLine { v, time, agent_id, session_key, plugin, tool, arguments, outcome, call: &call };
            (&file.file).write_all(&self.unless_deleted(record, encode(&line, mask)?))?;
            Ok(Started { call, time, file })
        };
        start().map_err(|error| AuditError(self.path(time), error))
    }

    /// Records how a call ended. `started` is `None` for one that was not run.
    pub(crate) fn finish(
        &self,
        started: Option<Started>,
        record: &mut AuditRecord,
        mask: &Mask,
    ) -> Result<(), AuditError> {
        let mut state = self.state.lock();
        let time = creel_core::now();
        record.v = VERSION;
        record.time = time;
        let finish = || {
            let line = encode(&Line { record, call: started.as_ref().map(|started| started.call.as_str()) }, mask)?;
            let line = self.unless_deleted(record, line);
            let Some(started) = started else { return (&self.file_for(&mut state, time)?.file).write_all(&line) };
            // If the call began in this millisecond, its file is reused without another check for a moved log.
            let known = (started.time == time).then(|| started.file.clone());
            state.unwritten.push_back((started, line));
            let file = match known {
                Some(file) => file,
                None => self.file_for(&mut state, time)?,
            };
            state.catch_up(&file, time)
        };
        finish().map_err(|error| AuditError(self.path(time), error))
    }

    /// The file that has the day's name now. It is opened anew if it has been moved or removed.
    fn file_for(&self, state: &mut State, time: Millis) -> io::Result<Arc<DayFile>> {
        if let Some(open) = &state.today
            && open.day == time / DAY
            && identity_of(&open.path) == Some(open.identity)
        {
            return Ok(open.clone());
        }
        std::fs::create_dir_all(&self.folder)?;
        let path = self.path(time);
        let file = OpenOptions::new().append(true).create(true).open(&path)?;
        let about = file.metadata()?;
        let opened = DayFile { day: time / DAY, path, identity: (about.dev(), about.ino()), file };
        Ok(state.today.insert(Arc::new(opened)).clone())
    }
}

/// The device and inode at `path`. Asking for the times too, as `stat` does, makes Linux record finer ones at the next
/// write, which slows that write.
fn identity_of(path: &Path) -> Option<(u64, u64)> {
    let about = statx(CWD, path, AtFlags::empty(), StatxFlags::INO).ok()?;
    Some((makedev(about.stx_dev_major, about.stx_dev_minor), about.stx_ino))
}

impl State {
    fn next_call(&mut self, log: &AuditLog) -> io::Result<String> {
        let writer = match &self.writer {
            Some(writer) => writer,
            None => self.writer.insert(Writer::register(&log.writers)?),
        };
        self.calls += 1;
        Ok(format!("{}-{}", writer.id, self.calls))
    }

    fn catch_up(&mut self, today: &DayFile, time: Millis) -> io::Result<()> {
        while let Some((started, line)) = self.unwritten.front() {
            (&today.file).write_all(line)?;
            if started.file.identity != today.identity {
                // A reader pairs lines within one file. Without this one, the call would also show as interrupted.
                let ended = serde_json::json!({ "v": VERSION, "time": time, "outcome": ENDED, "call": started.call });
                let _ = (&started.file.file).write_all(format!("{ended}\n").as_bytes());
            }
            self.unwritten.pop_front();
        }
        Ok(())
    }
}

fn encode(line: &impl Serialize, mask: &Mask) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(512);
    serde_json::to_writer(&mut bytes, line)?;
    // Masking the line as a whole could break it: a short secret may also be a part of a time, a key or an id.
    if matches!(mask.bytes(&bytes), std::borrow::Cow::Owned(_)) {
        let mut fields: serde_json::Map<_, _> = serde_json::from_slice(&bytes)?;
        for (name, value) in &mut fields {
            if !matches!(name.as_str(), "outcome" | "call") {
                mask_text(value, mask);
            }
        }
        bytes = serde_json::to_vec(&fields)?;
    }
    bytes.push(b'\n');
    Ok(bytes)
}

fn mask_text(value: &mut serde_json::Value, mask: &Mask) {
    match value {
        serde_json::Value::String(text) => mask.string(text),
        serde_json::Value::Array(items) => items.iter_mut().for_each(|item| mask_text(item, mask)),
        serde_json::Value::Object(fields) => fields.values_mut().for_each(|field| mask_text(field, mask)),
        _ => {}
    }
}
