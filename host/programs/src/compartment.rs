//! A compartment: the namespaces, view and proxy that the programs of one session, authority and plugin share.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use creel_core::path::GuestPath;
use creel_grants::{MountKind, Permit};
use creel_sandbox::programs::{Command, ProgramId, StartError};
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};

use crate::account::Account;
use crate::cgroup::IdleCgroup;
use crate::clear_up::clear_up_after;
use crate::environment::variables;
use crate::launch::{Plan, layout, spawn, surroundings};
use crate::meter::{Meter, max_threads};
use crate::namespaces::{Namespaces, Unavailable};
use crate::overlays::Overlays;
use crate::overmounts::Overmounts;
use crate::program::{Ending, Kind, Program, end_all};
use crate::proxy::{Client, Pass, Proxy};
use crate::supervisor::{Deadline, MAX_OUTPUT_BYTES, Supervisor, SupervisorInputs};
use crate::suspension::NoSuspension;
use crate::terms::Terms;
use crate::tmpfs::Tmpfs;
use crate::view::View;
use crate::watchdog::Watchdog;

const MAX_RUNNING: usize = 32;
/// How many background programs that have ended keep their output.
const MAX_ENDED: usize = 16;

pub(crate) struct Compartment {
    pub session: String,
    /// The folders of the drafts that its programs work in.
    pub drafts: Vec<PathBuf>,
    namespaces: Arc<Namespaces>,
    overlays: Overlays,
    _watchdog: Watchdog,
    view: View,
    proxy: Proxy,
    tmpfs: Arc<Tmpfs>,
    idle_cgroup: IdleCgroup,
    /// Where long output is kept: the parent folder of `HOME`.
    spill_folder: PathBuf,
    /// The newest permit that the compartment has been used under.
    permit: Mutex<Arc<Permit>>,
    /// `None` once the compartment has ended.
    programs: Mutex<Option<Vec<Arc<Program>>>>,
}

/// A request to start a program that has already been found and allowed.
pub(crate) struct StartRequest<'a> {
    pub path: GuestPath,
    pub folder: GuestPath,
    pub command: &'a Command,
    pub kind: Kind,
    pub account: Arc<Account>,
    pub deadline: Option<Deadline>,
}

/// The host's ends of a program's pipes. `outputs` are `None` if the supervisor reads them.
pub(crate) struct Pipes {
    pub stdin: Option<OwnedFd>,
    pub outputs: [Option<OwnedFd>; 2],
}

pub(crate) fn home_of(permit: &Permit) -> &Path {
    permit.mounts().of_kind(MountKind::ProgramHome).map_or(Path::new(""), |home| &home.host)
}

impl Compartment {
    /// `ended_programs` are the background ones of a compartment that this replaces. Their status and output can still be read.
    pub fn create(terms: &Terms, ended_programs: Vec<Arc<Program>>) -> Result<Self, Unavailable> {
        let permit = &terms.permit;
        let namespaces = Arc::new(Namespaces::create()?);
        let handles = namespaces.mount_and_listen(Tmpfs::size_under(&permit.limits().programs))?;
        let runtime =
            tokio::runtime::Handle::try_current().map_err(|error| Unavailable::NoSetup(io::Error::other(error)))?;
        let proxy = Proxy::start(handles.proxy, &runtime).map_err(Unavailable::NoSetup)?;
        let overlays = Overlays::plan(&namespaces).map_err(Unavailable::NoSetup)?;
        let watchdog = Watchdog::start(namespaces.clone()).map_err(Unavailable::NoSetup)?;
        let view = View::serve(handles.fuse, &namespaces, terms, proxy.certificate_pem(), &overlays.refused)
            .map_err(Unavailable::NoSetup)?;
        namespaces.complete_view()?;
        Ok(Self {
            session: terms.session.clone(),
            drafts: permit.drafts().into(),
            view,
            namespaces,
            overlays,
            _watchdog: watchdog,
            proxy,
            tmpfs: Arc::new(Tmpfs::new(handles.memory)),
            idle_cgroup: IdleCgroup::default(),
            spill_folder: home_of(permit).parent().unwrap_or(Path::new("")).into(),
            permit: Mutex::new(permit.clone()),
            programs: Mutex::new(Some(ended_programs)),
        })
    }

    /// Adopts `newer`. Returns false if that allows less than before, so that the compartment must be replaced.
    pub fn try_adopt(&self, newer: &Arc<Permit>) -> bool {
        let permit = &mut *self.permit.lock();
        if Arc::ptr_eq(permit, newer) {
            return true;
        }
        if !newer.keeps_all_of(permit) {
            return false;
        }
        let [tmpfs_bytes, earlier_bytes] = [newer, permit].map(|permit| Tmpfs::size_under(&permit.limits().programs));
        if tmpfs_bytes > earlier_bytes && self.namespaces.resize_tmpfs(tmpfs_bytes).is_err() {
            return false;
        }
        if !permit.keeps_all_of(newer) {
            self.view.widen(newer.clone());
        }
        *permit = newer.clone();
        true
    }

