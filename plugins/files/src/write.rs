//! The tools that replace whole files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use creel_sdk::Result;

use crate::patch::{self, Change};
use crate::{about, misfit};

/// How often a change is worked out anew, when someone else changes the file between its read and its write.
pub const MAX_ATTEMPTS: u32 = 100;

/// Create or replace a file, and any folders above it.
#[creel_sdk::tool]
pub fn write(path: String, content: String) -> Result<String> {
    check_quota(content.len())?;
    replace(Path::new(&path), &content).map_err(about(&path))?;
    Ok(format!("Wrote {} bytes to {path}", content.len()))
}

/// Change several files at once; all changes apply or none. Between "*** Begin Patch" and "*** End Patch", give
/// "*** Add File: path" with +lines, "*** Delete File: path", or "*** Update File: path" (then optionally
/// "*** Move to: path") with @@ hunks of context, -removed and +added lines.
#[creel_sdk::tool]
pub fn apply_patch(input: String) -> Result<String> {
    let changes = patch::parse(&input)?;
    let mut attempts = 1;
    loop {
        let (plan, report) = plan(&changes)?;
        match plan.commit() {
            Ok(()) => return Ok(report),
            Err(Failed { can_retry: true, .. }) if attempts < MAX_ATTEMPTS => attempts += 1,
            Err(Failed { message, .. }) => return Err(message.into()),
        }
    }
}

/// Works the changes out against the files as they are now, and describes them.
fn plan(changes: &[Change<'_>]) -> Result<(Plan, String)> {
    let (mut plan, mut report) = (Plan::default(), Vec::new());
    for change in changes {
        match change {
            Change::Add { path, content } => {
                plan.create(path, content.clone())?;
                report.push(format!("A {path}"));
            }
            Change::Delete { path } => {
                plan.take(path)?;
                report.push(format!("D {path}"));
            }
            Change::Update { path, move_to, hunks } => {
                let text = plan.take(path)?;
                let updated = patch::apply(&text, hunks).map_err(|why| misfit(path, &text, why))?;
                plan.create(move_to.unwrap_or(path), updated)?;
                report.push(move_to.map_or(format!("M {path}"), |to| format!("R {path} -> {to}")));
            }
        }
    }
    // Undoing writes too, so there must be room for both.
    check_quota(plan.0.values().flat_map(|(old, new)| [old, new]).flatten().map(String::len).sum())?;
    Ok((plan, report.join("\n")))
}

struct Failed {
    message: String,
    /// Someone else's change came first, and every file is as it was.
    can_retry: bool,
}

/// What each file held, and what it is to hold. `None` is no file.
#[derive(Default)]
struct Plan(BTreeMap<PathBuf, (Option<String>, Option<String>)>);

impl Plan {
    fn content(&mut self, path: &str) -> Result<&mut Option<String>> {
        let key = std::path::absolute(path)?;
        if !self.0.contains_key(&key) {
            // Opening it lets the host remember that it was missing, and turn back an Add that comes second.
            let missing = File::open(path).is_err_and(|error| error.kind() == ErrorKind::NotFound);
            let old = if missing { None } else { Some(load(path)?) };
            self.0.insert(key.clone(), (old.clone(), old));
        }
        Ok(&mut self.0.entry(key).or_default().1)
    }

    fn take(&mut self, path: &str) -> Result<String> {
        Ok(self.content(path)?.take().ok_or(format!("{path} does not exist"))?)
    }

    fn create(&mut self, path: &str, content: String) -> Result<()> {
        match self.content(path)?.replace(content) {
            Some(_) => Err(format!("{path} already exists; update it, or delete it first").into()),
            None => Ok(()),
        }
    }

    fn commit(&self) -> std::result::Result<(), Failed> {
        let set = |path: &Path, content: &Option<String>| match content {
            Some(content) => save(path, content),
            None => fs::remove_file(path),
        };
        // Removals come last: a file that is written back would have lost its mode.
        let mut steps: Vec<_> = self.0.iter().filter(|(_, (old, new))| old != new).collect();
        steps.sort_by_key(|(_, (_, new))| new.is_none());
        for (done, (path, (_, new))) in steps.iter().enumerate() {
            if let Err(error) = set(path, new) {
                let stuck = steps[..done].iter().filter(|(path, (old, _))| set(path, old).is_err());
                let stuck: Vec<_> = stuck.map(|(path, _)| path.display().to_string()).collect();
                let outcome = if stuck.is_empty() {
                    "No file was changed".into()
                } else {
                    format!("Left changed: {}", stuck.join(", "))
                };
                let can_retry = was_overtaken(&error) && stuck.is_empty();
                return Err(Failed { message: format!("{}. {outcome}", about(path)(error)), can_retry });
            }
        }
        Ok(())
    }
}

pub fn load(path: &str) -> Result<String> {
    let bytes = fs::read(path).map_err(about(path))?;
    String::from_utf8(bytes)
        .map_err(|_| format!("{path} is not UTF-8 text, and an edit would damage it; convert it first").into())
}

/// Refuses before anything is written.
pub fn check_quota(bytes: usize) -> Result<()> {
    if bytes as u64 > creel_sdk::context().write_bytes {
        return Err(
            format!("writing {bytes} bytes would pass the limit grants.limits.writeMb; nothing was written").into()
        );
    }
    Ok(())
}

/// Opens new content for a file. The host puts it in the file's place, whole, once it is closed or synced.
fn replace(path: &Path, content: &str) -> io::Result<File> {
    let mut file = match File::create(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            File::create(path)
        }
        opened => opened,
    }?;
    file.write_all(content.as_bytes())?;
    Ok(file)
}

/// Replaces a file that the call has read. Unlike closing, syncing can report that someone else changed it since.
pub fn save(path: &Path, content: &str) -> io::Result<()> {
    replace(path, content)?.sync_all()
}

/// Whether the host turned a change back because someone else's came first.
pub fn was_overtaken(error: &io::Error) -> bool {
    error.kind() == ErrorKind::ResourceBusy
}
