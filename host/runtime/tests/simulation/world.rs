//! Runs one tree through as many processes as it takes. A process is a Tokio runtime with a paused clock.

use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use creel_core::{Clock, Ids, Millis};
use creel_runtime::internal::{Foundations, Models};
use creel_runtime::{Options, Request, Response, Runtime, Ticket};
use creel_store::{Entry, MemoryDatabase, Role, Run, Session, Store};
use creel_tools::Toolbox;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::plan::{self, EFFECTS, MAX_DEPTH, Plan};
use crate::script::{Actor, Prop, READ_ONLY_TOOL, Stage};

const MODEL: &str = "scripted/actor";
const SESSION: &str = "agent:main:main";
/// On the fake clock. A process that has neither finished nor died by then is stuck.
const PATIENCE: Duration = Duration::from_secs(120);
const MAX_PROCESSES: usize = 500;

#[derive(Debug, Clone, Copy)]
pub struct Crash {
    /// The process makes this many commits, and no more.
    pub after_commits: u32,
    /// Whether it goes on until just before its next commit, and so may run a tool whose result is never stored.
    pub is_late: bool,
    /// How long it is until the next process starts.
    pub downtime: Millis,
}

/// All that a tree left behind.
pub struct Aftermath {
    pub plan: Arc<Plan>,
    pub response: Response,
    pub sessions: Vec<Remains>,
    /// Each call of a tool that really ran: its node, and its tool.
    pub effects: Vec<(usize, &'static str)>,
    pub commits: u32,
}

pub struct Remains {
    pub node: usize,
    pub session: Session,
    pub run: Option<Run>,
    pub transcript: Vec<Entry>,
    pub waiting_mail: usize,
}

/// What many trees share, one after the other, because it takes longer to make than a tree takes to run.
pub struct World {
    database: MemoryDatabase,
    ids: Arc<CountingIds>,
    toolbox: Arc<Toolbox>,
    models: Arc<Models>,
    stage: Arc<Mutex<Stage>>,
    _home: tempfile::TempDir,
}

/// What outlives the processes of one tree.
struct Machine {
    request: OnceLock<Ticket>,
    /// The wall clock when the next process starts.
    time: AtomicI64,
    commits: Arc<AtomicU32>,
}

impl World {
    pub fn new() -> Self {
        let (home, stage) = (tempfile::tempdir().unwrap(), Arc::<Mutex<Stage>>::default());
        let subagents = json!({ "maxSpawnDepth": MAX_DEPTH, "maxConcurrent": 2 });
        let config =
            json!({ "agents": { "defaults": { "model": MODEL, "timeoutSeconds": 2, "subagents": subagents } } });
        let mut options = Options::default().home(home.path()).config_value(config).model(MODEL, Actor(stage.clone()));
        for name in [EFFECTS[0], EFFECTS[1], READ_ONLY_TOOL] {
            options = options.tool(Prop { name, stage: stage.clone() });
        }
        let (toolbox, models) = (options.open_toolbox().unwrap(), options.open_models().unwrap());
        Self {
            database: MemoryDatabase::new().unwrap(),
            ids: Arc::default(),
            toolbox: Arc::new(toolbox),
            models: Arc::new(models),
            stage,
            _home: home,
        }
    }

    /// Each process meets the next of `crashes`, or none once they have run out.
    pub fn run(&self, plan: &Arc<Plan>, crashes: &mut dyn Iterator<Item = Crash>) -> Aftermath {
        *self.stage.lock() = Stage { plan: Some(plan.clone()), ..Stage::default() };
        let machine =
            Machine { request: OnceLock::new(), time: AtomicI64::new(1_800_000_000_000), commits: Arc::default() };
        for _ in 0..MAX_PROCESSES {
            let process =
                tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
            if let Some(aftermath) = process.block_on(self.live(plan, &machine, crashes.next())) {
                return aftermath;
            }
        }
        panic!("tree {} did not finish in {MAX_PROCESSES} processes", plan.seed);
    }

