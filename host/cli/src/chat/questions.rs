//! Questions to an owner in `creel chat`. One key, alone on its line, answers the one that is shown.

use std::collections::HashSet;
use std::sync::Arc;

use creel_admin::ApprovalInfo;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustyline::{
    Cmd, ConditionalEventHandler, DefaultEditor, Event, EventContext, EventHandler, KeyEvent, RepeatCount,
};
use tokio::sync::mpsc;

use super::screen::Screen;
use crate::approvals::choices;

const PAUSE_AFTER_A_KEY: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// The id of the question that a key would answer, and whether it takes "always".
type Current = Arc<Mutex<Option<(String, bool)>>>;

#[derive(Default)]
pub struct Questions {
    current: Current,
    shown: HashSet<String>,
}

impl Questions {
    /// A key's answer is sent to `lines`, as the command that it stands for. A change of the config waits for Enter.
    pub fn bind_keys(&self, editor: &mut DefaultEditor, lines: &mpsc::Sender<String>) {
        for key in ['y', 'n'] {
            let handler = AnswerKey { key, current: self.current.clone(), lines: lines.downgrade() };
            editor.bind_sequence(KeyEvent::from(key), EventHandler::Conditional(Box::new(handler)));
        }
    }

    /// The command that a line of one letter stands for, while a question is shown.
    pub fn command_for(&self, line: &str) -> Option<String> {
        command_for(&self.current, line)
    }

    /// At a terminal they come one at a time, so that a key can mean only one of them.
    pub fn show(&mut self, open: &[ApprovalInfo], screen: &Screen, has_keys: bool) {
        let mut current = self.current.lock();
        current.take_if(|(id, _)| !has_keys || open.iter().all(|open| open.id != *id));
        for open in open {
            if current.is_some() {
                return;
            }
            if !self.shown.insert(open.id.clone()) {
                continue;
            }
            let command = format!("/approve {} allow-once, or deny [REASON]", open.id);
            if has_keys {
                screen.say(&format!("{}\n{}; or {command}", open.question.text(), choices(open.always.is_some())));
                *current = Some((open.id.clone(), open.always.is_some()));
            } else {
                screen.say(&format!("{}\nAnswer with {command}", open.question.text()));
            }
        }
    }
}

struct AnswerKey {
    key: char,
    current: Current,
    lines: mpsc::WeakSender<String>,
}

impl ConditionalEventHandler for AnswerKey {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, context: &EventContext<'_>) -> Option<Cmd> {
        let command = command_for(&self.current, &self.key.to_string()).filter(|_| context.line().is_empty())?;
        // It may be the first letter of a message.
        let stdin = std::io::stdin();
        if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&PAUSE_AFTER_A_KEY)) != Ok(0) {
            return None;
        }
        self.lines.upgrade()?.blocking_send(command).ok()?;
        Some(Cmd::Noop)
    }
}

fn command_for(current: &Current, key: &str) -> Option<String> {
    let (id, offers_always) = current.lock().clone()?;
    let answer = match key {
        "y" => "allow-once",
        "a" if offers_always => "allow-always",
        "n" => "deny",
        _ => return None,
    };
    Some(format!("/approve {id} {answer}"))
}
