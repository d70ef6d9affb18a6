//! Reads keys from the terminal, in a way that can be given up at any moment.

use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Signal, kill_current_process_group};
use rustix::termios::{InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::time::{Instant, timeout_at};

use super::keys::{Decoder, Key};
use super::region::{self, Stream};

/// How long the rest of a key's bytes may take. After that, an Esc is the key itself.
const KEY_PATIENCE: Duration = Duration::from_millis(100);
const PASTE_PATIENCE: Duration = Duration::from_secs(5);
const MARK_PASTES: &str = "\x1b[?2004h";
const DO_NOT_MARK_PASTES: &str = "\x1b[?2004l";

/// The terminal, with no line editing, echo or signals of its own until this is dropped.
pub struct Keyboard {
    terminal: Receiver,
    before: Termios,
    decoder: Decoder,
    last_read: Instant,
}

/// The terminal, opened anew so that nobody else's descriptor stops blocking. Tokio's reader for pipes takes any
/// descriptor that does not block.
pub fn open_terminal() -> Option<Receiver> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
    let open = |path: &str| rustix::fs::open(path, flags, Mode::empty());
    // After `su`, stdin's own device is another user's.
    Receiver::from_owned_fd_unchecked(open("/proc/self/fd/0").or_else(|_| open("/dev/tty")).ok()?).ok()
}

impl Keyboard {
    /// stdin must be a terminal. What was typed earlier is kept.
    pub fn open() -> Option<Self> {
        let terminal = open_terminal()?;
        let before = tcgetattr(&terminal).ok()?;
        let keyboard = Self { terminal, before, decoder: Decoder::default(), last_read: Instant::now() };
        keyboard.take_over().ok()?;
        Some(keyboard)
    }

    /// `None` once the terminal has gone. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Key> {
        loop {
            if let Some(key) = self.decoder.take(false) {
                return Some(key);
            }
            let mut bytes = [0; 4096];
            let read = self.terminal.read(&mut bytes);
            let read = if self.decoder.is_empty() {
                read.await
            } else {
                let patience = if self.decoder.is_in_paste() { PASTE_PATIENCE } else { KEY_PATIENCE };
                let Ok(read) = timeout_at(self.last_read + patience, read).await else {
                    return self.decoder.take(true);
                };
                read
            };
            let length = read.ok().filter(|length| *length > 0)?;
            self.decoder.push(&bytes[..length]);
            self.last_read = Instant::now();
        }
    }

    /// Does what Ctrl-Z does, and returns after `fg`.
    pub fn suspend(&self) {
        region::clear();
        self.give_back();
        let _ = kill_current_process_group(Signal::TSTP);
        let _ = self.take_over();
    }

    fn take_over(&self) -> rustix::io::Result<()> {
        let mut by_key = self.before.clone();
        by_key.local_modes.remove(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG | LocalModes::IEXTEN);
        by_key.input_modes.remove(InputModes::ICRNL | InputModes::IXON);
        by_key.special_codes[SpecialCodeIndex::VMIN] = 1;
        tcsetattr(&self.terminal, OptionalActions::Now, &by_key)?;
        Stream::Out.write(MARK_PASTES);
        Ok(())
    }

    fn give_back(&self) {
        Stream::Out.write(DO_NOT_MARK_PASTES);
        let _ = tcsetattr(&self.terminal, OptionalActions::Now, &self.before);
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        self.give_back();
    }
}
