//! How a command ends.

use std::process::ExitCode;

use creel_runtime::Error;

pub type Result<T = ExitCode> = std::result::Result<T, Error>;

pub fn exit(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// 2 for bad usage or config, and 1 for work that failed.
pub fn exit_for(error: &Error) -> ExitCode {
    match error {
        Error::Config(_) | Error::Usage(_) | Error::Unknown(_) => ExitCode::from(2),
        _ => ExitCode::FAILURE,
    }
}
