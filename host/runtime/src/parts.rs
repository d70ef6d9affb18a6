//! Puts the runtime together. Each part is handed the others that it uses, and none knows this whole.

use std::sync::Arc;

use creel_core::{Clock, Ids, RandomIds, SystemClock};
use creel_store::{Role, SessionId, Store, TurnId};
use creel_tools::Toolbox;
use tokio::runtime::Handle;

use crate::approvals::Owners;
use crate::cluster::open_store;
use crate::intake::Intake;
use crate::jobs::Jobs;
use crate::keepers::{Keepers, recover_or_warn};
use crate::lanes::Lanes;
use crate::models::Models;
use crate::progress::Progress;
use crate::responses::Responses;
use crate::scheduler::{self, Drivers, Scheduler};
use crate::scratch::ScratchCleaner;
use crate::signals::Signals;
use crate::subscribers::Subscribers;
use crate::traces::Tracer;
use crate::turn::TurnRunner;
use crate::{Error, Options, session_tools};

/// All that a runtime has of the world outside. A test passes in its own.
#[doc(hidden)]
pub struct Foundations {
    pub store: Store,
    pub toolbox: Arc<Toolbox>,
    pub models: Arc<Models>,
    pub clock: Arc<dyn Clock>,
    pub ids: Arc<dyn Ids>,
    pub role: Role,
    /// A gateway logs turns that fail or time out, since nobody may be watching, and shows every node's events.
    pub is_gateway: bool,
    pub tracer: Option<Arc<Tracer>>,
}

impl Foundations {
    pub(crate) fn open(options: &Options) -> Result<Self, Error> {
        let models = Arc::new(options.open_models()?);
        let toolbox = Arc::new(options.open_toolbox()?);
        let clock: Arc<dyn Clock> = Arc::new(SystemClock);
        let ids: Arc<dyn Ids> = Arc::new(RandomIds);
        let store = open_store(&toolbox.setup().config, options.role, options.is_gateway, clock.clone(), ids.clone())?;
        let tracer = options.tracer.clone();
        Ok(Self { store, toolbox, models, clock, ids, role: options.role, is_gateway: options.is_gateway, tracer })
    }
}

#[doc(hidden)]
pub struct Parts {
    pub store: Store,
    pub toolbox: Arc<Toolbox>,
    pub models: Arc<Models>,
    pub clock: Arc<dyn Clock>,
    pub ids: Arc<dyn Ids>,
    pub signals: Arc<Signals>,
    pub lanes: Arc<Lanes>,
    pub scratch: Arc<ScratchCleaner>,
    pub jobs: Arc<Jobs>,
    pub intake: Intake,
    pub owners: Owners,
    pub responses: Responses,
    pub(crate) keepers: Arc<Keepers>,
    pub(crate) subscribers: Arc<Subscribers>,
    pub(crate) session_tools: Arc<session_tools::Services>,
    /// It drives sessions for as long as it is held, here or by a turn.
    scheduler: Arc<Scheduler>,
}

impl Parts {
    /// `None` unless this process runs a turn of the session.
    pub fn progress_of(&self, session: SessionId) -> Option<(TurnId, Progress)> {
        self.scheduler.drivers.progress_of(session)
    }

    pub(crate) fn assemble(foundations: Foundations) -> Result<Self, Error> {
        let Foundations { store, toolbox, models, clock, ids, role, is_gateway, tracer } = foundations;
        let tokio = Handle::try_current()
            .map_err(|_| Error::Usage("Runtime::open must be called within a Tokio runtime".into()))?;
        let signals = Arc::new(Signals::default());
        let subscribers = Arc::new(Subscribers::new(&store, is_gateway));
        let lanes = Arc::new(Lanes::default());
        let drivers = Arc::new(Drivers::default());
        let home = toolbox.setup().config.home.clone();
        recover_or_warn(&home);
        let keepers = Arc::new(Keepers::new(home.clone(), store.clone()));
        let scratch = Arc::new(ScratchCleaner::new(home, toolbox.programs.clone(), tokio.clone()));
        let jobs = Arc::new(Jobs::new(store.clone(), models.clone(), clock.clone(), ids.clone()));
        let session_tools = Arc::new(session_tools::Services {
            store: store.clone(),
            models: models.clone(),
            jobs: jobs.clone(),
            scratch: scratch.clone(),
            signals: signals.clone(),
            clock: clock.clone(),
            ids: ids.clone(),
        });
        let turns = TurnRunner {
            store: store.clone(),
            toolbox: toolbox.clone(),
            models: models.clone(),
            subscribers: subscribers.clone(),
            session_tools: session_tools.clone(),
            keepers: keepers.clone(),
            clock: clock.clone(),
            ids: ids.clone(),
            logs_failures: is_gateway,
            tracer: tracer.clone(),
        };
        let scheduler = Arc::new(Scheduler {
            store: store.clone(),
            toolbox: toolbox.clone(),
            subscribers: subscribers.clone(),
            signals: signals.clone(),
            lanes: lanes.clone(),
            drivers: drivers.clone(),
            scratch: scratch.clone(),
            turns,
            tokio,
            drives: role == Role::Drive,
            foreign_trees: Default::default(),
            request_spans: Default::default(),
            held: Default::default(),
            posted_to: Default::default(),
        });
        scheduler::start(&scheduler);
        let intake = Intake {
            store: store.clone(),
            toolbox: toolbox.clone(),
            models: models.clone(),
            subscribers: subscribers.clone(),
            clock: clock.clone(),
            ids: ids.clone(),
            tracer,
        };
        let responses = Responses {
            store: store.clone(),
            subscribers: subscribers.clone(),
            signals: signals.clone(),
            drivers,
            scratch: scratch.clone(),
        };
        Ok(Self {
            owners: Owners { store: store.clone(), toolbox: toolbox.clone() },
            store,
            toolbox,
            models,
            clock,
            ids,
            signals,
            lanes,
            scratch,
            jobs,
            intake,
            responses,
            keepers,
            subscribers,
            session_tools,
            scheduler,
        })
    }
}
