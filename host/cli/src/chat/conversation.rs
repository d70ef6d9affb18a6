//! Acts on the user's lines: sends messages, runs commands, and follows the work that they start.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use creel_admin::{Admin, Command, Compacted, SessionInfo, Upload};
use creel_core::Usage;
use creel_core::text::{counted, listed};
use creel_runtime::{Error, Response, Status};
use tokio::task::{AbortHandle, JoinSet};

use super::help;
use super::view::View;
use crate::activity::{figures, spinner};
use crate::approvals::BY_TERMINAL;
use crate::message::{self, attachment};
use crate::outcome::Result;
use crate::run::Target;
use crate::terminal::line::{ACCENT, DIM, Line, PLAIN};

/// How old the footer's cost may get while work goes on.
const FOOTER_AGE: Duration = Duration::from_secs(1);

/// Work that has ended.
pub enum Done {
    /// `turns_before` is how many turns the view had seen end when the message was sent.
    Request {
        response: Result<Box<Response>>,
        turns_before: u64,
    },
    Compaction(Result<Compacted>),
}

pub struct Conversation<'a> {
    admin: &'a Admin,
    target: Target,
    key: String,
    /// They go with the next message.
    attachments: Vec<Upload>,
    pending: JoinSet<Done>,
    compaction: Option<(AbortHandle, Instant)>,
    /// Lines that wait for the compaction.
    held: VecDeque<String>,
    /// When the requests under way began, and what those that have ended used.
    spent: Option<(Instant, Usage)>,
    /// The model, and what the session has used.
    standing: String,
    refreshed: Instant,
}

