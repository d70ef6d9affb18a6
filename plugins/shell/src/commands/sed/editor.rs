//! Runs a sed script over lines.

use std::collections::{BTreeMap, VecDeque};

use bstr::ByteSlice;

use super::script::{Action, Address, Step, Substitution};
use super::substitute::{listed, substitute};
use crate::commands::call::Call;
use crate::system::error::{Bytes, Result};
use crate::system::reader::Reader;
use crate::system::writer::Writer;
use crate::text::regex::Regex;
use crate::text::units::characters;

pub struct Editor<'a> {
    call: &'a Call<'a>,
    steps: &'a [Step],
    labels: BTreeMap<&'a [u8], usize>,
    /// The files that `w` writes.
    files: BTreeMap<&'a str, Writer>,
    /// For each step that is inside its range, the line at which that began.
    ranges: Vec<Option<u64>>,
    last_regex: Option<&'a Regex>,
    end: u8,
    input: Option<(String, Reader)>,
    unopened: VecDeque<String>,
    output: Writer,
    number: u64,
    pattern: Bytes,
    hold: Bytes,
    appended: Bytes,
    /// Whether the line and the held text had their line breaks, and whether the output lacks one.
    is_ended: bool,
    is_hold_ended: bool,
    owes_end: bool,
    has_substituted: bool,
    pub has_quit: bool,
}

/// How a pass over the script ended.
#[derive(PartialEq)]
enum Pass {
    Print,
    Discard,
    /// After `D`, with no new line.
    Again,
}

impl<'a> Editor<'a> {
    pub fn new(call: &'a Call<'a>, steps: &'a [Step]) -> Result<Self> {
        let (mut labels, mut files) = (BTreeMap::from([(&b""[..], steps.len())]), BTreeMap::new());
        for (at, step) in steps.iter().enumerate() {
            let file = match &step.action {
                Action::Label(b':', label) => labels.insert(label, at).and(None),
                Action::File(b'w', name) => Some(name),
                Action::Substitute(substitution) => substitution.file.as_ref(),
                _ => None,
            };
            if let Some(name) = file.filter(|name| !files.contains_key(name.as_str())) {
                files.insert(&**name, if name == "/dev/stdout" { call.out.clone() } else { call.create(name)? });
            }
        }
        if steps.iter().any(|step| matches!(&step.action, Action::Label(_, label) if !labels.contains_key(&label[..])))
        {
            return Err("a jump names a label that the script does not have".into());
        }
        Ok(Self {
            call,
            steps,
            labels,
            files,
            ranges: Vec::new(),
            last_regex: None,
            end: call.line_end("z"),
            input: None,
            unopened: VecDeque::new(),
            output: call.out.clone(),
            number: 0,
            pattern: Vec::new(),
            hold: Vec::new(),
            appended: Vec::new(),
            is_ended: true,
            is_hold_ended: true,
            owes_end: false,
            has_substituted: false,
            has_quit: false,
        })
    }

    pub fn open(&mut self, name: &str) -> Result {
        self.input = Some((name.into(), self.call.open(name)?));
        if self.ranges.is_empty() || self.is_separate() {
            // `0,/x/` is inside its range from the start.
            self.ranges =
                self.steps.iter().map(|step| matches!(step.from, Some(Address::Line(0))).then_some(0)).collect();
            self.number = 0;
        }
        Ok(())
    }

    fn is_separate(&self) -> bool {
        self.call.has("s") || self.call.has("i")
    }

    pub fn finish(&self) -> Result {
        self.files.values().try_for_each(Writer::flush)
    }

    /// Edits the file that is open, and then those that are named.
    pub async fn edit(&mut self, names: Vec<String>, output: Writer) -> Result {
        (self.unopened, self.output, self.owes_end) = (names.into(), output, false);
        let (is_quiet, mut pass) = (self.call.has("n"), Pass::Print);
        while !self.has_quit && (pass == Pass::Again || self.read().await?) {
            pass = self.run_script(is_quiet).await?;
            if pass == Pass::Print && !is_quiet {
                self.print_pattern();
            }
            self.print_appended();
        }
        std::mem::replace(&mut self.output, self.call.out.clone()).flush()
    }

