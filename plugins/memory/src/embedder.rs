//! Asks a server that speaks OpenAI's embeddings API. The host adds the key.

use std::time::{Duration, Instant};

use creel_sdk::serde::Deserialize;
use creel_sdk::{Context, Error, Result, http, json, serde_json};

/// With these, a server refuses what it was sent: too many texts, or too long a one. llama-server answers 500.
const REJECTIONS: [u16; 4] = [400, 413, 422, 500];
/// Half of the default `networkMb`.
const MAX_RECEIVED_BYTES: usize = 16 << 20;

/// A text's direction. A byte for each dimension ranks as well as a float, in a quarter of the room.
pub type Vector = Vec<i8>;

#[derive(Deserialize)]
#[serde(crate = "creel_sdk::serde", rename_all = "camelCase")]
pub struct Settings {
    pub model: String,
    pub endpoint: String,
    pub workspace_id: String,
}

pub struct Embedder {
    pub settings: Settings,
    deadline: Instant,
    received_bytes: usize,
}

pub enum Failure {
    /// Other texts may still be taken.
    Rejected(Error),
    Unavailable(Error),
}

#[derive(Deserialize)]
#[serde(crate = "creel_sdk::serde")]
struct Answer {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
#[serde(crate = "creel_sdk::serde")]
struct Embedding {
    /// Gemini leaves out a zero.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Embedder {
    /// `None` if the config names no model. It takes half of the call's time, so that keywords can always answer.
    pub fn of(context: Context) -> Result<Option<Self>> {
        let deadline = Instant::now() + Duration::try_from_secs_f64(context.timeout_seconds / 2.0)?;
        let settings: Option<Settings> = serde_json::from_value(context.config)?;
        Ok(settings.map(|settings| Self { settings, deadline, received_bytes: 0 }))
    }

    /// A vector for each text, in order.
    pub fn embed(&mut self, texts: &[&str]) -> Result<Vec<Vector>, Failure> {
        let time_left = self.deadline.saturating_duration_since(Instant::now());
        if time_left.is_zero() || self.received_bytes > MAX_RECEIVED_BYTES {
            return Err(Failure::Unavailable("one search can index only so much".into()));
        }
        let body = json!({ "model": self.settings.model, "input": texts });
        let request = http::post(&self.settings.endpoint).redirects(0).timeout(time_left).json(&body);
        let response = request.and_then(http::Request::send).map_err(Failure::Unavailable)?;
        self.received_bytes += response.body.len();
        let failure = if REJECTIONS.contains(&response.status) { Failure::Rejected } else { Failure::Unavailable };
        let Answer { mut data } = response.ok().and_then(|response| response.json()).map_err(failure)?;
        if data.len() != texts.len() || data.iter().any(|item| item.embedding.is_empty()) {
            return Err(Failure::Unavailable("the server did not give one embedding for each text".into()));
        }
        data.sort_by_key(|item| item.index);
        Ok(data.iter().map(|item| shrink(&item.embedding)).collect())
    }
}

fn shrink(values: &[f32]) -> Vector {
    let largest = values.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
    values.iter().map(|value| (value / largest * 127.0).round() as i8).collect()
}

/// The cosine of the angle between the two, or 0 if that is less.
pub fn similarity(a: &[i8], b: &[i8]) -> f64 {
    let dot = |a: &[i8], b: &[i8]| a.iter().zip(b).map(|(a, b)| i64::from(*a) * i64::from(*b)).sum::<i64>() as f64;
    (dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(1.0)).max(0.0)
}
