//! Questions to an owner in `creel chat`. One key, alone on its line, answers the one that is shown.

use std::collections::HashSet;
use std::time::Duration;

use creel_admin::ApprovalInfo;
use tokio::time::Instant;

use super::view::View;
use crate::approvals::choices;

/// A `y` or an `n` may be the first letter of a message, so it counts only if no other key follows this soon.
const PAUSE_AFTER_A_KEY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Questions {
    /// The id of the question that a key would answer, and whether it takes "always".
    current: Option<(String, bool)>,
    /// The command that the last key stands for, and when it counts.
    pressed: Option<(String, Instant)>,
    shown: HashSet<String>,
}

impl Questions {
    /// Whether a key would answer one.
    pub fn is_asking(&self) -> bool {
        self.current.is_some()
    }

    /// The command that a line of one letter stands for, while a question is shown.
    pub fn command_for(&self, line: &str) -> Option<String> {
        let (id, offers_always) = self.current.as_ref()?;
        let answer = match line {
            "y" => "allow-once",
            "a" if *offers_always => "allow-always",
            "n" => "deny",
            _ => return None,
        };
        Some(format!("/approve {id} {answer}"))
    }

    /// To be told of every key: `first` is its letter if it began a line. A change of the config waits for Enter.
    pub fn note_key(&mut self, first: Option<char>) {
        let command = first.filter(|key| matches!(key, 'y' | 'n')).and_then(|key| self.command_for(&key.to_string()));
        self.pressed = command.map(|command| (command, Instant::now() + PAUSE_AFTER_A_KEY));
    }

    /// Waits until a key has stood alone for long enough, and gives its command.
    pub async fn answer_by_key(&mut self) -> String {
        let Some((_, due)) = self.pressed else { return std::future::pending().await };
        tokio::time::sleep_until(due).await;
        self.pressed.take().map(|(command, _)| command).unwrap_or_default()
    }

    /// At a terminal they come one at a time, so that a key can mean only one of them.
    pub fn show(&mut self, open: &[ApprovalInfo], view: &mut View, has_keys: bool) {
        if self.current.take_if(|(id, _)| !has_keys || open.iter().all(|open| open.id != *id)).is_some() {
            self.pressed = None;
        }
        for open in open {
            if self.current.is_some() {
                return;
            }
            if !self.shown.insert(open.id.clone()) {
                continue;
            }
            let command = format!("/approve {} allow-once, or deny [REASON]", open.id);
            if has_keys {
                view.ask(&format!("{}\n{}; or {command}", open.question.text(), choices(open.always.is_some())));
                self.current = Some((open.id.clone(), open.always.is_some()));
            } else {
                view.ask(&format!("{}\nAnswer with {command}", open.question.text()));
            }
        }
    }
}
