//! What must stay hidden in the folders that a program sees without any verdict, such as `/usr`.

use std::path::PathBuf;

use creel_core::path::{SYSTEM_FOLDERS, is_in_system_folder};
use creel_core::rules::FilePattern;

use crate::Permit;
use crate::protected::Cover;

impl Permit {
    /// The host paths that must not show through the system's folders.
    pub fn private_places(&self) -> Vec<PathBuf> {
        let hiding = self.layers.iter().flat_map(|layer| &layer.blocks).filter(|block| block.hides);
        let hidden = hiding.filter_map(|block| match &block.cover {
            Cover::Tree { path, .. } => Some(path.clone()),
            Cover::Pattern(pattern, _) => self.system_folder_hidden_by(pattern),
            _ => None,
        });
        let workspaces = self.config.agents.iter().map(|agent| (self.disk.trail)(&agent.workspace).real);
        hidden.chain(workspaces).collect()
    }

    /// A pattern of `grants.hide` that names something in `/proc` or `/dev`, where no rule binds a program.
    pub fn pattern_hiding_proc_or_dev(&self) -> Option<&FilePattern> {
        let hiding = self.blocks().filter(|(_, block)| block.hides);
        let mut patterns =
            hiding.filter_map(
                |(_, block)| if let Cover::Pattern(pattern, _) = &block.cover { Some(&**pattern) } else { None },
            );
        patterns.find(|pattern| {
            let Some(start) = pattern.fixed_start() else { return false };
            ["/proc", "/dev"].into_iter().any(|folder| start.starts_with(folder) || reaches(pattern, folder))
        })
    }

    /// In the system folders only a whole folder can be covered, so a wildcard hides all of the folder before it.
    fn system_folder_hidden_by(&self, pattern: &FilePattern) -> Option<PathBuf> {
        let start = pattern.fixed_start()?;
        // A pattern such as `/**/key` starts at the root, and so can reach a whole system folder.
        if start.parent().is_none() {
            return SYSTEM_FOLDERS.into_iter().find(|folder| reaches(pattern, folder)).map(PathBuf::from);
        }
        Some((self.disk.trail)(&start).real).filter(|real| is_in_system_folder(real))
    }
}

/// Whether `pattern` could hide `folder`, or something in it.
fn reaches(pattern: &FilePattern, folder: &str) -> bool {
    pattern.passes_through(folder) || pattern.covers(folder)
}
