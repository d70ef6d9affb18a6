//! Holds the built-in shell to the stdout, exit code and files that the machine's bash and GNU tools give.
//!
//! The files in `cases` have one command on each line, with `⏎` for a line break.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, UNIX_EPOCH};

use creel_runtime::{Caller, Options, Runtime};

use crate::support::*;

const COMMANDS: &str = include_str!("cases/commands.txt");
/// Each reads the file `in`.
const FILTERS: &str = include_str!("cases/filters.txt");
/// `NAME…: SCRIPT`, where `§` stands for each name, and the flag that is being shown stands in `«…»`.
const FLAGS: &str = include_str!("cases/flags.txt");
/// Scripts with parts that differ from bash, each as `«COMMAND → TEXT»`. The command fails with an error that holds the
/// text, unless the text is all of its stdout, which the manual must then list as a known difference.
const DIFFERENCES: &str = include_str!("cases/differences.txt");

const INPUTS: [(&str, &[u8]); 4] = [
    ("UTF-8", "café old,2\n龙虾 Old\t10\n\nzebra,1 é\ncafé old,2\nlast old".as_bytes()),
    ("Latin-1", b"caf\xe9 old,2\n\xc4rger Old\t10\n\nzebra,1 \xff\ncaf\xe9 old,2\nlast old\n"),
    ("CRLF", b"cafe old,2\r\nanger Old\t10\r\n\r\nzebra,1 e\r\ncafe old,2\r\nlast old\r\n"),
    ("binary", b"\x89PNG\r\n\x1a\n\0\0\x01 old,2\xff\xfe\n\x80\0Old\t10\n\n\x1b[0m,1 \xf0\x9f\nlast old\0"),
];

/// These ask for what the shell does anyway, so their cases need only agree with bash.
const DEFAULTS: [(&str, &str); 13] = [
    ("ls", "-1 --color"),
    ("grep egrep fgrep rg", "--color"),
    ("rg", "--no-heading --sort -P"),
    ("jq", "-M"),
    ("find", "-a -true"),
    ("bash", "-l"),
    ("read", "-p"),
    ("hash", "-r"),
    ("export", "-p"),
    ("kill", "-TERM"),
    ("cp", "-f"),
    // These two differ only for a link to a folder, which a script cannot make.
    ("cd pwd", "-P"),
    ("ln", "-n"),
];

pub fn furnish(world: &World, folder: &str, input: &[u8]) {
    let _ = std::fs::remove_dir_all(world.path(folder));
    let texts = [
        ("notes.txt", "alpha one\nBeta two\nalpha three\n\ngamma TODO four\n"),
        ("data.csv", "name,qty,price\npear,3,1.50\napple,10,0.25\nfig,3,2.00\napple,5,0.30\n"),
        (
            "package.json",
            r#"{"name":"demo","version":"1.2.3","deps":{"b":"2","a":"1"},"items":[{"id":1,"ok":true},{"id":2,"ok":false}]}"#,
        ),
        ("src/main.rs", "fn main() {\n    // TODO: greet\n    helper();\n}\n"),
        ("src/lib.rs", "pub fn helper() {}\nfn unused() {}\n"),
        ("src/deep/mod.rs", "// nothing\n"),
        ("docs/说明 书.md", "# 标题\n龙虾 café\n"),
        ("crlf.txt", "a\r\nb\r\n"),
        (".hidden", "x\n"),
    ];
    let files = texts.map(|(path, text)| (path, text.as_bytes())).into_iter().chain([("in", input)]);
    for (day, (path, bytes)) in files.enumerate().filter(|(_, (_, bytes))| !bytes.is_empty()) {
        world.write(&format!("{folder}/{path}"), bytes);
        let time = UNIX_EPOCH + Duration::from_secs(1_700_000_000 + day as u64 * 86_400);
        std::fs::File::open(world.path(folder).join(path)).unwrap().set_modified(time).unwrap();
    }
}

#[derive(PartialEq)]
struct Effect {
    stdout: String,
    code: Option<i64>,
    files: BTreeMap<String, String>,
}

struct Comparison {
    world: World,
    caller: Caller,
    server: Server,
    differences: Vec<String>,
}

