//! A message from a chat: whether it is new, who may send it, which session hears it.

use creel_core::config::{Account, DmScope};
use creel_core::{Channel, Chat, SessionKey, text};
use creel_grants::door::{self, Admission, Envelope};
use creel_store::{Pairing, Tx};

use super::{Command, Operator};
use crate::tools::MAX_WAITING;
use crate::{Error, Request, Ticket, jobs, request};

#[derive(Debug, Clone)]
pub struct Incoming {
    pub envelope: Envelope,
    /// The service's id for the message, unique within its chat.
    pub id: String,
    pub sender_name: String,
    /// The sender's own words, without what they quote or forward.
    pub text: String,
}

impl Incoming {
    fn identity(&self) -> String {
        format!("{}/{}", self.envelope.chat.address(), self.id)
    }
}

/// A file that came with a message.
#[derive(Debug, Clone)]
pub struct Upload {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// Proof that a message is new, and that its sender may be heard.
pub struct Admitted {
    incoming: Incoming,
    key: SessionKey,
    is_owner: bool,
}

impl Operator {
    /// Decides on a message before anything is downloaded or spent for it.
    pub fn screen(&self, mut incoming: Incoming) -> Result<Option<Admitted>, Error> {
        let (host, Envelope { chat, sender, .. }) = (&self.0, incoming.envelope.clone());
        let Some(account) = host.config.channels.account(chat.channel, &chat.account) else { return Ok(None) };
        let (seen, paired, bound) = host.store.read(|db| {
            Ok((
                db.seen(&incoming.identity())?,
                db.is_paired(chat.channel, &chat.account, &sender)?,
                db.bound_to(&chat)?,
            ))
        })?;
        incoming.envelope.addressed |= bound.is_some() || Command::parse(&incoming.text).is_some();
        match admit(account, &incoming.envelope, paired) {
            _ if seen.is_some() => {}
            Admission::Ignore(why) => tracing::info!(
                "{}: a message from {} is ignored: {why}",
                text::one_line(&chat.address()),
                text::one_line(&sender)
            ),
            Admission::Pair => host.write(|tx| {
                let name = text::one_line(text::head(&incoming.sender_name, 80));
                let Some(code) = tx.ask_to_pair(chat.channel, &chat.account, &sender, &name)? else { return Ok(()) };
                let how = format!("creel pairing approve {} {code}", chat.channel);
                tx.enqueue(&chat, None, &format!("I don't know you yet. To let you in, my operator can run: `{how}`"))
            })?,
            admission => {
                let key = bound.map_or_else(|| door::route(&host.config, &incoming.envelope), |child| Ok(child.key))?;
                return Ok(Some(Admitted { incoming, key, is_owner: admission == Admission::Owner }));
            }
        }
        Ok(None)
    }

