//! The files that a compartment's programs see, served over FUSE. `Files` judges every operation in the mounts, and `mirror`
//! serves the system folders that have no overlay.
//!
//! The kernel may cache names, attributes, listings and pages for a long time, so `coherence` invalidates them when
//! they change on the host. An `open` is never cached, so each one in a mount is judged and recorded.

mod attributes;
mod byte_ranges;
mod changes;
mod coherence;
mod file_events;
mod handles;
mod listing;
mod locks;
mod lookup;
mod mirror;
mod nodes;
mod open_file;
mod seats;
mod second_paths;
mod server;
mod sqlite;
mod state;
mod watches;

use std::io::{self, PipeWriter};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use creel_grants::Permit;
use creel_sandbox::Footprint;
use creel_sandbox::fs::Files;
use fuser::{Config, Session, SessionACL};

use self::file_events::EventRaiser;
use self::mirror::Mirror;
use self::seats::Seat;
use self::server::Server;
use self::state::State;
use crate::account::Account;
use crate::namespaces::Namespaces;
use crate::system::SystemFiles;
use crate::terms::Terms;

/// Several threads serve FUSE, so that an operation that waits for a disk or a lock does not hold up the others.
const THREADS: usize = 4;

/// A running FUSE server and its watcher. Their threads end once this is dropped and the mount is gone.
pub(crate) struct View {
    state: Arc<State>,
    _keeps_watcher: PipeWriter,
}

impl View {
    /// `device` is the `/dev/fuse` of a new mount. `certificate` is the proxy's, and `mirrored` are the system folders that have no overlay.
    pub fn serve(
        device: OwnedFd,
        namespaces: &Arc<Namespaces>,
        terms: &Terms,
        certificate: &str,
        mirrored: &[&'static str],
    ) -> io::Result<Self> {
        let system = SystemFiles::new(&terms.permit, certificate, mirrored);
        let mirror = Mirror::new(mirrored, &terms.permit);
        // The kernel caches lookups and listings for all programs alike, so they belong to no account.
        let lookup_files = Files::new(terms.permit.clone(), terms.claims.clone(), Footprint::default());
        let state = Arc::new(State::new(lookup_files, system, mirror, EventRaiser::new(Arc::downgrade(namespaces))));
        let mut config = Config::default();
        config.n_threads = Some(THREADS);
        // The kernel admits only the compartment's one user to the mount.
        let session = Session::from_fd(Server(state.clone()), device, SessionACL::All, config)?;
        let _ = state.notifier.set(session.notifier());
        std::thread::Builder::new().name("creel-files".into()).spawn(move || session.run())?;
        let (end, keeps_watcher) = io::pipe()?;
        let watching = state.clone();
        std::thread::Builder::new().name("creel-watcher".into()).spawn(move || watching.watch(&end))?;
        Ok(Self { state, _keeps_watcher: keeps_watcher })
    }

    /// Once this returns, programs see every change that was made on the host before it was called.
    pub fn catch_up(&self) {
        self.state.catch_up();
        self.state.recheck_mounts();
        self.state.renew_system_files();
    }

    /// Switches to `permit`, which allows more than before, and invalidates cached content so that new names appear.
    pub fn widen(&self, permit: Arc<Permit>) {
        let wider = self.state.lookup_files().under(permit);
        *self.state.lookup_files.lock() = Arc::new(wider);
        self.state.drop_all_content();
    }

    pub fn second_paths_of_workspace(&self) -> impl Iterator<Item = PathBuf> + use<> {
        self.state.second_paths_of_workspace().into_iter()
    }

    /// Registers a program, whose file operations are charged to `account` for as long as the seat is held.
    pub fn seat(&self, account: Arc<Account>) -> Seat<'_> {
        self.state.seats.take(account)
    }
}
