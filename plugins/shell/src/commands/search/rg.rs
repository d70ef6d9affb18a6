//! `rg`, as ripgrep behaves when its output is no terminal.

use bstr::ByteSlice;
use ignore::overrides::{Override, OverrideBuilder};
use ignore::types::{Types, TypesBuilder};

use super::ignores::Ignores;
use super::searcher::{Binary, Searcher, combine, take_patterns};
use crate::commands::call::{Call, Command, command};
use crate::system::error::{Bytes, Error, Result, utf8};
use crate::system::files::last_name;
use crate::system::reader::Reader;
use crate::system::stream::{Origin, Source};
use crate::system::walk::{Entry, Walk};
use crate::text::charsets::Charset;
use crate::text::regex::{Style, Syntax};

pub const COMMANDS: &[Command] = &[command!(
    "rg",
    rg,
    "a|text A|after-context= B|before-context= c|count C|context= e|regexp= f|file= F|fixed-strings g|glob= \
     H|with-filename i|ignore-case no-filename|I l|files-with-matches L|follow m|max-count= n|line-number \
     N|no-line-number o|only-matching P|pcre2 q|quiet replace|r= s|case-sensitive S|smart-case t|type= T|type-not= \
     u|unrestricted v|invert-match w|word-regexp x|line-regexp null|0 color= column count-matches files \
     files-without-match hidden iglob= max-depth= no-heading no-ignore no-ignore-vcs sort=",
    2
)];

async fn rg(call: &mut Call<'_>) -> Result {
    let patterns = if call.has("files") { Vec::new() } else { take_patterns(call).await? };
    if !matches!(call.value("sort"), None | Some(b"path")) {
        return Err("--sort takes only path".into());
    } else if patterns
        .iter()
        .any(|pattern| !call.has("F") && pattern.replace(r"\\", "").replace(r"^\n", "").contains_str(r"\n"))
    {
        return Err("a pattern cannot span lines; use `grep -Pzo`".into());
    }
    let ignores_case = match call.last_of(&["i", "s", "S"]) {
        Some("S") => !patterns.iter().any(has_capital),
        flag => flag == Some("i"),
    };
    let style = Style { ignores_case, ..Style::of(if call.has("F") { Syntax::Fixed } else { Syntax::Perl }) };
    let has_input =
        !call.has("files") && call.shell.source(0).is_ok_and(|input| !matches!(input.origin, Origin::Nothing));
    let names = call.names_or(if has_input { "-" } else { "." })?;
    let is_tree = |name: &str| name != "-" && !call.shell.is_special(name) && call.shell.path(name).is_dir();
    let mut searcher = Searcher::new(call, combine(call, &patterns, style)?, names.len() > 1 || is_tree(&names[0]))?;
    let (mut filter, deepest) = (Filter::new(call)?, call.number("max-depth")?.unwrap_or(usize::MAX));
    for top in &names {
        if !is_tree(top) {
            search(call, &mut searcher, top, Binary::Mention).await?;
            continue;
        }
        let mut walk = Walk::new(&call.shell.folder, top).following_links(call.has("L"));
        while let Some(entry) = walk.next().filter(|_| !searcher.is_done()) {
            let Some(entry) = call.attempt(entry) else { continue };
            let name = entry.name.strip_prefix("./").filter(|_| call.operands.is_empty()).unwrap_or(&entry.name);
            if !filter.admits(&entry) || (entry.kind.is_dir() && entry.depth >= deepest) {
                walk.prune();
            } else if entry.kind.is_file() && !call.out.sink().writes_to(&entry.path) {
                search(
                    call,
                    &mut searcher,
                    name,
                    if call.values("u").count() > 2 { Binary::Mention } else { Binary::Skip },
                )
                .await?;
            }
        }
    }
    if !searcher.has_found && filter.skipped > 0 {
        call.shell.note("rg passed over hidden or ignored files; -uu searches them too.");
    }
    searcher.exit()
}

/// Whether a capital letter stands for itself, unlike that of `\S`.
fn has_capital(pattern: &Bytes) -> bool {
    let mut is_escaped = false;
    pattern.chars().any(|letter| !std::mem::replace(&mut is_escaped, letter == '\\') && letter.is_uppercase())
}

async fn search(call: &Call<'_>, searcher: &mut Searcher<'_>, name: &str, binary: Binary) -> Result {
    if call.has("files") && call.shell.path(name).exists() {
        searcher.has_found = true;
        call.out.put_ended(name.as_bytes(), call.line_end("null"));
        return call.out.pace().await;
    }
    let Some(mut input) = call.attempt(call.open(name)) else { return Ok(()) };
    if input.fill().await? && input.available().starts_with("\u{feff}".as_bytes()) {
        input.consume(3);
    } else if matches!(*input.available(), [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
        let mut text = String::new();
        Charset::Marked.decoder().decode(Some(&input.all().await?), true, &mut text)?;
        input = Reader::new(Source::holding(text.into()));
    }
    searcher
        .search(if name == "-" { "<stdin>" } else { name }, &input, if call.has("a") { Binary::AsText } else { binary })
        .await
}

struct Filter {
    globs: Override,
    types: Types,
    ignores: Option<Ignores>,
    has_hidden: bool,
    /// How many entries were hidden or ignored.
    skipped: usize,
}

impl Filter {
    fn new(call: &Call<'_>) -> Result<Self> {
        let invalid = |error: ignore::Error| Error::Failed(error.to_string());
        let (mut globs, mut types) = (OverrideBuilder::new(&call.shell.folder), TypesBuilder::new());
        if call.has("t") || call.has("T") {
            types.add_defaults();
        }
        for (flag, value) in &call.flags {
            match *flag {
                "g" | "iglob" => drop(
                    globs.case_insensitive(*flag == "iglob").map_err(invalid)?.add(utf8(value)?).map_err(invalid)?,
                ),
                "t" => drop(types.select(utf8(value)?)),
                "T" => drop(types.negate(utf8(value)?)),
                _ => {}
            }
        }
        let mut ignores = Ignores::default();
        ignores.skips_git = call.has("no-ignore-vcs");
        Ok(Self {
            globs: globs.build().map_err(invalid)?,
            types: types.build().map_err(invalid)?,
            ignores: (!call.has("u") && !call.has("no-ignore")).then_some(ignores),
            has_hidden: call.has("hidden") || call.values("u").count() > 1,
            skipped: 0,
        })
    }

    fn admits(&mut self, entry: &Entry) -> bool {
        let is_admitted = entry.depth == 0 || self.judge(entry);
        if let Some(ignores) = self.ignores.as_mut().filter(|_| is_admitted && entry.kind.is_dir()) {
            if entry.depth == 0 {
                ignores.start_at(&entry.path);
            }
            ignores.enter(&entry.path);
        }
        is_admitted
    }

    fn judge(&mut self, Entry { name, path, kind, .. }: &Entry) -> bool {
        let (by_glob, by_type) = (self.globs.matched(path, kind.is_dir()), self.types.matched(path, kind.is_dir()));
        if !by_glob.is_none() || by_type.is_ignore() {
            return by_glob.is_whitelist();
        }
        let by_file = self.ignores.as_ref().map_or(ignore::Match::None, |ignores| ignores.verdict(path, kind.is_dir()));
        let is_hidden =
            !self.has_hidden && last_name(name).starts_with('.') && !by_file.is_whitelist() && !by_type.is_whitelist();
        let is_skipped = by_file.is_ignore() || is_hidden;
        self.skipped += usize::from(is_skipped && last_name(name) != ".git");
        !is_skipped
    }
}
