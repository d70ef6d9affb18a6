//! What a turn is doing that the store does not hold yet.

use creel_core::{Mask, Millis};

#[doc(hidden)]
#[derive(Debug, Clone, Default)]
pub struct Progress {
    /// What the brain has streamed of its current reply. Secrets are not masked.
    pub(crate) text: String,
    /// The model that the turn waits for, and when it was asked.
    pub asked: Option<(String, Millis)>,
    /// Why the last request to a model failed, while another is to follow or is under way.
    pub setback: Option<String>,
}

impl Progress {
    /// The text so far, without secrets and without an end that may be the start of one.
    pub fn shown_text(&self, mask: &Mask) -> String {
        mask.stream(&mut String::new(), &self.text)
    }
}
