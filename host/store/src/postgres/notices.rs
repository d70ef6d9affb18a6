//! What nodes tell each other with `NOTIFY`. A notice arrives with its commit, and notices arrive in the order of theirs.

use serde::{Deserialize, Serialize};

use crate::sql::{Connection, Params};
use crate::{Error, RemoteChanges, Result};

/// The channel's name, as SQL. Stores in other schemas have their own.
pub const CHANNEL: &str = "'creel' || hashtext(current_schema())";
/// A payload must have fewer than 8,000 bytes.
const PART_BYTES: usize = 7900;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notice {
    /// The process that sent it.
    pub from: String,
    pub remote: RemoteChanges,
    /// Set if the sender only wants to know when it has heard all that came before.
    pub marker: Option<u64>,
}

impl Notice {
    /// Sends it in parts. The caller has a transaction, so that no other notice comes between them.
    pub fn send(&self, connection: &dyn Connection) -> Result {
        let text = serde_json::to_string(self).map_err(|error| Error::Database(error.to_string()))?;
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let part = creel_core::text::head(rest, PART_BYTES);
            rest = &rest[part.len()..];
            // The number also keeps equal parts from being merged into one.
            let payload = format!("{} {part}", rest.len());
            [payload].with(|params| connection.execute(&format!("SELECT pg_notify({CHANNEL}, ?)"), params))?;
        }
        Ok(())
    }
}

/// Joins the parts of notices.
#[derive(Default)]
pub struct Assembly(String);

impl Assembly {
    /// Anyone with the database's password can notify, so what is not a notice is dropped.
    pub fn add(&mut self, payload: &str) -> Option<Notice> {
        let (bytes_left, part) = payload.split_once(' ')?;
        self.0 += part;
        if bytes_left != "0" {
            return None;
        }
        serde_json::from_str(&std::mem::take(&mut self.0)).ok()
    }
}
