//! What an import did, and what it could not do.

use std::path::{Path, PathBuf};

use creel_runtime::Error;
use serde::Serialize;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub config: PathBuf,
    pub files: usize,
    pub sessions: usize,
    pub left_out: Vec<Remark>,
    /// What was added or changed, so that agents work as before and may do no more.
    pub changed: Vec<Remark>,
}

#[derive(Serialize)]
pub struct Remark {
    pub what: String,
    pub why: String,
}

impl Report {
    pub(super) fn leave_out(&mut self, what: impl ToString, why: impl ToString) {
        self.left_out.push(Remark { what: what.to_string(), why: why.to_string() });
    }

    pub(super) fn change(&mut self, what: impl ToString, why: impl ToString) {
        self.changed.push(Remark { what: what.to_string(), why: why.to_string() });
    }
}

pub(super) fn cannot_use(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::Failed(format!("cannot use {}: {error}", path.display()))
}
