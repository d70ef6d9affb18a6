//! Runs the guest that turns documents into text and fits pictures. It gets a file's bytes, and no files or network.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use creel_core::config::Limits;
use creel_core::{Content, ToolOutput};
use creel_sandbox::{Call, Digest, Failure, Guest, Sandbox};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{OnceCell, Semaphore};

use crate::lazy_sandbox::LazySandbox;
use crate::output::{BadOutput, parse_output};

/// How much of an attachment's text stands in its message, and how long the message may wait for it.
const ATTACHMENT_KB: u32 = 16;
const ATTACHMENT_TIME: Duration = Duration::from_secs(10);
const PICTURE_KB: u32 = 1024;

#[derive(Debug, thiserror::Error)]
pub enum ConversionError {
    #[error("the reader of documents cannot be loaded: {0}")]
    CannotLoad(String),
    #[error(transparent)]
    Failed(#[from] Failure),
    #[error("the reader of documents returned a malformed result: {0}")]
    Malformed(#[from] BadOutput),
    #[error("it takes over {} s", ATTACHMENT_TIME.as_secs())]
    TooSlow,
}

pub struct Documents {
    sandbox: Arc<LazySandbox>,
    guest: OnceCell<Guest>,
    /// Bounds the memory of conversions that belong to no call, however many sessions want one.
    unattended: Semaphore,
    /// What pictures became, by the digest of each. Every turn sends a conversation's pictures again.
    pub(crate) fitted: Mutex<HashMap<String, Vec<Content>>>,
}

impl Documents {
    pub(crate) fn new(sandbox: Arc<LazySandbox>) -> Self {
        Self { sandbox, guest: OnceCell::new(), unattended: Semaphore::new(2), fitted: Mutex::default() }
    }

    /// The start of a document that came with a message, with a note on how `read` goes on from there.
    pub async fn start_of(&self, bytes: &[u8]) -> Result<ToolOutput, ConversionError> {
        // Compiling the guest is no part of the time.
        self.guest().await?;
        let converting = self.convert_unattended(Bytes::copy_from_slice(bytes), ATTACHMENT_KB);
        tokio::time::timeout(ATTACHMENT_TIME, converting).await.map_err(|_| ConversionError::TooSlow)?
    }

    pub(crate) async fn fitted_picture(&self, bytes: Vec<u8>) -> Result<ToolOutput, ConversionError> {
        self.convert_unattended(bytes.into(), PICTURE_KB).await
    }

    /// It has the default limits, apart from that of its output.
    async fn convert_unattended(&self, bytes: Bytes, output_kb: u32) -> Result<ToolOutput, ConversionError> {
        let _slot = self.unattended.acquire().await;
        let limits: Limits = serde_json::from_value(json!({ "outputKb": output_kb })).map_err(BadOutput::from)?;
        self.convert(bytes, &Value::Null, limits, Duration::ZERO).await
    }

    /// `wanted` holds the `page` and `span` that the guest takes. `time_used` counts towards the time limit.
    ///
    /// The future is boxed, since the sandbox's own nests too deep for the compiler to follow from a turn.
    pub(crate) fn convert(
        &self,
        bytes: Bytes,
        wanted: &Value,
        limits: Limits,
        time_used: Duration,
    ) -> BoxFuture<'_, Result<ToolOutput, ConversionError>> {
        let context = json!({ "outputBytes": limits.output_bytes() }).to_string();
        let call = Call { time_used, ..Call::powerless(limits, context.into()) };
        let arguments = json!({ "size": bytes.len(), "page": wanted["page"], "span": wanted["span"] }).to_string();
        Box::pin(async move {
            let (sandbox, guest) = self.guest().await?;
            Ok(parse_output(&sandbox.call_on_bytes(guest, call, "convert", &arguments, bytes).await?)?)
        })
    }

    async fn guest(&self) -> Result<(&Sandbox, &Guest), ConversionError> {
        let cannot_load = |cause: &dyn std::fmt::Display| ConversionError::CannotLoad(cause.to_string());
        let load = || async {
            let (digest, wasm) = creel_builtins::DOCUMENTS;
            let digest = Digest::try_from(digest.to_string()).map_err(|error| cannot_load(&error))?;
            let sandbox = self.sandbox.clone();
            let loaded = tokio::task::spawn_blocking(move || sandbox.load(&digest, wasm)).await;
            loaded.map_err(|error| cannot_load(&error))?.map_err(|error| cannot_load(&error))
        };
        let guest = self.guest.get_or_try_init(load).await?;
        Ok((self.sandbox.get().map_err(|error| cannot_load(&error))?, guest))
    }
}
