//! Finds the account of the process that makes a FUSE request. Each running program has a seat: its account and its
//! pid namespace.

use std::sync::{Arc, OnceLock};

use fuser::Errno;
use parking_lot::Mutex;

use crate::account::Account;
use crate::census::namespace_of;

#[derive(Default)]
pub(super) struct Seats {
    taken: Mutex<Vec<Arc<Taken>>>,
    /// The account of the latest program. The next one takes over its count of `HOME`'s size, to avoid a recount.
    latest: Mutex<Option<Arc<Account>>>,
}

struct Taken {
    account: Arc<Account>,
    /// The program's pid namespace, once bubblewrap has reported it.
    namespace: OnceLock<u64>,
}

pub(crate) struct Seat<'a> {
    seats: &'a Seats,
    taken: Arc<Taken>,
}

impl Seats {
    pub fn take(&self, account: Arc<Account>) -> Seat<'_> {
        if let Some(earlier) = self.latest.lock().replace(account.clone()) {
            account.files().count_home_with(&earlier.files());
        }
        let taken = Arc::new(Taken { account, namespace: OnceLock::new() });
        self.taken.lock().push(taken.clone());
        Seat { seats: self, taken }
    }

    pub fn are_all_free(&self) -> bool {
        self.taken.lock().is_empty()
    }

    /// The account of the program that `pid`, a thread's id on the host, belongs to.
    pub fn account_of(&self, pid: u32) -> Result<Arc<Account>, Errno> {
        let taken = self.taken.lock();
        if let [only] = &taken[..] {
            return Ok(only.account.clone());
        }
        let namespace = namespace_of(pid);
        let own = taken.iter().find(|seat| namespace.is_some() && seat.namespace.get() == namespace.as_ref());
        let just_started = || taken.iter().find(|seat| seat.namespace.get().is_none());
        own.or_else(just_started).map(|seat| seat.account.clone()).ok_or(Errno::EACCES)
    }
}

impl Seat<'_> {
    pub fn set_namespace(&self, namespace: Option<u64>) {
        let _ = self.taken.namespace.set(namespace.unwrap_or_default());
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.seats.taken.lock().retain(|taken| !Arc::ptr_eq(taken, &self.taken));
    }
}
