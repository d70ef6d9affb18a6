//! The record of what a call did.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use creel_core::text;
use creel_grants::Refusal;
use parking_lot::Mutex;
use serde::Serialize;
use url::{Position, Url};

/// A guest can touch paths without end, and the record of one call must not grow with it.
const MAX_RECORDED: usize = 200;
const MAX_REQUESTS_WITH_ORIGINS: usize = 2 * MAX_RECORDED;
const MAX_WRITES_WITH_FOLDERS: usize = 2 * MAX_RECORDED;
/// One call can take over the records of many background programs.
const MAX_WRITES_ABSORBED: usize = 50 * MAX_WRITES_WITH_FOLDERS;
const MAX_ADDRESS_BYTES: usize = 400;

/// What a call touched and was refused.
#[derive(Debug, Default, Serialize)]
pub struct Effects {
    pub read: BTreeSet<String>,
    pub written: BTreeSet<String>,
    pub requests: BTreeSet<String>,
    /// The command lines of the native programs that it started.
    pub programs: BTreeSet<String>,
    pub refusals: Vec<Refusal>,
    /// Refused looks at a path. Programs probe a lot, so these matter only if the call then fails.
    pub probes: Vec<Refusal>,
    /// What the caller should know, such as a limit that was hit.
    pub notes: BTreeSet<String>,
    /// How many entries did not fit in the lists above.
    pub dropped: u64,
}

/// The running record of a call's [`Effects`]. It outlives a call that is cancelled.
#[derive(Debug, Clone, Default)]
pub struct Footprint(Arc<Mutex<Effects>>);

impl Footprint {
    pub fn take(&self) -> Effects {
        std::mem::take(&mut self.0.lock())
    }

    pub fn add(&self, list: fn(&mut Effects) -> &mut BTreeSet<String>, entry: impl FnOnce() -> String) {
        let mut effects = self.0.lock();
        if list(&mut effects).len() < MAX_RECORDED {
            list(&mut effects).insert(entry());
        } else {
            effects.dropped += 1;
        }
    }

    /// Once the list is full it records only the file's folder, and later only its `mount`, so that a flood of writes cannot hide one
    /// elsewhere.
    pub(crate) fn add_written(&self, file: &Path, mount: &Path) {
        let effects = &mut *self.0.lock();
        let entry = match effects.written.len() {
            ..MAX_RECORDED => file.into(),
            MAX_RECORDED..MAX_WRITES_WITH_FOLDERS => file.with_file_name("…"),
            _ => mount.join("…"),
        };
        effects.dropped += u64::from(entry != file);
        effects.written.insert(entry.to_string_lossy().into_owned());
    }

    /// Once the list is full, each new method and origin still gets an entry, so that many downloads cannot hide an upload.
    /// Returns the entry, if it is a new one.
    pub fn add_request(&self, method: &str, url: &Url) -> Option<String> {
        let effects = &mut *self.0.lock();
        let entry = if effects.requests.len() < MAX_RECORDED {
            text::shorten(&format!("{method} {}", &url[..Position::AfterPath]), MAX_ADDRESS_BYTES).into_owned()
        } else {
            effects.dropped += 1;
            format!("{method} {}/…", url.origin().ascii_serialization())
        };
        (effects.requests.len() < MAX_REQUESTS_WITH_ORIGINS && effects.requests.insert(entry.clone())).then_some(entry)
    }

    /// For a request that was refused as its address was looked up, and so never sent.
    pub(crate) fn retract_request(&self, entry: Option<String>) {
        if let Some(entry) = entry {
            self.0.lock().requests.remove(&entry);
        }
    }

    /// Whether the call has read a file, sent a request or run a program.
    pub fn has_taken_anything_in(&self) -> bool {
        let Effects { read, requests, programs, .. } = &*self.0.lock();
        [read, requests, programs].iter().any(|list| !list.is_empty())
    }

    /// The host paths that the call has read. `None` if the record may be incomplete.
    pub fn all_read(&self) -> Option<BTreeSet<String>> {
        let read = &self.0.lock().read;
        (read.len() < MAX_RECORDED).then(|| read.clone())
    }

