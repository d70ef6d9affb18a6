//! The lines between `---` and `---` that open a skill.
//!
//! They are meant to be YAML, but people write `description: Use when: the user asks`, and other hosts take that. So
//! each key is read by itself, and a value that is no YAML text counts as it is written.

use yaml_serde::Value;

pub const MAX_CHARS: usize = 64_000;
/// The YAML parser takes quadratic time in the depth of brackets.
const MAX_BRACKETS: usize = 100;

#[derive(Debug, PartialEq)]
pub struct FrontMatter {
    pub name: Option<String>,
    pub description: String,
    /// `disable-model-invocation`.
    pub is_unlisted: bool,
}

pub fn parse(content: &str) -> Result<FrontMatter, &'static str> {
    let rest = content.trim_start().strip_prefix("---").ok_or("it must begin with a line of ---, and a description")?;
    let (block, _) = rest.split_once("\n---").ok_or("its front matter must end with a line of ---")?;
    let whole = yaml(block);
    let field = |key: &str| {
        let value = whole.as_ref().and_then(|whole| as_text(whole.get(key)?)).or_else(|| written(block, key))?;
        Some(value.trim().to_string()).filter(|value| !value.is_empty())
    };
    let is_yes = |value: String| ["true", "yes", "on", "1"].contains(&value.to_lowercase().as_str());
    Ok(FrontMatter {
        name: field("name"),
        description: field("description").ok_or("its front matter has no description")?,
        is_unlisted: field("disable-model-invocation").is_some_and(is_yes),
    })
}

/// The value of `key`, from its own line and the indented ones below it.
fn written(block: &str, key: &str) -> Option<String> {
    let mut lines = block.lines();
    let first = lines.find_map(|line| line.strip_prefix(key)?.trim_start().strip_prefix(':'))?;
    let below = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let value = [first].into_iter().chain(below).collect::<Vec<_>>().join("\n");
    let alone = yaml(&format!("{key}: {value}\n")).and_then(|entry| as_text(entry.get(key)?));
    Some(alone.unwrap_or_else(|| unquoted(value.trim()).into()))
}

fn yaml(text: &str) -> Option<Value> {
    if text.matches(['[', '{']).count() > MAX_BRACKETS {
        return None;
    }
    yaml_serde::from_str(text).ok()
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(flag) => Some(flag.to_string()),
        Value::Number(number) => Some(number.to_string()),
        Value::Null => Some(String::new()),
        _ => None,
    }
}

fn unquoted(text: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_is_read_as_its_author_meant_it() {
        let deep = format!("metadata: {}\ndescription: plain", "[".repeat(7000));
        for (block, description) in [
            ("description: Use when: the user asks", "Use when: the user asks"),
            ("description: [beta] Does things", "[beta] Does things"),
            ("description: [a, b]", "[a, b]"),
            ("description: *Always* use it", "*Always* use it"),
            ("description: `git` helper", "`git` helper"),
            ("description: \"Say \"hi\" to it\"", "Say \"hi\" to it"),
            ("description: 'it''s' # note", "it's"),
            ("description: >-\n  folded\n  lines\nhint: [a] [b]", "folded lines"),
            ("description:\n  Use for: one\n  Or: two", "Use for: one\n  Or: two"),
            ("description: 2048", "2048"),
            ("description:没有空格", "没有空格"),
            ("description: first\ndescription: second", "first"),
            ("  description: indented\n  name: a", "indented"),
            (deep.as_str(), "plain"),
        ] {
            assert_eq!(parse(&format!("---\n{block}\n---\nbody")).unwrap().description, description, "{block:.60}");
        }
    }

    #[test]
    fn a_skill_is_unlisted_by_any_spelling_of_yes_also_beside_a_fault() {
        for (value, is_unlisted) in [("true", true), ("'true'", true), ("Yes", true), ("false", false)] {
            let front = parse(&format!("---\nname: 7\ndescription: a: b\ndisable-model-invocation: {value}\n---"));
            assert_eq!(front, Ok(FrontMatter { name: Some("7".into()), description: "a: b".into(), is_unlisted }));
        }
    }
}
