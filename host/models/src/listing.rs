//! The models that servers have listed, kept for a few minutes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_core::config::Provider;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

/// A local server may be restarted with another window.
const LISTING_LIFE: Duration = Duration::from_secs(300);

/// A model that a server says it has.
#[derive(Debug, Clone)]
pub struct Listed {
    pub id: String,
    pub(crate) window: Option<u32>,
    /// Servers name themselves here: `llamacpp`, or `library` for Ollama.
    pub(crate) owner: String,
}

impl Listed {
    /// The window that a server's `models` give for `id`.
    pub fn window_of(models: &[Self], id: &str) -> Option<u32> {
        match models {
            // llama.cpp answers to any name with its only model.
            [only] if only.owner == "llamacpp" => only.window,
            _ => models.iter().find(|listed| listed.id == id)?.window,
        }
    }
}

/// One server's list. It is empty until the server has answered.
pub(crate) struct Listing {
    asked_at: Instant,
    pub models: OnceCell<Vec<Listed>>,
}

/// Each server's listing, by its address. Sessions that start together share one request for it.
#[derive(Default)]
pub(crate) struct Listings(Mutex<HashMap<String, Arc<Listing>>>);

impl Listings {
    pub fn of(&self, provider: &Provider) -> Arc<Listing> {
        let mut listings = self.0.lock();
        listings.retain(|_, listing| listing.asked_at.elapsed() < LISTING_LIFE);
        let unanswered = || Arc::new(Listing { asked_at: Instant::now(), models: OnceCell::new() });
        listings.entry(provider.base_url.to_string()).or_insert_with(unanswered).clone()
    }
}
