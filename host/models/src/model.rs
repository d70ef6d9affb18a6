//! What is known of a model: from the config first, then from the catalog, then from its server.

use creel_core::config::models::{Dialect, Effort, Input, KnownModel, Preset, Surcharge, provider_of};
use creel_core::config::{Config, ModelEntry, Provider};
use creel_core::{Price, Reply, Thinking};

/// The window that is assumed when none is known. If the real one is smaller, the server refuses a long request.
const ASSUMED_WINDOW: u32 = 200_000;
/// The longest reply that is asked for by default. It is enough for long thinking and a large file.
const LONGEST_REPLY: u32 = 64_000;
/// The reply limit for a known service's model that the catalog lacks. All current models can write this much.
const KNOWN_SERVICE_REPLY: u32 = 32_000;
/// The reply limit for a model of an unknown server.
pub(crate) const MODEST_REPLY: u32 = 8192;

#[derive(Debug, Clone)]
pub struct Model<'a> {
    /// `provider/id`.
    pub name: &'a str,
    pub(crate) provider: &'a Provider,
    pub(crate) entry: ModelEntry,
    pub(crate) dialect: Dialect,
    pub(crate) window: Option<u32>,
    known: Option<&'static KnownModel>,
}

impl<'a> Model<'a> {
    /// Looks up `provider/id`. The error lists the known models.
    pub fn find(config: &'a Config, name: &'a str) -> Result<Self, String> {
        let (provider, entry) = Provider::find(&config.providers, name)?;
        let known = catalog_entry(provider, &entry.id);
        let window = entry.context_window.or(known.map(|known| known.window));
        Ok(Self { name, provider, entry, dialect: provider.dialect, window, known })
    }

    pub fn provider(&self) -> &'a Provider {
        self.provider
    }

    pub fn provider_name(&self) -> &'a str {
        provider_of(self.name)
    }

    /// The model's window in tokens, if it is known.
    pub fn window(&self) -> Option<u32> {
        self.window
    }

    /// Whether its server cuts a prompt that is too long, instead of refusing it.
    pub fn cuts_prompts(&self) -> bool {
        self.dialect.is_ollama
    }

    /// How many tokens a request may hold, and still leave room for the reply.
    pub fn input_limit(&self) -> u32 {
        let window = self.window.unwrap_or(ASSUMED_WINDOW);
        window - self.reply_limit().min(window / 2)
    }

    /// How many tokens a reply may take.
    pub fn reply_limit(&self) -> u32 {
        let usual = match self.known {
            Some(known) => known.max_output.min(LONGEST_REPLY),
            None if self.provider.preset.is_some() || self.entry.id.contains("claude") => KNOWN_SERVICE_REPLY,
            None => MODEST_REPLY,
        };
        let window = self.window.unwrap_or(ASSUMED_WINDOW);
        self.entry.max_tokens.unwrap_or(usual.min(window / 4))
    }

    /// The catalog's entry, if its prices apply: the provider is the service itself, and the config sets no cost.
    fn priced_entry(&self) -> Option<&'static KnownModel> {
        self.known.filter(|_| self.provider.preset.is_some() && self.entry.cost.is_none())
    }

    pub fn price(&self) -> Option<Price> {
        self.entry.cost.or(self.priced_entry().map(|known| known.price))
    }

    pub(crate) fn surcharge(&self) -> Option<Surcharge> {
        self.priced_entry()?.surcharge
    }

    pub fn sees_pictures(&self) -> bool {
        match &self.entry.input {
            Some(input) => input.contains(&Input::Image),
            None => self.known.is_none_or(|known| known.sees_pictures),
        }
    }

    /// The levels of thinking that the config or the catalog gives for it.
    pub(crate) fn efforts(&self) -> Option<&[Effort]> {
        self.entry.efforts.as_deref().or(self.known.map(|known| known.efforts))
    }

    /// The lowest level that it takes and that is at least `thinking`, or else its highest.
    pub(crate) fn effort(&self, thinking: Option<Thinking>) -> Option<Effort> {
        effort_at_least(self.efforts().unwrap_or(self.dialect.efforts), thinking?)
    }

    /// Whether `reply`'s opaque parts may go back: only the provider that wrote them can read them.
    pub(crate) fn wrote(&self, reply: &Reply) -> bool {
        reply.provider() == self.provider_name()
    }
}

fn catalog_entry(provider: &Provider, id: &str) -> Option<&'static KnownModel> {
    let find_in = |preset: &Preset| preset.models.iter().find(|known| known.is(id));
    match provider.preset {
        Some(preset) => find_in(preset),
        // Claude and GPT are the same models behind anybody's proxy. An open model's window is up to its server.
        None => ["anthropic", "openai"].into_iter().filter_map(Preset::named).find_map(find_in),
    }
}

pub(crate) fn effort_at_least(efforts: &[Effort], thinking: Thinking) -> Option<Effort> {
    let wanted = match thinking {
        Thinking::Off => Effort::Off,
        Thinking::Minimal => Effort::Minimal,
        Thinking::Low => Effort::Low,
        Thinking::On | Thinking::Stream | Thinking::Medium => Effort::Medium,
        Thinking::High => Effort::High,
        Thinking::Xhigh => Effort::Xhigh,
    };
    let lowest_sufficient = efforts.iter().filter(|effort| **effort >= wanted).min();
    lowest_sufficient.or(efforts.iter().max()).copied()
}
