//! The user, host name and environment variables that a program sees. It inherits none of creel's variables.

use std::collections::BTreeMap;

use creel_core::path::PROGRAM_HOME;
use creel_grants::Permit;

use crate::java;

pub(crate) const USER_NAME: &str = "agent";
/// Not 0, since many programs behave differently for root.
pub(crate) const USER_ID: &str = "1000";
pub(crate) const HOST_NAME: &str = "sandbox";
/// A tmpfs that is not served over FUSE, so sockets, FIFOs and hard links work there.
pub(crate) const TMPDIR: &str = "/run/creel/tmp";
pub(crate) const CERTIFICATES: &str = "/etc/ssl/certs/ca-certificates.crt";
pub(crate) const GIT_CONFIG: &str = "/etc/gitconfig";
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const OWN_ADDRESSES: &str = "localhost,sandbox,127.0.0.1,127.0.0.0/8,::1,[::1],0.0.0.0";
/// These switch off what would be refused: rerere's list of conflicts, the index extensions that cannot be judged, and git's caches.
/// They outweigh a repository's own config, as `git -c` does.
const GIT_OVERRIDES: &str = "'rerere.enabled=false' 'core.untrackedCache=false' 'core.fsmonitor=false' \
    'core.splitIndex=false' 'index.sparse=false' 'index.threads=1' 'pack.writeReverseIndex=false' \
    'repack.writeBitmaps=false' 'gc.writeCommitGraph=false' 'fetch.writeCommitGraph=false' \
    'maintenance.commit-graph.enabled=false'";

const DEFAULTS: &[(&str, &str)] = &[
    ("PATH", DEFAULT_PATH),
    ("HOME", PROGRAM_HOME),
    ("TMPDIR", TMPDIR),
    ("USER", USER_NAME),
    ("LOGNAME", USER_NAME),
    ("SHELL", "/bin/bash"),
    ("LANG", "C.UTF-8"),
    // Nobody is there to answer a prompt, turn a page or close an editor.
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("PIP_NO_INPUT", "1"),
    // Unbuffered output lets a server's log be read while it runs.
    ("PYTHONUNBUFFERED", "1"),
    // Turn off optional writes and update checks, which would cause refusals of what the caller never asked for.
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_LFS_TRACK_NO_INSTALL_HOOKS", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("NPM_CONFIG_UPDATE_NOTIFIER", "false"),
    ("GIT_CONFIG_SYSTEM", GIT_CONFIG),
    ("GIT_CONFIG_PARAMETERS", GIT_OVERRIDES),
    ("NO_PROXY", OWN_ADDRESSES),
    ("no_proxy", OWN_ADDRESSES),
    ("NODE_USE_ENV_PROXY", "1"),
];
const NAMING_THE_PROXY: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
const NAMING_THE_CERTIFICATES: [&str; 7] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
];

/// The `PATH` that the operator gives programs.
pub fn search_path(permit: &Permit) -> &str {
    permit.program_variables().get("PATH").map_or(DEFAULT_PATH, String::as_str)
}

/// A program's variables: the defaults, overridden by `grants.env`, overridden by the caller's `own`. Any of them may
/// be replaced, because confinement depends on none.
pub(crate) fn variables(permit: &Permit, proxy: &str, own: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let defaults = DEFAULTS.iter().copied();
    let defaults = defaults.chain(NAMING_THE_PROXY.map(|name| (name, proxy)));
    let defaults = defaults.chain(NAMING_THE_CERTIFICATES.map(|name| (name, CERTIFICATES)));
    let mut variables: BTreeMap<String, String> = defaults.map(|(name, value)| (name.into(), value.into())).collect();
    variables.insert(java::OPTIONS_VARIABLE.into(), java::options(proxy));
    variables.extend(permit.program_variables().clone());
    variables.extend(own.clone());
    variables
}
