//! Searches one input, and prints what was asked for.

use std::collections::VecDeque;
use std::ops::Range;

use bstr::ByteSlice;

use crate::commands::call::Call;
use crate::system::error::{Bytes, Error, Result, utf8};
use crate::system::reader::Reader;
use crate::text::regex::{Regex, Style, Syntax, translate};

#[derive(Clone, Copy, PartialEq)]
pub enum Report {
    Lines,
    Count,
    CountMatches,
    NamesWith,
    NamesWithout,
    Nothing,
}

/// What to do with an input that has a zero byte.
#[derive(Clone, Copy, PartialEq)]
pub enum Binary {
    AsText,
    Skip,
    /// Say that it matches, without showing where.
    Mention,
}

pub struct Searcher<'a> {
    call: &'a Call<'a>,
    pub regex: Regex,
    pub report: Report,
    pub shows_names: bool,
    pub shows_numbers: bool,
    /// Changes each match before it is shown.
    pub replacement: Option<&'a [u8]>,
    before: usize,
    after: usize,
    most: u64,
    end: u8,
    has_printed: bool,
    pub has_found: bool,
}

/// The patterns of `-e` and `-f`, or else the first operand, which this removes.
pub async fn take_patterns(call: &mut Call<'_>) -> Result<Vec<Bytes>> {
    let mut given: Vec<Bytes> = call.values("e").map(Bytes::from).collect();
    if !call.has("e") && !call.has("f") {
        given.push(call.operands.drain(..call.operands.len().min(1)).next().ok_or("give a pattern")?);
    }
    let mut patterns: Vec<Bytes> = given.iter().flat_map(|text| text.split_str("\n")).map(Bytes::from).collect();
    for name in call.values("f") {
        patterns.extend(call.open(utf8(name)?)?.lines(b'\n').await?);
    }
    Ok(patterns)
}

