//! Keeps keys out of anything that a guest, a model, a log or the store will hold.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use memchr::memmem::Finder;
use serde_json::Value;

use crate::{Content, Message, Part, Reply, ToolOutput};

const MASKED: &str = "[secret]";
/// A shorter piece of base64 would turn up in unrelated data.
const MIN_BASE64: usize = 10;

/// Replaces known secrets, and their usual encodings, with `[secret]`.
#[derive(Debug, Clone, Default)]
pub struct Mask {
    forms: Vec<Finder<'static>>,
    /// The mask of the next version of the config. Work that outlasts an edit must mask the new secrets too.
    successor: OnceLock<Arc<Mask>>,
}

impl Mask {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        Self::of_forms(
            secrets
                .into_iter()
                .filter(|s| !s.is_empty())
                .flat_map(with_credentials_inside)
                .flat_map(|s| forms_of(&s))
                .map(Vec::from)
                .collect(),
        )
    }

    fn of_forms(forms: BTreeSet<Vec<u8>>) -> Self {
        Self { forms: forms.iter().map(|form| Finder::new(form).into_owned()).collect(), successor: OnceLock::new() }
    }

    /// Masks all that either does now.
    #[must_use]
    pub fn joined_with(&self, other: &Self) -> Self {
        Self::of_forms(self.finders().chain(other.finders()).map(|finder| finder.needle().into()).collect())
    }

    /// From now on it masks what `next` does too. Only the first call counts.
    pub fn set_successor(&self, next: Arc<Self>) {
        let _ = self.successor.set(next);
    }

    fn finders(&self) -> impl Iterator<Item = &Finder<'static>> {
        std::iter::successors(Some(self), |mask| mask.successor.get().map(Arc::as_ref)).flat_map(|mask| &mask.forms)
    }

    /// Whether there is no secret, so that nothing is changed.
    pub fn is_empty(&self) -> bool {
        self.finders().next().is_none()
    }

    /// Secrets that overlap become one `[secret]`. To replace one of them first would leave the rest of the other.
    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut found: Vec<Range<usize>> = Vec::new();
        for finder in self.finders() {
            found.extend(finder.find_iter(bytes).map(|start| start..start + finder.needle().len()));
        }
        if found.is_empty() {
            return Cow::Borrowed(bytes);
        }
        found.sort_unstable_by_key(|secret| secret.start);
        let (mut masked, mut done) = (Vec::new(), 0);
        for secret in found {
            if secret.start >= done {
                masked.extend_from_slice(&bytes[done..secret.start]);
                masked.extend_from_slice(MASKED.as_bytes());
            }
            done = done.max(secret.end);
        }
        masked.extend_from_slice(&bytes[done..]);
        Cow::Owned(masked)
    }

    /// Whether `bytes`, which have been masked, hold the mark for a secret. They may have held it before.
    pub fn is_shown_in(&self, bytes: &[u8]) -> bool {
        !self.is_empty() && memchr::memmem::find(bytes, MASKED.as_bytes()).is_some()
    }

    /// Whether `text` holds a secret in any letter case. HTTP puts header names in lower case.
    pub fn holds_in_any_case(&self, text: &str) -> bool {
        let holds =
            |needle: &[u8]| text.as_bytes().windows(needle.len()).any(|window| window.eq_ignore_ascii_case(needle));
        self.finders().any(|finder| holds(finder.needle()))
    }

    pub fn string(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.bytes(text.as_bytes()) {
            *text = String::from_utf8_lossy(&masked).into_owned();
        }
    }

    pub fn masked(&self, text: impl Into<String>) -> String {
        let mut text = text.into();
        self.string(&mut text);
        text
    }

    pub fn json(&self, value: &mut Value) {
        match value {
            _ if self.is_empty() => {}
            Value::String(text) => self.string(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(map) => {
                for (key, mut item) in std::mem::take(map) {
                    self.json(&mut item);
                    map.insert(self.masked(key), item);
                }
            }
            _ => {}
        }
    }

    pub fn output(&self, output: &mut ToolOutput) {
        for block in &mut output.content {
            match block {
                Content::Text { text } | Content::Image { data: text, .. } => self.string(text),
            }
        }
        if let Some(value) = &mut output.structured_content {
            self.json(value);
        }
    }

    pub fn message(&self, mut message: Message) -> Message {
        match &mut message {
            Message::User { text, .. } => self.string(text),
            Message::Announce(announce) => self.string(&mut announce.reply),
            Message::Assistant(reply) => self.reply(reply),
            Message::Tool { output, .. } => self.output(output),
        }
        message
    }

    pub fn reply(&self, reply: &mut Reply) {
        for part in &mut reply.parts {
            match part {
                Part::Text(text) => self.string(text),
                Part::Opaque(value) => self.json(value),
                Part::Call(call) => {
                    self.string(&mut call.id);
                    self.string(&mut call.name);
                    self.string(&mut call.arguments);
                    if let Some(value) = &mut call.opaque {
                        self.json(value);
                    }
                }
            }
        }
        if let Some(value) = &mut reply.data {
            self.json(value);
        }
        // A secret may be split over two parts, which are shown joined. The first part then takes all the text.
        if let Cow::Owned(joined) = self.bytes(reply.text().as_bytes()) {
            let mut joined = String::from_utf8_lossy(&joined).into_owned();
            for part in &mut reply.parts {
                if let Part::Text(text) = part {
                    *text = std::mem::take(&mut joined);
                }
            }
        }
    }

    /// Adds `piece` to a text that arrives in pieces, and returns as much as is safe to show. An end that may be the
    /// start of a secret stays in `held` for the next piece. Once the text is whole, show the rest through
    /// [`Self::masked`]; if it breaks off, show none of it.
    pub fn stream(&self, held: &mut String, piece: &str) -> String {
        held.push_str(piece);
        let cut = self.cut_outside_secrets(held.as_bytes(), self.start_of_unfinished_secret(held.as_bytes()));
        let rest = held.split_off(held.floor_char_boundary(cut));
        let safe_to_show = std::mem::replace(held, rest);
        self.masked(safe_to_show)
    }

    /// As [`Self::stream`], for any bytes. Once they are whole, show the rest through [`Self::bytes`].
    ///
    /// What stays in `held` is the last word, whether or not a secret starts that way. A program can both feed a stream
    /// and watch it, so holding back only the start of a secret would let it guess one a byte at a time.
    pub fn stream_bytes(&self, held: &mut Vec<u8>, piece: &[u8]) -> Vec<u8> {
        held.extend_from_slice(piece);
        let rest = held.split_off(self.cut_outside_secrets(held, self.start_of_last_word(held)));
        let safe_to_show = std::mem::replace(held, rest);
        match self.bytes(&safe_to_show) {
            Cow::Owned(masked) => masked,
            Cow::Borrowed(_) => safe_to_show,
        }
    }

    /// The offset after the last space or control byte that no secret has. A word too long for any secret starts later.
    fn start_of_last_word(&self, bytes: &[u8]) -> usize {
        // Rounded up, so that it does not tell a secret's length.
        let longest = self.finders().map(|secret| secret.needle().len().next_power_of_two()).max().unwrap_or(0);
        let earliest = bytes.len().saturating_sub(longest);
        let ends_word = |byte: &u8| *byte <= b' ' && !self.finders().any(|secret| secret.needle().contains(byte));
        bytes[earliest..].iter().rposition(ends_word).map_or(earliest, |end| earliest + end + 1)
    }

    /// Moves `cut` back until it splits no secret. The end of one may look like the start of another.
    fn cut_outside_secrets(&self, bytes: &[u8], mut cut: usize) -> usize {
        while let Some(start) = self.start_of_secret_across(bytes, cut) {
            cut = start;
        }
        cut
    }

    /// The earliest offset from which the rest of `bytes` is the start of a secret, or their length if there is none.
    fn start_of_unfinished_secret(&self, bytes: &[u8]) -> usize {
        let mut earliest = bytes.len();
        for secret in self.finders().map(Finder::needle) {
            let mut starts = bytes.len().saturating_sub(secret.len() - 1)..earliest;
            if let Some(start) = starts.find(|start| secret.starts_with(&bytes[*start..])) {
                earliest = start;
            }
        }
        earliest
    }

    /// The offset of a secret that would be split if `bytes` were cut at `cut`.
    fn start_of_secret_across(&self, bytes: &[u8], cut: usize) -> Option<usize> {
        self.finders().find_map(|secret| {
            secret.find_iter(bytes).find(|start| *start < cut && cut < start + secret.needle().len())
        })
    }
}

