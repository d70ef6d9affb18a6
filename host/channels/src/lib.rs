//! Chat channels. A [`service::Service`] speaks one service's protocol, and the rest is done once: [`inbox`] hands
//! messages to `creel-admin`, which decides on access and routing, and [`outbox`] sends what the store has queued.
//!
//! This crate is internal.

mod content;
mod discord;
mod fault;
mod feishu;
mod http;
mod inbox;
mod link;
mod outbox;
mod server;
mod service;
mod split;
mod telegram;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_admin::Admin;
use creel_core::Channel;
use creel_core::config::{Account, Login};
use tokio_util::task::AbortOnDropHandle;

use crate::fault::{Backoff, Fault, Result};
use crate::inbox::{Inbox, Listener};
use crate::link::{Link, log_line};
pub use crate::server::Server;

/// A connection that lasted this long was sound, so its end is a new fault and not more of the last.
const STEADY: Duration = Duration::from_secs(30);

/// The accounts that are connected. Dropping it disconnects them.
pub struct Channels {
    admin: Admin,
    running: HashMap<(Channel, String), (Login, AbortOnDropHandle<()>)>,
}

impl Channels {
    pub fn new(admin: Admin) -> Self {
        Self { admin, running: HashMap::new() }
    }

    /// Connects the config's accounts, and disconnects others. A change of access alone needs no new connection.
    /// Without `connects`, all are disconnected: another node of the cluster has them.
    pub fn follow_config(&mut self, connects: bool) {
        if !connects {
            return self.running.clear();
        }
        let config = self.admin.config();
        let accounts = &config.channels;
        self.running.retain(|(channel, id), (login, _)| {
            accounts.account(*channel, id).is_some_and(|account| account.login == *login)
        });
        for account in &accounts.0 {
            let start = || AbortOnDropHandle::new(tokio::spawn(run(self.admin.clone(), account.clone())));
            self.running
                .entry((account.channel, account.id.clone()))
                .or_insert_with(|| (account.login.clone(), start()));
        }
    }
}

async fn run(admin: Admin, account: Account) {
    let fault = match connect(&account) {
        Err(fault) => fault,
        Ok(service) => {
            let link = Arc::new(Link { admin: admin.clone(), account: account.clone(), service: service.clone() });
            tokio::select! {
                fault = listen(&link, &*service) => fault,
                fault = outbox::run(&link) => fault,
            }
        }
    };
    let advice = "This account is off until its login is changed or creel is restarted; its replies are kept";
    tracing::error!("{}", log_line(&admin, &account, format_args!("{fault}. {advice}")));
}

fn connect(Account { channel, login, .. }: &Account) -> Result<Arc<dyn Listener>> {
    let (api, secret) = (http::Api::new(login)?, login.secret.reveal().map_err(Fault::Login)?);
    Ok(match channel {
        Channel::Telegram => Arc::new(telegram::Telegram::new(api, secret)),
        Channel::Discord => Arc::new(discord::Discord::new(api, secret)),
        Channel::Feishu => Arc::new(feishu::Feishu::new(api, secret, login)),
    })
}

/// Listens, and connects again, until the login is refused.
async fn listen(link: &Arc<Link>, service: &dyn Listener) -> Fault {
    let (inbox, mut backoff) = (Inbox::new(link.clone()), Backoff::default());
    loop {
        let began = Instant::now();
        let ended = service.listen(&inbox).await;
        if began.elapsed() > STEADY {
            backoff = Backoff::default();
        }
        match ended {
            Err(fault @ Fault::Login(_)) => return fault,
            Err(fault) => backoff.wait(&fault, || link.warn(format_args!("{fault}; trying again"))).await,
            Ok(()) => backoff.wait(&Fault::passing("it asked for a new connection"), || {}).await,
        }
    }
}
