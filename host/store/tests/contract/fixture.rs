//! A store on each backend, with a clock and ids that a test controls, and the steps that many tests share.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use creel_core::{Announce, Chat, Clock, Home, Ids, Message, Millis, Status};
use creel_store::{
    BrainState, Changes, ChildSpec, Error, MemoryDatabase, NewChild, NewRequest, Posted, RequestId, Role, Run, Session,
    SessionFilter, SessionId, Store, Turn,
};
use futures::executor::block_on;
use parking_lot::Mutex;
use tempfile::TempDir;
use uuid::Uuid;

use crate::samples::{HOUR, MINUTE, answer, request, result};

/// The time of day at which each test begins.
pub const START: Millis = 1000 * HOUR;
/// How long a turn of a root session may take.
pub const ROOT_TIMEOUT: Millis = MINUTE;

pub fn on_each_backend(test: impl Fn(&mut Fixture)) {
    println!("in memory");
    test(&mut Fixture::new(Backend::Memory(MemoryDatabase::new().unwrap())));
    println!("on a file");
    test(&mut Fixture::on_file());
}

/// Waits for an operation of the store.
pub trait Wait<T>: Future<Output = creel_store::Result<T>> + Sized {
    #[track_caller]
    fn succeeds(self) -> T {
        block_on(self).unwrap()
    }

    #[track_caller]
    fn fails(self) -> Error {
        let Err(error) = block_on(self) else { panic!("the operation succeeded") };
        error
    }

    #[track_caller]
    fn fails_with(self, expected: Error) {
        assert_eq!(self.fails().to_string(), expected.to_string());
    }
}

impl<T, F: Future<Output = creel_store::Result<T>>> Wait<T> for F {}

pub fn ids(sessions: Vec<Session>) -> Vec<SessionId> {
    sessions.iter().map(|session| session.id).collect()
}

pub fn names(runs: Vec<Run>) -> Vec<String> {
    runs.iter().map(|run| run.name().into()).collect()
}

pub struct TestClock {
    origin: Instant,
    passed: AtomicI64,
    error: AtomicI64,
}

impl TestClock {
    pub fn pass(&self, span: Millis) {
        self.passed.fetch_add(span, SeqCst);
    }

    /// Sets the time of day so far ahead of the truth. No time passes.
    pub fn set_wrong_by(&self, error: Millis) {
        self.error.store(error, SeqCst);
    }
}

impl Clock for TestClock {
    fn now(&self) -> Millis {
        START + self.passed.load(SeqCst) + self.error.load(SeqCst)
    }

    fn steady(&self) -> Instant {
        self.origin + Duration::from_millis(self.passed.load(SeqCst).unsigned_abs())
    }
}

#[derive(Default)]
struct CountingIds(AtomicU64);

impl Ids for CountingIds {
    fn uuid(&self) -> Uuid {
        Uuid::from_u64_pair(self.0.fetch_add(1, SeqCst), 0)
    }
}

enum Backend {
    File(TempDir),
    Memory(MemoryDatabase),
}

impl Backend {
    fn open(&self, role: Role, clock: Arc<TestClock>, ids: Arc<CountingIds>) -> Store {
        match self {
            Self::File(folder) => {
                let home = Home::new(folder.path().into(), folder.path().into());
                Store::open(&home, role, clock, ids).unwrap()
            }
            Self::Memory(database) => Store::in_memory(database, clock, ids),
        }
    }
}

/// One process that drives. It derefs to its store.
pub struct Fixture {
    store: Store,
    backend: Backend,
    pub clock: Arc<TestClock>,
    ids: Arc<CountingIds>,
    commits: Arc<Mutex<Vec<Changes>>>,
}

impl std::ops::Deref for Fixture {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl Fixture {
    pub fn on_file() -> Self {
        Self::new(Backend::File(tempfile::tempdir().unwrap()))
    }

    fn new(backend: Backend) -> Self {
        let clock = Arc::new(TestClock { origin: Instant::now(), passed: 0.into(), error: 0.into() });
        let ids = Arc::new(CountingIds::default());
        let store = backend.open(Role::Drive, clock.clone(), ids.clone());
        let fixture = Self { store, backend, clock, ids, commits: Arc::default() };
        fixture.listen();
        fixture
    }

    fn listen(&self) {
        let commits = self.commits.clone();
        self.on_commit(move |changes| commits.lock().push(changes));
    }

    pub fn another_process(&self, role: Role) -> Store {
        self.backend.open(role, self.clock.clone(), self.ids.clone())
    }

    /// The process dies, and another opens the store.
    pub fn restart(&mut self) {
        if let Backend::Memory(database) = &self.backend {
            database.disconnect();
        }
        self.store = self.another_process(Role::Drive);
        self.listen();
    }

