//! Changes to several files, which are all made or all taken back.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use creel_sdk::Result;

use crate::about;
use crate::write::{save, was_overtaken};

/// A file's bytes, on their way from one name to another.
#[derive(Clone)]
pub struct Content {
    pub bytes: Rc<Vec<u8>>,
    /// The file that they were read from, whose mode they keep. `None` for a new file.
    pub origin: Option<PathBuf>,
}

/// What a path held, and what it is to hold. `None` is no file.
struct Entry {
    old: Option<Rc<Vec<u8>>>,
    new: Option<Content>,
}

#[derive(Default)]
pub struct Plan(BTreeMap<PathBuf, Entry>);

pub struct Failed {
    pub message: String,
    /// Someone else's change came first, and every file is as it was.
    pub can_retry: bool,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Set {
        path: &'a Path,
        old: Option<&'a [u8]>,
        new: Option<&'a [u8]>,
    },
    /// `to` is free. `bytes` are those of `from`.
    Move {
        from: &'a Path,
        to: &'a Path,
        bytes: &'a [u8],
    },
}

impl Plan {
    fn content(&mut self, path: &str) -> Result<&mut Option<Content>> {
        use std::collections::btree_map::Entry::{Occupied, Vacant};

        let entry = match self.0.entry(std::path::absolute(path)?) {
            Occupied(known) => known.into_mut(),
            Vacant(unknown) => {
                // Opening it lets the host remember that it was missing, and turn back an Add that comes second.
                let is_missing = File::open(path).is_err_and(|error| error.kind() == ErrorKind::NotFound);
                let old = if is_missing { None } else { Some(Rc::new(fs::read(path).map_err(about(path))?)) };
                let new = old.clone().map(|bytes| Content { bytes, origin: Some(unknown.key().clone()) });
                unknown.insert(Entry { old, new })
            }
        };
        Ok(&mut entry.new)
    }

    pub fn take(&mut self, path: &str) -> Result<Content> {
        Ok(self.content(path)?.take().ok_or(format!("{path} does not exist"))?)
    }

    pub fn create(&mut self, path: &str, content: Content) -> Result<()> {
        match self.content(path)?.replace(content) {
            Some(_) => Err(format!("{path} already exists; update it, or delete it first").into()),
            None => Ok(()),
        }
    }

    /// The most that it writes, if it must be taken back too.
    pub fn bytes_to_write(&self) -> usize {
        let bytes = |step: &Step<'_>| match step {
            Step::Set { old, new, .. } => [old, new].into_iter().flatten().map(|bytes| bytes.len()).sum(),
            Step::Move { .. } => 0,
        };
        self.steps().iter().map(bytes).sum()
    }

    /// WASI cannot set a mode, so a file keeps its own only if it is changed where it is, and then renamed.
    fn steps(&self) -> Vec<Step<'_>> {
        let mut now: BTreeMap<&Path, Option<&[u8]>> =
            self.0.iter().map(|(path, entry)| (path.as_path(), entry.old.as_ref().map(|bytes| &bytes[..]))).collect();
        let mut moves: Vec<(&Path, &Path, &[u8])> = Vec::new();
        for (to, entry) in &self.0 {
            if let Some(Content { bytes, origin: Some(from) }) = &entry.new
                && from != to
                && !from.is_symlink()
            {
                moves.push((from, to, bytes));
            }
        }
        let mut steps = Vec::new();
        // A move waits for the one that frees its name. Files that swap names are written instead.
        while let Some(ready) = moves.iter().position(|(_, to, _)| moves.iter().all(|(from, ..)| from != to)) {
            let (from, to, bytes) = moves.remove(ready);
            steps.push(Step::Set { path: from, old: now.insert(from, None).flatten(), new: Some(bytes) });
            steps.push(Step::Set { path: to, old: now.insert(to, Some(bytes)).flatten(), new: None });
            steps.push(Step::Move { from, to, bytes });
        }
        let mut rest = Vec::from_iter(self.0.iter().zip(now).map(|((_, entry), (path, old))| Step::Set {
            path,
            old,
            new: entry.new.as_ref().map(|content| &content.bytes[..]),
        }));
        // Removals come last: a file that is written back would have lost its mode.
        rest.sort_by_key(|step| matches!(step, Step::Set { new: None, .. }));
        steps.extend(rest);
        steps.retain(|step| !matches!(step, Step::Set { old, new, .. } if old == new));
        steps
    }

    pub fn commit(&self) -> Result<(), Failed> {
        let steps = self.steps();
        for (done, step) in steps.iter().enumerate() {
            let Err(error) = step.make() else { continue };
            let stuck = steps[..done].iter().rev().filter(|step| step.reversed().make().is_err());
            let stuck: Vec<_> = stuck.map(|step| step.path().display().to_string()).collect();
            let outcome = if stuck.is_empty() {
                "No file was changed".into()
            } else {
                format!("Left changed: {}", stuck.join(", "))
            };
            let can_retry = was_overtaken(&error) && stuck.is_empty();
            return Err(Failed { message: format!("{}. {outcome}", about(step.path())(error)), can_retry });
        }
        Ok(())
    }
}

impl<'a> Step<'a> {
    fn path(self) -> &'a Path {
        let (Self::Set { path, .. } | Self::Move { to: path, .. }) = self;
        path
    }

    fn reversed(self) -> Self {
        match self {
            Self::Set { path, old, new } => Self::Set { path, old: new, new: old },
            Self::Move { from, to, bytes } => Self::Move { from: to, to: from, bytes },
        }
    }

    fn make(self) -> io::Result<()> {
        match self {
            Self::Set { path, new: Some(bytes), .. } => save(path, bytes),
            Self::Set { path, new: None, .. } => fs::remove_file(path),
            Self::Move { from, to, bytes } => {
                if let Some(folder) = to.parent().filter(|folder| !folder.exists()) {
                    fs::create_dir_all(folder)?;
                }
                match fs::rename(from, to) {
                    Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                        save(to, bytes)?;
                        fs::remove_file(from).inspect_err(|_| drop(fs::remove_file(to)))
                    }
                    renamed => renamed,
                }
            }
        }
    }
}
