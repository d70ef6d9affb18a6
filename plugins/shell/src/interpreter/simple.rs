//! Simple commands: assignments, and then a function or a command with its arguments.

use bstr::ByteSlice;

use super::redirect::{self, Saved};
use super::shell::Shell;
use super::variables::Scope;
use super::{assign, expand};
use crate::syntax::tree::{Assignment, List, Part, Redirect, Word};
use crate::system::error::{Bytes, Error, Result};
use crate::text::escapes::word_quoted;

pub async fn run(
    shell: &mut Shell,
    assignments: &[Assignment],
    words: &[Word],
    redirects: &[Redirect],
    saved: &mut Saved,
) -> Result<i32> {
    shell.current.substitution_status = None;
    shell.current.arrays.clear();
    let mut fields = Vec::new();
    for word in words {
        match &word[..] {
            [Part::Assignment(assignment)] => fields.push(assign::as_argument(shell, assignment).await?),
            _ => expand::argument(shell, word, &mut fields).await?,
        }
    }
    if fields.is_empty() {
        for assignment in assignments {
            assign::perform(shell, assignment).await.map_err(expand::fatal)?;
        }
        redirect::apply(shell, redirects, saved).await?;
        return Ok(shell.current.substitution_status.unwrap_or(0));
    }
    if shell.is_on("xtrace") {
        shell.warn(format_args!("+ {}", bstr::join(" ", fields.iter().map(|field| word_quoted(field))).as_bstr()));
    }
    shell.variables.scopes.push(Scope::default());
    let outcome = async {
        for assignment in assignments {
            let mut variable = shell.variables.get(&assignment.name).cloned().unwrap_or_default();
            variable.attributes.insert(b'x');
            if let Some(scope) = shell.variables.scopes.last_mut() {
                scope.variables.insert(assignment.name.clone(), variable);
            }
            assign::perform(shell, assignment).await?;
        }
        redirect::apply(shell, redirects, saved).await?;
        if fields == [b"exec"] {
            // Its redirects last.
            saved.clear();
        }
        match fields[0].to_str().ok().and_then(|name| shell.functions.get(name)).cloned() {
            Some(body) => call(shell, &body, fields).await,
            None => (shell.script.run_words)(shell, fields).await,
        }
    }
    .await;
    shell.variables.scopes.pop();
    outcome
}

async fn call(shell: &mut Shell, body: &List, mut words: Vec<Bytes>) -> Result<i32> {
    shell.at.functions.push(words.remove(0));
    shell.variables.scopes.push(Scope { is_function: true, ..Scope::default() });
    let (arguments, loops) = (std::mem::replace(&mut shell.arguments, words), std::mem::take(&mut shell.at.loops));
    let error_trap = if shell.is_on("errtrace") { None } else { shell.traps.remove_entry("ERR") };
    let outcome = (shell.script.run_list)(shell, body).await;
    shell.traps.extend(error_trap);
    (shell.arguments, shell.at.loops) = (arguments, loops);
    shell.variables.scopes.pop();
    shell.at.functions.pop();
    if let Err(Error::Return(status)) = outcome { Ok(status) } else { outcome }
}