    /// Stores the message, or runs its command. `notes` tell of all that it holds beside its text and files. An error
    /// means that nothing was stored, so the message should be offered again.
    pub async fn accept(
        &self,
        admitted: Admitted,
        files: Vec<Upload>,
        notes: &[String],
    ) -> Result<Option<Ticket>, Error> {
        let Admitted { incoming, key, is_owner } = &admitted;
        let (host, chat, identity) = (&self.0, &incoming.envelope.chat, incoming.identity());
        let from = |message: String| {
            let mut request = Request::new(message).session(key.to_string());
            (request.extras.chat, request.extras.stranger) = (Some(chat.clone()), !is_owner);
            request
        };
        let explained = |error: Error| if *is_owner { error.to_string() } else { "That could not be done.".into() };
        if let Some(command) = Command::parse(&incoming.text) {
            // Marked first: a command that a crash cuts off is typed again more safely than it is run twice.
            if host.write(|tx| tx.see(&identity, None))? {
                let said = match self.may_command(&admitted, command) {
                    true => self.command(&from(String::new()), command).await.unwrap_or_else(explained),
                    false => "Only an owner can do that here.".into(),
                };
                let said = if said.trim_end().contains('\n') { text::fenced(said.trim_end()) } else { said };
                host.write(|tx| answer(tx, chat, &host.mask.masked(said)))?;
            }
            return Ok(None);
        }
        let speaker =
            format!("[{} ({})] ", text::one_line(text::head(&incoming.sender_name, 80)), incoming.envelope.sender);
        let parts = [&incoming.text].into_iter().chain(notes).filter(|part| !part.is_empty());
        let lines = parts.map(String::as_str).collect::<Vec<_>>().join("\n");
        let mut request = from(if chat.is_group { speaker + &lines } else { lines }).once(&identity);
        request.extras.files = files;
        match request::submit(host, request) {
            Ok(ticket) if *is_owner && !chat.is_group => host
                .write(|tx| tx.set_mark(&jobs::last_chat(key.agent()), chat))
                .map(|()| Some(ticket))
                .map_err(Into::into),
            Err(error @ Error::Failed(_)) => Err(error),
            Err(error) => {
                tracing::warn!("{}: {error}", text::one_line(&chat.address()));
                host.write(|tx| if tx.see(&identity, None)? { answer(tx, chat, &explained(error)) } else { Ok(()) })?;
                Ok(None)
            }
            accepted => accepted.map(Some),
        }
    }

    /// Anyone who is heard may stop work. The rest is for owners, and for a guest in a session that is theirs alone.
    fn may_command(&self, Admitted { incoming, is_owner, .. }: &Admitted, command: Command<'_>) -> bool {
        let is_alone = !incoming.envelope.chat.is_group && self.0.config.session.dm_scope != DmScope::Main;
        match command {
            _ if *is_owner => true,
            Command::Help | Command::Stop => true,
            Command::Subagents("list", ..) => is_alone || incoming.envelope.chat.is_group,
            Command::Model(model) => is_alone && model.is_empty(),
            _ => is_alone,
        }
    }

    pub fn pairings(&self) -> Result<Vec<Pairing>, Error> {
        Ok(self.0.store.read(|db| db.pairings())?)
    }

    /// Returns the sender who is now admitted, as a guest.
    pub fn approve_pairing(&self, channel: Channel, code: &str) -> Result<String, Error> {
        self.0.write(|tx| {
            let unknown = || {
                Error::Unknown(
                    "no request has that code; a code lasts an hour, and `creel pairing list` shows them".into(),
                )
            };
            let (account, id) = tx.approve_pairing(channel, code.trim())?.ok_or_else(unknown)?;
            let chat = Chat { channel, account, id, thread: None, is_group: false, has_threads: false };
            Ok(tx.enqueue(&chat, None, "You are in. Send your message again.").map(|()| chat.id)?)
        })
    }

    pub fn revoke_pairing(&self, channel: Channel, sender: &str) -> Result<(), Error> {
        let revoked = self.0.write(|tx| tx.revoke_pairing(channel, sender))?;
        revoked.then_some(()).ok_or_else(|| Error::Unknown(format!("{sender:?} is not paired on {channel}")))
    }
}

/// The account's verdict, unless one of its layers turns the message away.
fn admit(account: &Account, envelope: &Envelope, paired: bool) -> Admission {
    let mut verdicts = account.rule_sets().map(|rules| door::admit(rules, envelope, paired));
    let refusal = verdicts.find(|verdict| matches!(verdict, Admission::Ignore(_)));
    refusal.unwrap_or_else(|| door::admit(account, envelope, paired))
}

/// The host's own answers are dropped when a chat asks for them faster than they can be sent.
fn answer(tx: &mut Tx<'_>, chat: &Chat, text: &str) -> creel_store::Result {
    if tx.outbox_length(Some(chat))? < MAX_WAITING { tx.enqueue(chat, None, text) } else { Ok(()) }
}
