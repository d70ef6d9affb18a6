//! Where a change lands: in a draft, on the disk where it can be undone, or in scratch space.

use std::path::{Path, PathBuf};

use creel_core::path::{GuestPath, fold, within};
use creel_core::rules::ToolName;

use crate::layer::{MAKE_OWNER, Source};
use crate::{Authority, Chain, MountKind, PRIVATE_FILES, Permit, Refusal, SHARED_PROMPT_FILES};

/// The most drafts that a session can work in at once. Each costs every lookup a system call.
const MAX_NESTED_DRAFTS: usize = 16;

impl Chain {
    /// Has the session work in a new draft, which keeps its changes in `folder`.
    pub fn enter_draft(&mut self, folder: PathBuf) -> Result<(), Refusal> {
        let reason = if self.is_isolated_from_drafts {
            // Its merge would have two destinations: the draft below, and the isolated workspace.
            "an isolated session that is in a draft cannot make one; its children can share its workspace".into()
        } else if self.drafts.len() >= MAX_NESTED_DRAFTS {
            format!("drafts nest at most {MAX_NESTED_DRAFTS} deep")
        } else {
            self.drafts.push(folder);
            return Ok(());
        };
        Err(Refusal::new("make a draft", Source::Host, reason, None))
    }

    /// Whether work that `sender` sets going under this chain can stay in the sender's draft.
    pub fn check_drafts_of(&self, sender: &Self) -> Result<(), Refusal> {
        if self.drafts.starts_with(&sender.drafts) || sender.drafts.starts_with(&self.drafts) {
            return Ok(());
        }
        let reason = "it works in another draft than this session, so the work would outlive this one's discard";
        Err(Refusal::new("give that session work", Source::Host, reason, None))
    }
}

impl Authority {
    /// Whether a turn under `chain`, whose authority this is, may merge or discard a child's draft.
    pub fn check_may_settle(&self, chain: &Chain, is_an_owners_draft: bool) -> Result<(), Refusal> {
        if is_an_owners_draft && chain.is_from_non_owner() {
            let reason = "it is an owner's, and the request came from someone who is not an owner";
            return Err(Refusal::new("end a draft", Source::Origin, reason, Some(MAKE_OWNER.into())));
        }
        if self.may_write() { Ok(()) } else { self.check_tool(ToolName::built_in("write")) }
    }
}

impl Permit {
    /// The folders of the drafts that its holder works in, lowest first.
    pub fn drafts(&self) -> &[PathBuf] {
        &self.drafts.folders
    }

    /// Those of them that cover `host`: all, or none.
    pub fn drafts_over(&self, host: &Path) -> &[PathBuf] {
        let is_covered = !self.drafts().is_empty() && self.is_in_a_grant(host, self.drafts.covers_workspace);
        if is_covered { self.drafts() } else { &[] }
    }

    /// Whether a change to `host` is one to the operator's own files.
    pub fn is_undoable(&self, host: &Path) -> bool {
        self.drafts_over(host).is_empty() && self.is_in_a_grant(host, !self.drafts.is_workspace_isolated)
    }

    /// For judging a merge. A draft holds the work of programs too, such as a commit or a link to a folder.
    #[must_use]
    pub fn for_merging(self) -> Self {
        self.held_by_programs()
    }

    /// Judges a link at `host` that would lead to `real`. What a prompt file's link leads to is protected as that file
    /// is, and only the links on the disk are followed for that.
    pub fn check_drafted_link(&self, host: &Path, real: &Path, asked: &GuestPath) -> Result<(), Refusal> {
        if self.drafts_over(host).is_empty() || (self.disk.trail)(host).real == real {
            return Ok(());
        }
        let own = self.mounts.of_kind(MountKind::Workspace).map(|mount| mount.host.clone());
        let mut workspaces = self.config.agents.iter().map(|agent| (self.disk.trail)(&agent.workspace).real).chain(own);
        let names = || PRIVATE_FILES.into_iter().chain(SHARED_PROMPT_FILES);
        let folded = fold(host);
        let holds_it = |path: PathBuf| within(Path::new(&folded), Path::new(&fold(&(self.disk.trail)(&path).real)));
        let is_prompt_file = |path: PathBuf| fold(&path) == folded || holds_it(path);
        if !workspaces.any(|root| names().any(|name| is_prompt_file(root.join(name)))) {
            return Ok(());
        }
        let reason =
            "in a draft, a prompt file, a skill or a memory cannot become a link; make the link after the merge";
        Err(Refusal::new(format_args!("link {asked}"), Source::Host, reason, None))
    }

    fn is_in_a_grant(&self, host: &Path, workspace_counts: bool) -> bool {
        self.mounts.holding(host).is_some_and(|mount| match mount.kind {
            MountKind::Workspace => workspace_counts,
            kind => kind == MountKind::Granted,
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::Step;
    use crate::tests::{authority, config, root};

    #[test]
    fn only_an_owner_ends_an_owners_draft() {
        let mut chain = root("main");
        chain.steps.push(Step::NonOwner);
        let may_end = |is_an_owners| authority(&config("{}"), &chain).check_may_settle(&chain, is_an_owners).is_ok();
        assert_eq!([may_end(false), may_end(true)], [true, false]);
    }
}
