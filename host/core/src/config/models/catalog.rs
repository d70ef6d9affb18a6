//! Current models: window, longest reply, price and levels of thinking. An entry in the config overrides any of it.

use serde::Deserialize;

use self::Effort::{High, Low, Max, Medium, Minimal, Off, Xhigh};
use crate::Price;

/// When the figures below were current.
pub const CATALOG_DATE: &str = "2026-12-29";

/// A level of thinking, as providers name it. Lower levels come first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    #[serde(alias = "none")]
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

#[derive(Debug)]
pub struct KnownModel {
    pub id: &'static str,
    /// The most tokens that a request may hold.
    pub window: u32,
    pub max_output: u32,
    pub price: Price,
    pub surcharge: Option<Surcharge>,
    pub sees_pictures: bool,
    /// Empty if its thinking cannot be set.
    pub efforts: &'static [Effort],
}

/// Once the input is longer than `above` tokens, the whole request's prices are multiplied.
#[derive(Debug, Clone, Copy)]
pub struct Surcharge {
    pub above: u64,
    pub input: f64,
    pub output: f64,
}

impl KnownModel {
    /// Whether `id` is this model, or a dated snapshot of it such as `claude-haiku-4-5-20251001`.
    pub fn is(&self, id: &str) -> bool {
        let is_date = |rest: &str| rest.starts_with("-20") && rest.bytes().all(|b| b.is_ascii_digit() || b == b'-');
        id.strip_prefix(self.id).is_some_and(|rest| rest.is_empty() || is_date(rest))
    }

    const fn cache_write(mut self, price: f64) -> Self {
        self.price.cache_write = Some(price);
        self
    }

    const fn dearer(mut self, surcharge: Surcharge) -> Self {
        self.surcharge = Some(surcharge);
        self
    }

    const fn text_only(mut self) -> Self {
        self.sees_pictures = false;
        self
    }
}

/// The prices are those of input, output and cached input.
const fn model(
    id: &'static str,
    window: u32,
    max_output: u32,
    prices: [f64; 3],
    efforts: &'static [Effort],
) -> KnownModel {
    let [input, output, cached] = prices;
    let price = Price { input, output, cache_read: Some(cached), cache_write: None };
    KnownModel { id, window, max_output, price, surcharge: None, sees_pictures: true, efforts }
}

pub(super) const ANY: &[Effort] = &[Off, Minimal, Low, Medium, High, Xhigh];
pub(super) const OFF_TO_HIGH: &[Effort] = &[Off, Low, Medium, High];
pub(super) const LOW_TO_HIGH: &[Effort] = &[Low, Medium, High];
pub(super) const LOW_HIGH_MAX: &[Effort] = &[Low, High, Max];
pub(super) const OFF_HIGH_MAX: &[Effort] = &[Off, High, Max];
const OFF_TO_XHIGH: &[Effort] = &[Off, Low, Medium, High, Xhigh];
const LOW_TO_XHIGH: &[Effort] = &[Low, Medium, High, Xhigh];
const OFF_TO_MAX: &[Effort] = &[Off, Low, Medium, High, Max];

const OPENAI_LONG: Surcharge = Surcharge { above: 272_000, input: 2.0, output: 1.5 };
const HAIKU_LONG: Surcharge = Surcharge { above: 100_000, input: 5.0, output: 5.0 };
const GROK_LONG: Surcharge = Surcharge { above: 200_000, input: 2.0, output: 2.0 };

