//! Where the user types: what each key does, and the rows that show it.

mod completion;
mod editor;
mod history;

use std::path::PathBuf;

use creel_admin::Admin;

use self::completion::Completions;
use self::editor::Editor;
use self::history::History;
use super::help;
use crate::terminal::keys::Key;
use crate::terminal::line::{ACCENT, DIM, Line, WARNING};
use crate::terminal::region::{self, Frame, Size};

const MAX_TEXT_ROWS: usize = 12;
const MAX_HINT_ROWS: usize = 6;
const MAX_LISTED_CHOICES: usize = 200;
const MARK: &str = "> ";

/// What the chat must do about a key.
pub enum Action {
    Redraw,
    /// The first character of a line has been typed.
    Began(char),
    Submit(String),
    Stop,
    Leave,
}

pub struct Prompt {
    admin: Admin,
    workspace: PathBuf,
    editor: Editor,
    history: History,
    /// Shown below the text until the next key.
    hint: Option<Line>,
}

impl Prompt {
    pub fn new(admin: &Admin, workspace: PathBuf) -> Self {
        let history = History::load(admin.config().home.chat_history());
        Self { admin: admin.clone(), workspace, editor: Editor::default(), history, hint: None }
    }

    /// `is_busy` is whether there is work that Ctrl-C would stop.
    pub fn press(&mut self, key: &Key, is_busy: bool) -> Action {
        self.hint = None;
        let is_empty = self.editor.text().is_empty();
        match key {
            Key::Enter if self.editor.before_cursor().ends_with('\\') => {
                self.editor.replace_from(self.editor.before_cursor().len() - 1, "\n");
            }
            Key::Enter => return Action::Submit(self.submit()),
            Key::Ctrl('c') if is_busy || is_empty => return Action::Stop,
            Key::Ctrl('c') => self.history.remember(&self.editor.set(String::new())),
            Key::Ctrl('d') if is_empty => return Action::Leave,
            Key::Ctrl('l') => region::clear_screen(),
            Key::Tab => self.complete(),
            Key::NotUtf8 => self.hint = Some(Line::new("That was not UTF-8; set your terminal to UTF-8.", WARNING)),
            Key::Ctrl('r') => self.recall(|history, shown| history.older(shown, true)),
            _ => return self.edit(key, is_empty),
        }
        Action::Redraw
    }

    pub fn clear(&mut self) {
        self.editor.set(String::new());
    }

    /// The text, and below it a hint or else `footer`.
    pub fn frame(&self, footer: Line, Size { width, height }: Size) -> Frame {
        let (text, (row, column)) =
            self.editor.rows(width.saturating_sub(MARK.len()), (height / 2).clamp(1, MAX_TEXT_ROWS));
        let marks = [MARK].into_iter().chain(std::iter::repeat("  "));
        let mut rows: Vec<Line> = marks.zip(&text).map(|(mark, row)| Line::new(mark, ACCENT).then(row)).collect();
        let mut below = match &self.hint {
            Some(hint) => hint.wrap(width.saturating_sub(MARK.len())),
            None => help::lines_for(self.editor.text()).map(|line| Line::new(line, DIM)).collect(),
        };
        if below.is_empty() {
            below.push(footer);
        }
        let room = (height / 4).clamp(1, MAX_HINT_ROWS);
        if below.len() > room {
            below.truncate(room);
            below.push(Line::new("…", DIM));
        }
        rows.extend(below.iter().map(|line| line.indented(MARK.len())));
        Frame { rows, cursor: Some((row, column + MARK.len())) }
    }

    fn edit(&mut self, key: &Key, was_empty: bool) -> Action {
        let length = self.editor.text().len();
        match (self.editor.press(key), key) {
            (false, Key::Up | Key::Ctrl('p')) => self.recall(|history, shown| history.older(shown, false)),
            (false, _) => self.recall(|history, _| history.newer()),
            _ if self.editor.text().len() != length => self.history.stop_browsing(),
            _ => {}
        }
        match key {
            Key::Char(c) if was_empty => Action::Began(*c),
            _ => Action::Redraw,
        }
    }

    fn recall(&mut self, find: impl FnOnce(&mut History, &str) -> Option<String>) {
        if let Some(entry) = find(&mut self.history, self.editor.text()) {
            self.editor.set(entry);
        }
    }

    fn submit(&mut self) -> String {
        let text = self.editor.set(String::new());
        self.history.stop_browsing();
        // One letter answers a question.
        if text.trim().len() > 1 {
            self.history.remember(&text);
            if !text.starts_with(' ') {
                self.history.store(&self.admin.masked(text.as_str()));
            }
        }
        text
    }

    fn complete(&mut self) {
        let completions = Completions::of(self.editor.before_cursor(), &self.workspace);
        if let Some(shared) = completions.shared() {
            self.editor.replace_from(completions.start, shared);
        }
        if completions.choices.len() > 1 {
            let names: Vec<&str> =
                completions.choices.iter().take(MAX_LISTED_CHOICES).map(|name| name.trim_end()).collect();
            self.hint = Some(Line::new(&names.join("  "), DIM));
        }
    }
}
