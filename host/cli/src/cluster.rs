//! `creel nodes` and `creel store`.

use clap::Subcommand;
use creel_admin::Admin;
use creel_core::text::counted;
use creel_runtime::Error;

use crate::outcome::{Result, exit};
use crate::output::{self, say};

#[derive(Subcommand)]
pub enum Store {
    /// Copy the store into an empty one, and check the copy. Nothing may be running.
    Copy {
        /// postgres://USER@HOST/DATABASE, or sqlite:FILE. ${NAME} is read from the environment or the home's .env.
        url: String,
    },
}

pub async fn store(admin: &Admin, Store::Copy { url }: Store) -> Result {
    // Other users can see a command's arguments, so a password is better left in a variable.
    let url = creel_core::config::Credential::new(url).reveal().map_err(Error::Usage)?;
    let rows = admin.process().copy_store(&url).await?;
    let next = if url.starts_with("sqlite:") {
        "take `store` out of the config, and make the file the home's creel.sqlite"
    } else {
        "set store.url in the config"
    };
    say(format_args!("Copied and checked {}. To use the copy, {next}", counted(rows as usize, "row")));
    Ok(exit(true))
}

pub async fn nodes(admin: &Admin, as_json: bool) -> Result {
    if admin.config().cluster.is_none() {
        return Err(Error::Usage("the store is a SQLite file, which has no nodes; set store.url for a cluster".into()));
    }
    let nodes = admin.process().nodes().await?;
    output::listing(&nodes, as_json, ["HOST", "PID", "VERSION", "SESSIONS", "LEASE", "STATE"], |node| {
        let state = match &node.standby {
            _ if node.lease_left_ms < 0 => "its lease has run out".into(),
            Some(reason) => format!("takes no work: {reason}"),
            None if node.leads => "leads".into(),
            None if node.serves => "works".into(),
            None => "runs its own request".into(),
        };
        let lease = format!("{} s", node.lease_left_ms.max(0) / 1000);
        [node.host.clone(), node.pid.to_string(), node.version.clone(), node.sessions.to_string(), lease, state]
    });
    Ok(exit(true))
}
