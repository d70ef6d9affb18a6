//! The log, on stderr.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::json_log::JsonLog;
use crate::output::note;
use crate::progress::CompileProgress;

/// Is given each message whole, and prints it above whatever is being drawn.
struct Notes;

impl std::io::Write for Notes {
    fn write(&mut self, message: &[u8]) -> std::io::Result<usize> {
        note(String::from_utf8_lossy(message));
        Ok(message.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(verbose: bool, chosen: Format) {
    // Only creel's own messages: a library's could hold a URL with a secret in it.
    let filter = Targets::new().with_target("creel", if verbose { Level::DEBUG } else { Level::WARN });
    let format = tracing_subscriber::fmt::layer().without_time().with_target(false).with_writer(|| Notes);
    let format = if chosen == Format::Json { JsonLog::switch_on().boxed() } else { format.boxed() };
    tracing_subscriber::registry().with(format).with(CompileProgress).with(filter).init();
}
