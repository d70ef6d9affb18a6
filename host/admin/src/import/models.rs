//! Keeps each agent on the model that it had. A model that creel cannot reach is named, and never swapped for another.

use creel_core::config::models::{Preset, provider_of};
use serde_json::{Value, json};

use super::report::Report;
use super::settings::{entry, take};

/// A name that is reserved never to resolve.
pub const NOWHERE: &str = "https://left-out.invalid";

const CHAT: &str = "openai-completions";
const MESSAGES: &str = "anthropic-messages";
/// Providers that need no entry in OpenClaw, and one in creel: the name, API, address and the key's variable.
const NEED_AN_ENTRY: [(&str, &str, &str, &str); 13] = [
    ("byteplus", CHAT, "https://ark.ap-southeast.bytepluses.com/api/v3", "BYTEPLUS_API_KEY"),
    ("huggingface", CHAT, "https://router.huggingface.co/v1", "HF_TOKEN"),
    ("kilocode", CHAT, "https://api.kilo.ai/api/gateway", "KILOCODE_API_KEY"),
    ("kimi-coding", MESSAGES, "https://api.kimi.com/coding", "KIMI_API_KEY"),
    ("modelstudio", CHAT, "https://coding-intl.dashscope.aliyuncs.com/v1", "MODELSTUDIO_API_KEY"),
    ("nvidia", CHAT, "https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY"),
    ("qianfan", CHAT, "https://qianfan.baidubce.com/v2", "QIANFAN_API_KEY"),
    ("synthetic", MESSAGES, "https://api.synthetic.new/anthropic", "SYNTHETIC_API_KEY"),
    ("together", CHAT, "https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    ("venice", CHAT, "https://api.venice.ai/api/v1", "VENICE_API_KEY"),
    ("vercel-ai-gateway", MESSAGES, "https://ai-gateway.vercel.sh", "AI_GATEWAY_API_KEY"),
    ("volcengine", CHAT, "https://ark.cn-beijing.volces.com/api/v3", "VOLCANO_ENGINE_API_KEY"),
    ("xiaomi", MESSAGES, "https://api.xiaomimimo.com/anthropic", "XIAOMI_API_KEY"),
];
/// Where an agent, or the defaults, may choose a model.
const CHOICES: [&str; 3] = ["/model", "/subagents/model", "/heartbeat/model"];

pub fn carry_over(settings: &mut Value, report: &mut Report) {
    let providers = settings.pointer_mut("/models/providers").and_then(Value::as_object_mut);
    for (name, provider) in providers.into_iter().flatten() {
        use_compatible_api(name, provider, report);
    }
    let known = settings.clone();
    if let Some(catalogue) = settings.pointer_mut("/agents/defaults/models").and_then(Value::as_object_mut) {
        *catalogue =
            std::mem::take(catalogue).into_iter().map(|(model, about)| (full_name(&known, &model), about)).collect();
    }
    let agents = 0..known["agents"]["list"].as_array().map_or(0, Vec::len);
    let scopes = ["/agents/defaults".into()].into_iter().chain(agents.map(|index| format!("/agents/list/{index}")));
    for scope in scopes {
        for choice in CHOICES {
            carry_over_choice(settings, &known, &format!("{scope}{choice}"), report);
        }
    }
}

/// Ollama and Google serve OpenAI's API beside their own, with the same models and keys.
fn use_compatible_api(name: &str, provider: &mut Value, report: &mut Report) {
    let address = provider["baseUrl"].as_str().map(|url| url.trim_end_matches('/'));
    let address = match (provider["api"].as_str(), address) {
        (Some("ollama"), address) => {
            let address = address.unwrap_or("http://127.0.0.1:11434");
            format!("{}/v1", address.strip_suffix("/v1").unwrap_or(address))
        }
        (Some("google-generative-ai"), Some(address @ "https://generativelanguage.googleapis.com/v1beta")) => {
            format!("{address}/openai")
        }
        _ => return,
    };
    report.change(format!("models.providers.{name}"), format!("it uses the same server's {CHAT} API, at {address}"));
    provider["api"] = CHAT.into();
    provider["baseUrl"] = address.into();
}

/// Spells out the models at `pointer`, and sees to it that each has a provider.
fn carry_over_choice(settings: &mut Value, known: &Value, pointer: &str, report: &mut Report) {
    let Some(choice) = settings.pointer(pointer).cloned() else { return };
    let default = &known["agents"]["defaults"]["model"];
    // An agent that names only fallbacks keeps the default model.
    let inherited = default.as_str().or(default["primary"].as_str()).filter(|_| choice["fallbacks"].is_array());
    let Some(primary) = choice.as_str().or(choice["primary"].as_str()).or(inherited) else { return };
    let primary = full_name(known, primary);
    if !provide(settings, &primary, report) {
        let provider = provider_of(&primary);
        *provider_entry(settings, provider) = json!({ "baseUrl": NOWHERE });
        report.leave_out(format!("the provider of {primary}"), unreachable(provider));
    }
    let mut fallbacks = Vec::new();
    for fallback in choice["fallbacks"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        let fallback = full_name(known, fallback);
        if provide(settings, &fallback, report) && !leads_nowhere(settings, provider_of(&fallback)) {
            fallbacks.push(fallback);
        } else {
            report.leave_out(format!("the fallback {fallback}"), unreachable(provider_of(&fallback)));
        }
    }
    if let Some(place) = settings.pointer_mut(pointer) {
        *place =
            if choice.is_string() { primary.into() } else { json!({ "primary": primary, "fallbacks": fallbacks }) };
    }
}

fn unreachable(provider: &str) -> String {
    format!("creel has no `{provider}`, or cannot use its login; give models.providers.{provider} a baseUrl and a key")
}

/// `provider/id`, as OpenClaw reads a model's name or alias.
fn full_name(known: &Value, written: &str) -> String {
    let written = written.trim();
    let mut catalogue = known["agents"]["defaults"]["models"].as_object().into_iter().flatten();
    let aliased =
        catalogue.find(|(_, about)| about["alias"].as_str().is_some_and(|it| it.eq_ignore_ascii_case(written)));
    let model = aliased.filter(|_| !written.contains('/')).map_or(written, |(model, _)| model);
    if model.contains("${") {
        return model.into();
    }
    let (provider, id) = model.split_once('/').unwrap_or(("anthropic", model));
    let mut entries = known["models"]["providers"].as_object().into_iter().flat_map(|providers| providers.keys());
    let provider = entries.find(|name| name.eq_ignore_ascii_case(provider)).cloned().unwrap_or(provider.to_lowercase());
    let is_short_name = ["opus-4.5", "opus-4.6", "sonnet-4.5", "sonnet-4.6"].contains(&id);
    match provider.as_str() {
        _ if known["models"]["providers"].get(&provider).is_some() => format!("{provider}/{id}"),
        "anthropic" if is_short_name => format!("anthropic/claude-{}", id.replace('.', "-")),
        "openrouter" if !id.contains('/') => format!("openrouter/openrouter/{id}"),
        "z.ai" | "z-ai" => format!("zai/{id}"),
        "kimi-code" => format!("kimi-coding/{id}"),
        "bytedance" | "doubao" => format!("volcengine/{id}"),
        _ => format!("{provider}/{id}"),
    }
}

/// Makes the config know `model`, if its provider is known. Returns whether it is.
fn provide(settings: &mut Value, model: &str, report: &mut Report) -> bool {
    let Some((name, id)) = model.split_once('/').filter(|_| !model.contains("${")) else { return true };
    let providers = settings.pointer_mut("/models/providers");
    if let Some(provider) = providers.and_then(|providers| providers.get_mut(name)) {
        // OpenClaw takes any model of a provider that has an entry, and creel only those that the entry lists.
        let listed = provider.get_mut("models").and_then(Value::as_array_mut);
        if let Some(listed) = listed.filter(|listed| !listed.is_empty() && listed.iter().all(|model| model["id"] != id))
        {
            listed.push(json!({ "id": id }));
        }
        return true;
    }
    let Some((_, api, address, variable)) = NEED_AN_ENTRY.into_iter().find(|(known, ..)| *known == name) else {
        return Preset::named(name).is_some();
    };
    *provider_entry(settings, name) = json!({ "api": api, "baseUrl": address, "apiKey": format!("${{{variable}}}") });
    report.change(format!("models.providers.{name}"), format!("it is {address}, with the key in {variable}"));
    true
}

fn leads_nowhere(settings: &Value, provider: &str) -> bool {
    settings["models"]["providers"][provider]["baseUrl"] == NOWHERE
}

/// A provider's name may hold a dot, so it cannot stand in a dotted path.
pub fn provider_entry<'a>(settings: &'a mut Value, name: &str) -> &'a mut Value {
    let providers = entry(settings, "models.providers");
    if !providers.is_object() {
        *providers = json!({});
    }
    &mut providers[name]
}

/// Keeps web searches with their service, or leaves the setting out: creel's default service would be another.
pub fn carry_over_search(settings: &mut Value, report: &mut Report) {
    let Some(search) = settings.pointer("/tools/web/search").filter(|search| search.is_object()).cloned() else {
        return;
    };
    let other_services = search.as_object().into_iter().flatten().filter(|(_, value)| value.is_object());
    let mut implied = other_services.map(|(name, _)| name.as_str()).filter(|_| search["apiKey"].is_null());
    let service = search["provider"].as_str().or(implied.next()).unwrap_or("brave");
    let key = match service {
        "brave" => "apiKey",
        "searxng" => "baseUrl",
        _ => {
            take(settings, &["tools", "web", "search"]);
            return report
                .leave_out("tools.web.search", format!("creel searches with brave or searxng, not {service}"));
        }
    };
    // Later releases keep each service's settings with its plugin.
    let of_plugin = settings["plugins"]["entries"][service]["config"]["webSearch"][key].clone();
    if search[key].is_null() && of_plugin.is_string() {
        entry(settings, "tools.web.search")[key] = of_plugin;
    }
}
