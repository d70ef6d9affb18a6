//! Reads the `mcpServers` JSON that other clients keep. A key in it is never copied, and a setting is never dropped.

use std::collections::BTreeMap;
use std::path::Path;

use creel_core::config::{Config, Placement, looks_secret, read_plain};
use creel_core::text;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::terms::ServerTerms;

/// Each name costs a look at the rest of its argument.
const MAX_NAMES_IN_ARGUMENT: usize = 64;

/// A server as it is written, on a command line or in a file.
pub(super) enum Entry {
    Local { words: Vec<String>, env: BTreeMap<String, String> },
    Remote { url: String, headers: BTreeMap<String, String> },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    #[serde(rename = "type")]
    transport: Option<String>,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(alias = "httpUrl", alias = "serverUrl")]
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    disabled: bool,
    #[serde(rename = "description")]
    _description: Option<String>,
}

/// Each enabled server with its name, or only the one that is `wanted`.
pub(super) fn read(
    config: &Config,
    path: &Path,
    wanted: Option<&str>,
    terms: &ServerTerms,
) -> Result<Vec<(String, Entry)>, String> {
    let file = read_plain(&config.home, path).map_err(|error| error.to_string())?;
    let shown = path.display();
    // VS Code calls it `servers`.
    let servers = ["mcpServers", "servers"].into_iter().find_map(|key| file[key].as_object());
    let servers = servers.ok_or(format!("{shown} has no \"mcpServers\" object"))?;
    let is_chosen = |key: &str, server: &Value| match wanted {
        Some(wanted) => plugin_name(key) == plugin_name(wanted),
        None => server["disabled"] != true,
    };
    let chosen: Vec<_> = servers.iter().filter(|(key, server)| is_chosen(key, server)).collect();
    let names = text::listed(servers.keys().map(|key| plugin_name(key)));
    if chosen.is_empty() {
        return Err(format!("{shown} has no such server that is enabled; its servers are: {names}"));
    }
    if chosen.len() > 1 && *terms != ServerTerms::default() {
        return Err(format!("{shown} has several servers, and flags are for one; pick it with --name: {names}"));
    }
    let mut entries: Vec<(String, Entry)> = Vec::new();
    for (key, server) in chosen {
        let name = plugin_name(key);
        if entries.iter().any(|(other, _)| *other == name) {
            return Err(format!("{shown} has two servers that would be named {name}; rename one"));
        }
        let entry =
            entry_of(config, server, terms).map_err(|why| format!("{shown}: {name}: {}", text::one_line(&why)))?;
        entries.push((name, entry));
    }
    Ok(entries)
}

fn plugin_name(key: &str) -> String {
    text::head(key, 80).replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-").to_ascii_lowercase()
}

fn entry_of(config: &Config, server: &Value, terms: &ServerTerms) -> Result<Entry, String> {
    let written = Written::deserialize(server).map_err(|error| {
        let error = error.to_string();
        // Any other message quotes the value, which may be a key.
        match error.strip_prefix("unknown field ").and_then(|rest| rest.split(", expected").next()) {
            Some(key) => format!("creel cannot apply {}; remove it", text::shorten(key, 80)),
            None => "`args` must be a list of strings, and `env` and `headers` objects of strings".into(),
        }
    })?;
    let Written { transport, command, args, mut env, url, mut headers, disabled, .. } = written;
    if disabled {
        return Err("it is disabled".into());
    }
    if command.iter().chain(&args).chain(&url).any(|word| has_placeholder(word)) {
        return Err("creel does not fill in ${…}; write the value".into());
    }
    let is_http = matches!(transport.as_deref(), None | Some("http" | "streamable-http" | "streamableHttp"));
    match (command, url) {
        (Some(command), None) if headers.is_empty() && matches!(transport.as_deref(), None | Some("stdio")) => {
            env.retain(|name, _| !terms.keys.contains_key(name) && !terms.env.contains_key(name));
            if let Some(name) = first_key(&env) {
                return Err(format!(
                    "env.{name} looks like a key, or a placeholder. Define a secret in the config, and pass \
                     --key {name}=SECRET; or hand the server a value with --env {name}=VALUE"
                ));
            }
            if let Some(index) = first_key_among(&args) {
                return Err(format!(
                    "args[{index}] looks like a key. Remove it, and give it in a variable with --key NAME=SECRET or \
                     --env NAME=VALUE. If it is no key, install the server by its command, after `--`"
                ));
            }
            Ok(Entry::Local { words: [vec![command], args].concat(), env })
        }
        (None, Some(url)) if args.is_empty() && env.is_empty() && is_http => {
            let mut url: Url = url.parse().map_err(|error| format!("its address is malformed: {error}"))?;
            for secret in terms.needs.secrets.iter().filter_map(|name| config.secrets.get(name)) {
                match &secret.placement {
                    Placement::Header(own) => headers.retain(|name, _| !name.eq_ignore_ascii_case(own)),
                    Placement::Query(own) => remove_parameter(&mut url, own),
                }
            }
            if holds_key(&url) {
                return Err(
                    "its address seems to hold a key. Define a secret with `query` or `header` in the config, \
                            and pass --secret SECRET. If it is no key, install the server by its address"
                        .into(),
                );
            }
            if let Some(name) = first_key(&headers) {
                return Err(format!(
                    "headers.{name} looks like a key, or a placeholder. Define a secret for that header in the \
                     config, and pass --secret SECRET"
                ));
            }
            Ok(Entry::Remote { url: url.into(), headers })
        }
        _ if transport.as_deref() == Some("sse") => {
            Err("creel does not speak the old HTTP+SSE transport; use the server's streamable HTTP address".into())
        }
        _ => Err("it needs either a `command` of the type stdio, or a `url` of the type http".into()),
    }
}