impl<'a> Conversation<'a> {
    pub fn new(admin: &'a Admin, target: Target, key: String) -> Self {
        Self {
            admin,
            target,
            key,
            attachments: Vec::new(),
            pending: JoinSet::new(),
            compaction: None,
            held: VecDeque::new(),
            spent: None,
            standing: String::new(),
            refreshed: Instant::now(),
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Dropping the future loses nothing.
    pub async fn next_done(&mut self) -> Done {
        match self.pending.join_next().await {
            Some(Ok(done)) => done,
            // Only a compaction is ever aborted.
            Some(Err(_)) => Done::Compaction(Err(Error::Failed("stopped; nothing was compacted".into()))),
            None => std::future::pending().await,
        }
    }

    /// A row for the compaction, while one is under way.
    pub fn status(&self) -> Option<Line> {
        let (_, began) = self.compaction.as_ref()?;
        let held = if self.held.is_empty() { String::new() } else { format!(" · {} queued", self.held.len()) };
        Some(
            spinner(*began)
                .with("compacting", PLAIN)
                .with(&format!(" · {}{held}", figures::time(began.elapsed())), DIM),
        )
    }

    pub fn footer(&self) -> Line {
        if self.attachments.is_empty() {
            return Line::new(&self.standing, DIM);
        }
        Line::new(&format!("attached: {}", listed(self.attachments.iter().map(|file| &file.name))), ACCENT)
    }

    /// Looks up what the footer shows. What cannot be found is left out, and the next message meets its error.
    pub async fn refresh(&mut self) {
        let model = self.admin.commands().run(&self.target.request(""), Command::ShowModel, BY_TERMINAL).await;
        let (tokens, usd) = used_by(&self.sessions().await.unwrap_or_default());
        let parts = [
            model.ok().map(|line| line.trim_start_matches("Model: ").to_string()),
            self.target.draft.then(|| "draft".into()),
            (tokens > 0).then(|| figures::usage(tokens, usd)),
        ];
        self.standing = parts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        self.refreshed = Instant::now();
    }

    pub async fn keep_footer_fresh(&mut self) {
        if self.is_busy() && self.refreshed.elapsed() > FOOTER_AGE {
            self.refresh().await;
        }
    }

    /// Shows any error itself.
    pub async fn handle(&mut self, line: &str, view: &mut View) {
        if line.is_empty() {
            return;
        }
        if let Some((compaction, _)) = &self.compaction {
            if Command::parse(line) == Some(Command::Stop) {
                return compaction.abort();
            }
            return self.held.push_back(line.into());
        }
        let handled = match command_in(line) {
            Some((name, rest)) => self.command(line, name, rest, view).await,
            None => self.send(line, view).await,
        };
        if let Err(error) = handled {
            view.error(&error.to_string());
        }
    }

    pub async fn finish(&mut self, done: Done, view: &mut View) {
        match done {
            Done::Request { response: Ok(response), turns_before } => {
                report(&response, turns_before, view);
                if let Some((_, usage)) = &mut self.spent {
                    *usage += response.usage;
                }
            }
            Done::Request { response: Err(error), .. } => view.error(&error.to_string()),
            Done::Compaction(compacted) => {
                self.compaction = None;
                match compacted {
                    Ok(compacted) => view.say(&describe(&compacted)),
                    Err(error) => view.error(&error.to_string()),
                }
                for line in std::mem::take(&mut self.held) {
                    self.handle(&line, view).await;
                }
            }
        }
        if let Some((began, usage)) = self.spent.take_if(|_| self.pending.is_empty())
            && usage.total() > 0
        {
            view.hint(&format!("{} · {}", figures::time(began.elapsed()), figures::usage(usage.total(), usage.usd)));
        }
        if view.printer.is_drawn() {
            self.refresh().await;
        }
    }

    async fn command(&mut self, line: &str, name: &str, rest: &str, view: &mut View) -> Result<()> {
        match (Command::parse(line), name.to_lowercase().as_str(), rest) {
            (Some(Command::Help), ..) => view.say(&help::text(view.printer.is_drawn())),
            (Some(command), ..) => {
                let said = self.admin.commands().run(&self.target.request(""), command, BY_TERMINAL).await?;
                // A stop ends the reply that is streaming in.
                view.catch_up();
                if command == Command::Changes {
                    view.say_diff(&said)
                } else {
                    view.say(&said)
                }
                if let Command::SetModel(_) = command {
                    self.target.model = None;
                }
                if view.printer.is_drawn() {
                    self.refresh().await;
                }
            }
            (_, "attach", "") => {
                view.say(&format!("Dropped {}", counted(std::mem::take(&mut self.attachments).len(), "attachment")))
            }
            (_, "attach", typed) => {
                let path = message::typed_path(typed);
                // Reading a pipe or a device could hold up the chat for ever.
                if path.exists() && !path.is_file() {
                    return Err(Error::Usage(format!("cannot attach {}: it is not a file", path.display())));
                }
                let file = attachment(&path, &self.attachments)?;
                view.say(&format!("{} goes with your next message", creel_core::text::one_line(&file.name)));
                self.attachments.push(file);
            }
            (_, "compact", "") => {
                let (admin, scope) = (self.admin.clone(), self.target.request(""));
                let task = self.pending.spawn(async move { Done::Compaction(admin.compact(&scope).await) });
                self.compaction = Some((task, Instant::now()));
            }
            (_, "cost", "") => view.say(&costs(&self.sessions().await?)),
            (_, "compact" | "cost", _) => return Err(Error::Usage(format!("/{name} takes nothing after it"))),
            _ => return Err(Error::Usage(format!("unknown command /{name}; /help lists them"))),
        }
        Ok(())
    }

    async fn send(&mut self, text: &str, view: &mut View) -> Result<()> {
        let request = self.target.request(text).files(self.attachments.clone());
        let shown = self.admin.masked(text);
        let ticket = self.admin.requests().submit(request).await.inspect_err(|_| view.printer.message(&shown))?;
        view.sent(&shown);
        self.attachments.clear();
        self.spent.get_or_insert_with(|| (Instant::now(), Usage::default()));
        let (runtime, turns_before) = (self.admin.runtime().clone(), view.turns_ended());
        self.pending
            .spawn(async move { Done::Request { response: runtime.wait(&ticket).await.map(Box::new), turns_before } });
        Ok(())
    }

    /// The session, and then its subagents. There are none before its first message.
    async fn sessions(&self) -> Result<Vec<SessionInfo>> {
        match self.admin.sessions().tree(Some(&self.key)).await {
            Ok(sessions) if sessions.first().is_some_and(|own| !own.archived) => Ok(sessions),
            Ok(_) | Err(Error::Unknown(_)) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}

/// A command's name, and the rest of its line. A path such as /etc/hosts begins a message, not a command.
pub fn command_in(line: &str) -> Option<(&str, &str)> {
    let words = line.strip_prefix('/')?;
    let (name, rest) = words.split_once(char::is_whitespace).unwrap_or((words, ""));
    (!name.contains(['/', '*'])).then_some((name, rest.trim()))
}

fn report(response: &Response, turns_before: u64, view: &mut View) {
    // Another process, such as the gateway, may have run the turn. Then no event has told of it.
    let is_news = view.turns_ended() == turns_before;
    if is_news {
        view.printer.whole_reply(&response.reply);
    }
    // A failed turn has been shown already, and a stop was the user's own.
    if let Some(error) = response.error.as_ref().filter(|_| is_news || response.status == Status::Timeout) {
        view.error(error);
    }
}

fn describe(&Compacted { messages, tokens_before, tokens_after }: &Compacted) -> String {
    if messages == 0 {
        return "There is nothing to compact".into();
    }
    let [before, after] = [tokens_before, tokens_after].map(|count| figures::tokens(count as u64));
    format!("Compacted {}: about {before} tokens are now about {after}", counted(messages, "message"))
}

fn used_by(sessions: &[SessionInfo]) -> (u64, f64) {
    let usages = || sessions.iter().map(|session| &session.token_usage);
    (usages().map(|usage| usage.total).sum(), usages().map(|usage| usage.estimated_cost).sum())
}

fn costs(sessions: &[SessionInfo]) -> String {
    let line = |who: &str, sessions: &[SessionInfo]| {
        let (tokens, usd) = used_by(sessions);
        format!("{who}: {}\n", figures::usage(tokens, usd))
    };
    let (own, subagents) = sessions.split_at(sessions.len().min(1));
    let mut text = line("This session", own);
    if !subagents.is_empty() {
        text += &(line(&counted(subagents.len(), "subagent"), subagents) + &line("In all", sessions));
    }
    if sessions.iter().any(|session| session.token_usage.total > 0 && session.token_usage.estimated_cost == 0.0) {
        text += "A model with no `cost` in the config counts as free.";
    }
    text
}
