//! Deleting a session, and then every copy of its text that creel has made.
//!
//! The second step may fail or be cut off when the session is gone. So a list of what is being deleted is saved first, and
//! each later delete finishes the lists that it finds.

use std::collections::HashMap;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use creel_core::{Millis, text};
use creel_runtime::Error;
use creel_runtime::internal::on_a_thread;
use creel_store::{Session, SessionFilter, StoreFile};
use creel_tools::DeletedSession;
use serde::{Deserialize, Serialize};

use crate::Sessions;

/// An item of a list. The first is the session that was named, and the rest are its descendants.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    id: String,
    key: String,
    created_at: Millis,
    active_at: Millis,
}

impl Sessions<'_> {
    /// Returns how many sessions were removed.
    pub async fn delete(&self, key: &str) -> Result<usize, Error> {
        let session = match self.find(key).await {
            Err(unknown @ Error::Unknown(_)) => {
                let finished = self.finish_deleting().await?;
                let named = finished.iter().find(|list| list[0].id == key || list[0].key == key);
                return named.map(Vec::len).ok_or(unknown);
            }
            found => found?,
        };
        let list = self.lists_folder().join(&session.uuid).with_added_extension("json");
        save_list(&list, &self.store.subtree(session.id).await?)?;
        let removed = self.store.delete(session.id).await?;
        let finish = async {
            // It may have spawned another meanwhile.
            save_list(&list, &removed)?;
            self.finish_deleting().await
        };
        finish.await.map_err(|error| {
            let (key, id) = (&session.key, text::shell_word(&session.uuid));
            let advice = format!("To finish, run: creel sessions delete {id}");
            Error::Failed(format!("{key} is deleted, but its text may still be on the disk: {error}. {advice}"))
        })?;
        Ok(removed.len())
    }

    /// Returns the lists that it has finished. None is empty.
    async fn finish_deleting(&self) -> Result<Vec<Vec<Listed>>, Error> {
        let (mut files, mut lists) = (Vec::new(), Vec::new());
        for (file, list) in read_lists(&self.lists_folder())? {
            if self.store.find_session(&list[0].id).await?.is_some() {
                continue;
            }
            self.scratch.clear_deleted(&list.iter().map(|session| session.id.clone()).collect::<Vec<_>>());
            let (audit, deleted) = (self.audit.clone(), self.for_audit(&list).await?);
            on_a_thread(move || audit.erase(&deleted)).await??;
            files.push(file);
            lists.push(list);
        }
        if !lists.is_empty() {
            self.scratch.finish().await;
            let home = self.setup.config.home.clone();
            if !self.store.is_clustered() {
                on_a_thread(move || StoreFile(&home).scrub()).await??;
            } else if home.store().exists() {
                tracing::warn!("{} is not in use, but may hold the text too; remove it", home.store().display());
            }
        }
        for file in files {
            // Another process may have finished it too.
            let _ = std::fs::remove_file(file);
        }
        Ok(lists)
    }

    /// A session had its key until the next one with that key was made.
    async fn for_audit(&self, list: &[Listed]) -> Result<Vec<DeletedSession>, Error> {
        let mut created = HashMap::<String, Vec<Millis>>::new();
        for other in self.store.sessions(SessionFilter { archived_too: true, ..SessionFilter::default() }).await? {
            created.entry(other.key.to_string()).or_default().push(other.created_at);
        }
        let deleted = |Listed { id, key, created_at, active_at }: &Listed| {
            let successors = created.get(key).into_iter().flatten().filter(|time| *time >= active_at);
            let span = *created_at..successors.min().copied().unwrap_or(Millis::MAX);
            DeletedSession { id: id.clone(), key: key.clone(), span }
        };
        Ok(list.iter().map(deleted).collect())
    }

    fn lists_folder(&self) -> PathBuf {
        self.setup.config.home.owners().join("deleting")
    }
}

fn save_list(file: &Path, sessions: &[Session]) -> Result<(), Error> {
    let listed = |Session { uuid, key, created_at, active_at, .. }: &Session| Listed {
        id: uuid.clone(),
        key: key.to_string(),
        created_at: *created_at,
        active_at: *active_at,
    };
    let save = || {
        let folder = file.parent().unwrap_or(file);
        std::fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec(&sessions.iter().map(listed).collect::<Vec<_>>())?)?;
        draft.persist(file)?;
        std::io::Result::Ok(())
    };
    save().map_err(|error| unusable(file, error))
}

fn read_lists(folder: &Path) -> Result<Vec<(PathBuf, Vec<Listed>)>, Error> {
    let mut lists = Vec::new();
    let entries = match folder.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(lists),
        entries => entries.map_err(|error| unusable(folder, error))?,
    };
    for file in entries.flatten().map(|entry| entry.path()).filter(|file| file.extension() == Some("json".as_ref())) {
        match std::fs::read(&file).and_then(|json| Ok(serde_json::from_slice::<Vec<Listed>>(&json)?)) {
            Ok(list) if !list.is_empty() => lists.push((file, list)),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(unusable(&file, error)),
            _ => {}
        }
    }
    Ok(lists)
}

fn unusable(path: &Path, error: std::io::Error) -> Error {
    Error::Failed(format!("cannot use {}: {error}", path.display()))
}