    /// One process's life. `None` if it died before the request had finished.
    async fn live(&self, plan: &Arc<Plan>, machine: &Machine, crash: Option<Crash>) -> Option<Aftermath> {
        self.stage.lock().is_dead = false;
        let clock = Arc::new(FakeClock { wall_at_start: machine.time.load(SeqCst), start: Instant::now() });
        let store = Store::in_memory(&self.database, clock.clone(), self.ids.clone());
        let death = self.arrange(crash, &store, machine);
        let runtime = Runtime::on(Foundations {
            store: store.clone(),
            toolbox: self.toolbox.clone(),
            models: self.models.clone(),
            clock: clock.clone(),
            ids: self.ids.clone(),
            role: Role::Drive,
            is_gateway: false,
            tracer: None,
        })
        .unwrap();
        let work = async {
            runtime.resume()?;
            let ticket = machine.request.get_or_init(|| runtime.submit(Request::new(plan::name(0))).unwrap());
            let response = runtime.wait(ticket).await?;
            Ok::<_, creel_runtime::Error>((response, remains(&store).await?))
        };
        let finished = tokio::select! {
            biased;
            () = death.notified() => None,
            finished = work => Some(finished),
            () = tokio::time::sleep(PATIENCE) => panic!("tree {} is stuck", plan.seed),
        };
        let has_died = store.version().await.is_err();
        self.database.disconnect();
        machine.time.store(clock.now() + crash.map_or(0, |crash| crash.downtime), SeqCst);
        let (response, sessions) = finished.filter(|_| !has_died)?.unwrap();
        // This leaves the database empty for the next tree.
        Store::in_memory(&self.database, clock, self.ids.clone()).delete(sessions[0].session.id).await.unwrap();
        let effects = std::mem::take(&mut self.stage.lock().effects);
        Some(Aftermath { plan: plan.clone(), response, sessions, effects, commits: machine.commits.load(SeqCst) })
    }

    /// Counts the process's commits, and cuts it off from the store after its last. The result tells of that.
    fn arrange(&self, crash: Option<Crash>, store: &Store, machine: &Machine) -> Arc<Notify> {
        let death = Arc::new(Notify::new());
        let (notice, stage) = (death.clone(), self.stage.clone());
        let (database, commits) = (self.database.clone(), machine.commits.clone());
        let last_commit = crash.map(|crash| commits.load(SeqCst) + crash.after_commits);
        store.on_commit(move |_| {
            if Some(commits.fetch_add(1, SeqCst) + 1) == last_commit {
                database.disconnect();
                stage.lock().is_dead = crash.is_some_and(|crash| !crash.is_late);
                notice.notify_one();
            }
        });
        death
    }
}

async fn remains(store: &Store) -> creel_store::Result<Vec<Remains>> {
    let root = store.find_session(SESSION).await?.unwrap();
    let mut all = Vec::new();
    for session in store.subtree(root.id).await? {
        all.push(Remains {
            node: session.label.as_deref().map_or(0, plan::node_named),
            run: store.last_run(session.id).await?,
            transcript: store.transcript(session.id).await?,
            waiting_mail: store.mail_count(session.id).await?,
            session,
        });
    }
    Ok(all)
}

/// It follows Tokio's clock, which jumps ahead whenever every task waits.
struct FakeClock {
    wall_at_start: Millis,
    start: Instant,
}

impl Clock for FakeClock {
    fn now(&self) -> Millis {
        self.wall_at_start + self.start.elapsed().as_millis() as Millis
    }

    fn steady(&self) -> std::time::Instant {
        Instant::now().into_std()
    }
}

#[derive(Default)]
struct CountingIds(AtomicU64);

impl Ids for CountingIds {
    fn uuid(&self) -> uuid::Uuid {
        uuid::Uuid::from_u64_pair(self.0.fetch_add(1, SeqCst), 0)
    }
}
