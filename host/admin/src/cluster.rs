//! The nodes of a cluster, and moving the store into or out of one.

use creel_runtime::Error;
use creel_store::{Destination, Node};

use crate::Process;

impl Process<'_> {
    /// The processes that drive sessions in a cluster, oldest first.
    pub async fn nodes(&self) -> Result<Vec<Node>, Error> {
        Ok(self.store.nodes().await?)
    }

    /// Copies the store into an empty one: `postgres://…`, or `sqlite:FILE`. Returns how many rows it has.
    pub async fn copy_store(&self, url: &str) -> Result<u64, Error> {
        let destination = match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => Destination::Postgres(url.into()),
            Some(("sqlite", file)) if !file.is_empty() => Destination::File(file.into()),
            _ => {
                return Err(Error::Usage("name the new store as postgres://USER@HOST/DATABASE, or sqlite:FILE".into()));
            }
        };
        let rows = self.store.copy_to(destination).await?;
        // If it stays, the next command says so.
        let _ = std::fs::remove_file(self.toolbox.setup().config.home.restored_mark());
        Ok(rows)
    }

    /// Frees whatever this process holds in a cluster, before it exits. It blocks.
    pub fn leave(&self) {
        if let Err(error) = self.store.leave() {
            tracing::warn!("this node's sessions are free once its lease has run out, because {error}");
        }
    }
}
