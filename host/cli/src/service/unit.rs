//! The text of a systemd unit.

use std::path::Path;

use creel_runtime::Error;

use crate::outcome::Result;

/// The same for a user's unit and the system's.
const SUPERVISION: &str = "\
Restart=on-failure
RestartSec=2
# Status 2 is a bad config, which no restart mends.
RestartPreventExitStatus=2
# Only creel gets SIGTERM. It gives tool calls 10 s to end, and ends its programs itself.
KillMode=mixed
TimeoutStopSec=30
# An agent's program that runs out of memory must not take the gateway along.
OOMPolicy=continue
# creel gives programs cgroups below its own, so that all their memory is counted.
Delegate=memory

# creel confines its tools itself, and most of systemd's hardening would break that: wasmtime writes code into memory and
# opens files with openat2, and bubblewrap needs namespaces, mounts, /dev/fuse and a /proc of which nothing is covered.
NoNewPrivileges=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
RestrictRealtime=yes
SystemCallArchitectures=native
# A core dump would hold keys.
LimitCORE=0
";

pub struct Unit<'a> {
    pub program: &'a Path,
    pub home: &'a Path,
    /// `None` is the home's own.
    pub config: Option<&'a Path>,
    /// `None` for a user's own unit.
    pub user: Option<&'a str>,
    pub logs_json: bool,
}

impl Unit<'_> {
    pub fn text(&self) -> Result<String> {
        if self.program.to_string_lossy().contains(['"', '\'', '\\']) {
            let program = self.program.display();
            return Err(Error::Usage(format!(
                "systemd runs no program whose path has a quote or a backslash; move {program}"
            )));
        }
        // After the colon, systemd leaves a `$` alone.
        let mut command = format!("{} serve", quoted(":", self.program)?);
        if let Some(config) = self.config {
            command += &format!(" --config {}", quoted("", config)?);
        }
        if self.logs_json {
            command += " --log-format json";
        }
        let home = quoted("CREEL_HOME=", self.home)?;
        let (network, user, target) = match self.user {
            Some(user) => {
                ("Wants=network-online.target\nAfter=network-online.target\n", format!("User={user}\n"), "multi-user")
            }
            None => ("", String::new(), "default"),
        };
        Ok(format!(
            "[Unit]\nDescription=creel gateway\n{network}\n\
             [Service]\nType=exec\n{user}Environment={home}\nExecStart={command}\n{SUPERVISION}\n\
             [Install]\nWantedBy={target}.target\n"
        ))
    }
}

/// `prefix` and `path` as one word of a unit, with no specifier in it.
fn quoted(prefix: &str, path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    let text = text.ok_or_else(|| Error::Usage(format!("a unit cannot name {path:?}; use a path of plain text")))?;
    Ok(format!("\"{prefix}{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%")))
}
