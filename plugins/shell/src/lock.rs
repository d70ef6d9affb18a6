//! Locking, for the state that bashkit wants to be `Sync`.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A guest has one thread and a panic ends it, so no lock is ever poisoned.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
