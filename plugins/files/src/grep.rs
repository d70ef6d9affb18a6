use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use creel_sdk::{Output, Result, json};
use globset::GlobBuilder;
use grep_matcher::LineTerminator;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, SinkMatch};

use crate::list::entries;
use crate::{about, page};

const MAX_LINES: u64 = 200;
const MAX_LINE_BYTES: usize = 400;
/// A file with a zero byte this early is binary.
const BINARY_SAMPLE_BYTES: u64 = 8 << 10;
/// Less than the host gives in one read, and no more than the searcher checks for zero bytes in a slice.
const FIRST_READ_BYTES: usize = 64 << 10;

/// Search files for a regular expression. It skips binary files, and follows no links.
#[creel_sdk::tool(rename_all = "camelCase")]
pub fn grep(
    pattern: String,
    /// A file or folder.
    path: Option<String>,
    /// Only files that match, such as *.rs.
    glob: Option<String>,
    ignore_case: Option<bool>,
    /// Return only the number of matching lines.
    count: Option<bool>,
    /// 1 is the folder's own files.
    #[schemars(range(min = 1))]
    max_depth: Option<usize>,
    /// Matches to skip.
    offset: Option<u64>,
) -> Result<Output> {
    let matcher = RegexMatcherBuilder::new()
        .multi_line(true)
        .crlf(true)
        .case_insensitive(ignore_case == Some(true))
        .build(&pattern);
    let glob = glob.map(|glob| if glob.contains('/') { glob } else { format!("**/{glob}") });
    let glob =
        glob.map(|glob| GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build()).transpose()?;
    let glob = glob.map(|glob| glob.compile_matcher());
    let only_count = count == Some(true);
    let mut search = Search {
        matcher: matcher.map_err(|error| format!("the pattern is not a regular expression: {error}"))?,
        searcher: SearcherBuilder::new()
            .line_terminator(LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .line_number(!only_count)
            .build(),
        start: vec![0; FIRST_READ_BYTES],
        found: Found { only_count, skip: offset.unwrap_or(0), room: page::capacity() / 2, ..Found::default() },
    };

    let root = PathBuf::from(path.unwrap_or(".".into()));
    let (mut folders, mut failures) = (Vec::new(), Vec::new());
    if std::fs::metadata(&root).map_err(about(&root))?.is_dir() {
        folders.push((entries(&root).map_err(about(&root))?.into_iter(), root.clone()));
    } else {
        match search.file(&root, true) {
            Err(error) if error.kind() == ErrorKind::InvalidData => failures.push(about(&root)(error)),
            searched => searched.map_err(about(&root))?,
        }
    }
    while let Some((rest, folder)) = folders.last_mut().filter(|_| !search.found.full) {
        let Some((name, kind)) = rest.next() else {
            folders.pop();
            continue;
        };
        let path = folder.join(name);
        let wanted = || glob.as_ref().is_none_or(|glob| glob.is_match(path.strip_prefix(&root).unwrap_or(&path)));
        let result = if kind.is_dir() && max_depth.is_none_or(|most| folders.len() < most) {
            entries(&path).map(|inside| folders.push((inside.into_iter(), path.clone())))
        } else if kind.is_file() && wanted() {
            search.file(&path, false)
        } else {
            Ok(())
        };
        failures.extend(result.err().map(about(&path)));
    }
    Ok(search.found.report(&failures))
}

struct Search {
    matcher: RegexMatcher,
    searcher: Searcher,
    /// The first bytes of the current file.
    start: Vec<u8>,
    found: Found,
}

#[derive(Default)]
struct Found {
    only_count: bool,
    skip: u64,
    room: usize,
    count: u64,
    text: String,
    full: bool,
}

impl Search {
    fn file(&mut self, path: &Path, is_named: bool) -> std::io::Result<()> {
        let mut file = File::open(path)?;
        let length = file.read(&mut self.start)?;
        let start = &self.start[..length];
        let name = path.strip_prefix(".").unwrap_or(path);
        let mut sink = Sink { found: &mut self.found, name, zero_at: None };
        // A read that comes back short has the whole file, as most do. That saves a call to the host, and a copy.
        if length < FIRST_READ_BYTES {
            self.searcher.search_slice(&self.matcher, start, &mut sink)?;
        } else {
            self.searcher.search_reader(&self.matcher, start.chain(file), &mut sink)?;
        }
        // A file that starts as text, or that was asked for by name, is not one that the caller expects to be skipped.
        if sink.zero_at.is_some_and(|at| is_named || at >= BINARY_SAMPLE_BYTES) {
            return Err(std::io::Error::new(
                ErrorKind::InvalidData,
                "it holds a zero byte, where the search stopped; `grep -a` in exec goes on",
            ));
        }
        Ok(())
    }
}

struct Sink<'a> {
    found: &'a mut Found,
    name: &'a Path,
    zero_at: Option<u64>,
}

impl grep_searcher::Sink for Sink<'_> {
    type Error = std::io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> std::io::Result<bool> {
        if self.found.only_count {
            self.found.count += 1;
            return Ok(true);
        }
        Ok(self.found.add(self.name, line.line_number().unwrap_or(0), line.bytes()))
    }

    fn binary_data(&mut self, _: &Searcher, at: u64) -> std::io::Result<bool> {
        self.zero_at = Some(at);
        Ok(false)
    }
}

impl Found {
    /// Returns whether there is room for more.
    fn add(&mut self, name: &Path, number: u64, line: &[u8]) -> bool {
        if self.count >= self.skip {
            let line = line.trim_ascii_end();
            let shown = page::fitting(line, MAX_LINE_BYTES);
            let cut = if shown.len() < line.len() { "…" } else { "" };
            let row = format!("{}:{number}:{}{cut}\n", name.display(), String::from_utf8_lossy(shown));
            self.full = self.count - self.skip == MAX_LINES
                || (!self.text.is_empty() && self.text.len() + row.len() > self.room);
            self.text += if self.full { "" } else { &row };
        }
        self.count += u64::from(!self.full);
        !self.full
    }

    fn report(mut self, failures: &[String]) -> Output {
        if self.only_count {
            self.text = format!("{} matching lines\n", self.count);
        } else if self.full {
            self.text += &format!("[More lines match. Use offset={} to continue, or narrow the search.]\n", self.count);
        } else if self.text.is_empty() {
            self.text += "No matches\n";
        }
        if let Some(first) = failures.first() {
            self.text += &format!("[{} paths could not be searched to their end, such as {first}]\n", failures.len());
        }
        Output::new()
            .text(self.text)
            .data(json!({ "count": self.count, "more": self.full, "failures": failures.len() }))
    }
}
