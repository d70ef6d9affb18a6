//! A file that a program has open.

use std::sync::Arc;

use creel_sandbox::fs::File;
use fuser::Errno;
use parking_lot::Mutex;

use super::nodes::NodeId;
use crate::account::Account;

pub(super) struct Handle {
    pub file: Arc<File>,
    pub node: NodeId,
    pub account: Arc<Account>,
    /// Set for a read-only handle once its node stands for a copy of `file`: that copy, or why it cannot be read.
    pub copy: Mutex<Option<Result<Arc<File>, Errno>>>,
    /// What is read in place of the content of `file`, if that is an index which would mislead git.
    pub corrected_index: Option<Vec<u8>>,
}

impl Handle {
    pub fn new(file: Arc<File>, node: NodeId, account: Arc<Account>) -> Self {
        Self { file, node, account, copy: Mutex::default(), corrected_index: None }
    }

    /// The file that it was opened on, or the copy that has taken that one's place.
    pub fn current_file(&self) -> Result<Arc<File>, Errno> {
        self.copy.lock().clone().unwrap_or_else(|| Ok(self.file.clone()))
    }
}