/// A secret for HTTP's Basic scheme is the base64 of `user:password`, and a server may echo that decoded. The token can be either part.
fn with_credentials_inside(secret: String) -> Vec<String> {
    let encoded = secret.strip_prefix("Basic ").unwrap_or(&secret).trim_end_matches('=');
    let decoded =
        STANDARD_NO_PAD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
    let Some((user, password)) = decoded.split_once(':') else { return vec![secret] };
    let token = [password, user].into_iter().find(|part| is_hard_to_guess(part));
    token.map(String::from).into_iter().chain([secret]).collect()
}

/// What stands for `secret` in an answer.
fn forms_of(secret: &str) -> Vec<String> {
    // In a query the secret is sent escaped, and a server may echo that as it does any value.
    let mut forms = [encodings(secret), encodings(&in_a_query(secret))].concat();
    // Encoders differ in how they escape punctuation. All leave letters and digits alone, and nearly all leave `-`, `.` and `_`.
    for unescaped in ["", "-._"] {
        let runs = secret.split(|c: char| !c.is_ascii_alphanumeric() && !unescaped.contains(c));
        forms.extend(runs.filter(|run| is_hard_to_guess(run)).map(String::from));
    }
    forms
}

/// Masking a part on its own tells its sender that the guess was right. So the part must have too many possible values to try.
fn is_hard_to_guess(run: &str) -> bool {
    let has = |test: fn(&u8) -> bool| run.as_bytes().iter().any(test);
    // Each length gives over 2^47 values: 8 of base62, 12 of hex, 16 of decimal. Letters with no digit may be a word, so they need 16.
    let least_length = match [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase].map(has) {
        [true, true, true] => 8,
        [true, true, false] | [true, false, true] => 12,
        _ => 16,
    };
    run.len() >= least_length
}

