//! `sed`.

mod editor;
mod script;
mod substitute;

use self::editor::Editor;
use super::call::{Call, Command, command};
use crate::system::error::{Result, utf8};

pub const COMMANDS: &[Command] = &[command!(
    "sed",
    sed,
    "e|expression= E|r|regexp-extended f|file= i|in-place=? n|quiet|silent s|separate z|null-data"
)];

async fn sed(call: &mut Call<'_>) -> Result {
    let mut parts = Vec::new();
    for (flag, value) in &call.flags {
        match *flag {
            "e" => parts.push(value.clone()),
            "f" => parts.push(call.open(utf8(value)?)?.all().await?),
            _ => {}
        }
    }
    if parts.is_empty() {
        parts.push(call.operands.drain(..call.operands.len().min(1)).next().ok_or("give a script")?);
    }
    let script = script::parse(&bstr::join("\n", parts), call.has("E"))?;
    let mut editor = Editor::new(call, &script)?;
    match call.text("i")? {
        None => editor.edit(call.names_or("-")?, call.out.clone()).await?,
        Some(suffix) => {
            for name in call.some_names()? {
                if editor.has_quit {
                    break;
                }
                // The input is opened first, so that it keeps the old content.
                if call.attempt(editor.open(&name)).is_none() {
                    call.status.set(2);
                    continue;
                }
                if !suffix.is_empty() {
                    let copy = call.create(&if suffix.contains('*') {
                        suffix.replace('*', &name)
                    } else {
                        format!("{name}{suffix}")
                    })?;
                    call.open(&name)?.copy_to(&copy, u64::MAX).await?;
                    copy.flush()?;
                }
                let output = call.replace(&name)?;
                editor.edit(Vec::new(), output.clone()).await?;
                output.finish()?;
            }
        }
    }
    editor.finish()
}