    /// Stops `program` if its authority has narrowed, and gives it what has been granted if that has widened.
    pub fn apply_current_grants(&self, program: &Program) {
        if let Some(cause) = program.overseer.must_end() {
            program.stop(cause, false);
        } else if let Some(permit) = program.account.follow_grants() {
            // This fails if the compartment also holds a one-request approval that this permit lacks. It then stays as it is.
            self.try_adopt(&permit);
        }
    }

    /// Makes running programs see every change that has been made from outside. It blocks.
    pub fn catch_up(&self) {
        self.view.catch_up();
    }

    pub fn running(&self) -> Vec<Arc<Program>> {
        self.programs_where(|program| program.is_running())
    }

    pub fn background(&self) -> Vec<Arc<Program>> {
        self.programs_where(|program| program.kind == Kind::Background)
    }

    pub fn background_program(&self, id: ProgramId) -> Option<Arc<Program>> {
        self.background().into_iter().find(|program| program.id == id)
    }

    fn programs_where(&self, test: impl Fn(&Program) -> bool) -> Vec<Arc<Program>> {
        self.programs.lock().iter().flatten().filter(|program| test(program)).cloned().collect()
    }

    /// Stops the compartment's programs, and blocks until they are gone. No program can start here afterwards.
    pub fn end(&self, cause: &str, is_gentle: bool) {
        let programs = self.programs.lock().take().unwrap_or_default();
        end_all(&programs, cause, is_gentle);
    }

    /// Starts a program and its supervisor thread. Blocks until bubblewrap runs.
    pub fn start(
        self: &Arc<Self>,
        terms: &Terms,
        request: StartRequest<'_>,
    ) -> Result<(Arc<Program>, Pipes), StartError> {
        let StartRequest { path, folder, command, kind, account, deadline } = request;
        let failed = |error: io::Error| StartError::Failed(format!("{path} could not be started: {error}"));
        let (stdio, mut pipes) = open_pipes(command.stdin).map_err(failed)?;
        let is_attached = matches!(kind, Kind::Attached | Kind::Server);
        let kept_pipes = if is_attached { [None, None] } else { std::mem::take(&mut pipes.outputs) };
        for pipe in kept_pipes.iter().flatten() {
            rustix::fs::fcntl_setfl(pipe, OFlags::NONBLOCK).map_err(|errno| failed(errno.into()))?;
        }

        let limits = terms.permit.limits().programs;
        let pass = self.proxy.admit(Client::for_account(account.clone()));
        let overmounts = Overmounts::under(&terms.permit)?;
        let mut options = layout(&overmounts, self.view.second_paths_of_workspace());
        options.extend(surroundings(folder.as_path(), &variables(&terms.permit, &pass.url(), &command.env)));
        let arguments = command.args.iter().map(OsString::from);
        let meter = Meter::new(limits, account.clone(), self.tmpfs.clone(), &self.idle_cgroup).map_err(failed)?;
        let plan = Plan {
            options,
            command: [path.as_path().into()].into_iter().chain(arguments).collect(),
            // The kernel's limit covers the whole compartment and explains nothing, so the supervisor's comes first.
            max_threads: max_threads(&limits) * 2,
            cgroup: meter.cgroup(),
            mount_namespace: Some(self.overlays.take_mount_namespace(&self.namespaces).map_err(failed)?),
            deadline: deadline.as_ref().map(|deadline| deadline.at),
        };

        let program = Arc::new(Program::new(command, kind, account, terms).map_err(failed)?);
        self.enrol(&program)?;
        // A stop that came before the enrolment has not seen this program.
        self.apply_current_grants(&program);
        if let Some(stop) = program.pending_stop() {
            self.withdraw(&program);
            return Err(StartError::Failed(stop.cause));
        }
        // Looking `HOME` up creates it, and with it `spill_folder`.
        let _ = program.account.files().find(&GuestPath::new(creel_core::path::PROGRAM_HOME));
        self.view.catch_up();
        let inputs = SupervisorInputs {
            program: program.clone(),
            pipes: kept_pipes,
            deadline,
            meter,
            overmounts,
            mask: terms.mask.clone(),
            spill_folder: self.spill_folder.clone(),
        };
        let (spawned, has_spawned) = mpsc::channel();
        let compartment = self.clone();
        let body = move || compartment.supervise(inputs, plan, stdio, pass, &spawned);
        let outcome = std::thread::Builder::new()
            .name("creel-program".into())
            .spawn(body)
            .and_then(|_| has_spawned.recv().unwrap_or_else(|_| Err(io::Error::other("its supervisor has failed"))));
        if let Err(error) = outcome {
            self.withdraw(&program);
            return Err(failed(error));
        }
        Ok((program, pipes))
    }

