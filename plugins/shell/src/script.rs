//! What the commands of one script share, apart from its files.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use creel_sdk::Context;

use crate::endless::Endless;
use crate::foresee;
use crate::halt::Halt;
use crate::programs::Programs;
use crate::request::Request;

pub struct ScriptState {
    pub halt: Arc<Halt>,
    pub endless: Arc<Endless>,
    /// `None` if no program is granted, and the host has no command to offer.
    pub programs: Option<Programs>,
    /// Whether the next file to be read is a script that is about to run.
    expects_script: AtomicBool,
}

impl ScriptState {
    pub fn new(request: &Request, context: &Context) -> Self {
        let (halt, endless) = (Arc::<Halt>::default(), Arc::<Endless>::default());
        let has_programs = !context.programs.is_empty() || !context.commands.is_empty();
        let programs = has_programs.then(|| Programs::new(halt.clone(), endless.clone(), request, context));
        Self { halt, endless, programs, expects_script: AtomicBool::new(false) }
    }

    /// Halts if the command would meet a limit, or act on input that was cut.
    pub fn before_command(&self, name: &str, args: &[String]) -> bashkit::Result<()> {
        foresee::check_command(name, args).map_err(|limit| self.halt.because(limit))?;
        self.expects_script.store(matches!(name, "bash" | "sh" | "source" | "."), Relaxed);
        self.endless.before_command(name, args, &self.halt)
    }

    /// Halts if the file that was read is a script that would meet a limit.
    pub fn after_read(&self, path: &Path, content: &[u8]) -> bashkit::Result<()> {
        if self.expects_script.swap(false, Relaxed) {
            let script = String::from_utf8_lossy(content);
            foresee::check_script(&script).map_err(|limit| self.halt.because(limit))?;
            if let Some(programs) = &self.programs {
                programs.prepare_for(&script);
                if let Some(folder) = path.parent().filter(|_| path.ends_with("bin/activate")) {
                    programs.activate(folder);
                }
            }
        }
        Ok(())
    }
}