impl Comparison {
    fn new(world: World) -> Self {
        let server = Server::start(|request| match request.path.as_str() {
            "/moved" => Response::new(302, "text/plain", "").header("location", "/"),
            "/" => {
                let headers = ["user-agent", "x-a", "content-type"]
                    .map(|name| request.headers.get(name).cloned().unwrap_or_default());
                Response::new(
                    200,
                    "text/plain",
                    format!("{}\n{}\n{}\n", request.method, headers.join("\n"), request.body),
                )
            }
            _ => Response::new(404, "text/plain", "gone"),
        });
        let world = world.agents(json!([{ "id": "main", "grants": { "net": [server.url()] } }]));
        let caller = Runtime::open(Options::default().home(world.path("home"))).unwrap().caller(None).unwrap();
        Self { world, caller, server, differences: Vec::new() }
    }

    fn prepare(&self, folder: &str, script: &str, input: &[u8]) {
        furnish(&self.world, folder, input);
        // A script cannot make a repository.
        if script.starts_with("cd repo") {
            self.world.write(&format!("{folder}/repo/.git/info/exclude"), "data.csv\n");
        }
    }

    /// Two packers need not give the same bytes, so only an archive's name counts. `archives` checks the rest.
    fn files(&self, folder: &str) -> BTreeMap<String, String> {
        let entry = |path: std::path::PathBuf| {
            let name = path.strip_prefix(self.world.path(folder)).unwrap().display().to_string();
            let is_archive = [".gz", ".tgz", ".bz2", ".tar", ".zip"].iter().any(|end| name.ends_with(end));
            let content =
                std::fs::read(&path).ok().filter(|_| !is_archive).map(|bytes| bytes.escape_ascii().to_string());
            (name, format!("{content:?} {:?}", path.read_link().ok()))
        };
        self.world.snapshot(folder).into_keys().map(entry).collect()
    }

    /// Also gives the text of the result.
    async fn built_in(&self, script: &str, input: &[u8]) -> (Effect, String) {
        self.prepare("ws", script, input);
        let arguments =
            json!({ "command": script.replace('⏎', "\n"), "env": { "URL": self.server.url() }, "timeout": 20 });
        let output = self.caller.call("exec", &arguments.to_string()).await;
        let data = output.structured_content.clone().unwrap_or_default();
        let stdout = data["stdout"].as_str().unwrap_or_default().into();
        (Effect { stdout, code: data["exitCode"].as_i64(), files: self.files("ws") }, output.to_text().into())
    }

    async fn compare(&mut self, script: &str, (encoding, input): (&str, &[u8])) -> Effect {
        self.prepare("real", script, input);
        let mut bash = self.world.command("/bin/bash");
        bash.arg0("bash").current_dir(self.world.path("real")).stdin(Stdio::null());
        bash.envs([("PATH", "/usr/bin:/bin"), ("LC_ALL", "C.UTF-8"), ("TZ", "UTC"), ("URL", &self.server.url())]);
        let real = bash.args(["--norc", "-c", &script.replace('⏎', "\n")]).output().unwrap();
        let stdout = String::from_utf8_lossy(&real.stdout).into();
        let expected = Effect { stdout, code: real.status.code().map(i64::from), files: self.files("real") };
        let (effect, text) = self.built_in(script, input).await;
        if effect != expected {
            let only_in = |one: &Effect, other: &Effect| -> BTreeMap<_, _> {
                one.files.clone().into_iter().filter(|(name, content)| other.files.get(name) != Some(content)).collect()
            };
            let (bash_files, exec_files) = (only_in(&expected, &effect), only_in(&effect, &expected));
            let bash = format!("{:?} {:?} {bash_files:?}", expected.stdout, expected.code);
            self.differences.push(format!("{script} {encoding}\n  bash: {bash}\n  exec: {text:?} {exec_files:?}"));
        }
        effect
    }

