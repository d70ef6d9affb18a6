//! Starts the host's programs for the built-in shell, and passes their bytes on.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use creel_sdk::Context;
use creel_sdk::program::{Child, Command, StartError, Status, Stream};

use crate::request::Request;
use crate::system::error::{Result, check_halt, halt};
use crate::system::reader::Reader;
use crate::system::stream::{CHUNK_BYTES, Sink, Source};
use crate::system::tasks;

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

/// What the programs of one script share.
pub struct Programs {
    /// Names and whole paths, as they were granted.
    pub listed: Vec<String>,
    /// The bare names that stand for a listed program.
    pub names: BTreeSet<String>,
    /// The `PATH` that programs get, unless the script sets another.
    pub search_path: String,
    /// What forbids all programs, if that is more than a missing grant.
    withheld: Option<String>,
    deadline: Option<Instant>,
    /// The whole script, if its one program is to run in the background.
    pub background_label: Option<String>,
    pub started_in_background: Cell<Option<Child>>,
}

pub struct Invocation<'a> {
    pub words: &'a [String],
    pub env: Vec<(String, String)>,
    pub folder: &'a Path,
    pub input: Option<Rc<Source>>,
    pub stdout: Rc<Sink>,
    pub stderr: Rc<Sink>,
}

impl Programs {
    pub fn new(request: &Request, context: &Context) -> Self {
        let names = context.programs.iter().filter_map(|program| name_on(&context.program_path, program));
        let names = names.chain(context.commands.iter().map(String::as_str));
        Self {
            listed: context.programs.clone(),
            names: names.map(String::from).collect(),
            search_path: context.program_path.clone(),
            withheld: context.programs_withheld.clone(),
            deadline: request.timeout().map(|timeout| Instant::now() + timeout),
            background_label: request.in_background.then(|| request.script.clone()),
            started_in_background: Cell::new(None),
        }
    }

    /// For a script that may start no program: how it could come to start `name`.
    pub fn how_to_allow(&self, name: &str) -> String {
        match &self.withheld {
            Some(sentence) => sentence.clone(),
            None => format!("The operator can allow a program with `creel grant program {name:.100}`."),
        }
    }

    /// Whether `path` is where `which` says that a listed program is.
    pub fn stands_for_listed(&self, path: &str) -> bool {
        path.strip_prefix("/usr/bin/").is_some_and(|name| self.names.contains(name))
    }

    /// The program's exit code, or why it did not start.
    pub async fn run(&self, invocation: Invocation<'_>) -> Result<std::result::Result<i32, StartError>> {
        let Invocation { words, env, folder, input, stdout, stderr } = invocation;
        check_halt()?;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(folder).envs(env);
        if let Some(deadline) = self.deadline {
            let left = deadline.saturating_duration_since(Instant::now());
            // The shell's own deadline comes first, unless the shell is waiting for the program to take its input.
            command.timeout(Duration::from_secs(left.as_secs() + 1));
        }
        if let Some(label) = &self.background_label {
            let started = command.label(label).keep_stdin_open().background();
            self.started_in_background.set(started.as_ref().ok().copied());
            return Ok(started.map(|_| 0));
        }
        // Some programs, such as `rg`, read their input only if it is a pipe. So there is none without input.
        if input.is_some() {
            command.keep_stdin_open();
        }
        let mut running = match command.spawn() {
            Ok(child) => Running { child, name: &words[0], has_exited: false },
            Err(error) => return Ok(Err(error)),
        };
        tasks::race(feed(running.child, input), running.follow(&stdout, &stderr)).await.map(Ok)
    }
}

/// The bare name that starts `program`, if it has one.
fn name_on<'a>(search_path: &str, program: &'a str) -> Option<&'a str> {
    match program.rsplit_once('/') {
        Some((folder, name)) => {
            search_path.split(':').any(|entry| Path::new(entry) == Path::new(folder)).then_some(name)
        }
        None => Some(program),
    }
}

/// This ends only with an error.
async fn feed(child: Child, input: Option<Rc<Source>>) -> Result<i32> {
    if let Some(input) = input.map(Reader::new) {
        // A program need not read all of its input.
        while input.chunk().await?.is_some_and(|chunk| child.write(&chunk).is_ok()) {
            tasks::give_way().await;
        }
        let _ = child.close_stdin();
    }
    std::future::pending().await
}

/// Dropping it ends the program, as when `timeout` gives up or the reader of its pipe has left.
struct Running<'a> {
    child: Child,
    name: &'a str,
    has_exited: bool,
}

impl Running<'_> {
    async fn follow(&mut self, stdout: &Sink, stderr: &Sink) -> Result<i32> {
        let mut passed = [0, 0];
        loop {
            let status = self.child.status().map_err(|error| halt(error.to_string()))?;
            let streams =
                [(Stream::Stdout, stdout, status.stdout_bytes), (Stream::Stderr, stderr, status.stderr_bytes)];
            let was_idle = passed == [status.stdout_bytes, status.stderr_bytes];
            for ((stream, sink, printed), passed) in streams.into_iter().zip(&mut passed) {
                if *passed < printed && sink.refer_to(self.child, stream, *passed..printed) {
                    *passed = printed;
                }
                while *passed < printed && status.stopped.is_none() {
                    let bytes =
                        self.child.read(stream, *passed, CHUNK_BYTES.min((printed - *passed).min(1 << 30) as usize));
                    let bytes = bytes.map_err(|error| halt(error.to_string()))?;
                    *passed += bytes.len() as u64;
                    sink.write(&bytes)?;
                    sink.room().await;
                }
            }
            // The script ends if the host has stopped the program, so that nothing acts on a part of its work.
            if let Some(cause) = &status.stopped {
                return Err(halt(format!("{}: {cause}", self.name)));
            }
            if let Some(code) = status.exit_code.filter(|_| !status.running) {
                self.has_exited = true;
                return Ok(code);
            }
            let child = self.child;
            // The host counts in whole milliseconds.
            let has_ended =
                move |time: Duration| !child.wait_timeout(time.max(SHORTEST_PAUSE)).is_ok_and(|status| status.running);
            tasks::sleep_in(if was_idle { pause(&status) } else { SHORTEST_PAUSE }, has_ended).await;
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if !self.has_exited {
            let _ = self.child.kill();
        }
    }
}

/// How long a silent program's next output may lie unread.
fn pause(status: &Status) -> Duration {
    Duration::try_from_secs_f64(status.seconds / 20.0).unwrap_or_default().clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}