    fn enrol(&self, program: &Arc<Program>) -> Result<(), StartError> {
        let mut programs = self.programs.lock();
        let Some(programs) = programs.as_mut() else {
            return Err(StartError::Failed("this session's programs have just been ended".into()));
        };
        programs.retain(|program| program.is_running() || program.kind == Kind::Background);
        let running = programs.iter().filter(|program| program.is_running()).count();
        if running >= MAX_RUNNING {
            return Err(StartError::Failed(format!("{MAX_RUNNING} programs are running already; end one first")));
        }
        while holds_too_much_of_ended(programs)
            && let Some(oldest) = programs.iter().position(|program| !program.is_running())
        {
            programs.remove(oldest);
        }
        // Programs that run side by side can pass each other data, through `localhost` for one.
        for other in
            programs.iter().filter(|other| other.is_running() && !Arc::ptr_eq(&other.account, &program.account))
        {
            for account in [&other.account, &program.account] {
                account.additions.record_other_input();
                account.has_run_beside_another.store(true, Relaxed);
            }
        }
        programs.push(program.clone());
        Ok(())
    }

    /// For an enrolled program that will not run.
    fn withdraw(&self, program: &Program) {
        if let Some(programs) = self.programs.lock().as_mut() {
            programs.retain(|other| other.id != program.id);
        }
        program.set_gone();
    }

    /// The body of a supervisor thread: starts the program, follows it to its end, and publishes how it ended.
    fn supervise(
        &self,
        inputs: SupervisorInputs,
        plan: Plan,
        stdio: [OwnedFd; 3],
        pass: Pass,
        spawned: &mpsc::Sender<io::Result<()>>,
    ) {
        let program = inputs.program.clone();
        let no_suspension = NoSuspension::hold();
        let tmpfs_at_start = *program.account.tmpfs_at_start.get_or_init(|| self.tmpfs.snapshot());
        let seat = self.view.seat(program.account.clone());
        let mut record_end = None;
        if matches!(program.kind, Kind::Background | Kind::Server) {
            match program.overseer.record_background(&program.status()) {
                Ok(record) => record_end = Some(record),
                Err(error) => return drop(spawned.send(Err(error))),
            }
        }
        let (bubblewrap, report) = match spawn(&self.namespaces, &plan, stdio) {
            Ok(started) => started,
            Err(error) => {
                program.finish(Ending::Stopped(format!("the program could not be started: {error}")), record_end);
                return drop(spawned.send(Err(error)));
            }
        };
        program.account.program_starts();
        let _ = spawned.send(Ok(()));
        self.overlays.prepare_spare(&self.namespaces);
        let (mut supervisor, namespace) = Supervisor::new(inputs, bubblewrap, report);
        seat.set_namespace(namespace);
        let ending = supervisor.run(&|| self.apply_current_grants(&program));
        drop((seat, pass, no_suspension));
        // This looks at the config, so that the result is masked for a secret that has only just been added.
        program.overseer.must_end();
        if program.account.program_has_ended() {
            clear_up_after(&program, &self.tmpfs, tmpfs_at_start);
        }
        // One that has been stopped may have met the kernel's limit, which its cgroup would go on reporting.
        if let (Some(cgroup), Ending::Exited(_)) = (plan.cgroup, &ending) {
            self.idle_cgroup.keep(cgroup);
        }
        program.finish(ending, record_end);
    }
}

fn holds_too_much_of_ended(programs: &[Arc<Program>]) -> bool {
    let ended = programs.iter().filter(|program| !program.is_running());
    let outputs = ended.clone().flat_map(|program| &program.outputs);
    ended.count() >= MAX_ENDED || outputs.map(|output| output.lock().length()).sum::<u64>() > MAX_OUTPUT_BYTES
}

fn open_pipes(has_input: bool) -> io::Result<([OwnedFd; 3], Pipes)> {
    let pipe = || {
        let (reader, writer) = io::pipe()?;
        // Root's programs run as another user, who must be able to open /dev/stdout.
        rustix::fs::fchmod(&reader, Mode::from_raw_mode(0o666))?;
        io::Result::Ok((reader, writer))
    };
    let [(stdin, input), (output, stdout), (errors, stderr)] = [pipe()?, pipe()?, pipe()?];
    let pipes = Pipes { stdin: has_input.then(|| input.into()), outputs: [Some(output.into()), Some(errors.into())] };
    // Some programs search their input if it is a pipe, even an empty one.
    let stdin = if has_input { stdin.into() } else { std::fs::File::open("/dev/null")?.into() };
    Ok(([stdin, stdout.into(), stderr.into()], pipes))
}
