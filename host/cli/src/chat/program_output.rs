//! What the session's programs print. The screen can only add lines, so it gets the latest one, and that seldom.

use std::time::Duration;

use tokio::time::Instant;

use crate::progress::LatestLine;

/// How long a line waits for newer ones. A program that is done sooner shows nothing.
const DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ProgramOutput {
    line: LatestLine,
    /// `None` if there is nothing new to show.
    due: Option<Instant>,
}

impl ProgramOutput {
    pub fn push(&mut self, piece: &str) {
        self.line.push(piece);
        self.due.get_or_insert_with(|| Instant::now() + DELAY);
    }

    /// Waits until there is a line to show.
    pub async fn next_line(&mut self) -> String {
        let Some(due) = self.due else { return std::future::pending().await };
        tokio::time::sleep_until(due).await;
        self.due = None;
        self.line.to_string()
    }
}
