//! Asks a server which models it has, and how large their windows are.

use std::time::Duration;

use creel_core::config::Provider;
use reqwest::Method;
use serde_json::{Value, json};

use crate::large::run_aside_if_large;
use crate::{Client, Error, ErrorKind, Listed, Model, http};

const TIMEOUT: Duration = Duration::from_secs(5);
/// Ollama answers only once it has read the model from disk.
const LOAD_TIMEOUT: Duration = Duration::from_secs(300);
/// OpenRouter's list, the longest, takes about a megabyte.
const MAX_LISTING_BYTES: usize = 16 << 20;
/// The smallest window that Ollama chooses by itself.
const OLLAMA_SMALLEST_WINDOW: u32 = 4096;
/// Where OpenRouter, vLLM, Groq, Mistral, Anthropic and llama.cpp give a model's window.
const WINDOW_FIELDS: [&str; 6] =
    ["/context_length", "/max_model_len", "/context_window", "/max_context_length", "/max_input_tokens", "/meta/n_ctx"];

impl Client {
    /// The models of the provider `name`, as its server lists them.
    pub async fn list(&self, name: &str, provider: &Provider) -> Result<Vec<Listed>, Error> {
        let answer = self.fetch_json(name, provider, &http::api_url(provider, "models"), None, TIMEOUT).await?;
        let mut models = Vec::new();
        for model in answer["data"].as_array().into_iter().flatten() {
            let Some(id) = model["id"].as_str() else { continue };
            let window = WINDOW_FIELDS.iter().find_map(|field| window(model.pointer(field)?));
            models.push(Listed { id: id.into(), window, owner: model["owned_by"].as_str().unwrap_or_default().into() });
        }
        // An older llama.cpp lists only the window that the model was trained with.
        if let [only] = &mut models[..]
            && only.owner == "llamacpp"
            && only.window.is_none()
            && let Ok(props) =
                self.fetch_json(name, provider, &http::server_url(provider, "props"), None, TIMEOUT).await
        {
            only.window = window(&props["default_generation_settings"]["n_ctx"]);
        }
        Ok(models)
    }

    /// Asks the server for the model's window, unless that is known. A server that does not tell is no error, since it
    /// refuses a request that is too long.
    pub async fn learn_window(&self, model: &mut Model<'_>) -> Result<(), Error> {
        let name = model.provider_name();
        let provider = model.provider;
        if model.window.is_none() && !model.dialect.is_ollama {
            let listing = self.listings.of(provider);
            let models = listing.models.get_or_init(async || self.list(name, provider).await.unwrap_or_default()).await;
            model.window = Listed::window_of(models, &model.entry.id);
            model.dialect.is_ollama = models.iter().any(|listed| listed.owner == "library");
        }
        if model.dialect.is_ollama {
            // Ollama's window is its own choice, whatever the config says, and its OpenAI API cannot set it.
            model.window = match (self.ollama_window(model).await?, model.window) {
                (Some(real), configured) => Some(real.min(configured.unwrap_or(real))),
                (None, configured) => configured.or(Some(OLLAMA_SMALLEST_WINDOW)),
            };
        }
        Ok(())
    }

    /// Has Ollama load the model, since it chooses the window only then, and returns that window.
    async fn ollama_window(&self, model: &Model<'_>) -> Result<Option<u32>, Error> {
        let name = model.provider_name();
        let provider = model.provider;
        let id = model.entry.id.as_str();
        let url = http::server_url(provider, "api/generate");
        match self.fetch_json(name, provider, &url, Some(json!({ "model": id, "stream": false })), LOAD_TIMEOUT).await {
            Err(error) if error.kind == ErrorKind::UnknownModel => Err(error),
            // The request itself meets any other failure again, and is retried where that helps.
            _ => Ok(self.ollama_window_now(name, provider, id).await),
        }
    }

    /// The window of a model that Ollama has loaded, or whose window does not depend on the machine.
    pub async fn ollama_window_now(&self, name: &str, provider: &Provider, id: &str) -> Option<u32> {
        let loaded = self
            .fetch_json(name, provider, &http::server_url(provider, "api/ps"), None, TIMEOUT)
            .await
            .unwrap_or_default();
        let is_wanted = |loaded: &&Value| {
            let own = loaded["name"].as_str().or(loaded["model"].as_str()).unwrap_or_default();
            own.eq_ignore_ascii_case(id) || own.eq_ignore_ascii_case(&format!("{id}:latest"))
        };
        if let Some(loaded) = loaded["models"].as_array().into_iter().flatten().find(is_wanted)
            && let Some(window) = window(&loaded["context_length"])
        {
            return Some(window);
        }
        let url = http::server_url(provider, "api/show");
        let shown = self.fetch_json(name, provider, &url, Some(json!({ "model": id })), TIMEOUT).await.ok()?;
        let mut parameters = shown["parameters"].as_str().unwrap_or_default().lines();
        if let Some(fixed) = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse::<u32>().ok()) {
            return window(&fixed.into());
        }
        // Only a model in Ollama's cloud runs with all of the window that it was trained with.
        let is_in_cloud = id.ends_with(":cloud") || id.ends_with("-cloud");
        if !is_in_cloud {
            return None;
        }
        let (_, trained) = shown["model_info"].as_object()?.iter().find(|(key, _)| key.ends_with(".context_length"))?;
        window(trained)
    }

    /// Sends a GET, or a POST if there is a `body`, and parses the answer.
    async fn fetch_json(
        &self,
        name: &str,
        provider: &Provider,
        url: &str,
        body: Option<Value>,
        timeout: Duration,
    ) -> Result<Value, Error> {
        let request = match body {
            Some(body) => self.http.request(name, provider, Method::POST, url)?.body(body.to_string()),
            None => self.http.request(name, provider, Method::GET, url)?,
        };
        let mut response = http::send(request.timeout(timeout), url).await?;
        if !response.status().is_success() {
            return Err(http::rejection(response).await);
        }
        let body = http::read_up_to(&mut response, MAX_LISTING_BYTES).await;
        parse_answer(url, &body)
    }
}

pub(crate) fn parse_answer(url: &str, body: &[u8]) -> Result<Value, Error> {
    let parsed = run_aside_if_large(body.len(), || serde_json::from_slice(body));
    parsed.map_err(|_| Error::new(ErrorKind::WrongAddress, format!("{url} did not answer with JSON")))
}

fn window(value: &Value) -> Option<u32> {
    value.as_u64().and_then(|tokens| u32::try_from(tokens).ok()).filter(|tokens| *tokens > 0)
}
