//! What creel does with a server's own requests and notifications.
//!
//! It declares no capability. A server that asks anyway gets `rmcp`'s defaults: no roots, and an error for sampling or
//! for a question to the user.

use std::sync::Arc;

use creel_core::{Mask, text};
use parking_lot::Mutex;
use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProgressNotificationParam, ProtocolVersion};
use rmcp::service::NotificationContext;
use rmcp::{ClientHandler, RoleClient};

use crate::Onlooker;

const MAX_PROGRESS_BYTES: usize = 200;

pub(super) struct Client {
    pub mask: Arc<Mask>,
    /// Set while a call is under way that somebody may watch.
    pub onlooker: Mutex<Option<Arc<dyn Onlooker>>>,
}

impl Client {
    pub fn new(mask: Arc<Mask>) -> Self {
        Self { mask, onlooker: Mutex::default() }
    }
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("creel", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_progress(&self, step: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        let Some(onlooker) = self.onlooker.lock().clone() else { return };
        let total = step.total.map(|total| format!("/{total}")).unwrap_or_default();
        let line = self.mask.masked(format!("{}{total} {}", step.progress, step.message.unwrap_or_default()));
        onlooker.show_output(&format!("{}\n", text::one_line(&text::shorten(line.trim(), MAX_PROGRESS_BYTES))));
    }
}
