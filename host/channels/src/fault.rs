//! What can go wrong with a service, and how long to wait before the next try.

use std::time::Duration;

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(60 * 60);

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// Nothing will work until the operator acts.
    #[error("{0}")]
    Login(String),
    /// The same may work later.
    #[error("{cause}")]
    Passing { cause: String, retry_after: Option<Duration> },
    /// The service will never take this request. The code is its own.
    #[error("{cause}")]
    Refused { cause: String, code: i64 },
}

pub type Result<T = ()> = std::result::Result<T, Fault>;

impl Fault {
    pub fn passing(cause: impl ToString) -> Self {
        Self::Passing { cause: cause.to_string(), retry_after: None }
    }

    pub fn refused(cause: impl ToString) -> Self {
        Self::Refused { cause: cause.to_string(), code: 0 }
    }
}

impl From<creel_runtime::Error> for Fault {
    fn from(error: creel_runtime::Error) -> Self {
        Self::passing(error)
    }
}

impl From<tokio_tungstenite::tungstenite::Error> for Fault {
    fn from(error: tokio_tungstenite::tungstenite::Error) -> Self {
        Self::passing(format_args!("the connection failed: {error}"))
    }
}

/// Longer waits after each failure in a row.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Waits as long as the service asked, or else a while. `log` is called only for the first failure in a row.
    pub async fn wait(&mut self, fault: &Fault, log: impl FnOnce()) {
        let doubled = (FIRST_WAIT * 2_u32.pow(self.failures.min(8))).min(LONGEST_WAIT);
        let own = doubled.mul_f64(0.75 + fastrand::f64() / 2.0);
        let asked = if let Fault::Passing { retry_after, .. } = fault { *retry_after } else { None };
        if self.failures == 0 {
            log();
        }
        self.failures = self.failures.saturating_add(1);
        tokio::time::sleep(asked.map_or(own, |asked| asked.clamp(FIRST_WAIT / 4, LONGEST_ASKED_WAIT))).await;
    }
}
