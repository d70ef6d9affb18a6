//! `read` and `mapfile`.

use bstr::ByteSlice;

use crate::commands::call::{Call, Command, command};
use crate::interpreter::assign;
use crate::system::error::{Bytes, Result, utf8};
use crate::system::reader::Reader;
use crate::system::tasks;
use crate::text::units::{characters, duration};

pub const COMMANDS: &[Command] = &[
    command!("read", read, "+r a= d= n= N= t= u= p="),
    command!("mapfile", mapfile, "+t d= n= s= u="),
    command!("readarray", mapfile, "+t d= n= s= u="),
];

/// As if SIGALRM had ended the command.
const TIMED_OUT: i32 = 142;

fn input_and_end(call: &Call<'_>) -> Result<(Reader, u8)> {
    let end = call.value("d").map_or(b'\n', |text| text.first().copied().unwrap_or(0));
    Ok((Reader::new(call.shell.source(call.number("u")?.unwrap_or(0))?), end))
}

/// The prompt of `-p` is only for a terminal, and there is none.
async fn read(call: &mut Call<'_>) -> Result {
    let (input, end) = input_and_end(call)?;
    input.source.feeds_read.set(true);
    let (patience, mut line) = (call.value("t").map(duration).transpose()?, Vec::new());
    let timer = async {
        match patience {
            Some(patience) => tasks::sleep(patience).await,
            None => std::future::pending().await,
        }
        Ok(TIMED_OUT)
    };
    call.status.set(tasks::race(read_line(call, &input, end, &mut line), timer).await?);
    line.retain(|byte| *byte != 0);

    let mut letters = Vec::new();
    let mut all = characters(&line);
    while let Some(letter) = all.next() {
        let is_escape = letter == b"\\" && !call.has("r");
        letters.extend(if is_escape { all.next().map(|next| (next, true)) } else { Some((letter, false)) });
    }
    let is_whole = call.has("N") || (call.operands.is_empty() && !call.has("a"));
    let separators = if is_whole { &[][..] } else { call.shell.variables.text("IFS").unwrap_or(b" \t\n") };
    if let Some(name) = call.text("a")?.map(String::from) {
        let fields = split(&letters, separators, usize::MAX);
        return assign::array(call.shell, &name, false, fields.into_iter().map(|field| (None, field)).collect());
    }
    let names = call.names_or("REPLY")?;
    let mut fields = split(&letters, separators, names.len()).into_iter();
    names.iter().try_for_each(|name| assign::set(call.shell, name.as_bytes(), fields.next().unwrap_or_default()))
}

/// Returns the exit code, which is 1 if the input ended first.
async fn read_line(call: &Call<'_>, input: &Reader, end: u8, line: &mut Bytes) -> Result<i32> {
    if let Some(count) = call.number::<usize>("N")?.or(call.number("n")?) {
        for _ in 0..count {
            let Some(first) = input.up_to(1).await? else { return Ok(1) };
            if first[0] == end && !call.has("N") {
                break;
            }
            line.extend(&first);
            while first[0] >= 0xC0 && input.fill().await? && input.available()[0] & 0xC0 == 0x80 {
                line.extend(input.exactly(1).await?);
            }
        }
        return Ok(0);
    }
    let mut part = Vec::new();
    loop {
        input.line_with_end(end, &mut part).await?;
        let is_ended = part.pop_if(|last| *last == end).is_some();
        let backslashes = part.iter().rev().take_while(|byte| **byte == b'\\').count();
        line.extend(&part);
        if !is_ended || call.has("r") || backslashes % 2 == 0 {
            return Ok((!is_ended).into());
        }
        if end == b'\n' { line.truncate(line.len() - 1) } else { line.push(end) }
    }
}

/// Splits characters, each with whether it was escaped. The last of `most` fields takes all that is left.
fn split(mut rest: &[(&[u8], bool)], separators: &[u8], most: usize) -> Vec<Bytes> {
    let separates = |(letter, is_escaped): &(&[u8], bool)| !is_escaped && separators.contains_str(letter);
    let is_space = |letter: &(&[u8], bool)| separates(letter) && b" \t\n".contains(&letter.0[0]);
    let spaces = |letters: &[(&[u8], bool)]| letters.iter().take_while(|letter| is_space(letter)).count();
    rest = &rest[spaces(rest)..];
    rest = &rest[..rest.len() - rest.iter().rev().take_while(|letter| is_space(letter)).count()];
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let length = rest.iter().position(separates).unwrap_or(rest.len());
        let mut next = length + spaces(&rest[length..]);
        if rest.get(next).is_some_and(separates) {
            next += 1 + spaces(&rest[next + 1..]);
        }
        let (length, next) =
            if fields.len() + 1 == most && next < rest.len() { (rest.len(), rest.len()) } else { (length, next) };
        fields.push(rest[..length].iter().flat_map(|(letter, _)| *letter).copied().collect());
        rest = &rest[next..];
    }
    fields
}

async fn mapfile(call: &mut Call<'_>) -> Result {
    let (input, end) = input_and_end(call)?;
    let (mut elements, mut line) = (Vec::new(), Vec::new());
    for _ in 0..call.number::<u32>("s")?.unwrap_or(0) {
        input.line(end, &mut line).await?;
    }
    let most = call.number("n")?.filter(|count| *count > 0).unwrap_or(usize::MAX);
    while elements.len() < most && input.line_with_end(end, &mut line).await? {
        line.pop_if(|last| *last == end && call.has("t"));
        elements.push((None, line.split_str("\0").next().unwrap_or_default().into()));
    }
    assign::array(call.shell, call.operands.first().map_or(Ok("MAPFILE"), |name| utf8(name))?, false, elements)
}
