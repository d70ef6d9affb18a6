//! What the gateway does unasked: it takes up edits, runs schedules, and takes over dead processes' work.

use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use creel_core::config::Config;
use creel_runtime::Error;
use futures::FutureExt;

use crate::Admin;

const TICK: Duration = Duration::from_millis(200);
const TICKS_PER_ADOPTION: u64 = 10;

/// Never returns. `connect_chats` is told whether this gateway is the one to connect them: at the start, when that
/// changes, and after each edit of the config or the plugins.
pub async fn keep_up(admin: Admin, connect_chats: impl FnMut(bool)) {
    let first_address = address(&admin.config());
    let mut upkeep = Upkeep { first_address, admin, connect_chats, known_edits: 0, is_stale: true, leads: false };
    let mut last_error = None;
    for number in 1_u64.. {
        upkeep.reload();
        let error = match AssertUnwindSafe(upkeep.work(number)).catch_unwind().await {
            Ok(Ok(())) => None,
            Ok(Err(error)) => Some(error.to_string()),
            Err(_) => Some("creel met a bug of its own in schedules or channels, and tries again".into()),
        };
        // An error that lasts is logged once.
        if error != last_error
            && let Some(error) = &error
        {
            tracing::error!("{error}");
        }
        last_error = error;
        tokio::time::sleep(TICK).await;
    }
}

struct Upkeep<F> {
    admin: Admin,
    connect_chats: F,
    /// What the config said at the start. The gateway stays there.
    first_address: SocketAddr,
    leads: bool,
    known_edits: u64,
    /// Whether the channels and the stored jobs have yet to be brought in line with the config.
    is_stale: bool,
}

impl<F: FnMut(bool)> Upkeep<F> {
    fn reload(&mut self) {
        // Edits are counted, because a request or a tool call may have been the first to take one up.
        let edits = self.admin.process().reload();
        if edits == self.known_edits {
            return;
        }
        self.known_edits = edits;
        self.is_stale = true;
        if address(&self.admin.config()) == self.first_address {
            tracing::info!("the config was reloaded");
        } else {
            tracing::warn!("the config was reloaded, but gateway.bind and gateway.port take effect at the next start");
        }
    }

    async fn work(&mut self, tick: u64) -> Result<(), Error> {
        let leads = self.admin.process().leads();
        self.is_stale |= leads != std::mem::replace(&mut self.leads, leads);
        if self.is_stale {
            (self.connect_chats)(leads);
            if leads {
                self.admin.jobs().sync().await?;
            }
            self.is_stale = false;
        }
        if tick.is_multiple_of(TICKS_PER_ADOPTION) {
            self.admin.process().adopt_orphans().await?;
        }
        if leads { self.admin.jobs().run_due().await } else { Ok(()) }
    }
}

fn address(config: &Config) -> SocketAddr {
    SocketAddr::new(config.gateway.bind.0, config.gateway.port)
}
