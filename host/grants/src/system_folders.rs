//! What must stay hidden in the folders that a program sees without any verdict, such as `/usr`.

use std::path::{Path, PathBuf};

use creel_core::path::{GuestPath, SANDBOX_FOLDER, SYSTEM_FOLDERS, below, fold, is_in_system_folder};
use creel_core::rules::FilePattern;

use crate::protected::Cover;
use crate::{Permit, Refusal};

impl Permit {
    /// The host paths that must not show through the system's folders.
    pub fn private_places(&self) -> Vec<PathBuf> {
        let hidden = self.hiding_covers().flat_map(|cover| match cover {
            Cover::Tree { path, .. } => vec![path.clone()],
            Cover::Pattern(pattern, _) => self.system_folders_hidden_by(pattern),
            _ => Vec::new(),
        });
        // Every agent's workspace is private, so that one in `/usr` cannot be read past its rules.
        let workspaces = self.config.agents.iter().map(|agent| (self.disk.trail)(&agent.workspace).real);
        let mut places: Vec<PathBuf> = hidden.chain(workspaces).collect();
        // No rule would hold under another path.
        let granted = self.mounts.iter().filter(|mount| !mount.kind.is_scratch());
        let guarded: Vec<&Path> = places.iter().chain(granted.map(|mount| &mount.host)).map(PathBuf::as_path).collect();
        let other_paths = (self.disk.other_paths_to)(&guarded);
        places.extend(other_paths.into_iter().filter(|path| is_in_system_folder(path)));
        places
    }

    /// Whether `host` lies in one of [`Self::private_places`], in any letter case.
    pub fn is_in_private_place(&self, host: &Path) -> bool {
        let folded = fold(host);
        self.private_places().iter().any(|place| below(&folded, &fold(place)).is_some())
    }

    /// The refusal of reading `asked`, if that lies in a system folder, in a private place that no mount holds.
    pub fn hidden_in_system_folder(&self, asked: &GuestPath) -> Option<Refusal> {
        let real = (self.disk.trail)(asked.as_path()).real;
        let is_hidden =
            is_in_system_folder(&real) && self.mounts.holding(&real).is_none() && self.is_in_private_place(&real);
        let reason = "its folder is hidden by grants.hide, or is creel's home, another agent's workspace, or a second path to one of those or to a mount";
        is_hidden.then(|| Refusal::new(format_args!("read {asked}"), "host", reason, None))
    }

    /// A pattern that names something in a program's own `/proc`, `/dev` or `/run/creel`, where no rule holds, and its config key.
    pub fn unenforceable_pattern(&self) -> Option<(&FilePattern, &'static str)> {
        self.blocks().find_map(|(_, block)| {
            let Cover::Pattern(pattern, _) = &block.cover else { return None };
            let start = pattern.fixed_start()?;
            let hides = |folder| block.hides && (start.starts_with(folder) || reaches(pattern, folder));
            let names = |folder| start.starts_with(folder);
            let is_unenforced =
                ["/proc", "/dev"].into_iter().any(hides) || ["/dev/shm", SANDBOX_FOLDER].into_iter().any(names);
            is_unenforced.then_some((&**pattern, if block.hides { "grants.hide" } else { "grants.readOnly" }))
        })
    }

    fn hiding_covers(&self) -> impl Iterator<Item = &Cover> {
        self.blocks().filter(|(_, block)| block.hides).map(|(_, block)| &block.cover)
    }

    /// The paths to cover for `pattern`. Only whole folders can be covered, so `/usr/a/*.key` hides all of `/usr/a`.
    fn system_folders_hidden_by(&self, pattern: &FilePattern) -> Vec<PathBuf> {
        let Some(start) = pattern.fixed_start() else { return Vec::new() };
        let real = |path: &Path| (self.disk.trail)(path).real;
        // A pattern such as `/**/key` starts at the root, and so can reach whole system folders.
        if start.parent().is_none() {
            let reached = SYSTEM_FOLDERS.into_iter().filter(|folder| reaches(pattern, folder));
            return reached.map(|folder| real(folder.as_ref())).collect();
        }
        // Patterns ignore letter case, so `/USR/a` hides `/usr/a`.
        let spellings = [real(&start), real(fold(&start).as_ref())];
        Vec::from_iter(spellings.into_iter().find(|path| is_in_system_folder(path)))
    }
}

/// Whether `pattern` could hide `folder`, or something in it.
fn reaches(pattern: &FilePattern, folder: &str) -> bool {
    pattern.passes_through(folder) || pattern.covers(folder)
}
