//! OpenClaw's transcripts: `agents/<id>/sessions/`, with an index and one JSONL file for each session.

use std::path::Path;

use creel_core::config::Config;
use creel_core::{NameError, SessionKey, text};
use creel_runtime::Error;
use serde_json::{Map, Value};

use super::report::Report;
use super::transcript;
use crate::Sessions;

const MAX_FILE_BYTES: u64 = 256 << 20;

/// Why a session is left out.
#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error(transparent)]
    Key(#[from] NameError),
    #[error("the config has no such agent")]
    Agent,
    #[error("it has no usable sessionId")]
    Id,
    #[error(transparent)]
    File(#[from] std::io::Error),
}

pub async fn import(config: &Config, sessions: &Sessions<'_>, dir: &Path, report: &mut Report) -> Result<(), Error> {
    let mut folders: Vec<_> =
        dir.join("agents").read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    folders.sort();
    for folder in folders {
        let (database, index) = (folder.join("agent/openclaw-agent.sqlite"), folder.join("sessions/sessions.json"));
        if database.exists() {
            report.leave_out(
                database.display(),
                "only transcripts in JSONL are read, as releases up to March 2026 keep them",
            );
        }
        let rows = read_index(&index).unwrap_or_else(|error| {
            if index.exists() {
                report.leave_out(index.display(), error);
            }
            Map::new()
        });
        for (name, row) in rows {
            let (key, id, lines) = match read_session(config, &index, &name, &row) {
                Ok(found) => found,
                Err(why) => {
                    report.leave_out(format!("the session {name}"), why);
                    continue;
                }
            };
            let (past, unreadable) = transcript::parse(&lines);
            if unreadable > 0 {
                report.leave_out(format!("{} of {name}", text::counted(unreadable, "line")), "unreadable as JSON");
            }
            let label = row["label"].as_str().map(|label| text::head(label, 256));
            if sessions.import(key, id, label, past).await? {
                report.sessions += 1;
            }
        }
    }
    Ok(())
}

/// A row for each session, by its key.
fn read_index(index: &Path) -> std::io::Result<Map<String, Value>> {
    Ok(serde_json::from_slice(&read(index)?)?)
}

/// The key, the id and the transcript of the session that `row` of the index describes.
fn read_session<'a>(
    config: &Config,
    index: &Path,
    name: &str,
    row: &'a Value,
) -> Result<(SessionKey, &'a str, Vec<u8>), Unusable> {
    let key: SessionKey = name.parse()?;
    config.agent(key.agent()).ok_or(Unusable::Agent)?;
    let id = row["sessionId"].as_str().filter(|id| text::is_name(id)).ok_or(Unusable::Id)?;
    let file = match row["sessionFile"].as_str().and_then(|file| Path::new(file).file_name()) {
        Some(file_name) => index.with_file_name(file_name),
        None => index.with_file_name(format!("{id}.jsonl")),
    };
    Ok((key, id, read(&file)?))
}

/// Without any byte order mark.
fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let about = path.metadata()?;
    if !about.is_file() || about.len() > MAX_FILE_BYTES {
        return Err(std::io::Error::other("it is not a file of at most 256 MiB"));
    }
    let bytes = std::fs::read(path)?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).map(Vec::from).unwrap_or(bytes))
}
