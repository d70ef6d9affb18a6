//! Commands that take a part of their input: `head`, `tail`, `split` and `dd`.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use bstr::ByteSlice;

use crate::commands::call::{Call, Command, command};
use crate::system::error::{Bytes, Result, utf8};
use crate::system::reader::Reader;
use crate::system::stream::CHUNK_BYTES;
use crate::system::writer::Writer;
use crate::text::units::size;

pub const COMMANDS: &[Command] = &[
    command!("head", head_or_tail, "c|bytes= n|lines|#= q|quiet v|verbose z|zero-terminated"),
    command!("tail", head_or_tail, "c|bytes= n|lines|#= q|quiet v|verbose z|zero-terminated"),
    command!("split", split, "a|suffix-length= b|bytes= d|numeric-suffixes l|lines= additional-suffix="),
    command!("dd", dd, ""),
];

async fn head_or_tail(call: &mut Call<'_>) -> Result {
    // `tail +2` is an old spelling of `tail -n +2`.
    if call.name == "tail" && call.words.first().is_some_and(|first| matches!(first[..], [b'+', b'0'..=b'9', ..])) {
        call.flags.push(("n", call.operands.remove(0)));
    }
    let flag = call.last_of(&["c", "n"]).unwrap_or("n");
    let given = call.value(flag).unwrap_or(b"10");
    let (sign, count) = given.split_at(usize::from(matches!(given, [b'+' | b'-', ..])));
    let (count, end) = (size(count)?, (flag == "n").then(|| call.line_end("z")));
    let has_headers = call.last_of(&["q", "v"]).map_or(call.operands.len() > 1, |flag| flag == "v");
    for (at, (name, input)) in call.inputs()?.enumerate() {
        if has_headers {
            let name = if name == "-" { "standard input" } else { &name };
            call.out.line(format_args!("{}==> {name} <==", if at > 0 { "\n" } else { "" }));
        }
        match (call.name, sign) {
            ("head", b"-") => drop(hold_back(&input, count, end, Some(&call.out)).await?),
            ("head", _) => pass(&input, count, end, Some(&call.out)).await?,
            (_, b"+") => {
                pass(&input, count.saturating_sub(1), end, None).await?;
                input.copy_to(&call.out, u64::MAX).await?;
            }
            _ => match input.file() {
                Some(file) => {
                    seek_to_last(file, count, end)?;
                    input.copy_to(&call.out, u64::MAX).await?;
                }
                None => hold_back(&input, count, end, None).await?.iter().for_each(|piece| call.out.put(piece)),
            },
        }
    }
    Ok(())
}

/// Passes on, or skips, `count` lines that have this `end`, or else bytes.
async fn pass(input: &Reader, mut count: u64, end: Option<u8>, output: Option<&Writer>) -> Result {
    let Some(end) = end else {
        return match output {
            Some(output) => input.copy_to(output, count).await.map(drop),
            None => input.skip(count).await,
        };
    };
    while count > 0 && input.fill().await? {
        let available = input.available();
        let mut ends = memchr::memchr_iter(end, &available);
        let last = ends.find(|_| {
            count -= 1;
            count == 0
        });
        let length = last.map_or(available.len(), |at| at + 1);
        output.inspect(|output| output.put(&available[..length]));
        input.consume(length);
    }
    Ok(())
}

/// Returns the last `count` lines or bytes, in pieces, and passes on what comes before them.
async fn hold_back(input: &Reader, count: u64, end: Option<u8>, output: Option<&Writer>) -> Result<VecDeque<Bytes>> {
    let units = |piece: &[u8]| end.map_or(piece.len(), |end| memchr::memchr_iter(end, piece).count()) as u64;
    let (mut pieces, mut held) = (VecDeque::<Bytes>::new(), 0);
    let release = |piece: &[u8]| output.map_or((), |output| output.put(piece));
    while let Some(chunk) = input.chunk().await? {
        held += units(&chunk);
        pieces.push_back(chunk);
        while let Some(first) = pieces.pop_front_if(|first| held - units(first) > count) {
            held -= units(&first);
            release(&first);
        }
    }
    let mut last = pieces.make_contiguous().concat();
    let start = match end {
        None => last.len() - count.min(last.len() as u64) as usize,
        Some(_) if count == 0 => last.len(),
        Some(end) => {
            let mut starts = memchr::memrchr_iter(end, last.strip_suffix(&[end]).unwrap_or(&last));
            usize::try_from(count - 1).ok().and_then(|count| starts.nth(count)).map_or(0, |at| at + 1)
        }
    };
    release(&last[..start]);
    Ok([last.split_off(start)].into())
}

