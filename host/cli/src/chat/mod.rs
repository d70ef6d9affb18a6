//! `creel chat`. One loop takes keys, events and questions, so typing goes on while the work does.

mod conversation;
mod help;
mod input;
mod printer;
mod prompt;
mod questions;
mod recap;
mod view;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use creel_admin::Admin;
use creel_runtime::Error;
use futures::StreamExt;
use tokio::time::{Instant, sleep_until};

use self::conversation::{Conversation, command_in};
use self::input::{Input, Signalled, TerminalSignals};
use self::prompt::Action;
use self::questions::Questions;
use self::view::View;
use crate::activity::TICK;
use crate::approvals::OpenQuestions;
use crate::live;
use crate::outcome::{Result, exit};
use crate::run::Target;
use crate::terminal::line::{DIM, Line, WARNING};
use crate::terminal::region::{Frame, Stream};

/// The least time between two drawings.
const FRAME: Duration = Duration::from_millis(16);

struct Chat<'a> {
    conversation: Conversation<'a>,
    view: View,
    input: Input,
    questions: Questions,
}

pub async fn chat(admin: &Admin, target: Target) -> Result {
    let _programs = live::EndsPrograms(admin);
    let key = admin.sessions().key(target.agent.as_deref(), target.session.as_deref()).await?;
    let fresh_start = target.fresh_start_note(admin).await?;
    let mut input = Input::open(admin, workspace_of(admin, &target, &key));
    let mut view = View::new(admin.runtime().events(), &key, input.prompt().is_some());
    view.hint(&format!("{key}. /help lists commands; Ctrl-C stops the work; Ctrl-D leaves."));
    view.hint(&fresh_start.unwrap_or_default());
    if view.printer.is_drawn()
        && let Err(error) = recap::show(admin, &key, &mut view.printer).await
    {
        view.error(&error.to_string());
    }
    let mut conversation = Conversation::new(admin, target, key.clone());
    if view.printer.is_drawn() {
        conversation.refresh().await;
    }
    Chat { conversation, view, input, questions: Questions::default() }.run(admin, key).await
}

fn workspace_of(admin: &Admin, target: &Target, key: &str) -> PathBuf {
    let config = admin.config();
    let agent = config.agents.iter().find(|agent| key.split(':').nth(1) == Some(agent.id.as_str()));
    target.workspace.clone().or_else(|| agent.map(|agent| agent.workspace.clone())).unwrap_or_default()
}

impl Chat<'_> {
    async fn run(mut self, admin: &Admin, key: String) -> Result {
        let is_drawn = self.view.printer.is_drawn();
        let (mut interrupts, mut signals) = (live::interrupts()?, TerminalSignals::listen(is_drawn)?);
        let mut open_questions = std::pin::pin!(OpenQuestions::new(admin, vec![key]).into_stream());
        let (mut drawn_at, mut has_changed) = (Instant::now(), true);
        self.show_plain_prompt();
        loop {
            let is_busy = self.is_busy();
            let is_leaving = matches!(self.input, Input::Ended);
            let awaits_settling = !self.conversation.is_busy() && (is_busy || is_leaving);
            let next_drawing = drawn_at + if has_changed { FRAME } else { TICK };
            tokio::select! {
                biased;
                () = sleep_until(next_drawing), if is_drawn && (has_changed || is_busy) => {
                    self.conversation.keep_footer_fresh().await;
                    self.draw();
                    (drawn_at, has_changed) = (Instant::now(), false);
                    continue;
                }
                signal = signals.next() => if let Signalled::Terminated = signal {
                    return Err(Error::Failed("terminated; `creel resume` carries on with what is left".into()));
                },
                _ = interrupts.recv() => self.act(Action::Stop).await,
                action = self.input.next(is_busy) => match action {
                    Ok(action) => self.act(action).await,
                    Err(error) => self.view.error(&error.to_string()),
                },
                command = self.questions.answer_by_key() => {
                    if let Some(prompt) = self.input.prompt() {
                        prompt.clear();
                    }
                    self.conversation.handle(&command, &mut self.view).await;
                }
                Some(open) = open_questions.next() => {
                    self.view.catch_up();
                    match open {
                        Ok(open) => self.questions.show(&open, &mut self.view, !is_leaving && is_at_a_terminal()),
                        Err(error) => self.view.error(&error.to_string()),
                    }
                }
                done = self.conversation.next_done() => {
                    self.view.catch_up();
                    self.conversation.finish(done, &mut self.view).await;
                    self.show_plain_prompt();
                }
                () = self.view.show_next() => {}
                settled = admin.runtime().settle(), if awaits_settling => {
                    settled?;
                    self.view.catch_up();
                    self.view.settle();
                    if is_leaving {
                        return Ok(exit(true));
                    }
                }
            }
            has_changed = true;
        }
    }

    fn is_busy(&self) -> bool {
        self.view.is_busy() || self.conversation.is_busy()
    }

    async fn act(&mut self, action: Action) {
        self.view.catch_up();
        self.questions.note_key(if let Action::Began(first) = action { Some(first) } else { None });
        match action {
            Action::Redraw | Action::Began(_) => {}
            Action::Stop => self.conversation.handle("/stop", &mut self.view).await,
            Action::Leave => self.input = Input::Ended,
            Action::Submit(line) => {
                let line = line.trim_start_matches('\u{feff}').trim();
                if matches!(line, "/exit" | "/quit") {
                    self.input = Input::Ended;
                    return;
                }
                if command_in(line).is_some() {
                    self.view.printer.message(line);
                }
                let answer = self.questions.command_for(line);
                self.conversation.handle(answer.as_deref().unwrap_or(line), &mut self.view).await;
                self.show_plain_prompt();
            }
        }
    }

    fn draw(&mut self) {
        let mut footer = self.conversation.footer();
        if self.questions.is_asking() {
            footer = Line::new("A question above waits for your answer.", WARNING);
        } else if self.is_busy() {
            footer.push(" · Ctrl-C stops", DIM);
        }
        let prompt = self.input.prompt().map_or_else(Frame::default, |prompt| prompt.frame(footer, Stream::Out.size()));
        self.view.draw(self.conversation.status(), prompt);
    }

    /// For a terminal that cannot be drawn on.
    fn show_plain_prompt(&self) {
        if matches!(self.input, Input::Lines(_)) && is_at_a_terminal() && !self.conversation.is_busy() {
            let _ = write!(std::io::stderr(), "> ");
        }
    }
}

fn is_at_a_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}
