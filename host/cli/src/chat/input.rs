//! Where the user's lines come from: a prompt that creel draws, or stdin as it is.

use std::io::{BufRead, IsTerminal, Read};
use std::path::PathBuf;

use creel_admin::Admin;
use creel_runtime::Error;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use super::prompt::{Action, Prompt};
use crate::message::MAX_TEXT_BYTES;
use crate::outcome::Result;
use crate::terminal::keyboard::Keyboard;
use crate::terminal::keys::Key;
use crate::terminal::region::Stream;

pub enum Input {
    Keys(Box<(Keyboard, Prompt)>),
    Lines(mpsc::Receiver<Result<String>>),
    Ended,
}

impl Input {
    pub fn open(admin: &Admin, workspace: PathBuf) -> Self {
        let can_draw = std::io::stdin().is_terminal() && Stream::Out.can_draw();
        if let Some(keyboard) = can_draw.then(Keyboard::open).flatten() {
            return Self::Keys(Box::new((keyboard, Prompt::new(admin, workspace))));
        }
        let (lines, receiver) = mpsc::channel(1);
        std::thread::spawn(move || {
            while let Some(line) = read_line()
                && lines.blocking_send(line).is_ok()
            {}
        });
        Self::Lines(receiver)
    }

    pub fn prompt(&mut self) -> Option<&mut Prompt> {
        if let Self::Keys(keys) = self { Some(&mut keys.1) } else { None }
    }

    /// Dropping the future loses nothing.
    pub async fn next(&mut self, is_busy: bool) -> Result<Action> {
        match self {
            Self::Keys(keys) => {
                let (keyboard, prompt) = &mut **keys;
                let Some(key) = keyboard.next().await else { return Ok(Action::Leave) };
                if key == Key::Ctrl('z') {
                    keyboard.suspend();
                }
                Ok(prompt.press(&key, is_busy))
            }
            Self::Lines(lines) => lines.recv().await.map_or(Ok(Action::Leave), |line| line.map(Action::Submit)),
            Self::Ended => std::future::pending().await,
        }
    }
}

/// `None` at the end of stdin.
fn read_line() -> Option<Result<String>> {
    let (mut stdin, mut line) = (std::io::stdin().lock(), Vec::new());
    (&mut stdin).take(MAX_TEXT_BYTES as u64 + 1).read_until(b'\n', &mut line).ok().filter(|length| *length > 0)?;
    if line.len() > MAX_TEXT_BYTES && !line.ends_with(b"\n") {
        stdin.skip_until(b'\n').ok()?;
        return Some(Err(Error::Usage("that line is over 1 MiB, and was not sent; /attach a file instead".into())));
    }
    Some(String::from_utf8(line).map_err(|_| Error::Usage("that line is not UTF-8, and was not sent".into())))
}

/// The signals that concern a chat only if it draws.
pub struct TerminalSignals(Option<(Signal, Signal)>);

pub enum Signalled {
    Resized,
    /// The terminal must be put back as it was before the process ends.
    Terminated,
}

impl TerminalSignals {
    pub fn listen(is_drawn: bool) -> Result<Self> {
        let listen = |kind| signal(kind).map_err(|error| Error::Failed(format!("cannot listen for signals: {error}")));
        if !is_drawn {
            return Ok(Self(None));
        }
        Ok(Self(Some((listen(SignalKind::window_change())?, listen(SignalKind::terminate())?))))
    }

    pub async fn next(&mut self) -> Signalled {
        let Some((resizes, terminations)) = &mut self.0 else { return std::future::pending().await };
        tokio::select! {
            _ = resizes.recv() => Signalled::Resized,
            _ = terminations.recv() => Signalled::Terminated,
        }
    }
}
