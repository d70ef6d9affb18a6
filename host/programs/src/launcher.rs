//! How a tool call starts programs, waits for them, reads their output and kills them.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use creel_core::path::{GuestPath, WORKSPACE};
use creel_core::text;
use creel_sandbox::programs::{Command, Launcher, ProgramError, ProgramId, Programs, StartError, Status, Stream};
use creel_sandbox::{Control, Footprint};
use parking_lot::Mutex;
use tokio::net::unix::pipe;

use crate::account::Account;
use crate::compartment::StartRequest;
use crate::compartments::Compartments;
use crate::environment::search_path;
use crate::program::{Kind, Program, end_all};
use crate::search::{Found, check, find_to_start};
use crate::supervisor::Deadline;
use crate::terms::Terms;

/// How many foreground programs a call may have started without yet seeing them end.
const MAX_UNSEEN: usize = 1024;
/// How many foreground programs keep their output after the call has seen them end.
const MAX_SEEN: usize = 16;

/// Starts programs in the compartment of one caller and plugin.
pub struct CompartmentLauncher {
    pub(crate) compartments: Arc<Compartments>,
    pub(crate) terms: Terms,
}

impl Compartments {
    /// Nothing is set up until a program is started.
    pub fn launcher(self: &Arc<Self>, terms: Terms) -> Arc<CompartmentLauncher> {
        Arc::new(CompartmentLauncher { compartments: self.clone(), terms })
    }
}

impl CompartmentLauncher {
    /// The program that `command` names, and the folder in which it starts.
    pub(crate) fn find(&self, command: &Command) -> Result<(Found, GuestPath), StartError> {
        if let Some(name) = command.env.keys().find(|name| name.is_empty() || name.contains('=')) {
            return Err(StartError::Failed(format!("{:?} cannot name a variable", text::shorten(name, 80))));
        }
        let permit = &self.terms.permit;
        let folder = GuestPath::new(command.cwd.as_deref().unwrap_or(WORKSPACE));
        let path = command.env.get("PATH").map_or(search_path(permit), String::as_str);
        Ok((find_to_start(permit, &command.program, &folder, path)?, folder))
    }
}

impl Launcher for CompartmentLauncher {
    fn for_call(self: Arc<Self>, footprint: Footprint, control: Arc<Control>) -> Box<dyn Programs> {
        let account = Arc::new(Account::for_commands(&self.terms, footprint, control.for_programs()));
        Box::new(CallPrograms { launcher: self, account, control, foreground: Vec::new(), seen: Mutex::default() })
    }
}

/// The programs of one call. Dropping it stops those in the foreground.
struct CallPrograms {
    launcher: Arc<CompartmentLauncher>,
    account: Arc<Account>,
    control: Arc<Control>,
    foreground: Vec<Arc<Program>>,
    /// The ids of the foreground programs that the call has seen end, oldest first.
    seen: Mutex<Vec<ProgramId>>,
}

impl CallPrograms {
    /// Finds a program by id. A background program's unreported effects move to this call, which will report them.
    fn get(&self, id: ProgramId) -> Result<Arc<Program>, ProgramError> {
        if let Some(program) = self.foreground.iter().find(|program| program.id == id) {
            return Ok(program.clone());
        }
        let CompartmentLauncher { compartments, terms } = &*self.launcher;
        let program = compartments.get_or_replace(terms).and_then(|compartment| compartment.background_program(id));
        let program = program.ok_or(ProgramError::Unknown(id))?;
        self.account.footprint.absorb(program.account.footprint.take());
        Ok(program)
    }