/// One expression for all the patterns, with `-w` and `-x`.
pub fn combine(call: &Call<'_>, patterns: &[Bytes], style: Style) -> Result<Regex> {
    let all = patterns.iter().map(|pattern| translate(pattern, style)).collect::<Result<Vec<_>>>()?;
    let has_reference = |pattern: &String| pattern.contains(r"(?:\") && style.syntax != Syntax::Perl;
    if all.len() > 1
        && all[1..].iter().any(has_reference)
        && all.iter().filter(|pattern| pattern.contains('(')).count() > 1
    {
        return Err("a back-reference works only in the first pattern".into());
    }
    let any = if all.is_empty() { r"[^\s\S]".into() } else { all.join("|") };
    let whole = match (call.has("x"), call.has("w")) {
        (true, _) => format!("^(?:{any})$"),
        (_, true) => format!(r"\b{{start-half}}(?:{any})\b{{end-half}}"),
        _ => any,
    };
    Regex::translated(&whole, style)
}

impl<'a> Searcher<'a> {
    pub fn new(call: &'a Call<'a>, regex: Regex, shows_names: bool) -> Result<Self> {
        if !matches!(call.value("color"), None | Some(b"" | b"never" | b"auto")) {
            return Err("there are no colours; --color takes never or auto".into());
        }
        let report = match call.last_of(&["l", "files-without-match"]).or(call.last_of(&["c", "count-matches"])) {
            _ if call.has("q") => Report::Nothing,
            Some("l") => Report::NamesWith,
            Some("files-without-match") => Report::NamesWithout,
            Some("c") if !(call.name == "rg" && call.has("o")) => Report::Count,
            Some(_) => Report::CountMatches,
            None => Report::Lines,
        };
        let context = |flag| Ok::<_, Error>(call.number(flag)?.or(call.number("C")?).unwrap_or(0));
        Ok(Self {
            call,
            regex,
            report,
            shows_names: call.last_of(&["H", "no-filename"]).map_or(shows_names, |flag| flag == "H"),
            shows_numbers: call.last_of(&["n", "N"]).map_or(call.has("column"), |flag| flag == "n"),
            replacement: call.value("replace"),
            before: context("B")?,
            after: context("A")?,
            most: call.number("m")?.unwrap_or(u64::MAX),
            end: call.line_end("null-data"),
            has_printed: false,
            has_found: false,
        })
    }

    pub fn is_done(&self) -> bool {
        self.has_found && self.report == Report::Nothing
    }

    pub fn exit(&self) -> Result {
        self.call.exit(if self.is_done() || self.call.status.get() == 0 { (!self.has_found).into() } else { 2 })
    }

    pub async fn search(&mut self, name: &str, input: &Reader, binary: Binary) -> Result {
        let (call, is_rg) = (self.call, self.call.name == "rg");
        let (inverts, minds_zeros) = (call.has("v"), binary != Binary::AsText && self.end != 0);
        let mut is_binary = minds_zeros && input.fill().await? && input.available().contains(&0);
        let (mut line, mut earlier) = (Vec::new(), VecDeque::<(u64, u64, Bytes)>::new());
        let (mut number, mut offset, mut count, mut last_shown, mut after) = (0, 0, 0, None, 0);
        let mut hides_match = false;
        while (count < self.most || after > 0) && !(is_binary && binary == Binary::Skip) {
            // A binary file may have no line break at all, so its zeros end lines too.
            let has_line =
                if is_binary { input.text_run(&mut line).await? } else { input.line(self.end, &mut line).await? };
            if !has_line {
                break;
            }
            is_binary |= minds_zeros && memchr::memchr(0, &line).is_some();
            let place = (number + 1, offset);
            (number, offset) = (number + 1, offset + line.len() as u64 + 1);
            let is_match = count < self.most && self.regex.is_match(&line)? != inverts;
            if is_match {
                count +=
                    if self.report == Report::CountMatches && !inverts { self.matches(&line)?.len() as u64 } else { 1 };
            }
            match self.report {
                Report::Lines if is_match && is_binary => {
                    hides_match = true;
                    break;
                }
                Report::Lines if is_match || after > 0 => {
                    after = if is_match { self.after } else { after - 1 };
                    for (number, offset, line) in earlier.drain(..).chain([(place.0, place.1, line.clone())]) {
                        let has_context = call.last_of(&["A", "B", "C"]).is_some() && !call.has("no-group-separator");
                        if has_context && self.has_printed && last_shown != Some(number - 1) {
                            call.out.line("--");
                        }
                        (self.has_printed, last_shown) = (true, Some(number));
                        let is_own = is_match && number == place.0;
                        hides_match |= !self.print(name, (number, offset), &line, is_own, minds_zeros && !is_rg)?;
                    }
                }
                Report::Lines if self.before > 0 => {
                    earlier.push_back((place.0, place.1, line.clone()));
                    earlier.drain(..earlier.len().saturating_sub(self.before));
                }
                Report::Lines | Report::Count | Report::CountMatches => {}
                _ if is_match => break,
                _ => {}
            }
        }
        if hides_match {
            call.warn(format_args!("{name}: binary file matches; -a shows its lines"));
        }
        self.has_found |= if is_rg && self.report == Report::NamesWithout { count == 0 } else { count > 0 };
        match self.report {
            Report::Count | Report::CountMatches if count > 0 || !is_rg => {
                self.print_name(name, b':');
                call.out.line(count);
            }
            Report::NamesWith if count > 0 => call.out.put_ended(name.as_bytes(), call.line_end("null")),
            Report::NamesWithout if count == 0 => call.out.put_ended(name.as_bytes(), call.line_end("null")),
            _ => {}
        }
        Ok(())
    }

    fn matches(&self, line: &[u8]) -> Result<Vec<Range<usize>>> {
        self.regex.find_all(line, usize::MAX)
    }

    fn print_name(&self, name: &str, separator: u8) {
        if self.shows_names {
            self.call.out.put_ended(name.as_bytes(), if self.call.has("null") { 0 } else { separator });
        }
    }

    /// Returns false if it left something out for not being UTF-8, as GNU's grep does.
    fn print(
        &self,
        name: &str,
        (number, offset): (u64, u64),
        line: &[u8],
        is_match: bool,
        needs_utf8: bool,
    ) -> Result<bool> {
        let (call, separator, mut is_whole) = (self.call, if is_match { b':' } else { b'-' }, true);
        let mut show = |start: usize, text: &[u8]| {
            if needs_utf8 && !text.is_utf8() {
                is_whole = false;
                return;
            }
            self.print_name(name, separator);
            let columns = [
                (self.shows_numbers, number),
                (call.has("column") && is_match, start as u64 + 1),
                (call.has("b"), offset + start as u64),
            ];
            for (_, value) in columns.into_iter().filter(|(is_shown, _)| *is_shown) {
                call.out.put_ended(value.to_string().as_bytes(), separator);
            }
            call.out.put_ended(text, self.end);
        };
        let needs_matches = is_match && (call.has("o") || call.has("column") || self.replacement.is_some());
        let matches = if needs_matches { self.matches(line)? } else { Vec::new() };
        if call.has("o") && (is_match || call.name != "rg") {
            for found in matches.into_iter().filter(|found| !found.is_empty()) {
                show(found.start, &self.replaced(line, found)?);
            }
            return Ok(is_whole);
        }
        let (mut text, mut kept_from) = (Vec::new(), 0);
        for found in &matches {
            text.extend(&line[kept_from..found.start]);
            text.extend(self.replaced(line, found.clone())?);
            kept_from = found.end;
        }
        text.extend(&line[kept_from..]);
        show(matches.first().map_or(0, |first| first.start), &text);
        Ok(is_whole)
    }

    /// The replacement, with `$1`, `${1}` and `$name` filled in.
    fn replaced(&self, line: &[u8], found: Range<usize>) -> Result<Bytes> {
        let Some(mut rest) = self.replacement else { return Ok(line[found].into()) };
        let (groups, mut text) = (self.regex.groups(line, found.start)?, Vec::new());
        while let Some((before, after)) = rest.split_once_str("$") {
            text.extend(before);
            let length = after.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
            let name;
            (name, rest) = after
                .strip_prefix(b"{")
                .and_then(|inside| inside.split_once_str("}"))
                .unwrap_or(after.split_at(length));
            if name.is_empty() {
                text.push(b'$');
                rest = rest.strip_prefix(b"$").unwrap_or(rest);
            }
            let group = name.to_str_lossy().parse().ok().or_else(|| self.regex.group_named(name));
            text.extend(&line[group.and_then(|at| groups.get(at)?.clone()).unwrap_or_default()]);
        }
        Ok([&text, rest].concat())
    }
}