fn seek_to_last(mut file: &File, mut count: u64, end: Option<u8>) -> Result {
    let (first, size) = (file.stream_position()?, file.metadata()?.len());
    let Some(end) = end.filter(|_| count > 0) else {
        return Ok(file.seek(SeekFrom::Start(size.saturating_sub(count).max(first))).map(drop)?);
    };
    // The last byte belongs to the last line, whatever it is.
    let (mut to, mut start) = (size.saturating_sub(1), first);
    while to > first && count > 0 {
        let from = to.saturating_sub(CHUNK_BYTES as u64).max(first);
        let mut chunk = vec![0; (to - from) as usize];
        file.seek(SeekFrom::Start(from))?;
        file.read_exact(&mut chunk)?;
        let found = memchr::memrchr_iter(end, &chunk).find(|_| {
            count -= 1;
            count == 0
        });
        (to, start) = (from, found.map_or(first, |at| from + at as u64 + 1));
    }
    Ok(file.seek(SeekFrom::Start(start)).map(drop)?)
}

async fn split(call: &mut Call<'_>) -> Result {
    let names = call.names_or("-")?;
    let (input, prefix) = (call.open(&names[0])?, names.get(1).map_or("x", String::as_str));
    let count = size(call.value("b").or(call.value("l")).unwrap_or(b"1000"))?;
    let (first, radix) = if call.has("d") { (b'0', 10u64) } else { (b'a', 26) };
    let length = u32::from(call.number::<u8>("a")?.unwrap_or(2).min(12));
    // Without -a, GNU's names grow longer once the first letter would be the last of the alphabet.
    let names = if call.has("a") { radix.pow(length) } else { (radix - 1) * radix };
    for number in 0.. {
        if count == 0 || names == number && input.fill().await? {
            return Err("it needs a size above 0, and names enough; give -a with a larger length".into());
        } else if !input.fill().await? {
            break;
        }
        let suffix: String =
            (0..length).rev().map(|at| char::from(first + (number / radix.pow(at) % radix) as u8)).collect();
        let output =
            call.create(&format!("{prefix}{suffix}{}", call.text("additional-suffix")?.unwrap_or_default()))?;
        pass(&input, count, (!call.has("b")).then_some(b'\n'), Some(&output)).await?;
        output.flush()?;
    }
    Ok(())
}

async fn dd(call: &mut Call<'_>) -> Result {
    const KEYS: [&str; 6] = ["if", "of", "bs", "count", "skip", "status"];
    let mut settings = BTreeMap::new();
    for operand in &call.operands {
        match utf8(operand)?.split_once('=') {
            Some((key, value)) if KEYS.contains(&key) => settings.insert(key, value),
            _ => return Err(format!("{}: the built-in dd takes only {}", operand.as_bstr(), KEYS.join(", ")).into()),
        };
    }
    let amount = |key, default| settings.get(key).map_or(Ok(default), |text| size(text.as_bytes()));
    let (block, input) = (amount("bs", 512)?, call.open(settings.get("if").unwrap_or(&"-"))?);
    let output = settings.get("of").map_or(Ok(call.out.clone()), |name| call.create(name))?;
    input.skip(amount("skip", 0)?.saturating_mul(block)).await?;
    let copied = input.copy_to(&output, amount("count", u64::MAX)?.saturating_mul(block)).await?;
    output.flush()?;
    if settings.get("status") != Some(&"none") {
        call.shell.warn(format_args!("{copied} bytes copied"));
    }
    Ok(())
}
