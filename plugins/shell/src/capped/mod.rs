//! Bashkit's commands that have limits of their own.
//!
//! At its limit such a command says so on stderr, and the script goes on with the part that it got. A script can hide
//! stderr, and bashkit lets nobody wrap its commands. So each runs in a shell of its own, where its stderr can be read.

mod view;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use bashkit::{
    BashBuilder, Builtin, BuiltinContext, Command, CommandContext, CommandStatus, ExecOptions, ExecResult, FileSystem,
    Result, StreamData, async_trait,
};
use view::{STDIN, View};

use crate::disk::Disk;

pub const NAMES: [&str; 23] = [
    "awk", "bc", "bunzip2", "bzcat", "bzip2", "dd", "egrep", "expand", "fgrep", "find", "gawk", "gunzip", "gzip", "jq",
    "mawk", "nawk", "numfmt", "openssl", "rg", "sed", "tar", "tree", "yq",
];

/// What those commands say at a limit, when they fail.
const FAILURES: [&str; 25] = [
    "(output capped)",
    "(zip bomb protection)",
    "byte limit",
    "bytes) exceeded",
    "call depth limit (",
    "decompression ratio exceeds",
    "document limit exceeded",
    "exceeded; output truncated",
    "exceeds maximum (",
    "field index limit (",
    "File too large",
    "file bindings exceed",
    "ignore file has too many rules",
    "ignore file too large",
    "nesting too deep",
    "open file limit (",
    "output limit exceeded",
    "output size limit exceeded",
    "recursion limit (",
    "Regular expression too big",
    "regular expression too big",
    "resource limit exceeded",
    "scale too large",
    "too many ignore rules",
    "too many output redirection targets",
];
/// The same, when they may still exit with 0.
const WARNINGS: [&str; 2] = ["branch/label loop limit (", "(bashkit dd limit)"];
/// What `rg --replace` prints in place of a line.
const CAPPED_REPLACEMENT: &str = "[rg: replacement output capped at 1048576 bytes]";

pub struct Invocation<'a> {
    pub name: &'static str,
    pub args: &'a [String],
    pub env: &'a HashMap<String, String>,
    pub cwd: &'a Path,
    pub fs: Arc<dyn FileSystem>,
    pub stdin: Option<&'a StreamData>,
}

pub struct Ran {
    pub result: ExecResult,
    /// The command's words for the limit that it met.
    pub limit: Option<String>,
}

/// Runs a command in a shell of its own.
#[derive(Clone)]
pub struct Runner {
    pub disk: Arc<Disk>,
    /// Sets up a shell in which the named command is bashkit's own. The others stay wrapped, as `find -exec` needs.
    pub new_shell: fn(&Arc<Disk>, &str) -> BashBuilder,
}

impl Runner {
    /// Runs bashkit's own command of that name.
    pub async fn run(&self, Invocation { name, args, env, cwd, fs, stdin }: Invocation<'_>) -> Result<Ran> {
        // `sed -i` saves even what it has cut.
        let view = Arc::new(View::new(fs, stdin, name == "sed"));
        let options = ExecOptions::new().positional(view.translate(args).await);
        let redirect = if stdin.is_some() { format!("< {STDIN}") } else { String::new() };
        let mut builder = (self.new_shell)(&self.disk, name).fs(view.clone()).cwd(cwd);
        for (name, value) in env {
            builder = builder.env(name, value);
        }
        // The calling shell's filesystem does both already.
        let mut shell = Box::new(builder.rootfs(false).follow_symlinks(false).build());
        let inner = Box::pin(shell.exec_with_options(&format!("{name} \"$@\" {redirect}"), options)).await?;
        self.disk.script.halt.check()?;

        let limit = limit_met(name, args, &inner);
        let mut result = ExecResult {
            stdout: inner.stdout,
            stderr: inner.stderr,
            exit_code: inner.exit_code,
            ..ExecResult::default()
        };
        if limit.is_none()
            && let Err(why) = view.save().await
        {
            result = ExecResult::err(format!("{name}: {why}\n"), 4);
        }
        Ok(Ran { result, limit })
    }
}

