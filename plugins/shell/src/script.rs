//! What the commands of one script share, apart from its files.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::endless::Endless;
use crate::foresee;
use crate::halt::Halt;
use crate::programs::Programs;

#[derive(Default)]
pub struct ScriptState {
    pub halt: Halt,
    pub endless: Endless,
    /// `None` if no program is granted.
    pub programs: Option<Programs>,
    /// Whether the next file to be read is a script that is about to run.
    expects_script: AtomicBool,
}

impl ScriptState {
    pub fn new(programs: Option<Programs>) -> Self {
        Self { programs, ..Self::default() }
    }

    /// Halts if the command would meet a limit, or act on input that was cut.
    pub fn before_command(&self, name: &str, args: &[String]) -> bashkit::Result<()> {
        foresee::check_command(name, args).map_err(|limit| self.halt.because(limit))?;
        self.expects_script.store(matches!(name, "bash" | "sh" | "source" | "."), Relaxed);
        self.endless.before_command(name, args, &self.halt)
    }

    /// Halts if the file that was read is a script that would meet a limit.
    pub fn after_read(&self, content: &[u8]) -> bashkit::Result<()> {
        if self.expects_script.swap(false, Relaxed) {
            let script = String::from_utf8_lossy(content);
            foresee::check_script(&script).map_err(|limit| self.halt.because(limit))?;
            if let Some(programs) = &self.programs {
                programs.prepare_for(&script);
            }
        }
        Ok(())
    }
}
