//! Whether a repository may change its place, which decides what the paths in its config mean and what they protect.

use std::path::{Path, PathBuf};

use creel_core::config::Access;
use creel_core::path::GuestPath;

use super::code_settings::CodeSetting;
use super::config::parse;
use super::includes::{ConfigFile, includes, with_includes};
use super::layout::is_in_git_folder;
use super::repository_code::{RepositoryCode, code_of_git_folder};
use super::verdict::shown;
use crate::layer::Source;
use crate::{FileOp, Permit, Refusal};

const BY_THE_OWNER: &str = "do it yourself, outside the sandbox";

/// Whether a change leaves a `.git` in the folder that it belongs to.
#[derive(Clone, Copy, PartialEq)]
pub enum MainWorkTree {
    Kept,
    Detached,
}

impl Permit {
    /// The verdict on having git read `config`, which holds `content`, in another place or for another work tree.
    pub fn check_no_relative_code_paths(
        &self,
        config: &Path,
        content: &[u8],
        asked: &GuestPath,
    ) -> Result<(), Refusal> {
        let Ok(configs) = with_includes(config.into(), content, self.disk) else {
            return Err(refuse(
                asked,
                "the repository has a config that cannot be read, or is malformed or too large".into(),
                "repair that",
            ));
        };
        // The work tree of a submodule or a bare repository could be anywhere, so all that it names counts as protected.
        let work_tree = config.parent().filter(|folder| folder.ends_with(".git")).and_then(Path::parent);
        for ConfigFile { path, settings } in configs {
            let names_protected_file = |code: &CodeSetting| {
                let Some(work_tree) = work_tree else { return true };
                let mut inside = code.files(work_tree, &path).into_iter().filter(|file| file.starts_with(work_tree));
                inside.any(|file| self.is_read_only_code(&(self.disk.trail)(&file).real))
            };
            let mut relative = settings.iter().filter_map(CodeSetting::of).filter(CodeSetting::is_relative);
            if let Some(code) = relative.find(names_protected_file) {
                let setting = shown(code.name.as_bytes());
                let reason = format!(
                    "the repository's {setting} is a relative path, and would then name a file that a program can write"
                );
                return Err(refuse(asked, reason, "make that path absolute"));
            }
        }
        Ok(())
    }

    /// The verdict on moving a config that holds `content`. A file that it includes could be written at the old place or the new.
    pub fn check_no_includes(&self, content: &[u8], asked: &GuestPath) -> Result<(), Refusal> {
        if includes(&parse(content).unwrap_or_default()).is_empty() {
            return Ok(());
        }
        Err(refuse(asked, "the repository's config includes another, which must stay read-only".into(), BY_THE_OWNER))
    }

    /// The verdict on taking the `.git` of `work_tree` away. What it names there could be changed before it is put back.
    pub fn check_no_code_outside_git_folder(&self, work_tree: &Path, asked: &GuestPath) -> Result<(), Refusal> {
        self.check_none_needs_protection(&RepositoryCode::at(work_tree, self.disk).paths, asked)
    }

    /// Refuses to detach `git_folder` from its linked or submodule work trees if it names hooks or configs outside a `.git`. creel
    /// may find those only through such a work tree, so they would become writable. A `.git` that stays in its folder protects them itself.
    pub fn check_can_detach_work_trees(
        &self,
        git_folder: &Path,
        main: MainWorkTree,
        asked: &GuestPath,
    ) -> Result<(), Refusal> {
        if main == MainWorkTree::Kept && git_folder.ends_with(".git") {
            return Ok(());
        }
        let Ok(code) = code_of_git_folder(git_folder, git_folder, self.disk) else {
            return Err(refuse(asked, "the repository's config cannot be read".into(), "make it readable"));
        };
        self.check_none_needs_protection(&code, asked)
    }

    fn check_none_needs_protection(&self, code: &[PathBuf], asked: &GuestPath) -> Result<(), Refusal> {
        let needs_it = |place: &PathBuf| {
            !is_in_git_folder(place)
                && self.mounts.holding(place).is_some_and(|mount| mount.access == Access::Write)
                && self.is_read_only_code(place)
        };
        if code.iter().any(needs_it) {
            let reason = "the repository keeps hooks or a config outside its .git, which would no longer be read-only";
            return Err(refuse(asked, reason.into(), BY_THE_OWNER));
        }
        Ok(())
    }

    /// Whether a program is barred from writing `named`. It may be a folder of hooks, so a typical hook in it is tried too.
    fn is_read_only_code(&self, named: &Path) -> bool {
        let may_write = |host: &Path| {
            let allows = |mount| self.check_file(FileOp::Write, mount, host, &GuestPath::new(host)).is_ok();
            self.mounts.holding(host).is_some_and(allows)
        };
        !may_write(named) || !may_write(&named.join("pre-commit"))
    }
}

fn refuse(asked: &GuestPath, reason: String, fix: &str) -> Refusal {
    Refusal::new(format_args!("write {asked}"), Source::Host, reason, Some(fix.into()))
}
