//! Redirects, which last for one command.

use bstr::ByteSlice;

use super::expand;
use super::shell::Shell;
use crate::syntax::tree::Redirect;
use crate::system::error::{About, Result, utf8};
use crate::system::stream::{Source, Stream};

/// What the redirected descriptors referred to before.
pub type Saved = Vec<(u32, Option<Stream>)>;

pub async fn apply(shell: &mut Shell, redirects: &[Redirect], saved: &mut Saved) -> Result {
    for Redirect { descriptor, operator, target } in redirects {
        let mut descriptors = vec![descriptor.unwrap_or(operator.contains('>').into())];
        let none = Vec::new();
        let target = target.get().unwrap_or(&none);
        let stream = if operator.starts_with("<<") {
            let mut text = expand::value(shell, target).await?;
            text.extend((*operator == "<<<").then_some(b'\n'));
            Some(Stream::In(Source::holding(text)))
        } else {
            let mut names = Vec::new();
            expand::argument(shell, target, &mut names).await?;
            let [name] = &names[..] else { return Err("ambiguous redirect: it must name one file".into()) };
            let is_copy = operator.ends_with('&') && (name == b"-" || name.iter().all(u8::is_ascii_digit));
            if operator.starts_with('&') || (*operator == ">&" && !is_copy) {
                descriptors.push(2);
            }
            open(shell, operator, utf8(name)?, is_copy).about(name.as_bstr())?
        };
        for descriptor in descriptors {
            saved.push((descriptor, shell.streams.remove(&descriptor)));
            shell.streams.extend(stream.clone().map(|stream| (descriptor, stream)));
        }
    }
    Ok(())
}

/// `None` closes the descriptor.
fn open(shell: &Shell, operator: &str, name: &str, is_copy: bool) -> Result<Option<Stream>> {
    Ok(Some(match operator {
        _ if is_copy && name == "-" => return Ok(None),
        _ if is_copy => {
            name.parse().ok().and_then(|number| shell.streams.get(&number)).ok_or("Bad file descriptor")?.clone()
        }
        "<" | "<&" => Stream::In(shell.open(name)?),
        ">" | "&>" if shell.is_on("noclobber") && !shell.is_special(name) && shell.path(name).is_file() => {
            return Err("cannot overwrite existing file".into());
        }
        _ => Stream::Out(shell.create(name, operator.ends_with(">>"))?),
    }))
}

pub fn restore(shell: &mut Shell, saved: Saved) {
    for (descriptor, stream) in saved.into_iter().rev() {
        shell.streams.remove(&descriptor);
        shell.streams.extend(stream.map(|stream| (descriptor, stream)));
    }
}
