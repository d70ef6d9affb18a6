//! The memory tools: `MEMORY.md` and the Markdown files under `memory/`.

mod embedder;
mod index;
mod meaning;
mod rank;

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use creel_sdk::{Result, Value, json};

use crate::meaning::Coverage;

creel_sdk::plugin! { tools: [memory_search, memory_get], needs: [read("MEMORY.md"), read("memory"), net("*")] }

const MAX_PAGE_BYTES: usize = 20_000;

/// Search your memory files for passages about a topic, best first.
#[creel_sdk::tool(rename_all = "camelCase")]
fn memory_search(
    query: String,
    #[schemars(range(min = 1, max = 50))] max_results: Option<usize>,
    /// From 0 to 1.
    min_score: Option<f64>,
) -> Result<Value> {
    let (mut pending, mut files) = (vec![PathBuf::from("memory"), "MEMORY.md".into()], Vec::new());
    while let Some(path) = pending.pop() {
        let failed = |error: std::io::Error| format!("{}: {error}", path.display());
        // Below the two roots, links are not followed, so that a loop of them ends.
        let found = if path.components().count() == 1 { path.metadata() } else { path.symlink_metadata() };
        match found {
            Ok(found) if found.is_dir() => {
                for entry in path.read_dir().map_err(failed)? {
                    pending.push(entry.map_err(failed)?.path());
                }
            }
            Ok(found) if found.is_file() && is_memory(&path) => {
                files.push((path.display().to_string(), text_of(&path)?))
            }
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(failed(error).into()),
            _ => {}
        }
    }
    files.sort();
    let mut hits = rank::by_keywords(&files, &query);
    let (matched_by, note) = match meaning::add_to(&mut hits, &files, &query) {
        Ok(Coverage::NoModel) => ("keywords", None),
        Ok(Coverage::Whole) => ("meaning and keywords", None),
        Ok(Coverage::Part(note)) => ("meaning and keywords", Some(note)),
        Err(cause) => ("keywords", Some(format!("The embedding model could not be used: {cause}"))),
    };
    let hits = rank::best_first(hits).into_iter().filter(|hit| hit.score >= min_score.unwrap_or(0.0));
    let results = hits.take(max_results.unwrap_or(6)).map(|hit| {
        let score = (hit.score * 1000.0).round() / 1000.0;
        json!({ "path": hit.path, "startLine": hit.first_line, "endLine": hit.last_line, "score": score, "snippet": hit.text })
    });
    let mut found = json!({ "results": results.collect::<Vec<_>>(), "matchedBy": matched_by });
    if let Some(note) = note {
        found["note"] = note.into();
    }
    Ok(found)
}

/// Read lines of MEMORY.md, or of a file under memory/.
#[creel_sdk::tool]
fn memory_get(
    path: String,
    /** First line, from 1. */
    from: Option<usize>,
    lines: Option<usize>,
) -> Result<String> {
    let relative = Path::new(path.trim_start_matches("/workspace/").trim_start_matches("./"));
    if !is_memory(relative) {
        return Err(format!("{path} is not a memory file; those are MEMORY.md and memory/**/*.md").into());
    }
    let (text, first, mut page) = (text_of(relative)?, from.unwrap_or(1).max(1), String::new());
    for (line, number) in text.lines().zip(1..).skip(first - 1).take(lines.unwrap_or(usize::MAX)) {
        if !page.is_empty() && page.len() + line.len() > MAX_PAGE_BYTES {
            return Ok(format!("{page}[Use from={number} to continue.]"));
        }
        page.extend([line, "\n"]);
    }
    Ok(page)
}

fn is_memory(path: &Path) -> bool {
    let plain = path.components().all(|part| matches!(part, Component::Normal(_)));
    let markdown = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"));
    path == Path::new("MEMORY.md") || (plain && markdown && path.starts_with("memory"))
}

fn text_of(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}
