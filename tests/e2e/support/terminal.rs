//! creel on a real pseudo-terminal, which `script` provides, and what a terminal emulator makes of its output.

use std::io::{Read, Write};
use std::process::Command;

use creel_core::text::shell_word;

use super::{Ran, Running, Watched, World};

pub struct Screen {
    pub emulator: avt::Terminal,
    /// All that was written, with its escape sequences.
    pub raw: String,
}

impl Default for Screen {
    fn default() -> Self {
        Self { emulator: avt::Terminal::with_scrollback(80, 24, None).unwrap(), raw: String::new() }
    }
}

impl Screen {
    /// The scrollback and the screen.
    pub fn text(&self) -> String {
        self.emulator.screen().text().join("\n").trim_end().to_string() + "\n"
    }
}

pub struct Terminal {
    running: Running,
    pub screen: Watched<Screen>,
    /// The file that holds the device's name.
    device: std::path::PathBuf,
}

impl Terminal {
    /// Starts `creel chat`, and waits for its prompt.
    pub fn chat(world: &World, columns: usize, rows: usize) -> Self {
        let terminal = Self::start(world, &["chat"], columns, rows);
        terminal.wait_for("\n>");
        terminal
    }

    /// Once creel has ended, `stty` tells how it left the terminal.
    pub fn start(world: &World, arguments: &[&str], columns: usize, rows: usize) -> Self {
        let words: Vec<_> =
            [env!("CARGO_BIN_EXE_creel")].iter().chain(arguments).map(|word| shell_word(word)).collect();
        let command = format!(
            "stty cols {columns} rows {rows}; tty > device; sh -c 'echo $$ > pid; exec \"$@\"' - {}; code=$?; stty -a > modes; exit $code",
            words.join(" ")
        );
        let mut script = world.command("/usr/bin/script");
        if world.env.iter().all(|(name, _)| *name != "TERM") {
            script.env("TERM", "xterm");
        }
        let mut running = Running::of(script.args(["-qefc", &command, "/dev/null"]));
        let screen = Watched::<Screen>::default();
        screen.with(|screen| screen.emulator.resize(columns, rows));
        let (output, shown) = (running.child().stdout.take().unwrap(), screen.clone());
        std::thread::spawn(move || emulate(output, &shown));
        Self { running, screen, device: world.path("device") }
    }

    pub fn press(&mut self, keys: &str) {
        self.running.child().stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    pub fn enter(&mut self, line: impl std::fmt::Display) {
        self.press(&format!("{line}\r"));
    }

    pub fn resize(&self, columns: usize, rows: usize) {
        self.screen.with(|screen| screen.emulator.resize(columns, rows));
        let device = std::fs::read_to_string(&self.device).unwrap();
        let size = ["cols", &columns.to_string(), "rows", &rows.to_string()];
        assert!(Command::new("stty").args(["-F", device.trim()]).args(size).status().unwrap().success());
    }

    /// Returns the text that held.
    #[track_caller]
    pub fn wait_until(&self, holds: impl Fn(&str) -> bool) -> String {
        let last = ShownOnFailure::default();
        self.screen.wait(|screen| {
            last.0.replace(screen.text());
            holds(&last.0.borrow())
        });
        last.0.take()
    }

    #[track_caller]
    pub fn wait_for(&self, words: &str) -> String {
        self.wait_until(|text| text.contains(words))
    }

    /// Waits until the cost of `count` requests is shown, and nothing is at work.
    #[track_caller]
    pub fn wait_for_requests(&self, count: usize) -> String {
        let is_cost = |line: &&str| line.starts_with(|c: char| c.is_ascii_digit()) && line.contains(" tokens");
        self.wait_until(|text| text.lines().filter(is_cost).count() == count && !text.contains("· Ctrl-C stops"))
    }

    pub fn raw(&self) -> String {
        self.screen.with(|screen| screen.raw.clone())
    }

    pub fn finish(self) -> Ran {
        self.running.finish()
    }
}

#[derive(Default)]
struct ShownOnFailure(std::cell::RefCell<String>);

impl Drop for ShownOnFailure {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The screen:\n{}", self.0.borrow());
        }
    }
}

/// As a terminal with synchronised updates does, it never shows half of one.
fn emulate(mut output: impl Read, screen: &Watched<Screen>) {
    let (mut buffer, mut pending) = ([0; 1 << 16], Vec::new());
    while let Ok(length @ 1..) = output.read(&mut buffer) {
        pending.extend(&buffer[..length]);
        if let Ok(text) = std::str::from_utf8(&pending)
            && text.rfind("\x1b[?2026h") <= text.rfind("\x1b[?2026l")
        {
            screen.with(|screen| {
                screen.emulator.feed(text);
                screen.raw += text;
            });
            pending.clear();
        }
    }
}
