//! The state of a shell. A subshell is a copy of it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

use super::variables::Variables;
use crate::programs::Programs;
use crate::syntax::tree::List;
use crate::system::error::{Bytes, Result, halt};
use crate::system::files;
use crate::system::stream::{Origin, Sink, Source, Stream};
use crate::system::tasks::Task;

/// This guards the stack. A function's call takes one level, and so does each compound command.
const MAX_DEPTH: usize = 400;
/// `$$`. A job's `$!` counts up from it.
pub const PROCESS_ID: usize = 1000;

/// An array's elements, each with its key if it was given one.
pub type Elements = Vec<(Option<Bytes>, Bytes)>;

/// What all the shells of one call share.
pub struct Script {
    /// Commands run within expansions, and within other commands, through these two.
    pub run_list: for<'a> fn(&'a mut Shell, &'a List) -> Task<'a, Result<i32>>,
    pub run_words: for<'a> fn(&'a mut Shell, Vec<Bytes>) -> Task<'a, Result<i32>>,
    /// The names of the built-in commands.
    pub commands: fn() -> Vec<&'static str>,
    pub programs: Programs,
    pub job_count: Cell<usize>,
    /// WASI has no modes. Remembering them for one call lets `chmod +x run && [ -x run ]` work.
    pub modes: RefCell<BTreeMap<PathBuf, u32>>,
    /// For the model, after the output.
    pub notes: RefCell<BTreeSet<String>>,
}

#[derive(Default)]
pub struct Job {
    pub id: usize,
    pub status: Cell<Option<i32>>,
}

#[derive(Clone)]
pub struct Shell {
    pub script: Rc<Script>,
    pub variables: Variables,
    pub functions: BTreeMap<String, Rc<List>>,
    pub exported_functions: BTreeSet<String>,
    pub folder: PathBuf,
    pub pushed_folders: Vec<PathBuf>,
    pub streams: BTreeMap<u32, Stream>,
    /// Those of `set -o` and of `shopt` that are on.
    pub options: BTreeSet<&'static str>,
    pub traps: BTreeMap<String, Bytes>,
    /// `$0`.
    pub name: Bytes,
    pub arguments: Vec<Bytes>,
    pub status: i32,
    /// When `SECONDS` was set, and to what.
    pub clock: (Instant, u64),
    pub jobs: Vec<Rc<Job>>,
    /// Those of the shells above. A subshell can list and end them, but not wait for them.
    pub outer_jobs: Vec<Rc<Job>>,
    /// Whether the script came as with `bash -c`. Bash then gives another exit code for an unset variable.
    pub is_given_by_flag: bool,
    pub at: Position,
    pub current: CurrentCommand,
}

/// Where in the script a shell is.
#[derive(Clone, Default)]
pub struct Position {
    pub line: usize,
    pub depth: usize,
    pub loops: u32,
    /// Above zero where `set -e` does not apply.
    pub conditions: u32,
    pub functions: Vec<Bytes>,
    pub sources: Vec<Bytes>,
    pub pipe_statuses: Vec<i32>,
    pub last_job: Option<usize>,
    /// The value of `OPTIND` that `getopts` left, and its place inside that argument.
    pub option: (usize, usize),
}

/// What expanding a command's words leaves for running it.
#[derive(Clone, Default)]
pub struct CurrentCommand {
    /// That of the last `$(…)`.
    pub substitution_status: Option<i32>,
    /// The values in `declare name=(…)`, whose argument is only `name=`.
    pub arrays: BTreeMap<String, Elements>,
    /// The descriptors behind `<(…)` and `>(…)`, with the job that reads the latter.
    pub processes: Vec<(u32, Option<Rc<Job>>)>,
}

impl Shell {
    pub fn new(script: Rc<Script>, variables: Variables, folder: PathBuf, streams: BTreeMap<u32, Stream>) -> Self {
        let mut shell = Self {
            script,
            variables,
            functions: BTreeMap::new(),
            exported_functions: BTreeSet::new(),
            folder,
            pushed_folders: Vec::new(),
            streams,
            options: BTreeSet::new(),
            traps: BTreeMap::new(),
            name: b"bash".into(),
            arguments: Vec::new(),
            status: 0,
            clock: (Instant::now(), 0),
            jobs: Vec::new(),
            outer_jobs: Vec::new(),
            is_given_by_flag: true,
            at: Position::default(),
            current: CurrentCommand::default(),
        };
        let _ = shell.variables.export("PWD", shell.folder.to_string_lossy().as_bytes());
        for (name, value) in [("IFS", " \t\n"), ("OPTIND", "1"), ("BASH_VERSION", "5.2.0"), ("OSTYPE", "wasi")] {
            let _ = shell.variables.set(name, value);
        }
        shell
    }

