//! Replaces many entries as one step, also across a kill.
//!
//! New entries are first made in full under spare names, so a full disk is met before anything changes. Then each old
//! entry is renamed aside, and the new one into its place. The plan is saved first, under a name that says how far it has
//! come. After a kill, the next creel takes back an unfinished transaction, and tidies up after a finished one.

use std::collections::HashMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use creel_core::Home;
use creel_grants::REPLACEMENT_NAME;

use super::entries::remove_entry;
use super::error::{Result, at};
use super::plan::{Finish, Plan};
use super::staging::{Replacement, Staging};
use crate::control::Control;
use crate::disk::make_private_folder;
use crate::disk::{CLUSTER_FILES, open_lock_file};
use crate::fs::lock_cluster_files;
use crate::layers::log::StoredPath;
use crate::layers::{Author, Extent, Outcome, Stamp};

/// The names of the plan: while only spare names are in use, while entries are renamed, once all have been, and once
/// only the spare names are left to remove.
const PREPARING: &str = "preparing.json";
const APPLYING: &str = "applying.json";
const APPLIED: &str = "applied.json";
const TIDYING: &str = "tidying.json";

/// The stamp of each entry that a transaction has put in place. The disk may show somebody else's edit by then.
pub(super) type Placed = HashMap<PathBuf, Stamp>;

/// The right to merge or undo in a home. One process has it at a time.
pub(super) struct Transaction {
    folder: PathBuf,
    _locks: (fs::File, Option<std::os::fd::OwnedFd>),
}

/// Whether a merge or an undo is under way, or was cut off.
pub(super) fn has_unfinished_transaction(home: &Home) -> bool {
    let folder = home.undo();
    folder.exists() && [PREPARING, APPLYING, APPLIED, TIDYING].iter().any(|name| folder.join(name).exists())
}

/// Settles a merge or an undo that a kill cut off.
pub fn recover(home: &Home) -> Result {
    if has_unfinished_transaction(home) { Transaction::begin(home).map(drop) } else { Ok(()) }
}

impl Transaction {
    /// Waits for any other transaction, and settles one that was cut off.
    pub fn begin(home: &Home) -> Result<Self> {
        let folder = home.undo();
        make_private_folder(&folder).map_err(at(&folder))?;
        let path = home.lock_file("merge");
        let lock = open_lock_file(&path).map_err(at(&path))?;
        lock.lock()?;
        let is_in_cluster = home.lock_file(CLUSTER_FILES).exists();
        let in_cluster = is_in_cluster.then(|| lock_cluster_files(home, true, &Control::unlimited())).transpose()?;
        let transaction = Self { folder, _locks: (lock, in_cluster) };
        transaction.finish_or_roll_back()?;
        Ok(transaction)
    }

    /// `replacements` are sorted by path. With an `author`, they can be undone as its changes.
    pub fn run(&self, replacements: &[Replacement], finish: Vec<Finish>, author: Option<&Author>) -> Result<Placed> {
        let undo_log = author.map(Author::undo_log).transpose()?.flatten();
        let mut keepings = Vec::new();
        let outcome = self.prepare(replacements, finish, undo_log.as_deref()).and_then(|(plan, stamps)| {
            let mut placed = Placed::new();
            for (replacement, stamp) in replacements.iter().zip(stamps) {
                placed.extend(stamp.map(|stamp| (replacement.path.clone(), stamp)));
                let Some(author) = author else { continue };
                if let Some(mut keeping) = author.keep(&replacement.path, Extent::Whole)? {
                    keeping.outcome = Outcome::NotMade;
                    keepings.push((keeping, stamp));
                }
            }
            self.save(&plan)?;
            self.advance(PREPARING, APPLYING)?;
            for step in &plan.steps {
                stop_here_in_tests()?;
                step.make()?;
            }
            self.advance(APPLYING, APPLIED)?;
            Ok(placed)
        });
        if let Err(killed) = stop_here_in_tests() {
            std::mem::forget(keepings);
            return Err(killed.into());
        }
        if outcome.is_ok() {
            for (keeping, stamp) in &mut keepings {
                keeping.outcome = Outcome::Left(*stamp);
            }
        }
        // The next start tries again, and the outcome stands either way.
        if let Err(error) = self.finish_or_roll_back() {
            tracing::warn!("a merge or undo could not be tidied up; `creel resume` tries again: {error}");
        }
        outcome
    }

