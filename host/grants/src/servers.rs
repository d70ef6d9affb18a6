//! MCP servers: what installing one is consent to, beside its needs.
//!
//! That consent counts in the agent's layer and the plugin's own. A spawn's or a guest's limits still bind.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_core::Needs;
use creel_core::config::Access;
use creel_core::path::within;
use creel_core::rules::NetRule;

use crate::layer::{Layer, Source};
use crate::protected::{Block, Cover};
use crate::roots::Roots;
use crate::{Authority, Mount, MountKind, NetworkUse, Permit, Refusal};

/// Where a server sees the package that creel fetched for it.
pub const PACKAGE: &str = "/run/creel/package";
const READ_ONLY: &str = "an MCP server's own code is read-only";

/// The code that a local server may read, whatever its needs are.
#[derive(Clone, Copy)]
pub enum ServerCode<'a> {
    /// Places on the machine, free of links. The server sees each at its own path.
    Places(&'a [PathBuf]),
    /// A folder in creel's home, which the server sees at [`PACKAGE`].
    Package(&'a Path),
}

impl Authority {
    /// The permit for the host's own requests to a remote server, at `addresses`.
    ///
    /// They replace the agent's own rules, since one that names a private host would open that host to a login's `*`.
    pub fn permit_for_remote_server(&self, plugin: &str, needs: &Needs, addresses: &[NetRule]) -> Permit {
        let mut permit = self.permit(plugin, NetworkUse::Granted, Some(needs));
        for layer in permit.consenting_layers() {
            layer.net = Some(addresses.to_vec());
        }
        permit
    }

    /// The permit of a local server; `None` if it has nowhere to keep its files.
    pub fn permit_for_local_server(&self, plugin: &str, needs: &Needs, code: ServerCode<'_>) -> Option<Permit> {
        match code {
            ServerCode::Places(places) => self.permit_with_code_in(plugin, needs, places),
            ServerCode::Package(folder) => {
                let mut permit = self.permit(plugin, NetworkUse::Granted, Some(needs));
                permit.add_own_mount(MountKind::Granted, PACKAGE, folder.into());
                permit.add_host_block(Block::tree(&(self.disk.trail)(folder).real, false, READ_ONLY));
                self.permit_for_programs(&permit, plugin)
            }
        }
    }

    /// The permit of a package manager that fills `folder` from `registries`. It runs the package's own scripts,
    /// so it has nothing that they could send there: no file of the session's, and none that the server has kept.
    pub fn permit_for_fetching(&self, plugin: &str, folder: &Path, registries: &[NetRule]) -> Option<Permit> {
        let mut permit = self.permit_for_remote_server(plugin, &Needs::default(), registries);
        if let Some(data) = permit.mounts.of_kind(MountKind::Data) {
            // A granted folder that holds creel's home would be a second way to it.
            let block = Block::tree(&data.host, true, "a package is fetched without the server's /data");
            permit.add_host_block(block);
        }
        permit.mounts.0.retain(|mount| mount.kind != MountKind::Data);
        permit.add_own_mount(MountKind::Granted, PACKAGE, folder.into());
        // No plugin has a dot in its name, so no server shares this `HOME`.
        self.permit_for_programs(&permit, &format!("fetch.{plugin}"))
    }

    fn permit_with_code_in(&self, plugin: &str, needs: &Needs, places: &[PathBuf]) -> Option<Permit> {
        // A link that has been put on the way since would lead to something that nobody consented to.
        let places: Vec<&PathBuf> = places.iter().filter(|place| (self.disk.trail)(place).real == **place).collect();
        let mount = |place: &&PathBuf| Mount {
            kind: MountKind::Granted,
            guest: place.into(),
            host: place.into(),
            spelt: place.into(),
            access: Access::Read,
        };
        let mounts: Vec<Mount> = places.iter().map(mount).collect();
        // The mounts come first, so that private files are hidden in any workspace that they reach.
        let mut with_code = self.clone();
        with_code.mounts.0.extend(mounts.iter().cloned());
        let mut permit = with_code.permit(plugin, NetworkUse::Granted, Some(needs));
        for layer in &mut permit.layers {
            hide_also_in(Arc::make_mut(layer), &mounts);
        }
        for place in places {
            // Where the code is among the session's own files, a limit on those must not be lifted.
            let is_sessions_own =
                self.mounts.iter().any(|mount| within(&mount.host, place) || within(place, &mount.host));
            for layer in permit.layers.iter_mut().filter(|layer| !is_sessions_own || consents(layer)) {
                if let Some(readable) = &mut Arc::make_mut(layer).read {
                    readable.push(place.clone());
                }
            }
            // A session must be able to work in its workspace and `/tmp`. No grant makes the code writable.
            let own = self.mounts.iter().filter(|mount| mount.kind != MountKind::Granted && within(&mount.host, place));
            let writable = own.map(|mount| mount.host.clone()).collect();
            permit.add_host_block(Block::tree_except(place, writable, false, READ_ONLY));
        }
        self.permit_for_programs(&permit, plugin)
    }
}

impl Permit {
    /// Whether a local server's command may be started. No tool policy need admit `exec`, since no model chose it.
    ///
    /// A list of programs may name it by either of `spellings`. A refusal names the first.
    pub fn check_server_start(&self, spellings: [&str; 2]) -> Result<(), Refusal> {
        let mut binding =
            self.layers.iter().filter(|layer| !consents(layer) && !matches!(layer.source, Source::Effect(_)));
        binding
            .find(|layer| !layer.admits_program(&spellings))
            .map_or(Ok(()), |layer| Err(layer.refuse_program(spellings[0])))
    }

    /// Whether a remote server's login may be used. To a narrower list of secrets, it is the secret named `plugin`.
    pub fn check_server_login(&self, plugin: &str) -> Result<(), Refusal> {
        let Some(layer) = self.layers.iter().find(|layer| !consents(layer) && !layer.admits_secret(plugin)) else {
            return Ok(());
        };
        let reason = "a login is a secret, and its list of secrets does not name this one".into();
        Err(layer.source.refuse(format_args!("use the login of {plugin}"), reason, "secret", plugin))
    }

    /// For the operator's own look at a remote server, before any agent has been granted its secrets.
    #[must_use]
    pub fn with_secrets(mut self, secrets: &[String]) -> Self {
        for layer in self.consenting_layers() {
            layer.secrets.get_or_insert_default().extend(secrets.iter().cloned());
        }
        self
    }

    /// For a local server's trial, which comes before the consent to install it: it changes none of the agent's files.
    #[must_use]
    pub fn for_trial(mut self, has_network: bool) -> Self {
        let layer = |reason: &str, fix: String| {
            Layer::new(Source::Effect(Box::new(Refusal::new("", "trial", reason, Some(fix)))))
        };
        let scratch = self.mounts.iter().filter(|mount| mount.kind.is_scratch());
        let write = Some(scratch.map(|mount| mount.host.clone()).collect());
        let fix = "have the server keep what it writes at its start in /data".into();
        self.layers.push(Arc::new(Layer { write, ..layer("a server changes no files until it is installed", fix) }));
        if !has_network {
            let reason = "a server is tried without the network, unless the agent is to have it";
            let fix = format!("install it with --agent {}", self.agent);
            self.layers.push(Arc::new(Layer { net: Some(Vec::new()), ..layer(reason, fix) }));
        }
        self
    }

    fn consenting_layers(&mut self) -> impl Iterator<Item = &mut Layer> {
        self.layers.iter_mut().filter(|layer| consents(layer)).map(Arc::make_mut)
    }

    pub(crate) fn add_host_block(&mut self, block: Block) {
        if let Some(host) = self.layers.iter_mut().find(|layer| matches!(layer.source, Source::Host)) {
            Arc::make_mut(host).blocks.push(block);
        }
    }
}

/// Whether installing a server counts in this layer.
fn consents(layer: &Layer) -> bool {
    matches!(layer.source, Source::Agent(_) | Source::PluginNeeds(_))
}

/// A pattern is tried below the mounts that its layer was made with, so each is repeated for `mounts`.
fn hide_also_in(layer: &mut Layer, mounts: &[Mount]) {
    let mut repeated = Vec::new();
    for block in layer.blocks.iter().filter(|block| block.hides) {
        if let Cover::Pattern(pattern, _) = &block.cover {
            repeated.push(Block { cover: Cover::Pattern(pattern.clone(), Roots::of(mounts.iter())), ..block.clone() });
        }
    }
    layer.blocks.extend(repeated);
}

#[cfg(test)]
mod tests {
    use creel_core::path::GuestPath;

    use super::*;
    use crate::tests::{authority, config, file, root};
    use crate::{FileOp, Step};

    /// The permit of a server whose code is in `/srv`. The agent `other` has its workspace there.
    fn permit(steps: &[Step]) -> Permit {
        let config =
            config("{ agents: { list: [{ id: 'main', workspace: '/ws' }, { id: 'other', workspace: '/srv/ws' }] } }");
        let mut chain = root("main");
        chain.steps.extend(steps.iter().cloned());
        let mut authority = authority(&config, &chain);
        authority.keep_program_files_in("/h/scratch/1/programs".into());
        let needs = Needs { read: vec![GuestPath::new("docs")], ..Needs::default() };
        authority.permit_for_local_server("notes", &needs, ServerCode::Places(&["/srv".into()])).unwrap()
    }

    #[test]
    fn a_chats_guest_cannot_start_a_server() {
        assert_eq!(permit(&[]).check_server_start(["node"; 2]), Ok(()));
        assert_eq!(permit(&[Step::NonOwner]).check_server_start(["node"; 2]).unwrap_err().layer, "origin");
    }

    /// The authority of an agent with these grants.
    fn granted(grants: &str) -> Authority {
        let agent = format!("{{ id: 'main', workspace: '/ws', grants: {grants} }}");
        let mut authority = authority(&config(&format!("{{ agents: {{ list: [{agent}] }} }}")), &root("main"));
        authority.keep_program_files_in("/h/scratch/1/programs".into());
        authority
    }

    #[test]
    fn a_logins_wildcard_reaches_no_private_host_that_the_agent_is_granted() {
        let authority = granted("{ net: ['https://intranet.test'] }");
        let may_be_private = |rule: &str| {
            let permit = authority.permit_for_remote_server("docs", &Needs::default(), &[rule.parse().unwrap()]);
            permit.check_request("POST", &"https://intranet.test/a".parse().unwrap()).unwrap().if_private.is_none()
        };
        assert_eq!(["*", "https://intranet.test"].map(may_be_private), [false, true]);
    }

    #[test]
    fn a_fetch_shares_no_folder_with_the_server() {
        let authority = granted("{}");
        let fetching = authority.permit_for_fetching("notes", Path::new("/h/plugins/.packages/notes.1"), &[]).unwrap();
        let server = authority.permit_for_local_server("notes", &Needs::default(), ServerCode::Places(&[])).unwrap();
        for kind in [MountKind::Data, MountKind::ProgramHome] {
            assert!(!fetching.shows(&server.mounts.of_kind(kind).unwrap().host.join("file")), "{kind:?}");
        }
        assert!(file(&fetching, FileOp::Read, "/tmp/file").is_err());
    }

    #[test]
    fn code_is_writable_only_where_it_is_the_workspace() {
        let may_write = |grants: &str, code: &str, path: &str| {
            let needs = Needs { write: vec![GuestPath::new("/")], ..Needs::default() };
            let permit = granted(grants).permit_for_local_server("notes", &needs, ServerCode::Places(&[code.into()]));
            file(&permit.unwrap(), FileOp::Write, path).is_ok()
        };
        let grant = "{ fs: [{ host: '/srv/lib', guest: '/lib2', access: 'write' }] }";
        assert_eq!(["/srv/lib", "/srv", "/opt"].map(|code| may_write(grant, code, "/lib2/a.js")), [false, false, true]);
        assert!(may_write("{}", "/ws", "/workspace/a.js"));
    }

    #[test]
    fn private_files_stay_hidden_in_a_workspace_that_lies_within_the_code() {
        let may_read = |path| file(&permit(&[]), FileOp::Read, path).is_ok();
        assert_eq!(["/srv/server.js", "/srv/ws/MEMORY.md"].map(may_read), [true, false]);
    }
}
