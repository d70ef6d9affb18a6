mod found;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use creel_sdk::{Output, Result};
use encoding_rs::{Encoding, UTF_8};
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, SinkContext, SinkMatch};

use self::found::{Found, Report};
use crate::lookalike::{self, Folded};
use crate::walk::{self, Glob, Walk};
use crate::{about, encoding};

/// A file with a zero byte this early is binary.
const BINARY_SAMPLE_BYTES: u64 = 8 << 10;
/// Less than the host gives in one read, and no more than the searcher checks for zero bytes in a slice.
const FIRST_READ_BYTES: usize = 64 << 10;
/// A search for look-alikes holds a whole file, and passes over a larger one.
const MAX_FOLDED_BYTES: u64 = 4 << 20;

/// Search files for a regular expression. It skips binary and git-ignored files, and follows no links.
#[creel_sdk::tool(rename_all = "camelCase")]
#[allow(clippy::too_many_arguments, reason = "they are the tool's parameters")]
pub fn grep(
    pattern: String,
    /// A file or folder.
    path: Option<String>,
    /// Only files that match, such as *.rs.
    glob: Option<String>,
    ignore_case: Option<bool>,
    /// Lines to show around a match.
    #[schemars(range(max = 50))]
    context: Option<usize>,
    files_only: Option<bool>,
    /// Return only the number of matching lines.
    count: Option<bool>,
    /// 1 is the folder's own files.
    #[schemars(range(min = 1))]
    max_depth: Option<usize>,
    /// Matches to skip.
    offset: Option<u64>,
    include_ignored: Option<bool>,
    encoding: Option<String>,
) -> Result<Output> {
    let report = match (count == Some(true), files_only == Some(true)) {
        (true, true) => return Err("give count or filesOnly, not both".into()),
        (true, _) => Report::Count,
        (_, true) => Report::Files,
        _ => Report::Lines { context: context.unwrap_or(0) },
    };
    let matcher = |pattern: &str| {
        RegexMatcherBuilder::new()
            .multi_line(true)
            .crlf(true)
            .case_insensitive(ignore_case == Some(true))
            .build(pattern)
    };
    let exact = matcher(&pattern).map_err(|error| format!("the pattern is not a regular expression: {error}"))?;
    let encoding = encoding::named(encoding.as_deref())?;
    let options = walk::Options { glob: Glob::new(glob)?, max_depth, include_ignored: include_ignored == Some(true) };
    let mut search = Search::new(exact, report, encoding, offset.unwrap_or(0))?;
    let folded_pattern = fold_pattern(&pattern);
    // A file of ASCII alone can hold a look-alike only of a pattern that has more.
    let may_hold_lookalike = |is_ascii: bool| !is_ascii || folded_pattern != pattern;

    let root = PathBuf::from(path.unwrap_or(".".into()));
    let (mut failures, mut ignored, mut candidates) = (Vec::new(), String::new(), Vec::new());
    if fs::metadata(&root).map_err(about(&root))?.is_dir() {
        let mut walk = Walk::new(&root, options)?;
        while !search.found.is_full()
            && let Some((path, kind)) = walk.next_entry()
        {
            match kind.is_file().then(|| search.file(&path, false)) {
                Some(Ok(Some(is_ascii))) if may_hold_lookalike(is_ascii) => candidates.push(path),
                Some(Err(error)) => walk.failures.push(about(&path)(error)),
                _ => {}
            }
        }
        (ignored, search.found.ignored) = (walk.note_on_ignored(), walk.ignored_count());
        failures = walk.failures;
    } else {
        match search.file(&root, true) {
            Ok(text) => candidates.extend(text.is_some_and(may_hold_lookalike).then_some(root)),
            Err(error) if error.kind() == ErrorKind::InvalidData => failures.push(about(&root)(error)),
            Err(error) => return Err(about(&root)(error).into()),
        }
    }
    if search.found.is_empty()
        && report != Report::Count
        && !candidates.is_empty()
        && let Ok(matcher) = matcher(&folded_pattern)
    {
        search.lookalikes(&matcher, &candidates, &mut failures);
    }
    Ok(search.found.into_output(&ignored, &failures))
}

