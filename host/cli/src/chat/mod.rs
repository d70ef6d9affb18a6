//! `creel chat`. Input is read on a thread of its own, so it stays usable while children run.

mod program_output;
mod questions;
mod screen;

use creel_admin::{Admin, COMMAND_HELP, Command, short_name};
use creel_core::text::{one_line, shorten};
use creel_runtime::{Error, Event, Status};
use futures::FutureExt;
use rustyline::error::ReadlineError;
use tokio::sync::mpsc;

use self::program_output::ProgramOutput;
use self::questions::Questions;
use self::screen::Screen;
use crate::approvals::{BY_TERMINAL, OpenQuestions};
use crate::live;
use crate::outcome::{Result, exit};
use crate::run::Target;

struct Chat<'a> {
    admin: &'a Admin,
    target: Target,
    key: String,
    screen: Screen,
    /// Whether the current reply has been shown as it came.
    streamed: bool,
    output: ProgramOutput,
    /// Messages and commands whose work has not settled.
    pending: tokio::task::JoinSet<Result<()>>,
}

pub async fn chat(admin: &Admin, target: Target) -> Result {
    let _programs = live::EndsPrograms(admin);
    let runtime = admin.runtime();
    let key = admin.sessions().key(target.agent.as_deref(), target.session.as_deref()).await?;
    let mut editor =
        rustyline::DefaultEditor::new().map_err(|error| Error::Failed(format!("cannot use the terminal: {error}")))?;
    let screen = Screen::new(&mut editor);
    screen.hint(&format!("{key}. /help lists commands; Ctrl-C stops the work; Ctrl-D leaves."));
    let (mut events, mut interrupts) = (runtime.events(), live::interrupts()?);
    let (lines, mut input) = mpsc::channel(1);
    let (mut open_questions, mut questions) = (OpenQuestions::new(admin, vec![key.clone()]), Questions::default());
    questions.bind_keys(&mut editor, &lines);
    std::thread::spawn(move || {
        loop {
            let line = match editor.readline("> ") {
                Ok(line) => line,
                Err(ReadlineError::Interrupted) => "/stop".into(),
                Err(ReadlineError::Io(error)) if error.kind() == std::io::ErrorKind::InvalidData => "/not-utf-8".into(),
                Err(_) => return,
            };
            let _ = editor.add_history_entry(&line);
            if matches!(line.trim(), "/exit" | "/quit") || lines.blocking_send(line).is_err() {
                return;
            }
        }
    });

    let mut chat = Chat {
        admin,
        target,
        key,
        screen,
        streamed: false,
        output: ProgramOutput::default(),
        pending: Default::default(),
    };
    let mut reading = true;
    loop {
        let done = tokio::select! {
            biased;
            Some(event) = events.next() => {
                chat.show(event);
                Ok(())
            }
            _ = interrupts.recv() => chat.handle("/stop").await,
            line = chat.output.next_line() => {
                chat.screen.hint(&format!("  {line}"));
                Ok(())
            }
            line = input.recv(), if reading => match line {
                Some(line) => {
                    let line = line.trim_start_matches('\u{feff}').trim();
                    chat.handle(questions.command_for(line).as_deref().unwrap_or(line)).await
                }
                None => {
                    reading = false;
                    chat.screen.detach();
                    Ok(())
                }
            },
            open = open_questions.next() => {
                open.map(|open| questions.show(&open, &chat.screen, reading && chat.screen.is_terminal()))
            }
            Some(settled) = chat.pending.join_next() => settled.unwrap_or(Ok(())),
            settled = runtime.settle(), if !reading && chat.pending.is_empty() => break settled?,
        };
        done.unwrap_or_else(|error| chat.screen.hint(&format!("error: {error}")));
    }
    while let Some(Some(event)) = tokio::task::unconstrained(events.next()).now_or_never() {
        chat.show(event);
    }
    Ok(exit(true))
}

impl Chat<'_> {
    async fn handle(&mut self, line: &str) -> Result<()> {
        // A path such as /etc/hosts begins a message, not a command.
        let command =
            line.strip_prefix('/').filter(|rest| !rest.split(' ').next().is_some_and(|word| word.contains('/')));
        match (Command::parse(line), command) {
            (Some(Command::Help), _) => {
                self.screen.say(&format!("/exit{:26}wait for the work to settle, and leave\n{COMMAND_HELP}", ""))
            }
            (Some(command), _) => {
                let said = self.admin.commands().run(&self.target.request(""), command, BY_TERMINAL).await?;
                self.screen.say(&said);
                if let Command::SetModel(_) = command {
                    self.target.model = None;
                }
            }
            (_, Some("not-utf-8")) => return Err(Error::Usage("that line is not UTF-8, and was not sent".into())),
            (_, Some(unknown)) => {
                return Err(Error::Usage(format!(
                    "unknown command /{}; /help lists them",
                    unknown.split(' ').next().unwrap_or_default()
                )));
            }
            _ if line.is_empty() => {}
            _ => self.send(line).await?,
        }
        Ok(())
    }

    async fn send(&mut self, message: &str) -> Result<()> {
        let ticket = self.admin.requests().submit(self.target.request(message)).await?;
        let runtime = self.admin.runtime().clone();
        self.pending.spawn(async move {
            let response = runtime.wait(&ticket).await?;
            // A failed turn has been shown already, and a stop was the user's own.
            match response.error {
                Some(error) if response.status == Status::Timeout => Err(Error::Failed(error)),
                _ => Ok(()),
            }
        });
        Ok(())
    }

    fn show(&mut self, event: Event) {
        // Each of these means that the call which printed something is over.
        if let Event::Text { session_key, .. } | Event::ToolCall { session_key, .. } | Event::Reply { session_key, .. } =
            &event
            && *session_key == self.key
        {
            self.output = ProgramOutput::default();
        }
        match event {
            Event::Output { session_key, text, .. } if session_key == self.key && self.screen.is_terminal() => {
                self.output.push(&text);
            }
            Event::Text { session_key, text, .. } if session_key == self.key => {
                self.streamed = true;
                self.screen.stream(&text);
            }
            Event::Thinking { text, .. } => self.screen.think(&text),
            Event::ToolCall { session_key, tool, arguments, .. } if session_key == self.key => {
                self.streamed = false;
                self.screen.hint(&format!("→ {}", one_line(&shorten(&format!("{tool} {arguments}"), 160))));
            }
            Event::Retry { session_key, cause, .. } if session_key == self.key => self.screen.hint(&one_line(&cause)),
            Event::Reply { session_key, text, error, .. } if session_key == self.key => {
                self.screen.say(if std::mem::take(&mut self.streamed) { "" } else { &text });
                if let Some(error) = error {
                    self.screen.hint(&format!("error: {error}"));
                }
            }
            Event::Status { session_key, label, depth: 1.., status, .. } if !status.is_live() => {
                self.screen.hint(&format!("{}: {status}", short_name(&session_key, label.as_deref())));
            }
            Event::Delivered(run) => self.screen.say(&live::delivery(&run)),
            _ => {}
        }
    }
}
