//! One connected account, as the code that all services share sees it.

use std::sync::Arc;

use creel_admin::Admin;
use creel_core::config::Account;

use crate::service::Service;

pub struct Link {
    pub admin: Admin,
    pub account: Account,
    pub service: Arc<dyn Service>,
}

impl Link {
    pub fn warn(&self, what: impl std::fmt::Display) {
        tracing::warn!("{}", log_line(&self.admin, &self.account, what));
    }
}

/// A line for the log. What a service said is masked, and stays on that line.
pub fn log_line(admin: &Admin, Account { channel, id, .. }: &Account, what: impl std::fmt::Display) -> String {
    creel_core::text::one_line(&admin.masked(format!("{channel} ({id}): {what}"))).into_owned()
}