    pub fn is_on(&self, option: &str) -> bool {
        self.options.contains(option)
    }

    pub fn descend(&mut self) -> Result {
        self.at.depth += 1;
        if self.at.depth > MAX_DEPTH {
            return Err(halt(format!("functions and commands nest deeper than the limit of {MAX_DEPTH}")));
        }
        Ok(())
    }

    /// An empty name, as from an unset variable, names no file. Joined, it would name the current folder.
    pub fn path(&self, name: &str) -> PathBuf {
        let mut path = files::normalize(&self.folder.join(name));
        if name.is_empty() {
            path.clear();
        } else if name.ends_with('/') || name.ends_with("/.") {
            path.push("");
        }
        path
    }

    /// Looks in the folders that the script has put on `PATH`, such as a venv's. A look in the others would be refused.
    pub fn file_on_path(&self, name: &str) -> Option<PathBuf> {
        let folders = str::from_utf8(self.variables.text("PATH")?).ok()?.split(':');
        let is_own = |folder: &&str| !self.script.programs.search_path.split(':').any(|usual| usual == *folder);
        let mut paths = folders.filter(is_own).map(|folder| self.folder.join(folder).join(name));
        paths.find(|path| !files::is_system(path) && path.symlink_metadata().is_ok_and(|found| !found.is_dir()))
    }

    pub fn source(&self, descriptor: u32) -> Result<Rc<Source>> {
        match self.streams.get(&descriptor) {
            Some(Stream::In(source)) => Ok(source.clone()),
            _ => Err(format!("{descriptor}: Bad file descriptor").into()),
        }
    }

    pub fn sink(&self, descriptor: u32) -> Result<Rc<Sink>> {
        match self.streams.get(&descriptor) {
            Some(Stream::Out(sink)) => Ok(sink.clone()),
            _ => Err(format!("{descriptor}: Bad file descriptor").into()),
        }
    }

    pub fn close_input(&mut self) {
        self.streams.insert(0, Stream::In(Source::new(Origin::Nothing)));
    }

    pub fn open(&self, name: &str) -> Result<Rc<Source>> {
        descriptor_of(name).map_or_else(|| files::open(&self.path(name)), |descriptor| self.source(descriptor))
    }

    pub fn create(&self, name: &str, appends: bool) -> Result<Rc<Sink>> {
        descriptor_of(name).map_or_else(|| files::create(&self.path(name), appends), |descriptor| self.sink(descriptor))
    }

    /// Whether `name` is a device or a descriptor, which no folder holds.
    pub fn is_special(&self, name: &str) -> bool {
        files::is_device(Path::new(name))
            || descriptor_of(name).is_some_and(|number| self.streams.contains_key(&number))
    }

    pub fn warn(&self, message: impl Display) {
        if let Ok(stderr) = self.sink(2) {
            let _ = stderr.write(format!("{message}\n").as_bytes());
        }
    }

    pub fn note(&self, note: impl Display) {
        self.script.notes.borrow_mut().insert(format!("[{note}]"));
    }

    /// The mode that the file is shown with.
    pub fn mode(&self, path: &Path, found: &Metadata) -> u32 {
        let is_script = path.extension().is_some_and(|extension| extension == "sh");
        match self.script.modes.borrow().get(path) {
            _ if found.is_symlink() => 0o777,
            Some(mode) => *mode,
            None if found.is_dir() || is_script => 0o755,
            None => 0o644,
        }
    }
}

fn descriptor_of(name: &str) -> Option<u32> {
    match name.strip_prefix("/dev/")? {
        "stdin" => Some(0),
        "stdout" => Some(1),
        "stderr" => Some(2),
        other => other.strip_prefix("fd/")?.parse().ok(),
    }
}
