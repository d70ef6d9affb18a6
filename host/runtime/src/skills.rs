//! `skills/*/SKILL.md`: listed in the prompt, and read by the model when it needs one.

use creel_core::path::GuestPath;
use creel_core::text;
use creel_sandbox::fs::Files;
use serde::Deserialize;

use crate::workspace_text::read_any_case;

const MAX_SKILLS: usize = 200;
const MAX_BRACKETS: usize = 100;
const MAX_FRONT_MATTER_CHARS: usize = 8000;

pub(crate) struct Skill {
    pub name: String,
    pub description: String,
    pub path: String,
}

#[derive(Debug, thiserror::Error)]
enum BadFrontMatter {
    #[error("it must begin with a name and a description between two lines of ---")]
    Missing,
    #[error("its front matter may have at most {MAX_FRONT_MATTER_CHARS} bytes and {MAX_BRACKETS} brackets")]
    TooLarge,
    #[error("its front matter is invalid: {0}")]
    Invalid(#[from] yaml_serde::Error),
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct FrontMatter {
    name: Option<String>,
    description: String,
    #[serde(default)]
    disable_model_invocation: bool,
}

/// By folder name. A skill that cannot be read is reported, and the others still count.
pub(crate) fn find(files: &Files) -> Vec<Skill> {
    let entries = files.list(&GuestPath::new("skills")).into_iter().flatten().flatten();
    let mut folders: Vec<String> = entries.filter(|entry| !entry.is_file()).map(|entry| entry.name).collect();
    folders.sort();
    if folders.len() > MAX_SKILLS {
        tracing::warn!("only the first {MAX_SKILLS} of {} skills are listed in the prompt", folders.len());
    }
    folders.into_iter().take(MAX_SKILLS).filter_map(|folder| read_skill(files, folder)).collect()
}

fn read_skill(files: &Files, folder: String) -> Option<Skill> {
    let content = read_any_case(files, &format!("skills/{folder}"), "SKILL.md", MAX_FRONT_MATTER_CHARS)?;
    let spellings = ["SKILL.md", "Skill.md", "skill.md"].map(|name| format!("skills/{folder}/{name}"));
    let path = spellings.iter().find(|path| files.stat(&GuestPath::new(path), true).is_ok())?;
    let path = text::one_line(path).into_owned();
    let front = match front_matter(&content) {
        Ok(front) if front.disable_model_invocation => return None,
        Ok(front) => front,
        Err(why) => {
            tracing::warn!("{path} is left out of the prompt: {}", text::one_line(&why.to_string()));
            return None;
        }
    };
    let name = as_line(&front.name.unwrap_or(folder), 100);
    Some(Skill { name, description: as_line(&front.description, 1024), path })
}

fn as_line(words: &str, max_bytes: usize) -> String {
    text::shorten(&words.split_whitespace().collect::<Vec<_>>().join(" "), max_bytes).into_owned()
}

fn front_matter(content: &str) -> Result<FrontMatter, BadFrontMatter> {
    let rest = content.trim_start().strip_prefix("---").ok_or(BadFrontMatter::Missing)?;
    let (yaml, _) = rest.split_once("\n---").ok_or(BadFrontMatter::Missing)?;
    // The parser takes quadratic time in the depth of brackets.
    if yaml.len() > MAX_FRONT_MATTER_CHARS || yaml.matches(['[', '{']).count() > MAX_BRACKETS {
        return Err(BadFrontMatter::TooLarge);
    }
    Ok(yaml_serde::from_str(yaml)?)
}
