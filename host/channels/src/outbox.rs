//! Sends what the store has queued: in order within a chat, at the service's pace, and again after a failure.

use std::collections::HashSet;
use std::sync::Arc;

use creel_core::Chat;
use creel_runtime::operator::{Outgoing, Thread};
use tokio::task::JoinSet;

use crate::Link;
use crate::service::{Backoff, Fault, Result};

/// With each chat's own pace, this keeps below every service's limit for a whole bot.
const CHATS_AT_ONCE: usize = 12;

/// Returns only if the login is refused.
pub(crate) async fn run(link: &Arc<Link>) -> Fault {
    let (mut news, mut busy, mut sending) = (link.runtime.operator().news(), HashSet::new(), JoinSet::new());
    loop {
        news.mark_unchanged();
        let heads = link.runtime.operator().outbox_heads(link.account.channel, &link.account.id);
        for message in heads.inspect_err(|error| link.warn(error)).unwrap_or_default() {
            let lane = (message.chat.id.clone(), message.chat.is_group);
            if busy.len() < CHATS_AT_ONCE && busy.insert(lane.clone()) {
                let link = link.clone();
                sending.spawn(async move { deliver(&link, message).await.map(|()| lane) });
            }
        }
        tokio::select! {
            _ = news.changed() => {}
            Some(sent) = sending.join_next() => match sent {
                Ok(Ok(lane)) => _ = busy.remove(&lane),
                Ok(Err(fault)) => return fault,
                Err(error) => return Fault::passing(error),
            },
        }
    }
}

async fn deliver(link: &Link, mut message: Outgoing) -> Result {
    let mut backoff = Backoff::default();
    loop {
        let fault = match attempt(link, &mut message).await {
            Err(Fault::Refused { cause, .. }) => {
                link.warn(format_args!(
                    "a message to {} was refused: {cause}; `creel outbox list` shows it",
                    message.chat.id
                ));
                link.runtime.operator().settle_outgoing(message.id, Some(&cause)).err().map(Fault::from)
            }
            Err(fault @ Fault::Passing { .. }) => Some(fault),
            ended => return ended,
        };
        let Some(fault) = fault else { return Ok(()) };
        backoff.wait(&fault, || link.warn(format_args!("a message to {} is delayed: {fault}", message.chat.id))).await;
    }
}

async fn attempt(link: &Link, message: &mut Outgoing) -> Result {
    let (operator, chat) = (link.runtime.operator(), place(link, message).await?);
    let parts = link.service.split(&message.text);
    for (index, part) in parts.iter().enumerate().skip(message.parts_sent) {
        link.service.send(&chat, part, &format!("{}{index}", message.nonce)).await?;
        message.parts_sent = index + 1;
        if message.parts_sent < parts.len() {
            operator.mark_parts_sent(message.id, message.parts_sent)?;
            tokio::time::sleep(link.service.pace(&chat)).await;
        }
    }
    operator.settle_outgoing(message.id, None)?;
    tokio::time::sleep(link.service.pace(&chat)).await;
    Ok(())
}

/// Opens a subagent's thread, if this is its first message.
async fn place(link: &Link, message: &mut Outgoing) -> Result<Chat> {
    let operator = link.runtime.operator();
    let name = match operator.thread_for(message)? {
        Thread::At(chat) => return Ok(chat),
        Thread::Wanted(name) => name,
    };
    let thread = match link.service.open_thread(&Chat { thread: None, ..message.chat.clone() }, &name).await {
        Err(fault @ Fault::Refused { .. }) => {
            link.warn(format_args!("no thread could be opened in {}: {fault}", message.chat.id));
            message.text = "No thread could be opened for the subagent, so its result will come here.".into();
            None
        }
        opened => Some(opened?),
    };
    operator.set_thread(message, thread.clone())?;
    tokio::time::sleep(link.service.pace(&message.chat)).await;
    Ok(Chat { thread: thread.or(message.chat.thread.clone()), ..message.chat.clone() })
}