fn in_a_query(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// The ways in which a server commonly echoes a value.
fn encodings(secret: &str) -> Vec<String> {
    let quoted = Value::from(secret).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let mut forms = vec![secret.into(), json.into(), json.replace('/', "\\/")];
    // For the sake of HTML, Go, Gson and .NET each escape some of these in JSON.
    for marks in ["<>&", "<>&='", "<>&+'`"] {
        forms.push(with_escaped(json, marks, |code| format!("\\u{code:04x}")));
        forms.push(with_escaped(json, marks, |code| format!("\\u{code:04X}")));
    }
    // RFC 3986 escapes three characters otherwise than a form does, and for a path it leaves the slashes.
    let query = in_a_query(secret);
    let in_a_url = query.replace('+', "%20").replace('*', "%2A").replace("%7E", "~");
    for escaped in [query.replace('+', "%20"), in_a_url.replace("%2F", "/"), in_a_url, query] {
        forms.extend([with_small_hex_digits(&escaped), escaped]);
    }
    // Inside longer base64 the secret can start at any of three offsets. Only a first and a last character then depend on its neighbours.
    for offset in 0..3usize {
        let shifted = [&[0; 2][..offset], secret.as_bytes()].concat();
        let fixed = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        let encoded =
            [STANDARD_NO_PAD, URL_SAFE_NO_PAD].map(|alphabet| alphabet.encode(&shifted)[fixed.clone()].to_owned());
        forms.extend(encoded.into_iter().filter(|form| form.len() >= MIN_BASE64));
    }
    forms
}

fn with_escaped(text: &str, marks: &str, escape: fn(u32) -> String) -> String {
    text.chars().map(|c| if marks.contains(c) { escape(c.into()) } else { c.into() }).collect()
}

fn with_small_hex_digits(escaped: &str) -> String {
    let mut bytes = escaped.as_bytes().to_vec();
    for (at, _) in escaped.match_indices('%') {
        bytes.iter_mut().skip(at + 1).take(2).for_each(u8::make_ascii_lowercase);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "sk/live+0123456789";

    #[test]
    fn a_secret_is_masked_in_its_usual_encodings() {
        let mask = Mask::new([KEY.to_string()]);
        assert_eq!(mask.masked(format!("a {KEY} b {KEY}")), "a [secret] b [secret]");
        assert_eq!(mask.masked("?k=sk%2Flive%2B0123456789"), "?k=[secret]");
        assert_eq!(mask.masked(r"sk\/live+0123456789"), "[secret]");
        assert_eq!(mask.masked(r"sk/live\u002B0123456789"), "[secret]");
        for prefix in ["", "a", "Bearer x"] {
            assert!(mask.masked(STANDARD_NO_PAD.encode(format!("{prefix}{KEY}"))).contains("[secret]"));
        }
    }

    #[test]
    fn the_token_in_basic_credentials_is_masked_and_a_plain_user_name_is_not() {
        for (credentials, masked) in [
            ("deploy-bot-2024:ghp_Zq81mmPx7Lk2", "deploy-bot-2024:[secret]"),
            ("ghp_Zq81mmPx7Lk2:x-oauth-basic", "[secret]:x-oauth-basic"),
        ] {
            let encoded = base64::engine::general_purpose::STANDARD.encode(credentials);
            assert_eq!(Mask::new([encoded]).masked(credentials), masked);
        }
    }

    #[test]
    fn secrets_that_overlap_are_both_masked_whole() {
        let mask = Mask::new(["a-longer-secret-s".to_string(), "short-one".to_string()]);
        assert_eq!(mask.masked("<a-longer-secret-short-one>"), "<[secret]>");
    }

    #[test]
    fn a_mask_covers_the_secrets_of_all_that_have_followed_it() {
        let masks = ["first-key", "second-key", "third-key"].map(|key| Arc::new(Mask::new([key.to_string()])));
        masks[0].set_successor(masks[1].clone());
        masks[1].set_successor(masks[2].clone());
        let masked = masks.map(|mask| mask.masked("first-key second-key third-key"));
        assert_eq!(masked[..2], ["[secret] [secret] [secret]", "first-key [secret] [secret]"]);
    }

    #[test]
    fn no_whole_byte_of_a_secret_is_left_in_longer_base64() {
        for key in [KEY, &KEY[1..], &KEY[2..]] {
            for (before, after) in [("", ""), ("a", "b"), ("ab", "cd")] {
                let masked = Mask::new([key.to_string()]).masked(STANDARD_NO_PAD.encode([before, key, after].concat()));
                let (start, end) = masked.split_once(MASKED).unwrap();
                // A character holds six bits.
                assert!(
                    start.len() * 6 < (before.len() + 1) * 8 && end.len() * 6 < (after.len() + 1) * 8 + 6,
                    "{masked}"
                );
            }
        }
    }

    #[test]
    fn a_part_of_a_secret_is_masked_alone_only_if_it_cannot_be_guessed() {
        let mask = Mask::new(["48151623-9f2c4b7e/5c3e8f6b2a94/K7mDENGb/123456789012345/production".to_string()]);
        let guesses = "48151623 9f2c4b7e 123456789012345 production";
        assert_eq!(mask.masked(guesses), guesses);
        assert_eq!(
            mask.masked("48151623-9f2c4b7e&#47;5c3e8f6b2a94&#47;K7mDENGb"),
            "[secret]&#47;[secret]&#47;[secret]"
        );
    }

    #[test]
    fn a_secret_is_masked_where_a_server_encodes_the_query_that_held_it() {
        let mask = Mask::new(["Ab3d/Ef9 h+J~k*==".to_string()]);
        for echo in [
            "Ab3d%252FEf9%2Bh%252BJ%257Ek*%253D%253D",
            "Ab3d%252FEf9%2bh%252BJ%257Ek%2a%253D%253D",
            "Ab3d%2fEf9+h%2bJ%7ek*%3d%3d",
            "Ab3d/Ef9%20h%2BJ~k%2A%3D%3D",
        ] {
            assert_eq!(mask.masked(echo), "[secret]");
        }
        for path in ["/?k=", "/a?k=", "/ab?k="] {
            let echo = STANDARD_NO_PAD.encode(format!("{path}Ab3d%2FEf9+h%2BJ%7Ek*%3D%3D"));
            assert!(mask.masked(echo).contains("[secret]"), "{path}");
        }
    }

    #[test]
    fn a_secret_is_masked_wherever_a_stream_splits_it() {
        // It ends as it begins, and holds a run that is masked on its own.
        let key = "sk/live+0123456789ab/密s";
        let (mask, text) = (Mask::new([key.to_string()]), format!("a {key}{key} ask sk/li"));
        let ends: Vec<usize> = (0..=text.len()).filter(|end| text.is_char_boundary(*end)).collect();
        for (first, second) in ends.iter().flat_map(|a| ends.iter().map(move |b| (*a, *b))).filter(|(a, b)| a <= b) {
            let mut held = String::new();
            let shown =
                [&text[..first], &text[first..second], &text[second..]].map(|piece| mask.stream(&mut held, piece));
            assert_eq!((shown.concat().as_str(), held.as_str()), ("a [secret][secret] ask ", "sk/li"));
        }
    }

    #[test]
    fn a_secret_is_masked_wherever_a_stream_of_bytes_splits_it() {
        for key in [KEY, "two words\nand a line"] {
            let mask = Mask::new([key.to_string()]);
            let around = |middle: &str| [b"\xff\0", middle.as_bytes(), middle.as_bytes(), &[0xfe; 40]].concat();
            let bytes = around(key);
            for (first, second) in (0..=bytes.len()).flat_map(|a| (a..=bytes.len()).map(move |b| (a, b))) {
                let mut held = Vec::new();
                let pieces = [&bytes[..first], &bytes[first..second], &bytes[second..]];
                let mut shown = pieces.map(|piece| mask.stream_bytes(&mut held, piece)).concat();
                shown.extend_from_slice(&mask.bytes(&held));
                assert_eq!(shown, around(MASKED));
            }
        }
    }

    #[test]
    fn what_a_stream_of_bytes_holds_back_does_not_tell_how_a_secret_starts() {
        let shown = |piece: &str| Mask::new([KEY.to_string()]).stream_bytes(&mut Vec::new(), piece.as_bytes());
        assert_eq!([shown("guess sk/l"), shown("guess sk/x")], [b"guess "; 2]);
        assert_eq!(shown("data: 1\n\n"), b"data: 1\n\n");
        assert_eq!(shown(&"x".repeat(1000)).len(), 1000 - 32);
        assert_eq!(Mask::default().stream_bytes(&mut Vec::new(), b"word"), b"word");
    }

    #[test]
    fn a_secret_is_masked_across_two_parts_of_a_reply() {
        let (start, end) = KEY.split_at(12);
        let mut reply = Reply { parts: vec![Part::Text(start.into()), Part::Text(end.into())], ..Reply::default() };
        Mask::new([KEY.to_string()]).reply(&mut reply);
        assert_eq!(reply.text(), "[secret]");
    }

    #[test]
    fn keys_of_objects_are_masked_too() {
        let mut value = serde_json::json!({ KEY: [KEY, 1] });
        Mask::new([KEY.to_string()]).json(&mut value);
        assert_eq!(value, serde_json::json!({ "[secret]": ["[secret]", 1] }));
    }
}
