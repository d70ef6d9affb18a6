//! How a command's end, or a signal, ends the threads that work for it.

use std::process::ExitCode;
use std::time::Duration;

use futures::future::LocalBoxFuture;

use crate::outcome::Result;

/// How long the calls that are cut off get to write their audit records.
const TIME_TO_RECORD: Duration = Duration::from_millis(500);

pub enum Ending {
    Finished(ExitCode),
    /// With the command that was cut off, if that is still to be dropped. Dropping it ends its programs.
    Signalled(ExitCode, Option<LocalBoxFuture<'static, Result>>),
}

/// A call that is cut off writes its audit record as its task is dropped, so that is waited for.
pub fn shut_down(threads: tokio::runtime::Runtime, ending: Result<Ending>) -> Result {
    if let Ok(Ending::Finished(code)) = ending {
        // A compilation that nobody waits for any more must not delay the exit.
        threads.shutdown_background();
        return Ok(code);
    }
    let handle = threads.handle().clone();
    // Stop the turns before their programs. A turn that saw its program end would take its next step.
    threads.shutdown_timeout(TIME_TO_RECORD);
    let _context = handle.enter();
    ending.map(|ending| match ending {
        Ending::Finished(code) => code,
        Ending::Signalled(code, command) => {
            drop(command);
            code
        }
    })
}
