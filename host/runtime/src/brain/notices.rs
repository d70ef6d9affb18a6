//! Tells a model what has changed since its system prompt was written: the time, and `MEMORY.md`.
//!
//! A change to the system prompt would void the provider's cache, and the reasoning that it has signed. So each change
//! is a notice at its place in the conversation, and is written the same way in every later request.

use creel_core::config::Config;
use creel_core::{Mask, Message, Millis, Sender};
use creel_store::{Entry, EntryId, Note};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

/// A message that comes this long after the model was last told the time is preceded by the time.
const CLOCK_INTERVAL: Millis = 5 * 60_000;
/// Past this, the changes cost more than one rewritten prompt does.
const MAX_CHANGE_BYTES: usize = 8000;

/// Shows times as the user reads them.
pub(super) struct UserTime(TimeZone);

impl UserTime {
    pub fn new(config: &Config) -> Self {
        let configured = config.defaults.user_timezone.as_deref().and_then(|name| TimeZone::get(name).ok());
        Self(configured.unwrap_or_else(TimeZone::system))
    }

    /// The system prompt's line on the time.
    pub fn prompt_line(&self, time: Millis) -> String {
        let zone = self.0.iana_name().unwrap_or("the machine's");
        format!("\nThe user's time zone is {zone}. It is {}, until a notice gives a later time.\n", self.show(time))
    }

    fn local(&self, time: Millis) -> ZonedDateTime {
        Timestamp::from_millisecond(time).unwrap_or_default().to_zoned_datetime(self.0.clone())
    }

    fn show(&self, time: Millis) -> String {
        self.local(time).strftime("%A %Y-%m-%d %H:%M (UTC%:z)").to_string()
    }

    /// Whether a model that was told the time at `told` must be told again at `now`.
    fn is_stale(&self, told: Millis, now: Millis) -> bool {
        now - told >= CLOCK_INTERVAL || (now > told && self.local(now).date() != self.local(told).date())
    }
}

/// The parts of a session's system prompt that go out of date, as they were when it was written.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Snapshot {
    pub time: Millis,
    /// The prompt's section for `MEMORY.md`.
    pub memory: String,
    /// The same section, as of the last change.
    latest_memory: String,
    /// Each change's notice, and the entry that it follows.
    changes: Vec<(EntryId, String)>,
}

impl Note for Snapshot {
    const NAME: &str = "snapshot";
}

impl Snapshot {
    pub fn new(time: Millis, memory: &str) -> Self {
        Self { time, memory: memory.into(), latest_memory: memory.into(), changes: Vec::new() }
    }

    /// Whether it holds something that the config has since made a secret.
    pub fn holds_secret(&self, mask: &Mask) -> bool {
        let mut texts = self.changes.iter().map(|(_, notice)| notice).chain([&self.memory]);
        texts.any(|text| *mask.bytes(text.as_bytes()) != *text.as_bytes())
    }

    /// Takes in `memory` as it is for a turn that begins after the entry `after`. Returns `None` if the prompt must be
    /// written afresh instead.
    pub fn updated(mut self, memory: &str, after: EntryId) -> Option<Self> {
        let notice = match memory.strip_prefix(&self.latest_memory) {
            Some("") => return Some(self),
            Some(added) if !self.latest_memory.is_empty() => format!("This was added to MEMORY.md:\n{added}"),
            // A turn that may not read the file, or finds it gone, must see nothing of what it held.
            _ if memory.is_empty() => return None,
            _ => format!("MEMORY.md has changed, and now reads:{memory}"),
        };
        self.changes.push((after, notice));
        self.latest_memory = memory.into();
        (self.changes.iter().map(|(_, notice)| notice.len()).sum::<usize>() <= MAX_CHANGE_BYTES).then_some(self)
    }

    /// Each notice, in order, with the position in `history` of the entry that it stands before.
    pub fn notices(&self, history: &[Entry], user_time: &UserTime) -> Vec<(usize, Message)> {
        let mut notices = Vec::new();
        let mut changes = self.changes.iter().peekable();
        let mut told = self.time;
        for (position, entry) in history.iter().enumerate() {
            // Nothing may stand between a call and its result.
            if matches!(entry.message, Message::Tool { .. }) {
                continue;
            }
            while let Some((_, notice)) = changes.next_if(|(after, _)| *after < entry.id) {
                notices.push((position, Message::from(Sender::Host, notice)));
            }
            if !matches!(entry.message, Message::Assistant(_)) && user_time.is_stale(told, entry.at) {
                told = entry.at;
                notices.push((position, Message::from(Sender::Host, format!("It is now {}.", user_time.show(told)))));
            }
        }
        notices
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 23:50 on 1 March 2026, eight hours east of Greenwich.
    const START: Millis = 1_772_380_200_000;

    /// The notices among messages that come these many minutes after the start.
    fn notices(snapshot: &Snapshot, minutes: &[Millis]) -> Vec<String> {
        let entry = |(minute, id): (&Millis, i64)| Entry {
            id: EntryId(id),
            at: START + minute * 60_000,
            message: Message::user("hi"),
        };
        let history: Vec<Entry> = minutes.iter().zip(1..).map(entry).collect();
        let notices = snapshot.notices(&history, &UserTime(TimeZone::fixed(jiff::tz::offset(8))));
        notices
            .iter()
            .map(|(at, notice)| notice.text().replace("[Notice from the host]\n", &format!("{at}: ")))
            .collect()
    }

    #[test]
    fn the_time_is_told_again_after_five_minutes_and_on_the_users_new_day() {
        assert_eq!(
            notices(&Snapshot::new(START, ""), &[-9000, 4, 8, 9, 10, 11]),
            ["2: It is now Sunday 2026-03-01 23:58 (UTC+08:00).", "4: It is now Monday 2026-03-02 00:00 (UTC+08:00)."]
        );
    }

    #[test]
    fn a_change_of_memory_is_told_once_and_leaves_the_prompt_alone() {
        let mut snapshot = Snapshot::new(START, "a\n");
        for (memory, after) in ["a\n", "a\nb\n", "a\nb\n", "\nc\n"].into_iter().zip(0..) {
            snapshot = snapshot.updated(memory, EntryId(after)).unwrap();
        }
        assert_eq!(snapshot.memory, "a\n");
        assert_eq!(
            notices(&snapshot, &[0; 4]),
            ["1: This was added to MEMORY.md:\nb\n", "3: MEMORY.md has changed, and now reads:\nc\n"]
        );
        assert_eq!(snapshot.clone().updated("", EntryId(4)), None);
        assert_eq!(snapshot.updated(&"x".repeat(MAX_CHANGE_BYTES), EntryId(4)), None);
    }
}
