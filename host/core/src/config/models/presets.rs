//! The providers that need no entry in the config. To add one, add a row here and its models to the catalog.

use url::Url;

use super::api::Api;
use super::catalog::{self, Effort, KnownModel};
use crate::config::env::{self, Credential};

#[derive(Debug)]
pub struct Preset {
    /// The name and the variables are those that OpenClaw uses.
    pub name: &'static str,
    pub api: Api,
    pub base_url: &'static str,
    /// The environment variables that may hold the key. The first that is set counts.
    pub key_variables: &'static [&'static str],
    /// Whether a session may pick its models only once the config or the request names the provider. A key that
    /// happens to be in the environment is no consent to send conversations there.
    pub opt_in: bool,
    pub dialect: Dialect,
    /// The service's current models. The one that `creel init` offers comes first.
    pub models: &'static [KnownModel],
}

/// Where a server departs from the wire format that it speaks.
#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    /// The field of a chat completion that limits the reply's length.
    pub reply_limit_field: &'static str,
    /// Whether it accepts `stream_options`.
    pub takes_stream_options: bool,
    pub thinking_field: ThinkingField,
    /// The levels of thinking that are safe for a model that the catalog lacks.
    pub efforts: &'static [Effort],
    /// Whether every earlier reply must carry `reasoning_content`, if only an empty one.
    pub requires_reasoning: bool,
    /// What stands in for the thought signature of a call that another model made.
    pub foreign_signature: Option<&'static str>,
    /// Whether a call's id must be exactly nine letters and digits.
    pub short_call_ids: bool,
    /// Whether only the assistant may speak after a tool's result.
    pub reply_after_results: bool,
    /// Models whose ids start with this are cached only if the request asks for it.
    pub cached_on_request: Option<&'static str>,
    /// Whether the key goes in `Authorization`, although the format is Anthropic's.
    pub bearer_key: bool,
    /// Whether it always says why a reply ended, so that a stream which does not say was cut.
    pub gives_stop_reason: bool,
    /// Whether it is Ollama, which cuts a prompt that is too long instead of refusing it.
    pub is_ollama: bool,
}

/// How a chat completion asks for thinking.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ThinkingField {
    /// `reasoning_effort`.
    Effort,
    /// `reasoning: {effort}`.
    Nested,
    /// `thinking: {type}` switches it, and `reasoning_effort` sets its level.
    Switched,
}

impl Dialect {
    /// The format as its makers document it.
    pub const PLAIN: Self = Self {
        reply_limit_field: "max_tokens",
        takes_stream_options: true,
        thinking_field: ThinkingField::Effort,
        efforts: catalog::LOW_TO_HIGH,
        requires_reasoning: false,
        foreign_signature: None,
        short_call_ids: false,
        reply_after_results: false,
        cached_on_request: None,
        bearer_key: false,
        gives_stop_reason: true,
        is_ollama: false,
    };

    /// The dialect of an unknown server, which is sent the config's level of thinking as it is.
    pub const UNKNOWN: Self = Self { efforts: catalog::ANY, gives_stop_reason: false, ..Self::PLAIN };
}

/// The defaults for a hosted service that speaks chat completions.
const OPT_IN: Preset = Preset {
    name: "",
    api: Api::Chat,
    base_url: "",
    key_variables: &[],
    opt_in: true,
    dialect: Dialect::PLAIN,
    models: &[],
};