pub(super) const ANTHROPIC: &[KnownModel] = &[
    model("claude-sonnet-5-6", 1_000_000, 128_000, [2.0, 10.0, 0.1], LOW_TO_XHIGH).cache_write(2.5),
    model("claude-opus-5-6", 1_000_000, 128_000, [4.0, 20.0, 0.2], LOW_TO_XHIGH).cache_write(5.0),
    model("claude-fable-5-2", 1_000_000, 128_000, [8.0, 40.0, 0.2], LOW_TO_XHIGH).cache_write(10.0),
    model("claude-haiku-5-5", 1_000_000, 128_000, [0.1, 0.5, 0.01], OFF_TO_XHIGH).cache_write(0.125).dearer(HAIKU_LONG),
    model("claude-sonnet-5-5", 1_000_000, 128_000, [2.0, 10.0, 0.1], LOW_TO_XHIGH).cache_write(2.5),
    model("claude-opus-5-5", 1_000_000, 128_000, [4.0, 20.0, 0.2], LOW_TO_XHIGH).cache_write(5.0),
    model("claude-fable-5-1", 1_000_000, 128_000, [10.0, 50.0, 0.25], LOW_TO_XHIGH).cache_write(12.5),
    model("claude-sonnet-5", 1_000_000, 128_000, [2.0, 10.0, 0.2], OFF_TO_XHIGH).cache_write(2.5),
    model("claude-opus-5", 1_000_000, 128_000, [5.0, 25.0, 0.5], OFF_TO_XHIGH).cache_write(6.25),
    model("claude-opus-4-8", 1_000_000, 128_000, [5.0, 25.0, 0.5], OFF_TO_XHIGH).cache_write(6.25),
    model("claude-opus-4-7", 1_000_000, 128_000, [5.0, 25.0, 0.5], OFF_TO_XHIGH).cache_write(6.25),
    model("claude-opus-4-6", 1_000_000, 128_000, [5.0, 25.0, 0.5], OFF_TO_MAX).cache_write(6.25),
    model("claude-sonnet-4-6", 1_000_000, 128_000, [3.0, 15.0, 0.3], OFF_TO_MAX).cache_write(3.75),
    model("claude-haiku-4-5", 200_000, 64_000, [1.0, 5.0, 0.1], ANY).cache_write(1.25),
];

pub(super) const OPENAI: &[KnownModel] = &[
    model("gpt-6.2-sol", 922_000, 128_000, [2.0, 10.0, 0.1], LOW_TO_XHIGH).cache_write(2.5).dearer(OPENAI_LONG),
    model("gpt-6.3-astra", 922_000, 128_000, [8.0, 40.0, 0.4], LOW_TO_XHIGH).cache_write(10.0).dearer(OPENAI_LONG),
    model("gpt-6.2-astra", 922_000, 128_000, [8.0, 40.0, 0.4], LOW_TO_XHIGH).cache_write(10.0).dearer(OPENAI_LONG),
    model("gpt-6.1-sol", 922_000, 128_000, [2.0, 10.0, 0.1], LOW_TO_XHIGH).cache_write(2.5).dearer(OPENAI_LONG),
    model("gpt-6.1-terra", 922_000, 128_000, [1.0, 5.0, 0.05], OFF_TO_XHIGH).cache_write(1.25).dearer(OPENAI_LONG),
    model("gpt-6-astra", 922_000, 128_000, [10.0, 50.0, 1.0], LOW_TO_XHIGH).cache_write(12.5).dearer(OPENAI_LONG),
    model("gpt-6-sol", 922_000, 128_000, [2.0, 10.0, 0.2], OFF_TO_XHIGH).cache_write(2.5).dearer(OPENAI_LONG),
    model("gpt-6-luna", 922_000, 128_000, [0.1, 0.5, 0.01], OFF_TO_XHIGH).cache_write(0.125).dearer(OPENAI_LONG),
    model("gpt-5.6-sol", 922_000, 128_000, [4.0, 20.0, 0.4], OFF_TO_XHIGH).cache_write(5.0).dearer(OPENAI_LONG),
    model("gpt-5.6-terra", 922_000, 128_000, [2.0, 12.0, 0.2], OFF_TO_XHIGH).cache_write(2.5).dearer(OPENAI_LONG),
    model("gpt-5.6-luna", 922_000, 128_000, [0.2, 1.2, 0.02], OFF_TO_XHIGH).cache_write(0.25).dearer(OPENAI_LONG),
    model("gpt-5.5", 922_000, 128_000, [5.0, 30.0, 0.5], OFF_TO_XHIGH).dearer(OPENAI_LONG),
    model("gpt-5.4", 922_000, 128_000, [2.5, 15.0, 0.25], OFF_TO_XHIGH).dearer(OPENAI_LONG),
    model("gpt-5.4-mini", 272_000, 128_000, [0.75, 4.5, 0.075], OFF_TO_XHIGH),
];

