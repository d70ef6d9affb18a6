//! Reads single keys from the terminal, in a way that can be given up at any moment.

use std::io::{self, IsTerminal};

use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

use crate::terminal::keyboard::open_terminal;

/// The terminal, without line editing or echo until this is dropped. Ctrl-C still works.
pub(super) struct Keyboard {
    terminal: Receiver,
    before: Termios,
}

impl Keyboard {
    /// `None` if nobody is at a terminal. What was typed earlier is dropped, since it answers no question.
    pub fn open() -> Option<Self> {
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return None;
        }
        let terminal = open_terminal()?;
        let before = tcgetattr(&terminal).ok()?;
        let mut by_key = before.clone();
        by_key.local_modes.remove(LocalModes::ICANON | LocalModes::ECHO);
        by_key.special_codes[SpecialCodeIndex::VMIN] = 1;
        tcsetattr(&terminal, OptionalActions::Flush, &by_key).ok()?;
        Some(Self { terminal, before })
    }

    /// The next key, with or without Enter. Pasted text and escape sequences are none. `None` once input has ended.
    pub async fn key(&mut self) -> Option<char> {
        loop {
            let mut typed = [0; 256];
            let length = self.terminal.read(&mut typed).await.ok()?;
            match typed[..length] {
                [] => return None,
                [key] | [key, b'\n' | b'\r'] => return Some(key.into()),
                _ => {}
            }
        }
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        let _ = tcsetattr(&self.terminal, OptionalActions::Flush, &self.before);
    }
}
