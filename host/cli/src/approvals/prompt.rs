//! Puts questions to whoever runs the command: with one key at a terminal, and otherwise as a command to run.

use std::collections::HashSet;

use async_trait::async_trait;
use creel_admin::{Admin, Answer, ApprovalInfo, Approver, Decision};
use creel_runtime::internal::Question;
use futures::Stream;
use tokio::sync::watch;

use super::key::Keyboard;
use crate::outcome::Result;
use crate::output::note;
use crate::terminal::region;

pub const BY_TERMINAL: &str = "terminal";

/// The open questions of the requests to some sessions, in whichever process they were asked.
pub struct OpenQuestions<'a> {
    admin: &'a Admin,
    session_keys: Vec<String>,
    activity: watch::Receiver<()>,
}

impl<'a> OpenQuestions<'a> {
    pub fn new(admin: &'a Admin, session_keys: Vec<String>) -> Self {
        let mut activity = admin.process().activity();
        activity.mark_changed();
        Self { admin, session_keys, activity }
    }

    /// Waits until they may have changed. The first call returns at once.
    pub async fn next(&mut self) -> Result<Vec<ApprovalInfo>> {
        // The sender lives as long as the runtime.
        let _ = self.activity.changed().await;
        let mut open = self.admin.approvals().list().await?;
        open.retain(|open| self.session_keys.contains(&open.requested_of));
        Ok(open)
    }

    /// Unlike [`Self::next`], it misses no change if its reader gives up waiting.
    pub fn into_stream(self) -> impl Stream<Item = Result<Vec<ApprovalInfo>>> {
        futures::stream::unfold(self, async |mut questions| Some((questions.next().await, questions)))
    }

    pub fn session_keys(&self) -> &[String] {
        &self.session_keys
    }

    async fn until_closed(&mut self, id: &str) -> Result<()> {
        while self.next().await?.iter().any(|open| open.id == id) {}
        Ok(())
    }
}

/// Shows each question once, with the live tree out of the way. It returns only if the store cannot be read.
pub async fn ask_forever(mut questions: OpenQuestions<'_>) -> Result<std::convert::Infallible> {
    let mut shown = HashSet::new();
    loop {
        let Some(open) = questions.next().await?.into_iter().find(|open| !shown.contains(&open.id)) else { continue };
        shown.insert(open.id.clone());
        let _hidden = region::hide();
        ask(&mut questions, &open).await?;
        questions.activity.mark_changed();
    }
}

async fn ask(questions: &mut OpenQuestions<'_>, open: &ApprovalInfo) -> Result<()> {
    let keyboard = Keyboard::open();
    note(open.question.text());
    let Some(mut keyboard) = keyboard else {
        note(how_to_answer(&open.id));
        return Ok(());
    };
    let decision = tokio::select! {
        decision = decide(&mut keyboard, open.always.is_some()) => decision,
        closed = questions.until_closed(&open.id) => return closed.map(|()| note("The question is closed.")),
    };
    let Some(decision) = decision else {
        note(how_to_answer(&open.id));
        return Ok(());
    };
    match questions.admin.approvals().answer(&open.id, Answer::new(decision, BY_TERMINAL, None)).await {
        Ok(done) => note(done),
        Err(error) => note(format_args!("error: {error}\n{}", how_to_answer(&open.id))),
    }
    Ok(())
}

async fn decide(keyboard: &mut Keyboard, offers_always: bool) -> Option<Decision> {
    note(choices(offers_always));
    loop {
        match keyboard.key().await?.to_ascii_lowercase() {
            'y' => return Some(Decision::AllowOnce),
            'a' if offers_always => return Some(Decision::AllowAlways),
            'n' => return Some(Decision::Deny),
            _ => {}
        }
    }
}

pub fn choices(offers_always: bool) -> &'static str {
    if offers_always { "Allow it? y: once, a: always, n: no" } else { "Allow it? y: once, n: no" }
}

fn how_to_answer(id: &str) -> String {
    format!("Waiting for one of:\n  creel approvals approve {id}\n  creel approvals deny {id}")
}

/// Asks about a direct call, if somebody is at the terminal.
pub struct AtTerminal;

#[async_trait]
impl Approver for AtTerminal {
    async fn ask(&self, question: &Question) -> Option<Answer> {
        let mut keyboard = Keyboard::open()?;
        note(question.text());
        Some(Answer::new(decide(&mut keyboard, false).await?, BY_TERMINAL, None))
    }
}