    /// Whether another line follows. It may be in a later file only if `crosses_files`.
    async fn has_more(&mut self, crosses_files: bool) -> Result<bool> {
        loop {
            if let Some((_, input)) = &self.input
                && input.fill().await?
            {
                return Ok(true);
            }
            let Some(name) = self.unopened.pop_front_if(|_| crosses_files) else { return Ok(false) };
            if self.call.attempt(self.open(&name)).is_none() {
                self.call.status.set(2);
            }
        }
    }

    async fn read(&mut self) -> Result<bool> {
        let has_more = self.has_more(true).await?;
        let Some((_, input)) = self.input.as_ref().filter(|_| has_more) else { return Ok(false) };
        input.line_with_end(self.end, &mut self.pattern).await?;
        self.is_ended = self.pattern.pop_if(|last| *last == self.end).is_some();
        (self.number, self.has_substituted) = (self.number + 1, false);
        Ok(true)
    }

    fn print(&mut self, text: &[u8]) {
        if std::mem::take(&mut self.owes_end) {
            self.output.put(&[self.end]);
        }
        self.output.put(text);
    }

    fn print_pattern(&mut self) {
        self.print(b"");
        self.output.put(&self.pattern);
        if self.is_ended { self.output.put(&[self.end]) } else { self.owes_end = true }
    }

    fn print_appended(&mut self) {
        let appended = std::mem::take(&mut self.appended);
        if !appended.is_empty() {
            self.print(&appended);
        }
    }