    /// What the listener has been told since this was last asked.
    pub fn take_commits(&self) -> Vec<Changes> {
        std::mem::take(&mut self.commits.lock())
    }

    /// What the listener is told of `operation`, which must make exactly one commit.
    #[track_caller]
    pub fn commit_of<T>(&self, operation: impl Wait<T>) -> Changes {
        self.take_commits();
        operation.succeeds();
        let [changes] = self.take_commits().try_into().unwrap();
        changes
    }

    /// Runs `steps`, and checks that neither a reader nor the listener can tell.
    #[track_caller]
    pub fn unchanged_by<T>(&self, steps: impl FnOnce() -> T) -> T {
        let before = self.everything();
        self.take_commits();
        let value = steps();
        assert_eq!(self.everything(), before);
        for changes in self.take_commits() {
            assert_eq!(format!("{changes:?}"), format!("{:?}", Changes::default()));
        }
        value
    }

    fn everything(&self) -> Vec<String> {
        let mut all = Vec::new();
        let mut add = |part: &dyn Debug| all.push(format!("{part:?}"));
        for session in self.sessions(SessionFilter { archived_too: true, ..SessionFilter::default() }).succeeds() {
            let id = session.id;
            add(&(session, self.transcript(id).succeeds(), self.last_calls(id).succeeds()));
            add(&(self.mail_count(id).succeeds(), self.open_turn(id).succeeds(), self.last_run(id).succeeds()));
            add(&(self.note::<ChildSpec>(id).succeeds(), self.note::<BrainState>(id).succeeds()));
            add(&(self.thread_of(id).succeeds(), self.endings(id).succeeds()));
        }
        for (id, _) in self.open_requests().succeeds() {
            add(&(id, self.request(id).succeeds()));
        }
        add(&(self.jobs(None).succeeds(), self.outbox().succeeds(), self.pairings(HOUR).succeeds()));
        add(&(self.journal_span().succeeds(), self.runnable().succeeds()));
        all
    }

    #[track_caller]
    pub fn post(&self, request: NewRequest) -> (RequestId, SessionId) {
        match self.post_request(request).succeeds() {
            Posted::New { request, session } => (request, session),
            declined => panic!("{declined:?}"),
        }
    }

    #[track_caller]
    pub fn begin(&self, session: SessionId) -> Turn {
        self.begin_turn(session, ROOT_TIMEOUT).succeeds().unwrap().turn
    }

    /// Posts `request`, and begins its turn.
    #[track_caller]
    pub fn start(&self, request: NewRequest) -> Turn {
        self.begin(self.post(request).1)
    }

    /// A turn of a root session, which has been told "hello".
    #[track_caller]
    pub fn root(&self, name: &str) -> Turn {
        self.start(request(name, "hello"))
    }

    #[track_caller]
    pub fn finish(&self, turn: &Turn, reply: &str) {
        self.end_turn(turn, answer(reply)).succeeds();
    }

    /// A root session that has had one turn.
    #[track_caller]
    pub fn idle(&self, name: &str) -> SessionId {
        let turn = self.root(name);
        self.finish(&turn, "done");
        turn.session
    }

    /// Takes a whole turn.
    #[track_caller]
    pub fn says(&self, session: SessionId, reply: &str) {
        self.finish(&self.begin(session), reply);
    }

    #[track_caller]
    pub fn spawned(&self, parent: &Turn, child: NewChild) -> Run {
        let run_id = child.run_id.clone();
        self.spawn(child, result(parent)).succeeds().unwrap();
        self.find_run(parent.session, &run_id).succeeds().unwrap()
    }

    pub fn status(&self, session: SessionId) -> Status {
        self.session(session).succeeds().status
    }

    pub fn report(&self, run: &Run) -> Announce {
        self.run(run.id).succeeds().unwrap().report
    }

    /// A request's status, reply and error, once it is finished.
    pub fn outcome(&self, request: RequestId) -> Option<(Status, String, Option<String>)> {
        let state = self.request(request).succeeds();
        state.is_finished.then_some((state.status, state.reply, state.error))
    }

    pub fn messages(&self, session: SessionId) -> Vec<Message> {
        self.transcript(session).succeeds().into_iter().map(|entry| entry.message).collect()
    }

    pub fn texts(&self, session: SessionId) -> Vec<String> {
        self.messages(session).iter().map(|message| message.text().into()).collect()
    }

    /// The results of runs that are in the session's transcript.
    pub fn announces(&self, session: SessionId) -> Vec<Announce> {
        let announce = |message| if let Message::Announce(announce) = message { Some(announce) } else { None };
        self.messages(session).into_iter().filter_map(announce).collect()
    }

    pub fn queued(&self) -> Vec<(Chat, String)> {
        self.outbox().succeeds().into_iter().map(|message| (message.chat, message.text)).collect()
    }
}