    fn assert_no_differences(self) {
        assert!(self.differences.is_empty(), "\n{}", self.differences.join("\n"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn commands_give_the_same_output_exit_code_and_files_as_bash() {
    let mut comparison = Comparison::new(World::new());
    for script in COMMANDS.lines() {
        comparison.compare(script, ("", b"")).await;
    }
    assert!(COMMANDS.lines().count() >= 300);
    comparison.assert_no_differences();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_script_differs_from_bash_only_where_it_fails_or_the_manual_says_so() {
    let mut comparison = Comparison::new(World::new());
    for script in DIFFERENCES.lines() {
        let parts: Vec<_> = script.split(['«', '»']).collect();
        for (command, expected) in parts.iter().skip(1).step_by(2).map(|part| part.split_once(" → ").unwrap()) {
            let (effect, text) = comparison.built_in(command, b"").await;
            let is_refused = effect.code.is_some_and(|code| code != 0) && text.contains(expected);
            assert!(is_refused || effect.stdout == expected.replace('⏎', "\n"), "{command}: {text}");
        }
        let rest: Vec<_> = parts.into_iter().step_by(2).collect();
        comparison.compare(&rest.join(":"), ("", b"")).await;
    }
    comparison.assert_no_differences();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_of_programs_changes_no_built_in_command() {
    let mut comparison = Comparison::new(World::new().programs(&["git"]));
    for script in COMMANDS.lines().step_by(4) {
        comparison.compare(script, ("", b"")).await;
    }
    comparison.assert_no_differences();
}

/// The output goes to a file, where each byte can be compared.
#[tokio::test(flavor = "multi_thread")]
async fn filters_give_the_same_bytes_as_gnus_for_utf8_latin1_crlf_and_binary_input() {
    let mut comparison = Comparison::new(World::new());
    for script in FILTERS.lines() {
        for input in INPUTS {
            comparison.compare(&format!("{{ {script}; }} > out"), input).await;
        }
    }
    comparison.assert_no_differences();
}

/// Whether `given` is the flag that a line of `--help` describes.
fn is_described_by(given: &str, line: &str) -> bool {
    let takes_value = line.contains("VALUE");
    line.split([',', '[', ' ']).filter(|name| name.starts_with('-')).any(|name| {
        let rest = given.strip_prefix(name);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '=']) || (takes_value && name.len() == 2))
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn every_flag_that_a_command_takes_changes_its_result_as_it_does_in_bash() {
    let mut comparison = Comparison::new(World::new());
    let mut shown = BTreeSet::new();
    for (names, script) in FLAGS.lines().map(|line| line.split_once(": ").unwrap()) {
        for name in names.split(' ') {
            let script = script.replace('§', name);
            let [before, flag, after] = script.split(['«', '»']).collect::<Vec<_>>()[..] else { panic!("{script}") };
            let with = comparison.compare(&format!("{before}{flag}{after}"), ("", b"")).await;
            let is_default = |(commands, flags): &(&str, &str)| {
                flags.split(' ').any(|own| flag.split([' ', '=']).next() == Some(own))
                    && commands.split(' ').any(|own| own == name)
            };
            if comparison.built_in(&format!("{before}{after}"), b"").await.0 != with || DEFAULTS.iter().any(is_default)
            {
                shown.insert((name, flag.to_owned()));
            } else {
                comparison.differences.push(format!("{script}\n  the flag changes nothing"));
            }
        }
    }
    let listing = r#"for name in $(compgen -c); do "$name" --help 2>&1 | sed -n "s/^  -/$name -/p"; done; echo echo -n, echo -e, echo -E | sed 's/, /\n/g'"#;
    let (listing, _) = comparison.built_in(listing, b"").await;
    for (name, line) in listing.stdout.lines().map(|line| line.split_once(' ').unwrap()) {
        if !shown.iter().any(|(own, flag)| *own == name && is_described_by(flag, line)) {
            comparison.differences.push(format!("no case shows {name} {line}"));
        }
    }
    assert!(listing.stdout.lines().count() > 500, "{}", listing.stdout);
    comparison.assert_no_differences();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flag_that_a_command_does_not_list_is_an_error() {
    // For these, as in bash, such a word is only text.
    let takes_any_word = ":\necho\ntrue\n";
    let script =
        r#"for name in $(compgen -c); do ("$name" --no-such-flag notes.txt) > /dev/null 2>&1 && echo "$name"; done"#;
    let (effect, text) = Comparison::new(World::new()).built_in(script, b"").await;
    assert_eq!(effect.stdout, takes_any_word, "{text}");
}
