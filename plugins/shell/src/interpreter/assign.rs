//! Assignments.

use std::time::Instant;

use super::shell::{Elements, Shell};
use super::variables::{Key, Value};
use super::{arithmetic, expand, parameters};
use crate::syntax::is_name;
use crate::syntax::tree::{Assigned, Assignment, Word};
use crate::system::error::{Bytes, Result};
use crate::text::units::{number, with_case};

pub use parameters::{OPTION_LETTERS, split_subscript};

/// Sets `name` or `name[index]`, as `read` and `printf -v` do.
pub fn set(shell: &mut Shell, target: &[u8], text: Bytes) -> Result {
    let (name, index) = split_subscript(target);
    scalar(shell, &name, index, false, text)
}

pub fn check_name(name: &str) -> Result {
    if is_name(name.as_bytes()) { Ok(()) } else { Err(format!("`{name}': not a valid identifier").into()) }
}

pub fn scalar(shell: &mut Shell, name: &str, index: Option<&[u8]>, appends: bool, text: Bytes) -> Result {
    check_name(name)?;
    let key = index.map(|index| arithmetic::key(shell, name, index)).transpose()?;
    store(shell, name, key, appends, text)
}

fn store(shell: &mut Shell, name: &str, key: Option<Key>, appends: bool, mut text: Bytes) -> Result {
    if matches!(key, Some(Key::Number(..0))) {
        return Err(format!("{name}: bad array subscript").into());
    }
    // These two go on changing by themselves.
    match name {
        "RANDOM" => return Ok(()),
        "SECONDS" => return number(&text).map(|seconds| shell.clock = (Instant::now(), seconds)),
        _ => {}
    }
    let old = |shell: &Shell| {
        let found = shell.variables.get(name).filter(|_| appends)?;
        found.value.get(key.as_ref().unwrap_or(&Key::Number(0))).cloned()
    };
    let [is_integer, is_upper, is_lower] = b"iul".map(|letter| shell.variables.entry(name).has(letter));
    if is_upper || is_lower {
        text = with_case(&text, is_upper);
    }
    if is_integer {
        let old = old(shell).unwrap_or_default();
        text = arithmetic::evaluate(shell, &old)?.wrapping_add(arithmetic::evaluate(shell, &text)?).to_string().into();
    } else if let (true, None, Value::Scalar(old)) = (appends, &key, shell.variables.change(name)?) {
        // This keeps a loop of `text+=more` from copying the whole each time.
        old.extend(text);
        return Ok(());
    } else if let Some(old) = old(shell) {
        text = [old, text].concat();
    }
    if shell.is_on("allexport") {
        shell.variables.entry(name).attributes.insert(b'x');
    }
    match key {
        Some(key) => shell.variables.change(name).map(|value| value.set(key, text)),
        None => shell.variables.set(name, text),
    }
}

pub fn array(shell: &mut Shell, name: &str, appends: bool, elements: Elements) -> Result {
    check_name(name)?;
    let value = shell.variables.change(name)?;
    match value {
        Value::Keyed(items) if !appends => items.clear(),
        Value::Keyed(_) | Value::Indexed(_) | Value::Scalar(_) if appends => {}
        _ => *value = Value::list([]),
    }
    let (is_keyed, mut next, mut elements) = (matches!(value, Value::Keyed(_)), value.end(), elements.into_iter());
    while let Some((index, text)) = elements.next() {
        let (key, text) = match index {
            Some(index) => (arithmetic::key(shell, name, &index)?, text),
            None if is_keyed => (Key::Text(text), elements.next().unwrap_or_default().1),
            None => (Key::Number(next), text),
        };
        if let Key::Number(index) = key {
            next = index.saturating_add(1);
        }
        store(shell, name, Some(key), false, text)?;
    }
    Ok(())
}

async fn elements(shell: &mut Shell, written: &[(Option<Word>, Word)]) -> Result<Elements> {
    let mut elements = Vec::new();
    for (key, word) in written {
        match key {
            Some(key) => elements.push((Some(expand::text(shell, key).await?), expand::value(shell, word).await?)),
            None => {
                let mut fields = Vec::new();
                expand::into_fields(shell, word, &mut fields).await?;
                elements.extend(fields.into_iter().map(|field| (None, field)));
            }
        }
    }
    Ok(elements)
}

/// The assignment as an argument, `name=value`. An array's elements are left in the shell.
pub(super) async fn as_argument(shell: &mut Shell, assignment: &Assignment) -> Result<Bytes> {
    let mut text = Bytes::from(&*assignment.name);
    if let Some(index) = &assignment.index {
        text.extend([b"[", &expand::text(shell, index).await?[..], b"]"].concat());
    }
    text.extend(if assignment.appends { "+=" } else { "=" }.bytes());
    match &assignment.value {
        Assigned::Scalar(word) => text.extend(expand::value(shell, word).await?),
        Assigned::Array(written) => {
            let elements = elements(shell, written).await?;
            shell.current.arrays.insert(assignment.name.clone(), elements);
        }
    }
    Ok(text)
}

pub(super) async fn perform(shell: &mut Shell, Assignment { name, index, appends, value }: &Assignment) -> Result {
    let index = match index {
        Some(index) => Some(expand::text(shell, index).await?),
        None => None,
    };
    match value {
        Assigned::Scalar(word) => {
            let text = expand::value(shell, word).await?;
            if shell.is_on("xtrace") {
                shell.warn(format_args!("+ {name}={}", String::from_utf8_lossy(&text)));
            }
            scalar(shell, name, index.as_deref(), *appends, text)
        }
        Assigned::Array(written) => {
            let elements = elements(shell, written).await?;
            array(shell, name, *appends, elements)
        }
    }
}
