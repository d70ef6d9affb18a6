//! What the gateway does unasked: reloading, schedules, channels, and taking over dead processes' work.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use creel_admin::Admin;
use creel_channels::Channels;
use futures::FutureExt;

const TICK: Duration = Duration::from_millis(200);
const TICKS_PER_ADOPTION: u64 = 10;

pub async fn run(admin: Admin) {
    let address = |admin: &Admin| (admin.config().gateway.bind, admin.config().gateway.port);
    let (mut channels, bound) = (Channels::new(admin.clone()), address(&admin));
    let (mut is_stale, mut last_error, mut known_edits) = (true, None, 0);
    for tick in 1_u64.. {
        // A request or a tool call may have been the first to notice an edit.
        let edits = admin.process().reload();
        if edits != known_edits {
            known_edits = edits;
            is_stale = true;
            if address(&admin) == bound {
                tracing::info!("the config was reloaded");
            } else {
                tracing::warn!(
                    "the config was reloaded, but gateway.bind and gateway.port take effect at the next start"
                );
            }
        }
        let work = async {
            if is_stale {
                channels.follow_config();
                admin.jobs().sync().await?;
                is_stale = false;
            }
            if tick.is_multiple_of(TICKS_PER_ADOPTION) {
                admin.process().adopt_orphans().await?;
            }
            admin.jobs().run_due().await
        };
        let error = match AssertUnwindSafe(work).catch_unwind().await {
            Ok(result) => result.err().map(|error| error.to_string()),
            Err(_) => Some("creel met a bug of its own in schedules or channels, and tries again".into()),
        };
        error.iter().filter(|_| error != last_error).for_each(|error| tracing::error!("{error}"));
        last_error = error;
        tokio::time::sleep(TICK).await;
    }
}
