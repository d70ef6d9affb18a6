//! Prints above the line that is being typed.

use std::cell::RefCell;
use std::io::{IsTerminal, Write};

use creel_core::text::printable;
use rustyline::{DefaultEditor, ExternalPrinter};

use crate::output::note;

pub struct Screen {
    /// On a terminal. It can only print whole lines, so a streamed reply is shown line by line, wrapped at words.
    printer: RefCell<Option<Box<dyn ExternalPrinter + Send>>>,
    width: usize,
    /// Streamed text that does not end in a line break yet.
    unfinished: RefCell<String>,
    thought: RefCell<String>,
}

impl Screen {
    pub fn new(editor: &mut DefaultEditor) -> Self {
        let printer = std::io::stdout().is_terminal().then(|| editor.create_external_printer().ok()).flatten();
        let width = editor.dimensions().map_or(80, |(columns, _)| usize::from(columns).clamp(20, 120));
        Self {
            printer: RefCell::new(printer.map(|printer| Box::new(printer) as _)),
            width,
            unfinished: RefCell::default(),
            thought: RefCell::default(),
        }
    }

    pub fn is_terminal(&self) -> bool {
        self.printer.borrow().is_some()
    }

    /// Goes on without the editor, once input has ended.
    pub fn detach(&self) {
        if self.printer.borrow().is_some() {
            self.say("");
            self.printer.take();
        }
    }

    pub fn stream(&self, text: &str) {
        self.flush_thought();
        if self.printer.borrow().is_none() {
            let _ = write!(std::io::stdout(), "{}", printable(text)).and_then(|()| std::io::stdout().flush());
            *self.unfinished.borrow_mut() = if text.ends_with('\n') { "" } else { " " }.into();
            return;
        }
        self.wrapped(&self.unfinished, text).iter().for_each(|line| self.print(line, false));
    }

    pub fn think(&self, text: &str) {
        self.wrapped(&self.thought, text).iter().for_each(|line| self.print(line, true));
    }

    /// Ends the streamed reply, then prints `text` as a result.
    pub fn say(&self, text: &str) {
        self.flush_thought();
        let rest = self.unfinished.take();
        for text in [&rest, text] {
            if !text.is_empty() {
                self.print(text.trim_end(), false);
            }
        }
    }

    /// Prints progress, apart from the conversation.
    pub fn hint(&self, text: &str) {
        self.say("");
        self.print(text, true);
    }

    fn flush_thought(&self) {
        let rest = self.thought.take();
        if !rest.is_empty() {
            self.print(&rest, true);
        }
    }

    /// Adds `text` to `buffer`, and takes the lines that are complete or full.
    fn wrapped(&self, buffer: &RefCell<String>, text: &str) -> Vec<String> {
        let (mut buffer, mut lines) = (buffer.borrow_mut(), Vec::new());
        for c in text.chars() {
            if c == '\n' {
                lines.push(std::mem::take(&mut *buffer));
                continue;
            }
            buffer.push(c);
            if buffer.chars().count() >= self.width {
                let end = buffer.rfind(' ').filter(|space| *space > 0).map_or(buffer.len(), |space| space + 1);
                lines.push(buffer.drain(..end).collect());
            }
        }
        lines
    }

    fn print(&self, text: &str, dim: bool) {
        match (&mut *self.printer.borrow_mut(), dim) {
            (Some(printer), true) => drop(printer.print(format!("\x1b[2m{}\x1b[0m\n", printable(text)))),
            (Some(printer), false) => drop(printer.print(format!("{}\n", printable(text)))),
            (None, true) => note(text),
            (None, false) => crate::output::say(text),
        }
    }
}