pub(super) const OPENROUTER: &[KnownModel] = &[
    model("anthropic/claude-sonnet-5.6", 1_000_000, 128_000, [2.0, 10.0, 0.1], LOW_TO_XHIGH).cache_write(2.5),
    model("openai/gpt-6.2-sol", 922_000, 128_000, [2.0, 10.0, 0.1], LOW_TO_XHIGH).cache_write(2.5).dearer(OPENAI_LONG),
];

pub(super) const GOOGLE: &[KnownModel] = &[
    model("gemini-4-hydrogen", 1_048_576, 65_536, [1.5, 7.5, 0.075], LOW_TO_XHIGH),
    model("gemini-4-neon", 1_048_576, 65_536, [3.0, 15.0, 0.15], LOW_TO_XHIGH),
    model("gemini-4-carbon", 1_048_576, 32_768, [4.0, 20.0, 0.2], LOW_TO_HIGH),
    model("gemini-3.5-flash-lite", 1_048_576, 65_536, [0.3, 2.5, 0.03], &[Minimal, Low, Medium, High]),
];

pub(super) const DEEPSEEK: &[KnownModel] = &[
    model("deepseek-flash", 1_000_000, 384_000, [0.3, 1.2, 0.006], &[Off, Low, High, Max]),
    model("deepseek-v4-pro", 1_000_000, 384_000, [1.32, 3.96, 0.044], OFF_HIGH_MAX).text_only(),
];

pub(super) const MISTRAL: &[KnownModel] = &[
    model("mistral-large-4", 1_048_576, 262_144, [0.7, 2.1, 0.07], LOW_TO_HIGH),
    model("mistral-5-flash", 1_048_576, 256_000, [0.21, 0.6, 0.025], LOW_HIGH_MAX),
    model("mistral-small-latest", 262_144, 256_000, [0.15, 0.6, 0.015], &[Off, High]),
];

pub(super) const GROQ: &[KnownModel] = &[
    model("openai/gpt-oss-120b", 131_072, 65_536, [0.33, 0.71, 0.17], LOW_TO_HIGH).text_only(),
    model("openai/gpt-oss-20b", 131_072, 65_536, [0.17, 0.36, 0.09], LOW_TO_HIGH).text_only(),
    model("qwen/qwen3.8-27b", 131_072, 16_384, [0.8, 4.0, 0.8], OFF_TO_HIGH),
];

pub(super) const XAI: &[KnownModel] = &[
    model("grok-4.7", 500_000, 500_000, [2.0, 6.0, 0.5], LOW_TO_XHIGH).dearer(GROK_LONG),
    model("grok-4.3", 1_000_000, 30_000, [1.25, 2.5, 0.2], OFF_TO_XHIGH).dearer(GROK_LONG),
];

pub(super) const MOONSHOT: &[KnownModel] = &[
    model("kimi-k3.1-pro", 1_048_576, 1_048_576, [2.0, 10.0, 0.2], LOW_HIGH_MAX),
    model("kimi-k3", 1_048_576, 1_048_576, [3.0, 15.0, 0.3], LOW_HIGH_MAX),
    model("kimi-k2.7-code", 262_144, 262_144, [0.95, 4.0, 0.19], &[]),
];

pub(super) const ZAI: &[KnownModel] = &[
    model("glm-5.4", 1_000_000, 128_000, [1.4, 4.4, 0.26], LOW_HIGH_MAX),
    model("glm-5.3-flash", 1_000_000, 128_000, [0.15, 0.5, 0.03], LOW_HIGH_MAX),
];

pub(super) const MINIMAX: &[KnownModel] = &[
    model("MiniMax-M4", 1_000_000, 262_144, [0.8, 3.1, 0.05], LOW_TO_XHIGH),
    model("MiniMax-M3.1-Flash", 1_000_000, 524_288, [0.15, 0.6, 0.015], LOW_TO_XHIGH),
];
