//! Reads an `npx` or `uvx` command. Those fetch their package at each start, which a confined server could do only with
//! a way out to the registry. So creel fetches it once, at install.

use creel_core::text;
use creel_tools::servers::{Manager, Package, is_loopback};
use url::Url;

const NPM_REGISTRY: &str = "https://registry.npmjs.org/";
const PIP_REGISTRY: &str = "https://pypi.org/simple/";
/// These change nothing here.
const QUIET_FLAGS: [&str; 5] = ["-y", "--yes", "-q", "--quiet", "--"];

/// The package and the server's own arguments; `None` for any other program.
pub(super) fn named_by(
    program: &str,
    args: &[String],
    registry: Option<&Url>,
) -> Result<Option<(Package, Vec<String>)>, String> {
    let (manager, naming_flags, default_registry): (_, &[&str], _) = match program.rsplit('/').next() {
        Some("npx") => (Manager::Npm, &["-p", "--package"], NPM_REGISTRY),
        Some("uvx") => (Manager::Pip, &["--from"], PIP_REGISTRY),
        _ => return Ok(None),
    };
    let mut words = args.iter().map(String::as_str);
    let mut named = None;
    let first = loop {
        let word = words.next().ok_or("its command names no package")?;
        let (flag, value) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
        if naming_flags.contains(&flag) && named.is_none() {
            named = value.or_else(|| words.next());
        } else if !word.starts_with('-') {
            break word;
        } else if !QUIET_FLAGS.contains(&word) {
            let flag = text::shell_word(flag);
            return Err(format!("creel fetches the package itself, and cannot apply {flag}; {INSTALL_IT}"));
        }
    };
    let (name, requirement) = name_and_requirement(manager, named.unwrap_or(first))?;
    let program = named.map(|_| first.to_string());
    if program.as_ref().is_some_and(|program| !is_plain(program)) {
        return Err(format!("{:?} is not the name of a program", text::shorten(first, 80)));
    }
    let registry = registry.map_or_else(|| default_registry.parse(), |url| Ok(url.clone()));
    let registry: Url = registry.map_err(|error: url::ParseError| error.to_string())?;
    let is_safe = registry.scheme() == "https" || (registry.scheme() == "http" && is_loopback(&registry));
    if !is_safe || !registry.username().is_empty() || registry.password().is_some() {
        return Err("--registry must be https, or http on this machine, and hold no login".into());
    }
    Ok(Some((Package { manager, name, requirement, program, registry }, words.map(String::from).collect())))
}

const INSTALL_IT: &str = "install the server yourself, and name its program";

/// Takes `name`, `@scope/name@1.2`, `name[extra]==1.2` and `name@latest`, but no path, URL or repository.
fn name_and_requirement(manager: Manager, written: &str) -> Result<(String, String), String> {
    let ends_name = |(at, c): &(usize, char)| *at > 0 && "@[=<>~!".contains(*c);
    let (name, version) = written.split_at(written.char_indices().find(ends_name).map_or(written.len(), |(at, _)| at));
    let is_name = match name.strip_prefix('@').and_then(|scoped| scoped.split_once('/')) {
        Some((scope, name)) => manager == Manager::Npm && is_plain(scope) && is_plain(name),
        None => is_plain(name),
    };
    if !is_name || !version.chars().all(|c| c.is_ascii_alphanumeric() || "@[],=<>~!^*.+-_".contains(c)) {
        return Err(format!("{:?} is not a package of a registry; {INSTALL_IT}", text::shorten(written, 200)));
    }
    let requirement = match manager {
        Manager::Npm => written.into(),
        Manager::Pip => written.trim_end_matches("@latest").replace('@', "=="),
    };
    Ok((name.into(), requirement))
}

fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The package's name, what is fetched, the program and the arguments.
    fn read(command: &str) -> Result<String, String> {
        let words: Vec<String> = command.split(' ').map(String::from).collect();
        let (package, args) = named_by(&words[0], &words[1..], None)?.ok_or("no package")?;
        Ok(format!("{} {} {:?} {args:?}", package.name, package.requirement, package.program))
    }

    #[test]
    fn the_usual_commands_are_read() {
        for (command, expected) in [
            ("npx -y @a/b@^1.2 -y /x", r#"@a/b @a/b@^1.2 None ["-y", "/x"]"#),
            ("/opt/bin/npx --package=a b", r#"a a Some("b") []"#),
            ("uvx a@1.2", "a a==1.2 None []"),
            ("uvx a@latest", "a a None []"),
            ("uvx --from a[all]>=2 b c", r#"a a[all]>=2 Some("b") ["c"]"#),
        ] {
            assert_eq!(read(command).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn what_is_not_from_the_registry_is_refused() {
        for command in
            ["npx", "npx ../a", "npx user/repo", "npx a@file:/x", "npx -p a ../b", "npx -p a -p b c", "uvx --with a b"]
        {
            assert!(read(command).is_err(), "{command}");
        }
    }
}
