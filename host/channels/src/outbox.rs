//! Sends what the store has queued: in order within a chat, at the service's pace, and again after a failure.

use std::collections::HashSet;
use std::sync::Arc;

use creel_admin::{Outgoing, Thread};
use creel_core::{Button, Chat};
use tokio::task::JoinSet;

use crate::fault::{Backoff, Fault, Result};
use crate::link::Link;
use crate::split::with_sealed_code;

/// With each chat's own pace, this keeps below every service's limit for a whole bot.
const CHATS_AT_ONCE: usize = 12;

/// Returns only if the login is refused.
pub(crate) async fn run(link: &Arc<Link>) -> Fault {
    let mut activity = link.admin.process().activity();
    // Each chat has at most one message on its way, which keeps them in order.
    let mut busy = HashSet::new();
    let mut sending = JoinSet::new();
    // An earlier connection may have sent a message whose removal is still queued.
    link.admin.process().flush().await;
    loop {
        activity.mark_unchanged();
        let heads = link.admin.outbox().heads(link.account.channel, &link.account.id).await;
        for message in heads.inspect_err(|error| link.warn(error)).unwrap_or_default() {
            let chat = (message.chat.id.clone(), message.chat.is_group);
            if busy.len() < CHATS_AT_ONCE && busy.insert(chat.clone()) {
                let link = link.clone();
                sending.spawn(async move { deliver(&link, message).await.map(|()| chat) });
            }
        }
        tokio::select! {
            _ = activity.changed() => {}
            Some(sent) = sending.join_next() => match sent {
                Ok(Ok(chat)) => _ = busy.remove(&chat),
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
                link.admin.outbox().mark_refused(message.id, &cause).await.err().map(Fault::from)
            }
            Err(fault @ Fault::Passing { .. }) => Some(fault),
            ended => return ended,
        };
        let Some(fault) = fault else { return Ok(()) };
        backoff.wait(&fault, || link.warn(format_args!("a message to {} is delayed: {fault}", message.chat.id))).await;
    }
}

async fn attempt(link: &Link, message: &mut Outgoing) -> Result {
    let chat = destination(link, message).await?;
    // In a question, the model's words must not get out of their code block, where markup could hide them.
    let text = if message.buttons.is_empty() { message.text.clone() } else { with_sealed_code(&message.text) };
    let parts = link.service.split(&text);
    for (index, part) in parts.iter().enumerate().skip(message.parts_sent) {
        let buttons = if index + 1 == parts.len() { message.buttons.as_slice() } else { &[] };
        // A node that was frozen may wake here, after another has sent the message.
        if !link.admin.process().leads() {
            return Err(Fault::passing("another node has the chats now"));
        }
        send_part(link, &chat, part, buttons, &format!("{}{index}", message.nonce)).await?;
        message.parts_sent = index + 1;
        if message.parts_sent < parts.len() {
            link.admin.outbox().mark_parts_sent(message.id, message.parts_sent).await?;
            tokio::time::sleep(link.service.pace(&chat)).await;
        }
    }
    link.admin.outbox().mark_sent(message.id).await?;
    tokio::time::sleep(link.service.pace(&chat)).await;
    Ok(())
}

/// A question's text names the command that answers it, so it is still of use without its buttons.
async fn send_part(link: &Link, chat: &Chat, part: &str, buttons: &[Button], nonce: &str) -> Result {
    match link.service.send(chat, part, buttons, nonce).await {
        Err(fault @ Fault::Refused { .. }) if !buttons.is_empty() => {
            link.warn(format_args!("a question to {} was refused: {fault}; trying it without buttons", chat.id));
            link.service.send(chat, part, &[], &format!("{nonce}p")).await
        }
        sent => sent,
    }
}

/// Where the message goes. If it is the first for a subagent's thread, that thread is opened.
async fn destination(link: &Link, message: &mut Outgoing) -> Result<Chat> {
    let name = match link.admin.outbox().thread_for(message).await? {
        Thread::At(chat) => return Ok(chat),
        Thread::Wanted(name) => name,
    };
    let thread = match link.service.open_thread(&Chat { thread: None, ..message.chat.clone() }, &name).await {
        Err(fault @ Fault::Refused { .. }) => {
            link.warn(format_args!("no thread could be opened in {}: {fault}", message.chat.id));
            None
        }
        opened => Some(opened?),
    };
    link.admin.outbox().set_thread(message, thread.clone()).await?;
    tokio::time::sleep(link.service.pace(&message.chat)).await;
    Ok(Chat { thread: thread.or(message.chat.thread.clone()), ..message.chat.clone() })
}
