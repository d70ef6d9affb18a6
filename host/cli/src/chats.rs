//! `creel pairing` and `creel outbox`.

use clap::Subcommand;
use creel_core::text::{clock, counted, shorten};
use creel_core::{Channel, rfc3339};
use creel_runtime::Runtime;
use serde::Serialize;

use crate::output::{self, note};
use crate::{Result, exit};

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

pub fn pairing(runtime: &Runtime, command: Pairing) -> Result {
    let operator = runtime.operator();
    match command {
        Pairing::List { json } => {
            output::listing(&operator.pairings()?, json, ["CHANNEL", "ACCOUNT", "SENDER", "CODE", "NAME"], |row| {
                let code = row.code.clone().unwrap_or("(approved)".into());
                [row.channel.clone(), row.account.clone(), row.sender.clone(), code, row.name.clone()]
            })
        }
        Pairing::Approve { channel, code } => {
            note(format_args!("Approved {}", operator.approve_pairing(channel, &code)?))
        }
        Pairing::Revoke { channel, sender } => operator.revoke_pairing(channel, &sender).map(|()| note("Revoked"))?,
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

pub fn outbox(runtime: &Runtime, command: Outbox) -> Result {
    let operator = runtime.operator();
    match command {
        Outbox::List { json } => {
            let rows = operator.outbox()?.into_iter().map(|message| Row {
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
        Outbox::Retry => note(format_args!("Queued {}", counted(operator.settle_refused(true)?, "message"))),
        Outbox::Clear => note(format_args!("Dropped {}", counted(operator.settle_refused(false)?, "message"))),
    }
    Ok(exit(true))
}