fn limit_met(name: &str, args: &[String], result: &ExecResult) -> Option<String> {
    let is_replace = |arg: &String| arg.starts_with("--replace") || (arg.starts_with('-') && arg.contains('r'));
    if name == "rg" && args.iter().any(is_replace) && result.stdout.text_lossy().contains(CAPPED_REPLACEMENT) {
        return Some("rg: --replace passed its limit of 1 MiB for one line; use sed".into());
    }
    let failures: &[&str] = if result.exit_code == 0 { &[] } else { &FAILURES };
    let stderr = result.stderr.text_lossy();
    let line = stderr.lines().find(|line| WARNINGS.iter().chain(failures).any(|words| line.contains(words)))?;
    Some(match name {
        "find" => format!("{line:.300} (1 MiB); narrow the search, or print with -exec"),
        _ => format!("{line:.300} (a limit of the built-in {name})"),
    })
}

pub struct Capped {
    pub name: &'static str,
    pub runner: Runner,
}

#[async_trait]
impl Builtin for Capped {
    async fn execute(&self, context: BuiltinContext<'_>) -> Result<ExecResult> {
        let BuiltinContext { args, env, cwd, fs, stdin, .. } = context;
        let invocation = |args| Invocation { name: self.name, args, env, cwd, fs: fs.clone(), stdin };
        let mut ran = self.runner.run(invocation(args)).await?;
        let again = if self.name == "find" && ran.limit.is_some() { find_without_limit(args) } else { None };
        if let Some(args) = &again {
            ran = self.runner.run(invocation(args)).await?;
        }
        match ran.limit {
            Some(limit) => Err(self.runner.disk.script.halt.because(limit)),
            None => Ok(ran.result),
        }
    }
}

/// `grep`, for a script that gives it a file of patterns, which may be too many. Other scripts keep bashkit's own,
/// which is quicker to start and does not wait for the end of its input.
pub struct Grep(pub Runner);

impl Grep {
    pub fn is_needed_by(script: &str) -> bool {
        let names_file = |word: &str| {
            word.starts_with("--file=")
                || word == "--file"
                || (word.starts_with('-') && !word.starts_with("--") && word.contains('f'))
        };
        let mut commands = script.split(['\n', ';', '|', '&']).filter_map(|command| command.split_once("grep "));
        commands.any(|(_, args)| args.split_whitespace().any(names_file))
    }
}

#[async_trait]
impl Command for Grep {
    async fn execute(&self, context: CommandContext<'_>) -> Result<CommandStatus> {
        let CommandContext { args, env, cwd, fs, stdin, stdout, stderr, .. } = context;
        let mut input = Vec::new();
        while let Some(chunk) = stdin.read_chunk().await? {
            input.extend(chunk);
        }
        let input = StreamData::from(input);
        let stdin = Some(&input).filter(|input| !input.is_empty());
        let ran = self.0.run(Invocation { name: "grep", args, env, cwd, fs, stdin }).await?;
        if let Some(limit) = ran.limit {
            return Err(self.0.disk.script.halt.because(format!("{limit}; use `comm` or `awk` for so many patterns")));
        }
        stdout.write_all(ran.result.stdout.as_bytes()).await?;
        stderr.write_all(ran.result.stderr.as_bytes()).await?;
        Ok(CommandStatus::with_code(ran.result.exit_code))
    }
}

/// The same search, printed through `-exec`, whose output `find` does not count. `None` if it does more than print.
fn find_without_limit(args: &[String]) -> Option<Vec<String>> {
    let others = ["-delete", "-exec", "-fls", "-fprint", "-ls", "-ok", "-printf"];
    let prints = args.iter().filter(|arg| matches!(arg.as_str(), "-print" | "-print0")).count();
    // Two `-exec`s would each gather their own paths, and change the order.
    if prints > 1 || args.iter().any(|arg| others.iter().any(|action| arg.starts_with(action))) {
        return None;
    }
    let mut words: Vec<&str> = args.iter().map(String::as_str).collect();
    if prints == 0 {
        let is_test = |word: &&str| word.starts_with(['-', '(', '!']) && !matches!(*word, "-H" | "-L" | "-P");
        if let Some(start) = words.iter().position(is_test) {
            words.insert(start, "(");
            words.push(")");
        }
        words.push("-print");
    }
    let printed = words.into_iter().flat_map(|word| match word {
        "-print" => vec!["-exec", "printf", "%s\\n", "{}", "+"],
        "-print0" => vec!["-exec", "printf", "%s\\0", "{}", "+"],
        _ => vec![word],
    });
    Some(printed.map(String::from).collect())
}
