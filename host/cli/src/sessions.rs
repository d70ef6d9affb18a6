//! `creel sessions`.

use clap::Subcommand;
use creel_admin::Admin;
use creel_core::text::counted;

use crate::outcome::{Result, exit};
use crate::output::{self, note, say};

/// A KEY is a session key, a name under the default agent, or a session id.
#[derive(Subcommand)]
pub enum Sessions {
    /// List sessions, most recently active first.
    List {
        /// Only this agent's.
        #[arg(long, value_name = "ID")]
        agent: Option<String>,
        /// Archived ones too.
        #[arg(long)]
        archived: bool,
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Print a session's transcript.
    Show {
        key: String,
        /// Print JSON, as `export` does.
        #[arg(long)]
        json: bool,
    },
    /// Show a session and its subagents, or every tree.
    Tree {
        key: Option<String>,
        /// Print JSON: each session before its children.
        #[arg(long)]
        json: bool,
    },
    /// Find messages that hold every given word, in archived sessions too.
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        /// How many of the newest to show.
        #[arg(long, default_value_t = 50)]
        limit: u32,
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Print a session as JSON.
    Export {
        key: String,
        #[arg(long, hide = true)]
        json: bool,
    },
    /// Cancel the work of a session and its subagents.
    Stop { key: String },
    /// Put a session away. It stays readable, and its key starts afresh.
    Archive { key: String },
    /// Bring an archived session back, with the subagents that were archived along with it.
    Restore { key: String },
    /// Remove a session, its subagents and their transcripts for good.
    Delete { key: String },
}

impl Sessions {
    pub fn only_looks(&self) -> bool {
        !matches!(self, Self::Stop { .. } | Self::Archive { .. } | Self::Restore { .. } | Self::Delete { .. })
    }
}

pub async fn sessions(admin: &Admin, command: Sessions) -> Result {
    let sessions = admin.sessions();
    match command {
        Sessions::List { agent, archived, json } => {
            output::listing(
                &sessions.list(agent.as_deref(), archived).await?,
                json,
                ["KEY", "STATUS", "LAST ACTIVE (UTC)", "TOKENS", "LABEL"],
                |info| {
                    // An archived session's key may belong to a newer one by now.
                    let key = if info.archived {
                        format!("{} ({})", info.session_key, info.session_id)
                    } else {
                        info.session_key.clone()
                    };
                    [
                        key,
                        info.status_line(),
                        creel_core::text::clock(&info.last_activity_time),
                        info.token_usage.total.to_string(),
                        info.label.clone().unwrap_or_default(),
                    ]
                },
            );
        }
        Sessions::Show { key, json: false } => say(sessions.export(&key).await?.to_text(usize::MAX)),
        Sessions::Show { key, .. } | Sessions::Export { key, .. } => output::json(&sessions.export(&key).await?),
        Sessions::Tree { key, json } => {
            output::listing(
                &sessions.tree(key.as_deref()).await?,
                json,
                ["SESSION", "STATUS", "TOKENS", "LABEL"],
                |info| {
                    let key = format!("{}{}", "  ".repeat(info.depth as usize), info.session_key);
                    [
                        key,
                        info.status_line(),
                        info.token_usage.total.to_string(),
                        info.label.clone().unwrap_or_default(),
                    ]
                },
            );
        }
        Sessions::Search { words, limit, json } => {
            output::listing(
                &sessions.search(&words.join(" "), limit as usize).await?,
                json,
                ["SESSION", "TIME (UTC)", "ROLE", "TEXT"],
                |hit| {
                    [
                        hit.session_key.clone(),
                        creel_core::text::clock(&hit.timestamp),
                        hit.role.into(),
                        hit.snippet.clone(),
                    ]
                },
            );
        }
        Sessions::Stop { key } => note(format_args!("Stopped {}", counted(sessions.stop(&key).await?, "session"))),
        Sessions::Archive { key } => {
            sessions.archive(&key).await?;
            note("Archived");
        }
        Sessions::Restore { key } => {
            note(format_args!("Restored {}", counted(sessions.restore(&key).await?, "session")))
        }
        Sessions::Delete { key } => note(format_args!("Deleted {}", counted(sessions.delete(&key).await?, "session"))),
    }
    Ok(exit(true))
}