    /// Returns the plan, and the stamp that it leaves at the path of each replacement.
    fn prepare(
        &self,
        replacements: &[Replacement],
        finish: Vec<Finish>,
        undo_log: Option<&Path>,
    ) -> Result<(Plan, Vec<Option<Stamp>>)> {
        let id = format!("{:016x}", fastrand::u64(..));
        let spare_names = |(number, replacement): (usize, &Replacement)| {
            ["old", "new"]
                .map(|age| StoredPath(replacement.spare_folder.join(format!("{REPLACEMENT_NAME}-{id}-{number}-{age}"))))
        };
        let spares: Vec<[StoredPath; 2]> = replacements.iter().enumerate().map(spare_names).collect();
        let note_left = |stamps: Vec<_>| {
            let paths = replacements.iter().map(|replacement| replacement.path.as_path().into());
            undo_log.map(|log| Finish::NoteLeft(log.into(), paths.zip(stamps).collect()))
        };
        let otherwise =
            note_left(replacements.iter().map(|replacement| replacement.old).collect()).into_iter().collect();
        let mut plan = Plan { spares: spares.concat(), otherwise, ..Plan::default() };
        self.save(&plan)?;

        let (mut staging, mut stamps) = (Staging::default(), Vec::new());
        for (replacement, spares) in replacements.iter().zip(spares) {
            stop_here_in_tests()?;
            stamps.push(staging.add(replacement, spares)?);
        }
        plan.finish = note_left(stamps.clone()).into_iter().chain(finish).collect();
        plan.steps = staging.into_steps();
        Ok((plan, stamps))
    }

    /// Brings whatever plan is saved to its end.
    fn finish_or_roll_back(&self) -> Result {
        if let Some(plan) = self.load(APPLIED)? {
            plan.finish.iter().try_for_each(Finish::make)?;
            self.advance(APPLIED, TIDYING)?;
        }
        if let Some(plan) = self.load(APPLYING)? {
            for step in plan.steps.iter().rev() {
                stop_here_in_tests()?;
                step.take_back()?;
            }
            self.advance(APPLYING, PREPARING)?;
        }
        if let Some(plan) = self.load(PREPARING)? {
            // This must not keep the spare names on a disk that they have filled.
            let _ = plan.otherwise.iter().try_for_each(Finish::make);
            self.advance(PREPARING, TIDYING)?;
        }
        if let Some(plan) = self.load(TIDYING)? {
            for StoredPath(spare) in &plan.spares {
                remove_entry(spare).map_err(at(spare))?;
            }
            fs::remove_file(self.folder.join(TIDYING))?;
        }
        Ok(())
    }

    fn advance(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.folder.join(from), self.folder.join(to))
    }

    fn save(&self, plan: &Plan) -> io::Result<()> {
        let unfinished = self.folder.join("plan.tmp");
        let written = fs::write(&unfinished, serde_json::to_vec(plan)?);
        written.inspect_err(|_| drop(fs::remove_file(&unfinished))).map_err(at(&unfinished))?;
        fs::rename(unfinished, self.folder.join(PREPARING))
    }

    fn load(&self, name: &str) -> io::Result<Option<Plan>> {
        let path = self.folder.join(name);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => serde_json::from_slice(&bytes?).map_err(io::Error::from).map_err(at(&path)),
        }
    }
}

#[cfg(test)]
thread_local! {
    /// How many more steps this thread takes before it acts as if it had been killed.
    pub(super) static STEPS_UNTIL_KILL: std::cell::Cell<u64> = const { std::cell::Cell::new(u64::MAX) };
    /// What somebody else does before each of this thread's steps.
    pub(super) static MEANWHILE: std::cell::RefCell<Box<dyn FnMut()>> = std::cell::RefCell::new(Box::new(|| {}));
}

/// Lets a test cut a transaction off at each of its steps, or act between them.
fn stop_here_in_tests() -> io::Result<()> {
    #[cfg(test)]
    MEANWHILE.with_borrow_mut(|act| act());
    #[cfg(test)]
    if STEPS_UNTIL_KILL.replace(STEPS_UNTIL_KILL.get().saturating_sub(1)) == 0 {
        return Err(io::Error::other("killed"));
    }
    Ok(())
}