pub static PRESETS: [Preset; 12] = [
    Preset {
        name: "anthropic",
        api: Api::Anthropic,
        base_url: "https://api.anthropic.com",
        key_variables: &["ANTHROPIC_API_KEY"],
        opt_in: false,
        dialect: Dialect::PLAIN,
        models: catalog::ANTHROPIC,
    },
    Preset {
        name: "openai",
        api: Api::Responses,
        base_url: "https://api.openai.com/v1",
        key_variables: &["OPENAI_API_KEY"],
        opt_in: false,
        dialect: Dialect { reply_limit_field: "max_completion_tokens", ..Dialect::PLAIN },
        models: catalog::OPENAI,
    },
    Preset {
        name: "ollama",
        api: Api::Chat,
        base_url: "http://127.0.0.1:11434/v1",
        key_variables: &[],
        opt_in: false,
        dialect: Dialect { is_ollama: true, efforts: catalog::OFF_TO_HIGH, ..Dialect::PLAIN },
        models: &[],
    },
    Preset {
        name: "openrouter",
        base_url: "https://openrouter.ai/api/v1",
        key_variables: &["OPENROUTER_API_KEY"],
        dialect: Dialect {
            reply_limit_field: "max_completion_tokens",
            thinking_field: ThinkingField::Nested,
            efforts: catalog::ANY,
            cached_on_request: Some("anthropic/"),
            ..Dialect::PLAIN
        },
        models: catalog::OPENROUTER,
        ..OPT_IN
    },
    Preset {
        name: "google",
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        dialect: Dialect { foreign_signature: Some("skip_thought_signature_validator"), ..Dialect::PLAIN },
        models: catalog::GOOGLE,
        ..OPT_IN
    },
    Preset {
        name: "deepseek",
        base_url: "https://api.deepseek.com",
        key_variables: &["DEEPSEEK_API_KEY"],
        dialect: Dialect {
            thinking_field: ThinkingField::Switched,
            efforts: catalog::OFF_HIGH_MAX,
            requires_reasoning: true,
            ..Dialect::PLAIN
        },
        models: catalog::DEEPSEEK,
        ..OPT_IN
    },
    Preset {
        name: "mistral",
        base_url: "https://api.mistral.ai/v1",
        key_variables: &["MISTRAL_API_KEY"],
        dialect: Dialect {
            takes_stream_options: false,
            short_call_ids: true,
            reply_after_results: true,
            ..Dialect::PLAIN
        },
        models: catalog::MISTRAL,
        ..OPT_IN
    },
    Preset {
        name: "groq",
        base_url: "https://api.groq.com/openai/v1",
        key_variables: &["GROQ_API_KEY"],
        models: catalog::GROQ,
        ..OPT_IN
    },
    Preset {
        name: "xai",
        api: Api::Responses,
        base_url: "https://api.x.ai/v1",
        key_variables: &["XAI_API_KEY"],
        models: catalog::XAI,
        ..OPT_IN
    },
    Preset {
        name: "moonshot",
        base_url: "https://api.moonshot.ai/v1",
        key_variables: &["MOONSHOT_API_KEY"],
        dialect: Dialect { efforts: catalog::LOW_HIGH_MAX, requires_reasoning: true, ..Dialect::PLAIN },
        models: catalog::MOONSHOT,
        ..OPT_IN
    },
    Preset {
        name: "zai",
        base_url: "https://api.z.ai/api/paas/v4",
        key_variables: &["ZAI_API_KEY", "Z_AI_API_KEY"],
        dialect: Dialect { thinking_field: ThinkingField::Switched, efforts: catalog::LOW_HIGH_MAX, ..Dialect::PLAIN },
        models: catalog::ZAI,
        ..OPT_IN
    },
    Preset {
        name: "minimax",
        api: Api::Anthropic,
        base_url: "https://api.minimax.io/anthropic",
        key_variables: &["MINIMAX_API_KEY"],
        dialect: Dialect { bearer_key: true, ..Dialect::PLAIN },
        models: catalog::MINIMAX,
        ..OPT_IN
    },
];

impl Preset {
    pub fn named(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name)
    }

    /// The service that answers at `url`.
    pub(super) fn at(url: &Url) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.is_at(url))
    }

    fn is_at(&self, url: &Url) -> bool {
        let Ok(own) = Url::parse(self.base_url) else { return false };
        // Ollama runs on any machine, and is known by its port.
        if self.dialect.is_ollama { own.port() == url.port() } else { own.host() == url.host() }
    }

    /// The variable that holds the key on this machine, if one does.
    pub fn key_variable_in_env(&self) -> Option<&'static str> {
        self.key_variables.iter().copied().find(|name| env::variable(name).is_some())
    }

    /// The variable that holds the key, or should.
    pub fn key_variable(&self) -> Option<&'static str> {
        self.key_variable_in_env().or(self.key_variables.first().copied())
    }

    pub(super) fn key(&self) -> Option<Credential> {
        let variable = self.key_variable()?;
        Some(Credential::new(format!("${{{variable}}}")))
    }
}