    fn regex(&mut self, given: Option<&'a Regex>) -> Result<&'a Regex> {
        self.last_regex = given.or(self.last_regex);
        Ok(self.last_regex.ok_or("no previous regular expression")?)
    }

    async fn is_at(&mut self, address: &'a Address) -> Result<bool> {
        Ok(match address {
            Address::Line(line) | Address::Every(line, 0) | Address::Following(line) => self.number == *line,
            Address::Every(first, step) => self.number >= *first && (self.number - first).is_multiple_of(*step),
            Address::Last => !self.has_more(!self.is_separate()).await?,
            Address::Matching(regex) => self.regex(regex.as_deref())?.is_match(&self.pattern)?,
        })
    }

    async fn selects(&mut self, at: usize) -> Result<bool> {
        let (Some(from), to) = (&self.steps[at].from, &self.steps[at].to) else { return Ok(true) };
        let was_inside = self.ranges[at].is_some();
        if !was_inside && !self.is_at(from).await? {
            return Ok(false);
        }
        let (Some(to), began) = (to, self.ranges[at].unwrap_or(self.number)) else { return Ok(true) };
        let is_last = match to {
            Address::Line(line) => self.number >= *line,
            Address::Following(count) => self.number >= began.saturating_add(*count),
            Address::Matching(_) if !was_inside => false,
            other => self.is_at(other).await?,
        };
        self.ranges[at] = (!is_last).then_some(began);
        Ok(!was_inside || !matches!(to, Address::Line(line) if self.number > *line))
    }

    async fn run_script(&mut self, is_quiet: bool) -> Result<Pass> {
        let mut next = 0;
        while let Some(step) = self.steps.get(next) {
            let at = next;
            next += 1;
            if self.selects(at).await? == step.is_negated {
                next = if let Action::Block(end) = step.action { end } else { next };
                continue;
            }
            match &step.action {
                Action::Block(_) | Action::Label(b':', _) => {}
                Action::Label(letter, label) => {
                    if *letter == b'b' || std::mem::take(&mut self.has_substituted) == (*letter == b't') {
                        next = self.labels[&label[..]];
                        self.output.pace().await?;
                    }
                }
                Action::Text(b'a', text) => {
                    self.is_ended = true;
                    self.appended.extend(text);
                }
                Action::Text(b'i', text) => self.print(text),
                Action::Text(_, text) => {
                    if self.ranges[at].is_none() || step.is_negated {
                        self.print(text);
                    }
                    return Ok(Pass::Discard);
                }
                Action::File(b'w', name) => self.files[&**name].put_ended(&self.pattern, self.end),
                Action::File(_, name) => {
                    if let Ok(file) = self.call.open(name) {
                        self.appended.extend(file.all().await?);
                    }
                }
                Action::Quit { prints, status } => {
                    self.has_quit = true;
                    self.call.status.update(|earlier| earlier.max(*status));
                    return Ok(if *prints { Pass::Print } else { Pass::Discard });
                }
                Action::Substitute(substitution) => self.substitute(substitution)?,
                Action::Translate(pairs) => {
                    let change = |letter: &[u8]| {
                        pairs.iter().find(|(from, _)| from == letter).map_or(letter, |(_, to)| to).to_vec()
                    };
                    self.pattern = characters(&self.pattern).flat_map(change).collect();
                }
                Action::Plain(letter @ (b'n' | b'N')) => {
                    if !self.has_more(!self.is_separate()).await? {
                        break;
                    } else if *letter == b'n' && !is_quiet {
                        self.print_pattern();
                    }
                    self.print_appended();
                    let (mut earlier, has_substituted) = (std::mem::take(&mut self.pattern), self.has_substituted);
                    self.read().await?;
                    self.has_substituted = has_substituted;
                    if *letter == b'N' {
                        earlier.push(self.end);
                        earlier.append(&mut self.pattern);
                        self.pattern = earlier;
                    }
                }
                Action::Plain(letter @ (b'd' | b'D')) => {
                    let Some(end) = self.pattern.find_byte(self.end).filter(|_| *letter == b'D') else {
                        return Ok(Pass::Discard);
                    };
                    self.pattern.drain(..=end);
                    return self.output.pace().await.map(|()| Pass::Again);
                }
                Action::Plain(letter) => self.plain(*letter),
            }
        }
        Ok(Pass::Print)
    }

    fn substitute(&mut self, substitution: &'a Substitution) -> Result {
        let Some(changed) = substitute(self.regex(substitution.regex.as_ref())?, substitution, &self.pattern)? else {
            return Ok(());
        };
        (self.pattern, self.has_substituted) = (changed, true);
        if substitution.prints {
            self.print_pattern();
        }
        if let Some(name) = &substitution.file {
            self.files[&**name].put_ended(&self.pattern, self.end);
        }
        Ok(())
    }

    fn plain(&mut self, letter: u8) {
        match letter {
            b'g' | b'G' => self.is_ended = self.is_hold_ended,
            b'h' | b'H' => self.is_hold_ended = self.is_ended,
            b'x' => std::mem::swap(&mut self.is_ended, &mut self.is_hold_ended),
            _ => {}
        }
        match letter {
            b'=' => self.print(format!("{}\n", self.number).as_bytes()),
            b'F' => self.print(format!("{}\n", self.input.as_ref().map_or("-", |(name, _)| name)).as_bytes()),
            b'g' => self.pattern.clone_from(&self.hold),
            b'G' => self.pattern.extend([self.end].iter().chain(&self.hold)),
            b'h' => self.hold.clone_from(&self.pattern),
            b'H' => self.hold.extend([self.end].iter().chain(&self.pattern)),
            b'x' => std::mem::swap(&mut self.pattern, &mut self.hold),
            b'z' => self.pattern.clear(),
            b'l' => self.print(&listed(&self.pattern)),
            _ => match self.pattern.find_byte(self.end).filter(|_| letter == b'P') {
                Some(end) => self.print(&Bytes::from(&self.pattern[..=end])),
                None => self.print_pattern(),
            },
        }
    }
}
