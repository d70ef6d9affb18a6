//! Turns what a terminal sends into keys, as xterm encodes them.

const ESCAPE: u8 = 0x1b;
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";

#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    Char(char),
    /// With a lower-case letter.
    Ctrl(char),
    /// Alt and a letter, or Esc and then that letter: a terminal sends the same for both.
    Alt(char),
    /// With `\n` for each line break.
    Paste(String),
    Enter,
    /// Alt-Enter, or Shift-Enter where the terminal tells it from Enter.
    NewLine,
    Tab,
    Escape,
    Backspace,
    WordBackspace,
    Delete,
    Left,
    Right,
    WordLeft,
    WordRight,
    Up,
    Down,
    Home,
    End,
    NotUtf8,
    Other,
}

#[derive(Default)]
pub struct Decoder {
    bytes: Vec<u8>,
    /// How much of a paste has been searched for its end.
    searched: usize,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn is_in_paste(&self) -> bool {
        self.bytes.starts_with(PASTE_START)
    }

    /// `None` if more bytes are needed. With `is_all`, no more will come, so whatever is there makes a key.
    pub fn take(&mut self, is_all: bool) -> Option<Key> {
        let (key, length) = if self.is_in_paste() { self.paste(is_all)? } else { decode(&self.bytes, is_all)? };
        self.bytes.drain(..length);
        self.searched = 0;
        Some(key)
    }

    fn paste(&mut self, is_all: bool) -> Option<(Key, usize)> {
        let from = self.searched.saturating_sub(PASTE_END.len()).max(PASTE_START.len());
        self.searched = self.bytes.len();
        let (end, length) = match self.bytes[from..].windows(PASTE_END.len()).position(|window| window == PASTE_END) {
            Some(at) => (from + at, from + at + PASTE_END.len()),
            None if is_all => (self.bytes.len(), self.bytes.len()),
            None => return None,
        };
        let key = match std::str::from_utf8(&self.bytes[PASTE_START.len()..end]) {
            Ok(text) => Key::Paste(text.replace("\r\n", "\n").replace('\r', "\n")),
            Err(_) => Key::NotUtf8,
        };
        Some((key, length))
    }
}

/// The first key, and how many bytes it takes.
fn decode(bytes: &[u8], is_all: bool) -> Option<(Key, usize)> {
    let key = match *bytes.first()? {
        ESCAPE => return escaped(bytes).or(is_all.then_some((Key::Escape, 1))),
        // Enter arrives as a line feed if it was pressed before the terminal was set up.
        b'\r' | b'\n' => Key::Enter,
        b'\t' => Key::Tab,
        0x7f | 0x08 => Key::Backspace,
        byte @ 1..=26 => Key::Ctrl(char::from(byte + b'a' - 1)),
        0..0x20 => Key::Other,
        _ => return character(bytes, is_all),
    };
    Some((key, 1))
}

fn character(bytes: &[u8], is_all: bool) -> Option<(Key, usize)> {
    let start = &bytes[..bytes.len().min(4)];
    if let Some(c) = start.utf8_chunks().next()?.valid().chars().next() {
        return Some((Key::Char(c), c.len_utf8()));
    }
    let may_go_on = std::str::from_utf8(start).is_err_and(|error| error.error_len().is_none());
    (is_all || !may_go_on).then_some((Key::NotUtf8, 1))
}

/// What begins with Esc. If that is no sequence, Esc stands alone, and what follows is left for the next key.
fn escaped(bytes: &[u8]) -> Option<(Key, usize)> {
    Some(match *bytes.get(1)? {
        b'[' => {
            let count = bytes[2..].iter().position(|byte| !(0x20..0x40).contains(byte))?;
            match bytes[2 + count] {
                // The Linux console's function keys.
                b'[' => (bytes.get(3 + count).map(|_| Key::Other)?, 4 + count),
                last @ 0x40..0x7f => (sequence(&bytes[2..2 + count], last), 3 + count),
                _ => (Key::Escape, 1),
            }
        }
        b'O' => match *bytes.get(2)? {
            last @ (b'A'..=b'D' | b'F' | b'H' | b'P'..=b'S') => (sequence(b"", last), 3),
            _ => (Key::Escape, 1),
        },
        b'\r' | b'\n' => (Key::NewLine, 2),
        0x7f => (Key::WordBackspace, 2),
        letter @ b'a'..=b'z' => (Key::Alt(letter.into()), 2),
        _ => (Key::Escape, 1),
    })
}

fn sequence(parameters: &[u8], last: u8) -> Key {
    match (parameters, last) {
        (_, b'A') => Key::Up,
        (_, b'B') => Key::Down,
        (b"1;3" | b"1;5", b'C') => Key::WordRight,
        (b"1;3" | b"1;5", b'D') => Key::WordLeft,
        (_, b'C') => Key::Right,
        (_, b'D') => Key::Left,
        (_, b'H') | (b"1" | b"7", b'~') => Key::Home,
        (_, b'F') | (b"4" | b"8", b'~') => Key::End,
        (b"3", b'~') => Key::Delete,
        (b"13;2", b'u') | (b"27;2;13", b'~') => Key::NewLine,
        _ => Key::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The keys, with the bytes arriving `step` at a time.
    fn keys(bytes: &[u8], step: usize) -> Vec<Key> {
        let (mut decoder, mut keys) = (Decoder::default(), Vec::new());
        for piece in bytes.chunks(step) {
            decoder.push(piece);
            keys.extend(std::iter::from_fn(|| decoder.take(false)));
        }
        keys.extend(std::iter::from_fn(|| decoder.take(true)));
        keys
    }

    #[test]
    fn keys_are_the_same_however_their_bytes_are_split() {
        use Key::*;
        let bytes = "你\x1b[1;5D\x1bOA\x1b[200~a\r\nb\x1b[A\r\x1b[201~\x1b\r\x03\x1b[15~\r".as_bytes();
        let wanted = [Char('你'), WordLeft, Up, Paste("a\nb\x1b[A\n".into()), NewLine, Ctrl('c'), Other, Enter];
        (1..=bytes.len()).for_each(|step| assert_eq!(keys(bytes, step), wanted, "{step}"));
    }

    #[test]
    fn what_follows_esc_is_kept() {
        use Key::*;
        assert_eq!(keys("\x1bh\x1bH\x1b你".as_bytes(), 9), [Alt('h'), Escape, Char('H'), Escape, Char('你')]);
        assert_eq!(keys(b"\x1bOk\x1b[", 9), [Escape, Char('O'), Char('k'), Escape, Char('[')]);
        assert_eq!(keys(b"\xe9a\xe4", 9), [NotUtf8, Char('a'), NotUtf8]);
    }
}
