//! The guests in `plugins/`, built for `wasm32-wasip2` and embedded.
//!
//! This crate is internal. It depends on no other, so the guests build while the rest of the host does.

/// A guest that is embedded in the binary.
pub struct BuiltIn {
    /// `sha256:` and the hash of `wasm`, in hex.
    pub digest: &'static str,
    /// The component.
    pub wasm: &'static [u8],
    /// What the guest's `describe` returns, as JSON. It is kept beside the guest's source, so that listing its tools
    /// compiles nothing.
    pub manifest: &'static str,
}

/// Every built-in plugin.
pub static ALL: &[BuiltIn] = &include!(concat!(env!("OUT_DIR"), "/built_in.rs"));

/// The digest and code of the guest that reads documents and pictures. It is no plugin: only the host calls it.
pub static DOCUMENTS: (&str, &[u8]) = include!(concat!(env!("OUT_DIR"), "/documents.rs"));