    /// The program's deadline: the command's own timeout or, in the foreground, the operator's limit if that is sooner.
    fn deadline(&self, command: &Command) -> Result<Option<Deadline>, StartError> {
        let after = |time: Duration, limit: String| {
            Some(Deadline {
                at: Instant::now().checked_add(time)?,
                cause: format!("the program was stopped at {limit}"),
            })
        };
        let mut deadlines = Vec::new();
        if let Some(seconds) = command.timeout_seconds {
            let unusable = |_| StartError::Failed(format!("{seconds} is no number of seconds to wait"));
            let time = Duration::try_from_secs_f64(seconds).map_err(unusable)?;
            deadlines.extend(after(time, format!("its timeout of {seconds} s")));
        }
        if !command.background {
            let time = self.launcher.terms.permit.limits().programs.timeout();
            let limit = format!("its time limit of {} s (grants.limits.programs.timeoutSeconds)", time.as_secs_f64());
            let Some(left) = time.checked_sub(self.control.elapsed()) else {
                return Err(StartError::Failed(format!("the call has reached {limit}")));
            };
            deadlines.extend(after(left, limit));
        }
        Ok(deadlines.into_iter().min_by_key(|deadline| deadline.at))
    }

    fn make_room(&mut self) -> Result<(), StartError> {
        let seen = self.seen.get_mut();
        while seen.len() > MAX_SEEN {
            let oldest = seen.remove(0);
            self.foreground.retain(|program| program.id != oldest);
        }
        if self.foreground.len() - seen.len() >= MAX_UNSEEN {
            return Err(StartError::Failed(format!("the call has {MAX_UNSEEN} programs that it has not waited for")));
        }
        Ok(())
    }
}

#[async_trait]
impl Programs for CallPrograms {
    fn start(&mut self, command: Command) -> Result<ProgramId, StartError> {
        let launcher = self.launcher.clone();
        let terms = &launcher.terms;
        let (found, folder) = launcher.find(&command)?;
        check(&terms.permit, &found)?;
        let deadline = self.deadline(&command)?;
        self.make_room()?;
        let (kind, account) = if command.background {
            (
                Kind::Background,
                Arc::new(Account::for_commands(terms, Footprint::default(), Control::for_background_programs())),
            )
        } else {
            (Kind::Foreground, self.account.clone())
        };
        // What the shell has taken in may be in the program's arguments.
        if command.stdin || account.footprint.has_taken_anything_in() {
            account.start_of_call_with_input.get_or_init(|| SystemTime::now() - self.control.elapsed());
        }
        let request = StartRequest { path: found.path, folder, command: &command, kind, account, deadline };
        let (program, pipes) = launcher.compartments.get_or_create(terms)?.start(terms, request)?;
        self.account.footprint.add(|effects| &mut effects.programs, || program.command_line.clone());
        if let (Some(pipe), Ok(mut input)) = (pipes.stdin, program.input.try_lock()) {
            *input = pipe::Sender::from_owned_fd(pipe).ok();
        }
        let id = program.id;
        if kind == Kind::Foreground {
            self.foreground.push(program);
        }
        Ok(id)
    }

    async fn write(&self, id: ProgramId, bytes: &[u8], close: bool) -> Result<(), ProgramError> {
        self.get(id)?.write(bytes, close).await
    }

    fn read(&self, id: ProgramId, stream: Stream, offset: u64, max_bytes: usize) -> Result<Vec<u8>, ProgramError> {
        self.get(id)?.read(stream, offset, max_bytes)
    }

    async fn wait(&self, id: ProgramId, patience: Duration) -> Result<Status, ProgramError> {
        let program = self.get(id)?;
        let _ = tokio::time::timeout(patience, program.ended()).await;
        let status = program.status();
        let mut seen = self.seen.lock();
        if program.kind == Kind::Background {
            self.account.footprint.absorb(program.account.footprint.take());
        } else if !status.running && !seen.contains(&id) {
            seen.push(id);
        }
        Ok(status)
    }

    async fn kill(&self, id: ProgramId) -> Result<(), ProgramError> {
        let program = self.get(id)?;
        program.stop("the program was killed", true);
        program.ended().await;
        Ok(())
    }

    fn background(&self) -> Vec<Status> {
        let compartment = self.launcher.compartments.get_or_replace(&self.launcher.terms);
        compartment.iter().flat_map(|compartment| compartment.background()).map(|program| program.status()).collect()
    }
}

impl Drop for CallPrograms {
    fn drop(&mut self) {
        end_all(&self.foreground, "the program was stopped with its call", true);
        self.account.control.cancel();
    }
}
