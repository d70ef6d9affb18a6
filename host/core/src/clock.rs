//! Time and fresh ids. Both are passed in, so that a test can make them repeatable.

use std::time::Instant;

use uuid::Uuid;

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

/// The machine's wall clock, in the unit that the store keeps.
pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

/// `time` in RFC 3339 form.
pub fn rfc3339(time: Millis) -> String {
    jiff::Timestamp::from_millisecond(time).unwrap_or_default().to_string()
}

pub trait Clock: Send + Sync {
    /// The time of day, which may be set forward or back.
    fn now(&self) -> Millis;
    /// A time that nobody can set, for telling when the other one was.
    fn steady(&self) -> Instant;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Millis {
        now()
    }

    fn steady(&self) -> Instant {
        Instant::now()
    }
}

pub trait Ids: Send + Sync {
    /// An id that has not been given before.
    fn uuid(&self) -> Uuid;
}

pub struct RandomIds;

impl Ids for RandomIds {
    fn uuid(&self) -> Uuid {
        Uuid::new_v4()
    }
}
