//! What the gateway does unasked: reloading, schedules, channels, and taking over dead processes' work.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use creel_channels::Channels;
use creel_runtime::{Error, Runtime};

const TICK: Duration = Duration::from_millis(200);
const TICKS_PER_ADOPTION: u64 = 10;

pub async fn run(runtime: Runtime) {
    let address = |runtime: &Runtime| {
        let operator = runtime.operator();
        (operator.config().gateway.bind, operator.config().gateway.port)
    };
    let (mut channels, bound) = (Channels::new(runtime.clone()), address(&runtime));
    let (mut is_stale, mut last_error, mut known_edits) = (true, None, 0);
    for tick in 1_u64.. {
        // A request or a tool call may have been the first to notice an edit.
        let edits = runtime.reload();
        if edits != known_edits {
            known_edits = edits;
            is_stale = true;
            if address(&runtime) == bound {
                tracing::info!("the config was reloaded");
            } else {
                tracing::warn!(
                    "the config was reloaded, but gateway.bind and gateway.port take effect at the next start"
                );
            }
        }
        let work = || -> Result<(), Error> {
            let operator = runtime.operator();
            if is_stale {
                channels.follow_config();
                operator.sync_jobs()?;
                is_stale = false;
            }
            if tick.is_multiple_of(TICKS_PER_ADOPTION) {
                operator.adopt_orphans()?;
            }
            operator.run_due_jobs()
        };
        let error = match std::panic::catch_unwind(AssertUnwindSafe(work)) {
            Ok(result) => result.err().map(|error| error.to_string()),
            Err(_) => Some("creel met a bug of its own in schedules or channels, and tries again".into()),
        };
        error.iter().filter(|_| error != last_error).for_each(|error| tracing::error!("{error}"));
        last_error = error;
        tokio::time::sleep(TICK).await;
    }
}
