//! `envsubst`.

use bstr::ByteSlice;

use crate::commands::call::{Call, Command, command};
use crate::syntax::name_length;
use crate::system::error::{Result, utf8};

pub const COMMANDS: &[Command] = &[command!("envsubst", envsubst, "")];

async fn envsubst(call: &mut Call<'_>) -> Result {
    let wanted: Option<Vec<_>> = match &call.operands[..] {
        [] => None,
        [list] => Some(list.split_str("$").skip(1).filter_map(reference).map(|(name, _)| name).collect()),
        _ => return Err("give all the variables in one operand, such as '$A $B'".into()),
    };
    let is_wanted = |name: &[u8]| wanted.as_ref().is_none_or(|wanted| wanted.contains(&name));
    let (input, mut line) = (call.open("-")?, Vec::new());
    while input.line_with_end(b'\n', &mut line).await? {
        let mut pieces = line.split_str("$");
        call.out.put(pieces.next().unwrap_or_default());
        for piece in pieces {
            let (value, rest) = match reference(piece).filter(|(name, _)| is_wanted(name)) {
                Some((name, rest)) => (call.shell.variables.exported_text(utf8(name)?).unwrap_or_default(), rest),
                None => (&b"$"[..], piece),
            };
            call.out.put(value);
            call.out.put(rest);
        }
    }
    Ok(())
}

/// The `NAME` or `{NAME}` that starts the text after a `$`, and what follows it.
fn reference(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (text, closing) = text.strip_prefix(b"{").map_or((text, ""), |inside| (inside, "}"));
    let (name, rest) = text.split_at(name_length(text));
    Some((name, rest.strip_prefix(closing.as_bytes())?)).filter(|_| !name.is_empty())
}
