//! `creel pairing` and `creel outbox`.

use clap::Subcommand;
use creel_admin::Admin;
use creel_core::text::{clock, counted, shorten};
use creel_core::{Channel, rfc3339};
use serde::Serialize;

use crate::outcome::{Result, exit};
use crate::output::{self, note};

#[derive(Subcommand)]
pub enum Pairing {
    /// List those who have asked to be let in, and those who have been.
    List {
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Let the sender of a code write direct messages, as a guest.
    Approve { channel: Channel, code: String },
    /// Take an approval back.
    Revoke { channel: Channel, sender: String },
}

pub async fn pairing(admin: &Admin, command: Pairing) -> Result {
    match command {
        Pairing::List { json } => output::listing(
            &admin.pairings().list().await?,
            json,
            ["CHANNEL", "ACCOUNT", "SENDER", "CODE", "NAME"],
            |row| {
                let code = row.code.clone().unwrap_or("(approved)".into());
                [row.channel.clone(), row.account.clone(), row.sender.clone(), code, row.name.clone()]
            },
        ),
        Pairing::Approve { channel, code } => {
            note(format_args!("Approved {}", admin.pairings().approve(channel, &code).await?))
        }
        Pairing::Revoke { channel, sender } => {
            admin.pairings().revoke(channel, &sender).await?;
            note("Revoked");
        }
    }
    Ok(exit(true))
}

#[derive(Subcommand)]
pub enum Outbox {
    /// List the messages that are waiting, and those that a service has refused.
    List {
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Queue the refused messages again.
    Retry,
    /// Drop the refused messages.
    Clear,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    chat: String,
    queued_time: String,
    refusal: Option<String>,
    text: String,
}

pub async fn outbox(admin: &Admin, command: Outbox) -> Result {
    match command {
        Outbox::List { json } => {
            let rows = admin.outbox().list().await?.into_iter().map(|message| Row {
                chat: message.chat.address(),
                queued_time: rfc3339(message.queued_at),
                refusal: message.refusal,
                text: message.text,
            });
            output::listing(&rows.collect::<Vec<_>>(), json, ["CHAT", "QUEUED (UTC)", "STATE", "TEXT"], |row| {
                [
                    row.chat.clone(),
                    clock(&row.queued_time),
                    row.refusal.clone().unwrap_or("waiting".into()),
                    shorten(&row.text, 60).into(),
                ]
            });
        }
        Outbox::Retry => note(format_args!("Queued {}", counted(admin.outbox().retry_refused().await?, "message"))),
        Outbox::Clear => note(format_args!("Dropped {}", counted(admin.outbox().drop_refused().await?, "message"))),
    }
    Ok(exit(true))
}
