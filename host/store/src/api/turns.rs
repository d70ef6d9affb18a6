//! A turn, and its tool calls.

use creel_core::{Millis, Reply};

use super::Store;
use crate::{BegunTurn, CallResult, EntryId, NewReply, NoteValue, Result, SessionId, Turn, TurnEnd, TurnId, Work};

impl Store {
    pub async fn next_work(&self, session: SessionId) -> Result<Work> {
        self.database.lookup(|db| db.next_work(session))
    }

    pub async fn mail_count(&self, session: SessionId) -> Result<usize> {
        self.database.lookup(|db| db.mail_count(session))
    }

    pub async fn open_turn(&self, session: SessionId) -> Result<Option<Turn>> {
        self.database.lookup(|db| db.open_turn(session))
    }

    pub async fn is_open(&self, turn: TurnId) -> Result<bool> {
        self.database.lookup(|db| db.is_open(turn))
    }

    /// Moves the oldest mail, and all with the same scope, into the transcript, and opens a turn for it; or goes on with
    /// the turn that a crash left open. `root_timeout` is for a session that is not a subagent.
    pub async fn begin_turn(&self, session: SessionId, root_timeout: Millis) -> Result<Option<BegunTurn>> {
        self.database.write(move |tx| tx.begin_turn(session, root_timeout)).await
    }

    /// Adds a reply to the transcript, and counts its tokens. Its first call is then started, and the rest proposed.
    pub async fn record_reply(&self, turn: &Turn, reply: NewReply) -> Result<EntryId> {
        let turn = turn.clone();
        self.database.write(move |tx| tx.record_reply(&turn, reply)).await
    }

    /// Marks the first `count` calls of `reply` as started, before several of them run at once.
    pub async fn start_calls(&self, turn: &Turn, reply: EntryId, count: usize) -> Result {
        let turn = turn.clone();
        self.database.write(move |tx| tx.start_calls(&turn, reply, count)).await
    }

    /// Marks the next call as done, and the one after it as started.
    pub async fn record_result(&self, result: CallResult) -> Result {
        self.database.write(move |tx| tx.record_result(result)).await
    }

    /// Adds a reply with one call that has run already, together with its result.
    pub async fn record_finished_call(&self, reply: Reply, result: CallResult) -> Result {
        let recorded = self.database.write(move |tx| {
            tx.record_reply(&result.turn, NewReply { reply, ..NewReply::default() })?;
            tx.record_result(result)
        });
        recorded.await
    }

    /// Keeps the notes with the turn's session.
    pub async fn save_notes(&self, turn: &Turn, notes: Vec<NoteValue>) -> Result {
        let turn = turn.clone();
        self.database.write(move |tx| tx.save_notes(&turn, &notes)).await
    }

    /// Whether mail is waiting that [`Self::take_steering`] might take.
    pub async fn has_steering(&self, session: SessionId) -> Result<bool> {
        self.database.lookup(|db| db.has_steering(session))
    }

    /// Between two steps of a turn: moves steering into the transcript, and children's results if `announces_too`.
    /// Mail with other authority, and an announce for another request, waits for a turn of its own.
    pub async fn take_steering(&self, turn: &Turn, announces_too: bool) -> Result {
        let turn = turn.clone();
        self.database.write(move |tx| tx.take_steering(&turn, announces_too)).await
    }

    /// Marks the turn as waiting for its children. A root's clock stands still until [`Self::unpause`].
    pub async fn pause_for_children(&self, turn: &Turn) -> Result {
        let turn = turn.clone();
        self.database.write(move |tx| tx.pause(&turn, turn.session)).await
    }

    pub async fn unpause(&self, turn: &Turn) -> Result {
        let turn = turn.clone();
        self.database.write(move |tx| tx.unpause(&turn)).await
    }

    /// Closes the turn, and passes its outcome to its run, its request, its chat and its exchange.
    pub async fn end_turn(&self, turn: &Turn, end: TurnEnd) -> Result {
        let turn = turn.clone();
        self.database.write(move |tx| tx.end_turn(&turn, &end)).await
    }

    /// Adds what the model had written of its reply to the ending of a turn that failed or was stopped.
    pub async fn keep_unfinished(&self, turn: &Turn, text: String) -> Result {
        let (turn, request) = (turn.id, turn.scope.request);
        self.database.write(move |tx| tx.keep_unfinished(turn, request, &text)).await
    }

    /// Fails the session's turn, or its waiting mail if no turn can be read, whichever of its rows are damaged. Its
    /// children go on.
    pub async fn fail(&self, session: SessionId, cause: String) -> Result {
        self.database.write(move |tx| tx.fail(session, &cause)).await
    }
}