/// The pattern for a folded text. What stands within `[…]` is left, since a character may fold into several.
fn fold_pattern(pattern: &str) -> String {
    let (mut folded, mut depth, mut is_escaped) = (String::new(), 0usize, false);
    for character in pattern.chars() {
        match character {
            '[' if !is_escaped => depth += 1,
            ']' if !is_escaped => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_escaped = character == '\\' && !is_escaped;
        let mut plain = String::new();
        lookalike::fold(character, &mut plain);
        if depth > 0 || plain.chars().eq([character]) {
            folded.push(character);
        } else {
            folded += "(?:";
            folded.extend(plain.chars().map(|part| part.escape_unicode().to_string()));
            folded += ")";
        }
    }
    folded
}

struct Search {
    matcher: RegexMatcher,
    searcher: Searcher,
    report: Report,
    encoding: Option<&'static Encoding>,
    /// The first bytes of the current file.
    start: Vec<u8>,
    found: Found,
}

fn searcher(report: Report, encoding: Option<grep_searcher::Encoding>) -> Searcher {
    let context = if let Report::Lines { context } = report { context } else { 0 };
    SearcherBuilder::new()
        .line_terminator(LineTerminator::crlf())
        .binary_detection(BinaryDetection::quit(0))
        .line_number(report != Report::Count)
        .before_context(context)
        .after_context(context)
        .encoding(encoding)
        .build()
}

impl Search {
    fn new(matcher: RegexMatcher, report: Report, encoding: Option<&'static Encoding>, skip: u64) -> Result<Self> {
        let searcher = searcher(report, encoding.map(|named| grep_searcher::Encoding::new(named.name())).transpose()?);
        Ok(Self {
            matcher,
            searcher,
            report,
            encoding,
            start: vec![0; FIRST_READ_BYTES],
            found: Found::new(report, skip),
        })
    }

    /// Returns whether the file is known to be all ASCII, if it is text and nothing has been found so far.
    fn file(&mut self, path: &Path, is_named: bool) -> io::Result<Option<bool>> {
        let mut file = File::open(path)?;
        let length = file.read(&mut self.start)?;
        let start = &self.start[..length];
        let mut sink = Sink::new(&mut self.found, &self.matcher, path);
        // A read that comes back short has the whole file, as most do. That saves a call to the host, and a copy.
        if length < FIRST_READ_BYTES {
            self.searcher.search_slice(&self.matcher, start, &mut sink)?;
        } else {
            self.searcher.search_reader(&self.matcher, start.chain(file), &mut sink)?;
        }
        // A file that starts as text, or that was asked for by name, is not one that the caller expects to be skipped.
        match sink.zero_at {
            Some(at) if is_named || at >= BINARY_SAMPLE_BYTES => Err(io::Error::new(
                ErrorKind::InvalidData,
                "it holds a zero byte, where the search stopped; `grep -a` in exec goes on",
            )),
            None if self.report != Report::Count && self.found.is_empty() => {
                Ok(Some(length < FIRST_READ_BYTES && start.is_ascii()))
            }
            _ => Ok(None),
        }
    }

    /// Searches the files again, folded. What it finds is shown as the file has it.
    fn lookalikes(&mut self, matcher: &RegexMatcher, files: &[PathBuf], failures: &mut Vec<String>) {
        let mut searcher = searcher(self.report, None);
        self.found.has_lookalikes = true;
        for path in files {
            if self.found.is_full() {
                break;
            }
            failures.extend(self.folded_file(&mut searcher, matcher, path).err().map(about(path)));
        }
    }

    fn folded_file(&mut self, searcher: &mut Searcher, matcher: &RegexMatcher, path: &Path) -> io::Result<()> {
        if fs::metadata(path)?.len() > MAX_FOLDED_BYTES {
            return Ok(());
        }
        let bytes = fs::read(path)?;
        let (text, _, is_malformed) = self.encoding.unwrap_or(UTF_8).decode(&bytes);
        if is_malformed {
            self.found.note_other_encoding(path);
        }
        let folded = Folded::new(&text);
        let mut sink = Sink::new(&mut self.found, matcher, path);
        sink.original_lines = Some(text.split('\n').collect());
        searcher.search_slice(matcher, folded.text.as_bytes(), &mut sink)
    }
}

struct Sink<'a> {
    found: &'a mut Found,
    matcher: &'a RegexMatcher,
    path: &'a Path,
    /// The lines to show, if a folded text is searched.
    original_lines: Option<Vec<&'a str>>,
    zero_at: Option<u64>,
}

impl<'a> Sink<'a> {
    fn new(found: &'a mut Found, matcher: &'a RegexMatcher, path: &'a Path) -> Self {
        found.begin_file();
        Self { found, matcher, path, original_lines: None, zero_at: None }
    }

    fn original(&self, number: u64) -> Option<&'a [u8]> {
        Some(self.original_lines.as_ref()?.get((number as usize).checked_sub(1)?)?.as_bytes())
    }
}

impl grep_searcher::Sink for Sink<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        let number = line.line_number().unwrap_or(0);
        let shown = self.original(number).unwrap_or(line.bytes());
        let column = || {
            let column = self.matcher.find(line.bytes()).ok().flatten().map_or(0, |found| found.start());
            let original = self.original_lines.as_ref().and_then(|_| str::from_utf8(shown).ok());
            original.map_or(column, |original| Folded::new(original).original_offset(column))
        };
        Ok(self.found.add_match(self.path, number, shown, column))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        let number = line.line_number().unwrap_or(0);
        self.found.add_context(self.path, number, self.original(number).unwrap_or(line.bytes()));
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, at: u64) -> io::Result<bool> {
        self.zero_at = Some(at);
        Ok(false)
    }
}
