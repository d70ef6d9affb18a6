//! The operator's review of what a session has changed, and the three ways to settle it: merge, discard and undo.

mod diffs;
mod subject;
mod wording;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::path::join;
use creel_core::text::{counted, shell_word};
use creel_core::{ChangeSummary, FileChange};
use creel_grants::Chain;
use creel_runtime::internal::{claims_on, on_a_thread, seal};
use creel_runtime::{Error, Ticket};
use creel_sandbox::changes::{self, History, Merge, Review, discard_draft, has_draft};
use creel_sandbox::fs::Files;
use creel_sandbox::{Author, Footprint, Keeper};
use creel_store::Session;
use schemars::JsonSchema;
use serde::Serialize;

pub use self::diffs::FileDiffs;
use self::subject::ReviewedSession;
pub use self::wording::tally;
use crate::Sessions;

/// A session's unmerged draft, or else its last request that changed anything.
pub struct SessionReview {
    pub review: Review,
    pub is_draft: bool,
}

/// What a merge, a discard or an undo did.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ChangeReport {
    /// For a merge or a discard, the draft's changes. For an undo, what it did to each file.
    pub files: Vec<FileChange>,
    /// The same in a sentence.
    pub message: String,
}

/// A `name` is a session key, a name under the default agent, or a session id. Paths start at its workspace.
pub struct Changes<'a> {
    pub(crate) sessions: Sessions<'a>,
}

