//! `grep`.

use super::searcher::{Binary, Searcher, combine, take_patterns};
use crate::commands::call::{Call, Command, command};
use crate::system::error::{Error, Result};
use crate::system::files::last_name;
use crate::system::walk::Walk;
use crate::text::glob::Glob;
use crate::text::regex::{Style, Syntax};

macro_rules! flags { () => { "a|text A|after-context= b|byte-offset B|before-context= c|count C|context|#= e|regexp= \
    f|file= no-filename|h H|with-filename i|ignore-case I l|files-with-matches \
    files-without-match|L m|max-count= n|line-number o|only-matching q|quiet|silent r|recursive \
    R|dereference-recursive s|no-messages v|invert-match w|word-regexp x|line-regexp null-data|z null|Z color|colour=? \
    exclude= exclude-dir= include= no-group-separator" }; }
pub const COMMANDS: &[Command] = &[
    command!("grep", grep, concat!("E|extended-regexp F|fixed-strings P|perl-regexp ", flags!()), 2),
    command!("egrep", grep, flags!(), 2),
    command!("fgrep", grep, flags!(), 2),
];

async fn grep(call: &mut Call<'_>) -> Result {
    let patterns = take_patterns(call).await?;
    let syntax = match call.last_of(&["E", "F", "P"]).unwrap_or(call.name) {
        "E" | "egrep" => Syntax::Extended,
        "F" | "fgrep" => Syntax::Fixed,
        "P" => Syntax::Perl,
        _ => Syntax::Basic,
    };
    let regex = combine(call, &patterns, Style { ignores_case: call.has("i"), ..Style::of(syntax) })?;
    let binary = match call.last_of(&["a", "I"]) {
        Some("a") => Binary::AsText,
        Some(_) => Binary::Skip,
        None => Binary::Mention,
    };
    let is_recursive = call.has("r") || call.has("R");
    let names = call.names_or(if is_recursive { "." } else { "-" })?;
    let is_tree =
        |name: &str| is_recursive && name != "-" && !call.shell.is_special(name) && call.shell.path(name).is_dir();
    let mut searcher = Searcher::new(call, regex, names.len() > 1 || is_tree(&names[0]))?;
    let filter = Filter::new(call);
    for top in &names {
        if !is_tree(top) {
            if top == "-" || filter.admits_file(top) {
                search(call, &mut searcher, top, binary).await?;
            }
            continue;
        }
        let mut walk = Walk::new(&call.shell.folder, top).following_links(call.has("R"));
        while let Some(entry) = walk.next().filter(|_| !searcher.is_done()) {
            let Some(entry) = report(call, entry)? else { continue };
            let name = entry.name.strip_prefix("./").filter(|_| call.operands.is_empty()).unwrap_or(&entry.name);
            if entry.kind.is_dir() && (entry.depth > 0 || !call.operands.is_empty()) && !filter.admits_folder(name) {
                walk.prune();
            } else if entry.kind.is_file() && filter.admits_file(last_name(name)) {
                search(call, &mut searcher, name, binary).await?;
            }
        }
    }
    searcher.exit()
}

/// Reports a failure, unless `-s` was given, and goes on.
fn report<T>(call: &Call<'_>, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Failed(_)) if call.has("s") => call.exit(2).map(|()| None),
        Err(Error::Failed(_)) | Ok(_) => Ok(call.attempt(result)),
        Err(other) => Err(other),
    }
}

async fn search(call: &Call<'_>, searcher: &mut Searcher<'_>, name: &str, binary: Binary) -> Result {
    if searcher.is_done() {
        return Ok(());
    } else if call.out.sink().writes_to(&call.shell.path(name)) {
        return report::<()>(call, Err(format!("{name}: input file is also the output").into())).map(drop);
    }
    let Some(input) = report(call, call.open(name))? else { return Ok(()) };
    searcher.search(if name == "-" { "(standard input)" } else { name }, &input, binary).await
}

/// `--include`, `--exclude` and `--exclude-dir`, in order.
struct Filter(Vec<(&'static str, Glob)>);

impl Filter {
    fn new(call: &Call<'_>) -> Self {
        let globs = call.flags.iter().filter(|(flag, _)| flag.contains("clude"));
        Self(globs.map(|(flag, text)| (*flag, Glob::new(text.strip_suffix(b"/").unwrap_or(text), false))).collect())
    }

    fn admits_folder(&self, name: &str) -> bool {
        !self.0.iter().any(|(flag, glob)| *flag == "exclude-dir" && glob.matches(last_name(name).as_bytes()))
    }

    /// The last glob that matches decides. If none does, the first says what was meant.
    fn admits_file(&self, name: &str) -> bool {
        let globs = || self.0.iter().filter(|(flag, _)| *flag != "exclude-dir");
        match globs().rfind(|(_, glob)| glob.matches(name.as_bytes()) || glob.matches(last_name(name).as_bytes())) {
            Some((flag, _)) => *flag == "include",
            None => globs().next().is_none_or(|(flag, _)| *flag == "exclude"),
        }
    }
}
