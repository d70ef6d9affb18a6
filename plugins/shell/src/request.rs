//! What a call of `exec` asks for.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

pub struct Request {
    pub script: String,
    pub folder: PathBuf,
    pub env: BTreeMap<String, String>,
    pub timeout_seconds: Option<u32>,
    pub in_background: bool,
}

impl Request {
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout_seconds.map(|seconds| Duration::from_secs(seconds.into()))
    }
}
