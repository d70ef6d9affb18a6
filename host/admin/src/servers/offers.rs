//! Turns a command, an address or another client's file into offers of servers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use creel_core::config::Config;
use creel_core::text;
use creel_runtime::Error;
use creel_tools::servers::{Code, Endpoint, Local, Remote, ServerOffer};

use super::code::Machine;
use super::file::{self, Entry};
use super::package;
use super::terms::ServerTerms;

pub enum ServerSource {
    Command(Vec<String>),
    Address(String),
    /// JSON with `mcpServers`.
    File(PathBuf),
}

/// `name` names the server, or picks one from a file.
pub fn offers(
    config: &Config,
    source: ServerSource,
    name: Option<String>,
    terms: &ServerTerms,
    idle_seconds: u32,
) -> Result<Vec<ServerOffer>, Error> {
    let named = |entry| Ok(vec![(name.clone().ok_or("name the server with --name")?, entry)]);
    let entries: Result<_, String> = match source {
        ServerSource::Command(words) => named(Entry::Local { words, env: BTreeMap::new() }),
        ServerSource::Address(url) => named(Entry::Remote { url, headers: BTreeMap::new() }),
        ServerSource::File(path) => file::read(config, &path, name.as_deref(), terms),
    };
    let mut offers = Vec::new();
    for (name, entry) in entries.map_err(Error::Usage)? {
        let endpoint = endpoint_of(config, entry, terms)
            .map_err(|why| Error::Usage(format!("{} cannot be installed: {why}", text::one_line(&name))))?;
        offers.push(ServerOffer { name, endpoint, needs: terms.needs.clone(), idle_seconds });
    }
    Ok(offers)
}

fn endpoint_of(config: &Config, entry: Entry, terms: &ServerTerms) -> Result<Endpoint, String> {
    let (words, mut env) = match entry {
        Entry::Local { words, env } => (words, env),
        Entry::Remote { url, headers } => {
            if !terms.env.is_empty() || !terms.keys.is_empty() || terms.registry.is_some() {
                return Err("--env, --key and --registry are for a local server; for a key, pass --secret".into());
            }
            let url = url.parse().map_err(|error| format!("its address is malformed: {error}"))?;
            return Ok(Endpoint::Remote(Remote { url, headers }));
        }
    };
    env.extend(terms.env.clone());
    if let Some(name) = env.keys().chain(terms.keys.keys()).find(|name| !text::is_variable_name(name)) {
        return Err(format!("{:?} cannot name a variable", text::shorten(name, 80)));
    }
    if let Some(name) = env.keys().find(|name| terms.keys.contains_key(*name)) {
        return Err(format!("{name} is given by both --env and --key"));
    }
    let Some((program, args)) = words.split_first().filter(|(program, _)| !program.is_empty()) else {
        return Err("its command is empty".into());
    };
    let (code, args) = match package::named_by(program, args, terms.registry.as_ref())? {
        Some((package, args)) => (Code::Package(package), args),
        None if terms.registry.is_some() => {
            return Err("--registry is for a command that starts with npx or uvx".into());
        }
        None => Machine::of(config)?.code_of(program, args)?,
    };
    Ok(Endpoint::Local(Local { code, args, env, keys: terms.keys.clone() }))
}
