//! Scores passages by how close their meaning is to a query's.

use std::collections::{BTreeSet, HashSet};

use creel_sdk::{Error, Result};

use crate::embedder::{Embedder, Failure, Vector, similarity};
use crate::index::{Index, hash};
use crate::rank::{Hit, MAX_PASSAGE_BYTES};

/// The rest of a score is for keywords, which find the names and numbers that a model blurs.
const WEIGHT: f64 = 0.7;
const TEXTS_IN_A_REQUEST: usize = 32;
/// A server that rejects this many texts, each by itself, rejects anything.
const MAX_REJECTED_TEXTS: usize = 8;

/// Which passages were scored by meaning.
pub enum Coverage {
    NoModel,
    Whole,
    /// With a note for the caller.
    Part(String),
}

/// Blends meaning into the scores of `hits`, which are all the passages of `files`. After an error, they are unchanged.
pub fn add_to(hits: &mut [Hit<'_>], files: &[(String, String)], query: &str) -> Result<Coverage> {
    let Some(mut embedder) = Embedder::of(creel_sdk::context())? else { return Ok(Coverage::NoModel) };
    let mut index = Index::load(&embedder.settings)?;
    let places: BTreeSet<_> =
        hits.iter().flat_map(|hit| pieces(&hit.text).map(|piece| (hit.path.to_string(), hash(piece)))).collect();
    let read: HashSet<&str> = files.iter().map(|(path, _)| path.as_str()).collect();
    let Some(query) = pieces(query).next().filter(|_| !hits.is_empty()) else {
        index.save(places, &read)?;
        return Ok(Coverage::Whole);
    };
    let wanted = match embedder.embed(&[query]) {
        Ok(mut vectors) => vectors.remove(0),
        Err(Failure::Rejected(cause) | Failure::Unavailable(cause)) => return Err(cause),
    };

    let mut seen = HashSet::new();
    let all = hits.iter().flat_map(|hit| pieces(&hit.text));
    let new: Vec<&str> =
        all.filter(|piece| vector_of(piece, &index, &wanted).is_none() && seen.insert(*piece)).collect();
    let failure = embed_all(&new, &mut embedder, &mut index);
    let mut notes = Vec::new();
    if let Err(error) = index.save(places, &read) {
        notes.push(format!("The index could not be saved: {error}."));
    }
    let mut left_out = 0;
    for hit in &mut *hits {
        let vectors: Option<Vec<&Vector>> = pieces(&hit.text).map(|piece| vector_of(piece, &index, &wanted)).collect();
        let Some(vectors) = vectors else {
            left_out += 1;
            hit.score *= 1.0 - WEIGHT;
            continue;
        };
        let closest = vectors.iter().map(|vector| similarity(vector, &wanted)).fold(0.0, f64::max);
        hit.score = WEIGHT * closest + (1.0 - WEIGHT) * hit.score;
    }
    if left_out > 0 {
        let cause = failure.map_or("their embeddings have another length".into(), |cause| cause.to_string());
        let total = hits.len();
        notes.push(format!(
            "{left_out} of {total} passages were matched by keywords alone, and the next search tries them again: {cause}"
        ));
    }
    Ok(if notes.is_empty() { Coverage::Whole } else { Coverage::Part(notes.join(" ")) })
}

/// A vector of another length than `like` is from another model that had the same name.
fn vector_of<'a>(text: &str, index: &'a Index, like: &Vector) -> Option<&'a Vector> {
    index.get(hash(text)).filter(|vector| vector.len() == like.len())
}

/// Returns why any text was left out. A request that is rejected is halved, until the text at fault stands alone.
fn embed_all(mut texts: &[&str], embedder: &mut Embedder, index: &mut Index) -> Option<Error> {
    let mut at_once = TEXTS_IN_A_REQUEST;
    let mut rejections = Vec::new();
    while !texts.is_empty() && rejections.len() < MAX_REJECTED_TEXTS {
        let (batch, rest) = texts.split_at(at_once.min(texts.len()));
        match embedder.embed(batch) {
            Ok(vectors) => {
                for (text, vector) in batch.iter().zip(vectors) {
                    index.insert(hash(text), vector);
                }
                texts = rest;
            }
            Err(Failure::Rejected(_)) if batch.len() > 1 => at_once = batch.len() / 2,
            Err(Failure::Rejected(cause)) => {
                rejections.push(cause);
                texts = rest;
                at_once = TEXTS_IN_A_REQUEST;
            }
            Err(Failure::Unavailable(cause)) => return Some(cause),
        }
    }
    rejections.pop()
}

/// `text` in parts that a small model can take. Only a passage of one long line has several.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text.trim();
    std::iter::from_fn(move || {
        let most = &rest[..rest.floor_char_boundary(MAX_PASSAGE_BYTES)];
        let last_space = most.rfind(' ').filter(|at| most.len() < rest.len() && *at > MAX_PASSAGE_BYTES / 2);
        let (piece, after) = rest.split_at(last_space.unwrap_or(most.len()));
        rest = after.trim_start();
        Some(piece).filter(|piece| !piece.is_empty())
    })
}
