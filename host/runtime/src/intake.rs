//! Takes requests in: checks each one, and stores it as mail.

use std::collections::HashSet;
use std::sync::Arc;

use creel_core::{Clock, Ids, SessionKey};
use creel_grants::{Chain, outside};
use creel_sandbox::changes::begin_draft;
use creel_store::{NewRequest, Posted, RequestId, Store, unless_conflict};
use creel_tools::{Setup, Toolbox};

use crate::models::{Models, models_for};
use crate::request::MAX_MESSAGE_BYTES;
use crate::subscribers::Subscribers;
use crate::target::{Recipient, Target};
use crate::traces::Tracer;
use crate::{Error, Request, Ticket, uploads};

const MAX_WAITING_MESSAGES: usize = 1000;

#[doc(hidden)]
pub struct Intake {
    pub(crate) store: Store,
    pub(crate) toolbox: Arc<Toolbox>,
    pub(crate) models: Arc<Models>,
    pub(crate) subscribers: Arc<Subscribers>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) ids: Arc<dyn Ids>,
    pub(crate) tracer: Option<Arc<Tracer>>,
}

impl Intake {
    /// Once this returns, a crash cannot lose the message.
    pub async fn submit(&self, request: Request) -> Result<Ticket, Error> {
        let setup = self.toolbox.refresh().setup.clone();
        let target = Target::of(&setup.config, &self.store, &request).await?;
        let is_empty = request.message.trim().is_empty() && request.files.is_empty();
        if is_empty || request.message.len() > MAX_MESSAGE_BYTES {
            let advice = "a message must hold some text, and at most 1 MiB; put more in a file in the workspace";
            return Err(Error::Usage(advice.into()));
        }
        if let Some(id) = &request.once
            && let Some(earlier) = self.store.seen(id).await?
        {
            return earlier_ticket(earlier, &target.key);
        }
        loop {
            match self.post(&setup, &target, &request).await? {
                Some(Posted::New { request, .. }) => return Ok(Ticket::new(request, &target.key)),
                Some(Posted::Repeat(earlier)) => return earlier_ticket(earlier, &target.key),
                Some(Posted::MailboxFull) => {
                    let key = &target.key;
                    let advice = format!("{key} already has {MAX_WAITING_MESSAGES} messages waiting; try again later");
                    return Err(Error::Busy(advice));
                }
                // Someone else made or archived the session meanwhile, so it is looked up again.
                None => {}
            }
        }
    }

    /// `None` if the session was made or archived by someone else meanwhile.
    async fn post(&self, setup: &Setup, target: &Target, request: &Request) -> Result<Option<Posted>, Error> {
        let recipient = target.recipient(setup, &self.store, &*self.ids).await?;
        let chain = target.with_origin(recipient.chain.clone());
        self.check_answerable(setup, &recipient, &chain, target.model.as_deref())?;
        let text = setup.mask.masked(&request.message);
        let (message, attached) = uploads::attach(setup, &recipient.chain, &*self.ids, text, &request.files).await?;
        if target.is_draft
            && let [draft] = &chain.drafts[..]
        {
            // A follow-up that comes before the first write must find it too.
            begin_draft(draft).map_err(|error| Error::Failed(format!("cannot make {}: {error}", draft.display())))?;
        }
        let now = self.clock.now();
        let new = NewRequest {
            budgets: recipient.budgets,
            model: target.model.clone(),
            chat: target.chat.clone(),
            trace: self.tracer.as_ref().map(|tracer| tracer.for_new_request(request.traceparent.as_deref(), now)),
            steers: request.steers,
            once: request.once.clone(),
            past: request.past.iter().map(|message| (now, setup.mask.message(message.clone()))).collect(),
            max_waiting: Some(MAX_WAITING_MESSAGES),
            tag: request.follower.clone().map(|follower| self.subscribers.reserve_tag(follower)),
            ..NewRequest::new(recipient.session.reference(), message, recipient.ceiling, chain)
        };
        let posted = attached.keep_if(self.store.post_request(new), |posted| matches!(posted, Ok(Posted::New { .. })));
        Ok(unless_conflict(posted.await)?)
    }

    /// Fails if no turn could come of a message under `chain`.
    fn check_answerable(&self, setup: &Setup, to: &Recipient, chain: &Chain, model: Option<&str>) -> Result<(), Error> {
        if let Some(spec) = &to.spec
            && let Some(acp) = &spec.acp
        {
            let checked = outside::check_sender(&setup.config, &acp.agent, &spec.chain, chain);
            return checked.map_err(|refusal| Error::Usage(refusal.to_string()));
        }
        let models = models_for(&setup.config, &to.session, to.spec.as_ref(), model)?;
        Ok(self.models.check(setup, &models[0])?)
    }

    /// Takes over the work that dead processes left open, and returns the requests that it belongs to.
    pub async fn resume(&self) -> Result<Vec<Ticket>, Error> {
        let open = self.store.open_requests().await?;
        let mut adopted = HashSet::new();
        for tree in self.store.live_trees().await? {
            if self.store.adopt(tree).await? {
                adopted.insert(tree);
            }
        }
        let ours = open.into_iter().filter(|(_, session)| adopted.contains(&session.tree));
        Ok(ours.map(|(request, session)| Ticket::new(request, &session.key)).collect())
    }
}

fn earlier_ticket(request: Option<RequestId>, key: &SessionKey) -> Result<Ticket, Error> {
    let request = request.ok_or_else(|| Error::Usage("a message with this id has been answered".into()))?;
    Ok(Ticket::new(request, key))
}
