//! A question as an owner sees it, with the model's words set apart from the host's.

use creel_core::Button;
use creel_core::text::{fenced, one_line, shorten};
use serde_json::Value;

use super::Question;

/// Of each argument, so that a long one cannot push another out of sight.
const SHOWN_BYTES: usize = 2000;
const SHOWN_ARGUMENTS: usize = 16;
/// A line that the terminal wraps would lose its margin.
const LINE_CHARS: usize = 72;
const NOT_ALL_SHOWN: &str = "Not all of that is shown. `creel approvals list` has the whole.";

impl Question {
    /// For a terminal. Each line of the model's has a margin, so none can pose as the host's.
    pub fn text(&self) -> String {
        self.text_within(SHOWN_BYTES, SHOWN_ARGUMENTS)
    }

    pub fn whole_text(&self) -> String {
        self.text_within(usize::MAX, usize::MAX)
    }

    /// For a chat. `id` is what answers it.
    pub fn markdown(&self, id: &str) -> String {
        let mut text = format!("Approval needed:\n{}\n", fenced(&self.text()));
        let choices =
            if self.effect_of_always().is_some() { "allow-once, allow-always or deny" } else { "allow-once or deny" };
        text += &format!("Answer with `/approve {id}` and {choices}.");
        text
    }

    pub fn buttons(&self, id: &str) -> Vec<Button> {
        let always = self.effect_of_always().map(|_| ("Always", "allow-always"));
        let choices = [Some(("Allow once", "allow-once")), always, Some(("Deny", "deny"))].into_iter().flatten();
        choices.map(|(label, word)| Button { label: label.into(), command: format!("/approve {id} {word}") }).collect()
    }

    fn text_within(&self, bytes: usize, arguments: usize) -> String {
        let (heading, said): (_, Vec<String>) = match self.reason() {
            Some(reason) => ("The model's reason, which nobody has checked:", vec![reason.into()]),
            None if self.grant().is_some() => ("", Vec::new()),
            None => {
                let fields = self.arguments.as_object().into_iter().flatten();
                let spelt = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
                let field = |(name, value): (&String, &Value)| format!("{}: {}", one_line(name), spelt(value));
                ("With these arguments:", fields.map(field).collect())
            }
        };
        let mut lines = vec![self.action()];
        lines.extend((!said.is_empty()).then(|| heading.into()));
        for field in said.iter().take(arguments) {
            lines.extend(in_margin(&shorten(field, bytes)));
        }
        if said.len() > arguments || said.iter().any(|field| field.len() > bytes) {
            lines.push(NOT_ALL_SHOWN.into());
        }
        lines.extend(self.effect_of_always().map(|change| format!("With \"always\", {change}.")));
        lines.join("\n")
    }
}

/// A field's later lines are indented, so that they cannot pose as another field.
fn in_margin(field: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for line in field.trim_end_matches('\n').split('\n') {
        let characters: Vec<char> = one_line(line).chars().collect();
        // An empty line has no chunk, and still counts.
        for piece in characters.chunks(LINE_CHARS).chain(characters.is_empty().then_some(&[][..])) {
            let margin = if lines.is_empty() { "│ " } else { "│   " };
            lines.push(margin.chars().chain(piece.iter().copied()).collect());
        }
    }
    lines
}
