//! What is asked of a model, in no provider's words.

use std::time::Duration;

use creel_core::{Message, Thinking};

use crate::Offer;

#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// The part of the system prompt that an agent's sessions share, and that providers can cache across them.
    pub system: &'a str,
    /// The end of the system prompt, which is this session's own. It may be empty.
    pub system_end: &'a str,
    pub messages: &'a [&'a Message],
    pub tools: &'a [&'a Offer],
    pub thinking: Option<Thinking>,
    /// How long the provider may send nothing of the reply.
    pub idle_timeout: Duration,
}

impl Request<'_> {
    pub(crate) fn whole_system(&self) -> String {
        [self.system, self.system_end].concat()
    }
}
