//! Files that are put in a session's `/tmp` before the message that names them is stored.

use std::path::{Path, PathBuf};

use creel_core::path::GuestPath;
use creel_grants::Authority;
use creel_sandbox::fs::{self, Files};

/// Written files. Dropping it removes them again.
#[derive(Default)]
pub(crate) struct Attached {
    guest_folder: String,
    host_folder: Option<PathBuf>,
}

impl Attached {
    /// The folder lies directly under `/tmp` and has a new name, so that no link can be lying in wait.
    pub fn new(authority: &Authority, fresh_id: &str) -> Self {
        let guest_folder = format!("/tmp/attachments-{}", creel_core::text::head(fresh_id, 8));
        let host_folder = authority.mounts().locate(&GuestPath::new(&guest_folder)).map(|(_, host)| host);
        Self { guest_folder, host_folder }
    }

    pub fn add(&self, authority: &Authority, name: &str, content: &[u8]) -> fs::Result<GuestPath> {
        let path = GuestPath::new(&self.guest_folder).join(name);
        Files::for_host(authority.host_permit()).create(&path, content)?;
        Ok(path)
    }

    pub fn host_folder(&self) -> Option<&Path> {
        self.host_folder.as_deref()
    }

    /// Awaits the commit that names the files, and removes them unless `is_stored` says that it took place. If this future
    /// is dropped, the commit may still go ahead, so the files stay.
    pub async fn keep_if<T>(mut self, commit: impl Future<Output = T>, is_stored: fn(&T) -> bool) -> T {
        let folder = self.host_folder.take();
        let result = commit.await;
        if !is_stored(&result) {
            self.host_folder = folder;
        }
        result
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        if let Some(folder) = &self.host_folder {
            let _ = std::fs::remove_dir_all(folder);
        }
    }
}