fn has_placeholder(text: &str) -> bool {
    text.contains("${")
}

fn first_key(values: &BTreeMap<String, String>) -> Option<&str> {
    let found = values.iter().find(|(name, value)| has_placeholder(value) || looks_secret(name, value));
    found.map(|(name, _)| text::head(name, 80))
}

/// The index of the first argument that looks like a key, by itself or after the flag before it.
fn first_key_among(args: &[String]) -> Option<usize> {
    let mut flag = "";
    for (index, arg) in args.iter().enumerate() {
        let is_flag = arg.starts_with('-');
        if is_key(if is_flag { "" } else { flag }, arg) {
            return Some(index);
        }
        flag = if is_flag && !arg.contains('=') { arg } else { "" };
    }
    None
}

/// `value` may have names of its own, as in `--token=…`, `--header=Authorization: …` and `host=db;password=…`.
fn is_key(name: &str, value: &str) -> bool {
    let is_secret =
        |name: &str, value: &str| looks_secret(name, value) || value.parse().is_ok_and(|url| holds_key(&url));
    let has_secret_after = |(at, _): (usize, &str)| {
        let name = value[..at].rsplit(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)).next();
        is_secret(name.unwrap_or_default(), &value[at + 1..])
    };
    is_secret(name, value) || value.match_indices(['=', ':']).take(MAX_NAMES_IN_ARGUMENT).any(has_secret_after)
}

fn holds_key(url: &Url) -> bool {
    let mut unnamed = url.path_segments().into_iter().flatten().chain(url.fragment());
    url.password().is_some()
        || url.query_pairs().any(|(name, value)| looks_secret(&name, &value) || looks_secret("", &name))
        || unnamed.any(|part| looks_secret("", part))
}

fn remove_parameter(url: &mut Url, name: &str) {
    let others: Vec<(String, String)> = url.query_pairs().into_owned().filter(|(other, _)| other != name).collect();
    url.set_query(None);
    if !others.is_empty() {
        url.query_pairs_mut().extend_pairs(others);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_among_arguments_however_it_is_written() {
        for (args, index) in [
            (&["-y", "db", "postgres://me:pw@db.test/a"][..], Some(2)),
            (&["--url=postgres://me:pw@db.test/a"], Some(0)),
            (&["--api-key", "abc"], Some(1)),
            (&["--token=abc"], Some(0)),
            (&["--header", "Authorization: Bearer abc"], Some(1)),
            (&["host=db;Password=abc"], Some(0)),
            (&["https://mcp.test/mcp?apiKey=abc"], Some(0)),
            (&["sk-0123456789abcdef"], Some(0)),
            (&["-y", "@modelcontextprotocol/server-filesystem@2026.1.14", "/workspace"], None),
            (&["--no-auth", "--port=80", "https://mcp.test/mcp?team=blue", "postgres://me@db.test/a"], None),
        ] {
            let args: Vec<String> = args.iter().map(ToString::to_string).collect();
            assert_eq!(first_key_among(&args), index, "{args:?}");
        }
    }
}
