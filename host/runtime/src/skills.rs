//! `skills/*/SKILL.md`: listed in the prompt, and read by the model when it needs one.

use creel_core::path::GuestPath;
use creel_core::text;
use creel_sandbox::fs::Files;
use serde::Deserialize;

use crate::prompt::read_any_case;

const MAX_SKILLS: usize = 200;
const MAX_BRACKETS: usize = 100;
const MAX_FRONT_MATTER_CHARS: usize = 8000;

pub(crate) struct Skill {
    pub name: String,
    pub description: String,
    pub path: String,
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
    let skill = |folder: String| {
        let content = read_any_case(files, &format!("skills/{folder}"), "SKILL.md", MAX_FRONT_MATTER_CHARS)?;
        let file = ["SKILL.md", "Skill.md", "skill.md"].map(|name| format!("skills/{folder}/{name}"));
        let path =
            text::one_line(file.iter().find(|path| files.stat(&GuestPath::new(path), true).is_ok())?).into_owned();
        let front = front_matter(&content)
            .inspect_err(|why| tracing::warn!("{path} is left out of the prompt: {}", text::one_line(why)))
            .ok()?;
        let line =
            |text: &str, most| text::shorten(&text.split_whitespace().collect::<Vec<_>>().join(" "), most).into_owned();
        let (name, description) = (line(&front.name.unwrap_or(folder), 100), line(&front.description, 1024));
        (!front.disable_model_invocation).then_some(Skill { name, description, path })
    };
    folders.into_iter().take(MAX_SKILLS).filter_map(skill).collect()
}

fn front_matter(content: &str) -> Result<FrontMatter, String> {
    let yaml = content.trim_start().strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
    let (yaml, _) = yaml.ok_or("it must begin with a name and a description between two lines of ---")?;
    // The parser takes quadratic time in the depth of brackets.
    if yaml.len() > MAX_FRONT_MATTER_CHARS || yaml.matches(['[', '{']).count() > MAX_BRACKETS {
        return Err(format!(
            "its front matter may have at most {MAX_FRONT_MATTER_CHARS} bytes and {MAX_BRACKETS} brackets"
        ));
    }
    yaml_serde::from_str(yaml).map_err(|error| format!("its front matter is invalid: {error}"))
}