    pub fn has_refused(&self, refusal: &Refusal) -> bool {
        self.0.lock().refusals.contains(refusal)
    }

    /// Adds what was recorded elsewhere.
    pub fn absorb(&self, effects: Effects) {
        let Effects { read, written, requests, programs, refusals, probes, notes, dropped } = effects;
        let add_all = |list: fn(&mut Effects) -> &mut BTreeSet<String>, entries: BTreeSet<String>| {
            for entry in entries {
                self.add(list, || entry);
            }
        };
        add_all(|effects| &mut effects.read, read);
        add_all(|effects| &mut effects.programs, programs);
        add_all(|effects| &mut effects.notes, notes);
        for refusal in refusals {
            self.refused(refusal, false);
        }
        for probe in probes {
            self.refused(probe, true);
        }
        let effects = &mut *self.0.lock();
        effects.dropped += dropped;
        for (list, entries, most) in [
            (&mut effects.requests, requests, MAX_REQUESTS_WITH_ORIGINS),
            (&mut effects.written, written, MAX_WRITES_ABSORBED),
        ] {
            let room = most.saturating_sub(list.len());
            effects.dropped += entries.len().saturating_sub(room) as u64;
            list.extend(entries.into_iter().take(room));
        }
    }

    /// Forgets the probes that had nothing to do with a failure. `result` is the failure's text.
    pub fn drop_harmless_probes(&self, result: &str, arguments: &str) {
        let probes = &mut self.0.lock().probes;
        *probes = crate::probes::that_mattered(std::mem::take(probes), result, arguments);
    }

    /// The first of the refusals that the call's result will explain.
    pub fn shown_refusals(&self, has_failed: bool, most: usize) -> Vec<Refusal> {
        let effects = self.0.lock();
        let shown = if has_failed && effects.refusals.is_empty() { &effects.probes } else { &effects.refusals };
        shown.iter().take(most).cloned().collect()
    }

    pub fn note(&self, note: impl Into<String>) {
        self.add(|effects| &mut effects.notes, || note.into());
    }

    /// Takes back a note that is no longer true.
    pub fn retract(&self, note: impl FnOnce() -> String) {
        let notes = &mut self.0.lock().notes;
        if !notes.is_empty() {
            notes.remove(&note());
        }
    }

    pub fn refused(&self, refusal: Refusal, is_probe: bool) {
        let effects = &mut *self.0.lock();
        let list = if is_probe { &mut effects.probes } else { &mut effects.refusals };
        if list.len() >= MAX_RECORDED {
            effects.dropped += 1;
        } else if !list.contains(&refusal) {
            list.push(refusal);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_writes_do_not_hide_one_in_another_folder_or_mount() {
        let (programs, call) = (Footprint::default(), Footprint::default());
        let write = |file: &str, mount: &str| programs.add_written(Path::new(file), Path::new(mount));
        (0..3 * MAX_RECORDED).for_each(|number| write(&format!("/home/cache/{number}"), "/home"));
        write("/ws/src/main.rs", "/ws");
        (0..3 * MAX_RECORDED).for_each(|number| write(&format!("/home/{number}/a"), "/home"));
        write("/site/posts/a.md", "/site");
        call.absorb(programs.take());
        let written = call.take().written;
        assert!(written.contains("/ws/src/…") && written.contains("/site/…"));
        assert_eq!(written.len(), MAX_WRITES_WITH_FOLDERS + 2);
    }

    #[test]
    fn many_downloads_do_not_hide_an_upload() {
        let (programs, call) = (Footprint::default(), Footprint::default());
        for number in 0..3 * MAX_RECORDED {
            programs.add_request("GET", &format!("https://a.test/{number}").parse().unwrap());
        }
        programs.add_request("POST", &"https://b.test/push".parse().unwrap());
        call.absorb(programs.take());
        let Effects { requests, dropped, .. } = call.take();
        assert_eq!((requests.len(), dropped), (MAX_RECORDED + 2, 2 * MAX_RECORDED as u64 + 1));
        assert!(requests.contains("POST https://b.test/…"));
    }
}
