//! The tests of `[[ … ]]` and `test`.

use std::fs;

use super::parameters::{split_subscript, value_of};
use super::shell::Shell;
use super::variables::{Key, Value};
use super::{arithmetic, expand};
use crate::syntax::tree::{Condition, Word};
use crate::system::error::{Result, utf8};
use crate::system::files::{is_venv_python, without_links};
use crate::system::tasks::Task;
use crate::text::glob::{Glob, SPECIAL};
use crate::text::regex::{Regex, Style, Syntax};
use crate::text::units::number;

pub fn unary(shell: &mut Shell, test: u8, operand: &[u8]) -> Result<bool> {
    match test {
        b'n' => return Ok(!operand.is_empty()),
        b'z' => return Ok(operand.is_empty()),
        b'o' => return Ok(shell.is_on(utf8(operand)?)),
        b't' => return Ok(false),
        b'v' => {
            let (name, index) = split_subscript(operand);
            let key = index.map_or(Ok(Key::Number(0)), |index| arithmetic::key(shell, &name, index))?;
            return Ok(value_of(shell, &name).get(&key).is_some());
        }
        _ => {}
    }
    let name = utf8(operand)?;
    let path = shell.path(name);
    if matches!(test, b'h' | b'L') {
        return Ok(path.is_symlink());
    } else if shell.is_special(name) {
        return Ok(b"aerw".contains(&test) || test == if name.starts_with("/dev/fd/") { b'p' } else { b'c' });
    } else if shell.script.programs.stands_for_listed(name) || is_venv_python(&path) {
        return Ok(b"aefrsx".contains(&test));
    }
    let Some(found) = fs::metadata(&path).ok().filter(|found| found.is_dir() || !name.ends_with('/')) else {
        return Ok(false);
    };
    Ok(match test {
        b'f' => found.is_file(),
        b'd' => found.is_dir(),
        b's' => found.len() > 0 || found.is_dir(),
        b'x' => shell.mode(&path, &found) & 0o100 != 0,
        _ => b"aerw".contains(&test),
    })
}

/// All but the tests that take a pattern.
pub fn binary(shell: &Shell, left: &[u8], test: &str, right: &[u8]) -> Result<bool> {
    let path = |name| utf8(name).map(|name| shell.path(name));
    let modified = |name| path(name).map(|path| fs::metadata(path).and_then(|found| found.modified()).ok());
    Ok(match test {
        "=" | "==" => left == right,
        "!=" => left != right,
        "<" => left < right,
        ">" => left > right,
        "-nt" => modified(left)? > modified(right)?,
        "-ot" => modified(left)? < modified(right)?,
        "-ef" => path(left)?.exists() && without_links(&path(left)?) == without_links(&path(right)?),
        "=~" => return Err("=~ works only in [[ … ]]".into()),
        _ => compare(number(left)?, test, number(right)?),
    })
}

fn compare(left: i64, test: &str, right: i64) -> bool {
    match test {
        "-eq" => left == right,
        "-ne" => left != right,
        "-lt" => left < right,
        "-le" => left <= right,
        "-gt" => left > right,
        _ => left >= right,
    }
}

pub(super) async fn matches(shell: &mut Shell, text: &[u8], pattern: &Word) -> Result<bool> {
    let pattern = super::tilde::in_argument(shell, pattern);
    Ok(Glob::new(&expand::pattern(shell, &pattern, SPECIAL).await?, shell.is_on("nocasematch")).matches(text))
}

pub(super) fn holds<'a>(shell: &'a mut Shell, condition: &'a Condition) -> Task<'a, Result<bool>> {
    Box::pin(async move {
        match condition {
            Condition::Not(inner) => Ok(!holds(shell, inner).await?),
            Condition::All(parts) | Condition::Any(parts) => {
                let decisive = matches!(condition, Condition::Any(_));
                for part in parts {
                    if holds(shell, part).await? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
            Condition::Unary(test, word) => {
                let operand = expand::operand(shell, word).await?;
                unary(shell, *test, &operand)
            }
            Condition::Binary(left, test @ ("-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge"), right) => {
                Ok(compare(expand::number(shell, left).await?, test, expand::number(shell, right).await?))
            }
            Condition::Binary(left, test, right) => {
                let left = expand::operand(shell, left).await?;
                match *test {
                    "=" | "==" | "!=" => Ok(matches(shell, &left, right).await? != (*test == "!=")),
                    "=~" => search(shell, &left, right).await,
                    _ => {
                        let right = expand::operand(shell, right).await?;
                        binary(shell, &left, test, &right)
                    }
                }
            }
        }
    })
}

async fn search(shell: &mut Shell, text: &[u8], pattern: &Word) -> Result<bool> {
    let pattern = expand::pattern(shell, pattern, br"\.+*?()|[]{}^$").await?;
    let style = Style { ignores_case: shell.is_on("nocasematch"), ..Style::of(Syntax::Extended) };
    let groups = Regex::new(&pattern, style)?.groups(text, 0)?;
    let texts = groups.iter().map(|group| text[group.clone().unwrap_or_default()].to_vec());
    *shell.variables.change("BASH_REMATCH")? = Value::list(texts);
    Ok(!groups.is_empty())
}