impl Changes<'_> {
    pub async fn review(&self, name: &str) -> Result<SessionReview, Error> {
        let subject = ReviewedSession::find(&self.sessions, name).await?;
        let is_draft = subject.draft.is_some();
        if !is_draft {
            subject.check_has_requests()?;
        }
        Ok(SessionReview { review: subject.review(None).await?, is_draft })
    }

    /// A page of [`Self::review`], with each file's diff.
    pub async fn diffs(&self, name: &str, cursor: Option<String>, limit: usize) -> Result<FileDiffs, Error> {
        let SessionReview { review, is_draft } = self.review(name).await?;
        let mask = self.sessions.setup.mask.clone();
        on_a_thread(move || FileDiffs::of(&review, is_draft, &mask, cursor.as_deref(), limit)).await?
    }

    /// A line on what a request that has finished changed, and one on its subagents' unmerged drafts. It also
    /// discards the session's draft, if that is empty and idle.
    pub async fn finish_request(&self, ticket: &Ticket) -> Result<Vec<String>, Error> {
        let subject = ReviewedSession::find(&self.sessions, ticket.session_key()).await?;
        let review = subject.review(Some(ticket.id())).await?;
        let mut lines = Vec::new();
        if !review.files.is_empty() || review.has_git_changes {
            lines.push(wording::after_request(&subject, &review));
        } else if subject.draft.is_some() && !subject.is_live() {
            // Otherwise the session would stay in a draft that nobody has a reason to end.
            self.discard(ticket.session_key()).await?;
        }
        let home = &self.sessions.setup.config.home;
        let drafted: Vec<&Session> =
            subject.tree.iter().skip(1).filter(|child| has_draft(&home.draft(&child.uuid))).collect();
        if let Some(last) = drafted.last() {
            let (drafts, key) = (counted(drafted.len(), "unmerged draft"), last.key.to_string());
            lines.push(format!("Its subagents have {drafts}. See the last with: creel changes {}", shell_word(&key)));
        }
        Ok(lines)
    }

    /// Merges the draft into what lies below it. With `paths`, the rest of it stays.
    pub async fn merge(&self, name: &str, paths: &[PathBuf]) -> Result<ChangeReport, Error> {
        let subject = ReviewedSession::find(&self.sessions, name).await?;
        let (session, source) = self.stop_work_in_draft(&subject).await?;
        let destination = source[..source.len() - 1].to_vec();
        let authors = subject.changes(None).await?.authors;
        let workspace = subject.workspace(&authors);
        let (only, judges) = (in_workspace(&workspace, paths), self.judges(&authors, &destination));
        let into_draft = destination.last().and_then(|folder| Some(folder.file_name()?.to_string_lossy().into_owned()));

        let config = self.sessions.setup.config.clone();
        let root = self.sessions.store.session(session.tree).await?;
        let keeper = Arc::new(Keeper::alone(config.home.history(&root.uuid)));
        let undoable = config.undo.enabled.then(|| (keeper.clone(), config.undo.max_bytes()));
        let author = authors.into_iter().min_by_key(Chain::depth).map(|chain| Author::new(chain, undoable));
        let merge = move || {
            let merge = Merge {
                source: &source,
                destination: &destination,
                only: &only,
                judges: &judges,
                author: author.as_ref(),
            };
            merge.run(&config.home).inspect(|_| seal(&keeper, &config))
        };
        let advice = "To merge the other files, name them. To give the draft up, discard it.";
        let merged = on_a_thread(merge).await?.map_err(|error| explain(error, "merged", &workspace, advice))?;

        let review = Review::of(merged, &workspace);
        let mut message = format!("Merged {}", tally(&review));
        if let Some(owner) = into_draft {
            message += &format!(" into the draft below, which still waits for: creel merge {}", shell_word(&owner));
        }
        self.notify_and_report(&subject, &review, message, "The user has merged these changes of your draft").await
    }

    pub async fn discard(&self, name: &str) -> Result<ChangeReport, Error> {
        let subject = ReviewedSession::find(&self.sessions, name).await?;
        let home = self.sessions.setup.config.home.clone();
        let folder = home.draft(&self.stop_work_in_draft(&subject).await?.0.uuid);
        // A draft that cannot be read can still be thrown away.
        let review = subject.review(None).await.unwrap_or_else(|_| Review::of(Default::default(), Path::new("")));
        let discarded = on_a_thread(move || discard_draft(&home, &folder)).await?;
        discarded.map_err(|error| Error::Failed(format!("the draft cannot be discarded: {error}")))?;
        let message = format!("Discarded the changes to {}", tally(&review));
        self.notify_and_report(
            &subject,
            &review,
            message,
            "The user has discarded your draft, so these changes are gone",
        )
        .await
    }

    /// Takes back the last `count` requests that changed anything, but for the paths in `except`.
    pub async fn undo(&self, name: &str, count: usize, except: &[PathBuf]) -> Result<ChangeReport, Error> {
        if count == 0 {
            return Err(Error::Usage("the number of requests to undo must be at least 1".into()));
        }
        let subject = ReviewedSession::find(&self.sessions, name).await?;
        if subject.draft.is_some() {
            let discard = subject.command("discard");
            return Err(Error::Conflict(format!(
                "{} works in a draft; to take all of that back, run: {discard}",
                subject.key
            )));
        }
        subject.check_has_requests()?;
        subject.check_at_rest()?;
        let workspace = subject.workspace(&subject.changes(None).await?.authors);
        let (setup, histories, except) =
            (self.sessions.setup.clone(), subject.histories(), in_workspace(&workspace, except));
        let undo = move || {
            let files_of = |author: &Chain| {
                let authority = setup.authority(&Chain { drafts: Vec::new(), ..author.clone() }).map_err(|error| {
                    std::io::Error::other(format!("the grants of an agent that made the changes are needed: {error}"))
                })?;
                Ok(Files::for_host(authority.file_tools_permit().for_merging()))
            };
            let read_history = || History::of(&histories, setup.config.undo.keep());
            History::undo(read_history, &setup.config.home, count, &except, |authors| {
                authors.iter().map(files_of).collect()
            })
        };
        let advice = "To leave those as they are and undo the rest, add --except PATH for each, or for its folder.";
        let (undone, changes) =
            on_a_thread(undo).await?.map_err(|error| explain(error, "undone", &workspace, advice))?;
        if undone == 0 {
            let why = if self.sessions.setup.config.undo.enabled {
                "within undo.keep"
            } else {
                "since undo.enabled is false"
            };
            return Err(Error::Conflict(format!(
                "there is nothing to undo: no change by {} is on record {why}",
                subject.key
            )));
        }
        let (review, requests) = (Review::of(changes, &workspace), counted(undone, "request"));
        let notice =
            format!("The user has undone the file changes of your last {requests}, which did this to the files");
        self.notify_and_report(
            &subject,
            &review,
            format!("Undid {requests}, which restored {}", tally(&review)),
            &notice,
        )
        .await
    }

    /// Ends the draft's background programs, and returns the session and its stack of drafts. It fails if the session has
    /// no draft, or has work.
    async fn stop_work_in_draft<'s>(&self, subject: &'s ReviewedSession) -> Result<(&'s Session, Vec<PathBuf>), Error> {
        let (Some(session), Some(stack)) = (subject.tree.first(), &subject.draft) else {
            let hint = "`creel sessions list` marks the sessions that have one";
            return Err(Error::Conflict(format!("{} has no unmerged draft; {hint}", subject.key)));
        };
        subject.check_at_rest()?;
        self.sessions.scratch.end_programs_in_draft(subject.tree.clone()).await;
        Ok((session, stack.clone()))
    }

    /// The operator's merge writes only where the draft's authors still could. One whose agent is gone could nowhere.
    fn judges(&self, authors: &[Chain], destination: &[PathBuf]) -> Vec<Files> {
        let judge = |author: &Chain| {
            let authority =
                self.sessions.setup.authority(&Chain { drafts: destination.into(), ..author.clone() }).ok()?;
            let permit = Arc::new(authority.file_tools_permit().for_merging());
            Some(Files::new(permit, claims_on(self.sessions.store, None), Footprint::default()))
        };
        authors.iter().filter_map(judge).collect()
    }

    /// Tells the session's model, which would otherwise go on from files that have changed.
    async fn notify_and_report(
        &self,
        subject: &ReviewedSession,
        review: &Review,
        message: String,
        notice: &str,
    ) -> Result<ChangeReport, Error> {
        let summary = subject.readable_by_session(review);
        if let Some(session) = subject.tree.first().filter(|_| summary != ChangeSummary::default()) {
            let text = self.sessions.setup.mask.masked(format!("{notice}:\n{summary}"));
            if let Err(error) = self.sessions.store.add_notice(session.id, text).await {
                tracing::warn!("{} could not be told of this: {error}", subject.key);
            }
        }
        Ok(ChangeReport { files: review.list().collect(), message })
    }
}

fn in_workspace(workspace: &Path, paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().map(|path| join(workspace, path)).collect()
}

fn explain(error: changes::Error, verb: &str, workspace: &Path, advice: &str) -> Error {
    let text = format!("nothing was {verb}: {}", error.explain(workspace));
    match error {
        changes::Error::Conflicts(_) => Error::Conflict(format!("{text}\n{advice}")),
        changes::Error::Unchanged(_) => Error::Usage(format!("{text}; paths start at {}", workspace.display())),
        changes::Error::Files(creel_sandbox::fs::Error::Refused(_)) => Error::Conflict(text),
        _ => Error::Failed(text),
    }
}
