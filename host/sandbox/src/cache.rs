//! Compiled components on disk, by digest.

use std::fs::File;
use std::hash::{Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};

use wasmtime::Engine;
use wasmtime::component::Component;

use crate::{Digest, bundle};

/// An entry is `<digest>-<engine>.cwasm`: native code, then its CRC-32.
pub(crate) struct Cache {
    pub folder: PathBuf,
}

impl Cache {
    pub fn get_or_compile(&self, engine: &Engine, digest: &Digest, wasm: &[u8]) -> wasmtime::Result<Component> {
        if let Some(component) = bundle::find(digest).and_then(|entry| load(engine, &entry)) {
            return Ok(component);
        }
        let mut settings = std::hash::DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let path = self.folder.join(format!("{}-{:016x}.cwasm", digest.hex(), settings.finish()));
        let load_saved = || load(engine, &std::fs::read(&path).ok()?);
        if let Some(component) = load_saved() {
            return Ok(component);
        }
        // The command line shows progress while this span lives. Its level gets it past a filter for warnings, and
        // it is not entered, so it adds nothing to a log.
        let _compiling = tracing::warn_span!("compile");
        // Two processes that need the same component compile it once. In a read-only home, each does.
        let _lock = self.lock(&path);
        if let Some(component) = load_saved() {
            return Ok(component);
        }
        tracing::info!("compiling {digest}");
        let component = Component::from_binary(engine, wasm)?;
        if let Err(error) = self.save(&path, &component.serialize()?) {
            tracing::warn!("cannot write the compile cache in {}: {error}", self.folder.display());
        }
        Ok(component)
    }

    fn lock(&self, entry: &Path) -> std::io::Result<File> {
        std::fs::create_dir_all(&self.folder)?;
        let file = File::create(entry.with_extension("lock"))?;
        file.lock()?;
        Ok(file)
    }

    fn save(&self, path: &Path, code: &[u8]) -> std::io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(code)?;
        draft.write_all(&crc32fast::hash(code).to_le_bytes())?;
        draft.persist(path)?;
        Ok(())
    }
}

/// `None` if the entry is damaged, or was compiled with other settings or for features that this processor lacks.
fn load(engine: &Engine, entry: &[u8]) -> Option<Component> {
    let (code, checksum) = entry.split_last_chunk()?;
    if crc32fast::hash(code) != u32::from_le_bytes(*checksum) {
        return None;
    }
    // SAFETY: only `save` makes entries. This one comes from the home, which no guest can see, or from the running
    // program's own file, and the checksum has ruled out damage.
    #[allow(unsafe_code)]
    unsafe { Component::deserialize(engine, code) }.ok()
}
