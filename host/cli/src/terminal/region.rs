//! The rows at the bottom of the output that are redrawn in place. All else is printed above them, once, and so stays in
//! the terminal's scrollback. There is one region for the process, since any thread may log while it is shown.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use parking_lot::Mutex;
use rustix::termios::tcgetwinsize;

use super::line::Line;

/// A terminal that knows these shows all between them at once.
const BEGIN_UPDATE: &str = "\x1b[?2026h";
const END_UPDATE: &str = "\x1b[?2026l";
/// Without wrapping, a row stays one row even where the terminal disagrees about a character's width.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";
/// It starts in the second column, because tmux copies a screen that is erased from its corner into the scrollback.
const ERASE_DOWN: &str = "\r\x1b[K\x1b[C\x1b[J\r";

static REGION: Mutex<Region> = Mutex::new(Region { stream: Stream::Err, shown: None, is_hidden: false });

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Clone, Copy)]
pub struct Size {
    /// One less than the terminal has, since terminals differ on what a character in the last column does.
    pub width: usize,
    pub height: usize,
}

#[derive(Clone, Default, PartialEq)]
pub struct Frame {
    pub rows: Vec<Line>,
    /// A row and a column. Without one, the cursor rests below the last row.
    pub cursor: Option<(usize, usize)>,
}

struct Region {
    stream: Stream,
    shown: Option<Frame>,
    is_hidden: bool,
}

/// Whether the user wants colours and other styles.
pub fn has_styles() -> bool {
    static WANTED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()));
    *WANTED
}

impl Stream {
    /// Whether it is a terminal that can move its cursor.
    pub fn can_draw(self) -> bool {
        let is_terminal = if self == Self::Out { io::stdout().is_terminal() } else { io::stderr().is_terminal() };
        is_terminal && std::env::var_os("TERM").is_some_and(|name| !name.is_empty() && name != "dumb")
    }

    pub fn size(self) -> Size {
        let size = if self == Self::Out { tcgetwinsize(io::stdout()) } else { tcgetwinsize(io::stderr()) };
        match size {
            Ok(size) if size.ws_col > 1 && size.ws_row > 0 => {
                Size { width: usize::from(size.ws_col) - 1, height: size.ws_row.into() }
            }
            _ => Size { width: 79, height: 24 },
        }
    }

    /// A terminal that has gone is no error.
    pub(super) fn write(self, text: &str) {
        let _ = match self {
            Self::Out => io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()),
            Self::Err => io::stderr().write_all(text.as_bytes()),
        };
    }
}

/// Prints `lines` for good, and shows `frame` below them in place of the last one.
pub fn draw(stream: Stream, lines: &[Line], frame: Frame) {
    let mut region = REGION.lock();
    region.stream = stream;
    let frame = Some(frame.fitted(stream.size())).filter(|frame| !frame.rows.is_empty() && !region.is_hidden);
    if lines.is_empty() && frame == region.shown {
        return;
    }
    let erased = region.erase();
    let printed: String = lines.iter().map(|line| styled(line) + "\n").collect();
    let painted = region.paint(frame);
    stream.write(&format!("{BEGIN_UPDATE}{erased}{printed}{painted}{END_UPDATE}"));
}

/// Takes the region away while `print` writes whole lines.
pub fn above(print: impl FnOnce()) {
    let mut region = REGION.lock();
    let Some(frame) = region.shown.clone() else {
        drop(region);
        return print();
    };
    let stream = region.stream;
    stream.write(&region.erase());
    print();
    stream.write(&region.paint(Some(frame)));
}

/// Takes the region away until the next [`draw`].
pub fn clear() {
    let mut region = REGION.lock();
    let erased = region.erase();
    region.stream.write(&erased);
}

pub fn clear_screen() {
    clear();
    REGION.lock().stream.write("\x1b[H\x1b[2J");
}

/// No region is shown while this lives.
pub struct Hidden(());

pub fn hide() -> Hidden {
    REGION.lock().is_hidden = true;
    clear();
    Hidden(())
}

impl Drop for Hidden {
    fn drop(&mut self) {
        REGION.lock().is_hidden = false;
    }
}

/// Takes the region away when it is dropped, however its owner ends.
pub struct ClearsRegion;

impl Drop for ClearsRegion {
    fn drop(&mut self) {
        clear();
    }
}

impl Frame {
    /// The cursor cannot go back to a row that has left the screen, so the first rows give way.
    fn fitted(mut self, Size { width, height }: Size) -> Self {
        if self.cursor.is_none() && !self.rows.is_empty() {
            self.cursor = Some((self.rows.len(), 0));
            self.rows.push(Line::default());
        }
        let excess = self.rows.len().saturating_sub(height);
        Self {
            rows: self.rows[excess..].iter().map(|row| row.cut(width)).collect(),
            cursor: self.cursor.map(|(row, column)| (row.saturating_sub(excess), column.min(width))),
        }
    }
}

impl Region {
    /// What erases the frame that is shown, and leaves the cursor where it began.
    fn erase(&mut self) -> String {
        let Some(Frame { rows, cursor }) = self.shown.take() else { return String::new() };
        let (row, column) = cursor.unwrap_or_default();
        // A terminal that has been made narrower has wrapped the rows anew.
        let columns = self.stream.size().width + 1;
        let rows_above: usize = rows.iter().take(row).map(|row| row.width().div_ceil(columns).max(1)).sum();
        moved(rows_above + column / columns, 'A') + ERASE_DOWN
    }

    fn paint(&mut self, frame: Option<Frame>) -> String {
        self.shown = frame;
        let Some(Frame { rows, cursor }) = &self.shown else { return String::new() };
        let (row, column) = cursor.unwrap_or_default();
        let text = rows.iter().map(styled).collect::<Vec<_>>().join("\n");
        let (up, right) = (moved(rows.len().saturating_sub(row + 1), 'A'), moved(column, 'C'));
        format!("{WRAP_OFF}{text}{WRAP_ON}\r{up}{right}")
    }
}

fn styled(line: &Line) -> String {
    if has_styles() { line.to_ansi() } else { line.to_string() }
}

/// A terminal takes a count of 0 for 1.
fn moved(count: usize, direction: char) -> String {
    if count == 0 { String::new() } else { format!("\x1b[{count}{direction}") }
}
