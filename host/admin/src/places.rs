//! Where creel's files are.

use std::path::PathBuf;

use creel_runtime::{Error, Options};

/// Where the home and the config file would be, after links. Nothing is made.
pub fn real_places(options: &Options) -> Result<[PathBuf; 2], Error> {
    let (home, file) = options.places()?;
    Ok([home.root().into(), creel_sandbox::fs::trail(&file).real])
}
