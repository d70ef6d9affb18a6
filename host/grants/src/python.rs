//! What creel's own Python may touch, as a tool and as a command of the shell.

use creel_core::path::PYTHON_LIBRARY;
use creel_core::rules::ToolName;

use crate::protected::Block;
use crate::{Authority, MountKind, Permit, Refusal};

/// The name of the plugin, and of its tool.
pub const PYTHON: &str = "python";

impl Authority {
    /// The permit of `python3` in a shell that has the permit `shell`. Whatever limits either of the two binds it.
    pub fn permit_for_python_command(&self, shell: &Permit) -> Result<Permit, Refusal> {
        self.check_tool(ToolName::built_in(PYTHON))?;
        let mut permit = shell.clone();
        self.narrow_as(PYTHON, &mut permit);
        Ok(permit.with_python_library())
    }
}

impl Permit {
    /// Every agent imports from the one library, so none may change it.
    #[must_use]
    pub fn with_python_library(mut self) -> Self {
        let folder = self.config.home.python_library();
        let block =
            Block::tree(&(self.disk.trail)(&folder).real, false, "only `creel python add` changes Python's packages");
        self.add_own_mount(MountKind::Granted, PYTHON_LIBRARY, folder);
        self.add_host_block(block);
        self
    }
}
