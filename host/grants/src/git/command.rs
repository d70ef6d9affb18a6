//! Reads the shell command of a setting, far enough to find the files that it plainly runs.

/// Each is followed by a script. Versions, as in `python3`, are left out.
const INTERPRETERS: &str = "sh bash dash zsh . source python node perl ruby php";
/// Each is followed by a program, which it looks up on the `PATH`. The last ones are the shell's own words.
const LAUNCHERS: &str = "env exec command nice ionice nohup setsid stdbuf sudo taskset time timeout xargs uv run \
    if then elif else while until do {";
/// What a shell would put in, in the spelling of a config's paths.
const EXPANSIONS: [(&str, &str); 6] = [
    ("$(git rev-parse --show-toplevel)", "."),
    ("`git rev-parse --show-toplevel`", "."),
    ("${PWD}", "."),
    ("$PWD", "."),
    ("${HOME}", "~"),
    ("$HOME", "~"),
];
/// How deep `sh -c` is followed.
const MAX_NESTING: u32 = 3;

/// Its words, and of one such as `--file=a`, each half.
pub(super) fn words_of(command: &str) -> Vec<String> {
    let words = simple_commands(command, MAX_NESTING).concat();
    words.iter().flat_map(|word| word.split('=')).map(String::from).collect()
}

/// The programs and scripts that it names, apart from those that are found on the `PATH`.
pub(super) fn files_run_by(command: &str) -> Vec<String> {
    let mut files = Vec::new();
    for words in simple_commands(command, MAX_NESTING) {
        let operands: Vec<&String> =
            words.iter().filter(|word| !word.starts_with('-') && !is_assignment(word) && !is_amount(word)).collect();
        let runners =
            operands.iter().take_while(|word| is_one_of(INTERPRETERS, word) || is_one_of(LAUNCHERS, word)).count();
        let takes_a_script = operands[..runners].last().is_some_and(|runner| is_one_of(INTERPRETERS, runner));
        // Python looks for a module in the work tree first.
        files.extend(
            words
                .array_windows()
                .filter(|[flag, _]| takes_a_script && flag == "-m")
                .map(|[_, module]| format!("{module}.py")),
        );
        for (position, word) in operands.into_iter().enumerate() {
            let is_run_by_name = position == runners && takes_a_script;
            if is_script(word) || is_run_by_name || (position <= runners && word.contains('/')) {
                files.push(word.clone());
            }
        }
    }
    // Each of these is the work tree itself, or a folder above it.
    files.retain(|file| !file.trim_matches(['.', '/', '~']).is_empty());
    files
}

pub(super) fn is_script(word: &str) -> bool {
    [".sh", ".py", ".js", ".rb", ".pl", ".awk", ".sed"].iter().any(|extension| word.ends_with(extension))
}

/// Such as the `5s` of `timeout 5s`.
fn is_amount(word: &str) -> bool {
    word.trim_end_matches(['s', 'm', 'h']).parse::<f32>().is_ok()
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

/// Whether `words` end as `sh -c` or `bash -ec` do.
fn is_command_next(words: &[String]) -> bool {
    let program = words.iter().rfind(|word| !word.starts_with('-'));
    words.last().is_some_and(|flag| flag.starts_with('-') && !flag.starts_with("--") && flag.ends_with('c'))
        && program.is_some_and(|program| is_one_of(INTERPRETERS, program))
}

fn is_one_of(programs: &str, word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or(word);
    let name = if name == "." { name } else { name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') };
    programs.split(' ').any(|program| program == name)
}

/// The words of each command in a list or a pipeline, without their quotes. What follows `sh -c` is a command too.
fn simple_commands(text: &str, nesting: u32) -> Vec<Vec<String>> {
    let text = EXPANSIONS.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to));
    let (mut commands, mut words, mut word, mut quote) = (Vec::new(), Vec::<String>::new(), String::new(), None);
    let mut rest = text.chars().chain([';']);
    while let Some(c) = rest.next() {
        match (quote, c) {
            (None | Some('"'), '\\') => word.extend(rest.next()),
            (Some(open), _) if c == open => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            (None, _) if c.is_whitespace() || "!;&|<>()`".contains(c) => {
                match std::mem::take(&mut word) {
                    word if word.is_empty() => {}
                    word if nesting > 0 && is_command_next(&words) => {
                        commands.extend(simple_commands(&word, nesting - 1));
                    }
                    word => words.push(word),
                }
                if "\n;&|()`".contains(c) {
                    commands.push(std::mem::take(&mut words));
                }
            }
            _ => word.push(c),
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_that_a_command_plainly_runs_are_found() {
        for (command, files) in [
            ("git-lfs clean -- %f", ""),
            ("sed s/a/b/ | ruff format --config conf/a.toml ./", ""),
            ("python3 -u .", ""),
            ("env TERM=x vim -c conf/a", ""),
            ("sh -ec './mon --x'", "./mon"),
            ("tools/mon a/b", "tools/mon"),
            ("'/p 5/mon' ; \"./my tools/a\" && b\\ c/d", "/p 5/mon|./my tools/a|b c/d"),
            ("LC_ALL=C env A=/b ./mon", "./mon"),
            ("sh -e mon", "mon"),
            ("python3 -m strip", "strip.py|strip"),
            (".venv/bin/python3.11 mon", ".venv/bin/python3.11|mon"),
            ("bash -c 'cat | \"a b/c\" d'", "a b/c"),
            ("$HOME/a; \"$(git rev-parse --show-toplevel)/b\"", "~/a|./b"),
            ("timeout 5 clean.py", "clean.py"),
            ("timeout -k 1 0.5s nohup a/b; cat | xargs -n 1 c/d", "a/b|c/d"),
            ("if a/b; then { c/d; }; fi", "a/b|c/d"),
        ] {
            assert_eq!(files_run_by(command).join("|"), files, "{command}");
        }
    }
}
