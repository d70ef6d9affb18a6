//! Commands that pass lines on, number them or count them.

use bstr::ByteSlice;
use unicode_width::UnicodeWidthChar;

use crate::commands::call::{Call, Command, command};
use crate::system::error::{About, Result};
use crate::system::files::random;
use crate::system::reader::Reader;
use crate::system::stream::Origin;
use crate::text::units::{characters, number};

pub const COMMANDS: &[Command] = &[
    command!(
        "cat",
        cat,
        "A|show-all b|number-nonblank e E|show-ends n|number s|squeeze-blank T|show-tabs v|show-nonprinting"
    ),
    command!("tac", tac, ""),
    command!("rev", rev, ""),
    command!("tee", tee, "a|append"),
    command!(
        "nl",
        nl,
        "b|body-numbering= n|number-format= s|number-separator= v|starting-line-number= w|number-width="
    ),
    command!("wc", wc, "c|bytes l|lines m|chars w|words L|max-line-length"),
    command!("shuf", shuf, "e|echo i|input-range= n|head-count="),
    command!("yes", yes, ""),
];

async fn cat(call: &mut Call<'_>) -> Result {
    let any = |flags: &[&str]| call.last_of(flags).is_some();
    let (shows_ends, shows_tabs, shows_all) = (any(&["A", "e", "E"]), any(&["A", "T"]), any(&["A", "e", "v"]));
    let (mut line, mut count, mut was_empty, mut is_at_start) = (Vec::new(), 0u64, false, true);
    for (name, input) in call.inputs()? {
        if call.out.sink().writes_to(&call.shell.path(&name)) && input.fill().await? {
            call.fail(format_args!("{name}: input file is output file"));
            continue;
        } else if call.flags.is_empty() {
            input.copy_to(&call.out, u64::MAX).await?;
        }
        while input.line_with_end(b'\n', &mut line).await? {
            let is_empty = is_at_start && line == b"\n";
            if std::mem::replace(&mut was_empty, is_empty) && is_empty && call.has("s") {
                continue;
            }
            if is_at_start && if call.has("b") { !is_empty } else { call.has("n") } {
                count += 1;
                call.out.print(format_args!("{count:6}\t"));
            }
            is_at_start = line.ends_with(b"\n");
            let mut shown = Vec::with_capacity(line.len());
            for (at, &byte) in line.iter().enumerate() {
                match byte {
                    b'\n' if shows_ends => shown.extend(b"$\n"),
                    b'\r' if shows_ends && line[at + 1..] == *b"\n" => shown.extend(b"^M"),
                    b'\t' if shows_tabs => shown.extend(b"^I"),
                    _ if !shows_all || matches!(byte, b'\t' | b'\n') => shown.push(byte),
                    _ => {
                        shown.extend(if byte >= 0x80 { &b"M-"[..] } else { b"" });
                        let low = byte & 0x7f;
                        if low.is_ascii_control() { shown.extend([b'^', low ^ 0x40]) } else { shown.push(low) }
                    }
                }
            }
            call.out.put(&shown);
        }
    }
    Ok(())
}

async fn tac(call: &mut Call<'_>) -> Result {
    for (_, input) in call.inputs()? {
        for line in input.all().await?.lines_with_terminator().rev() {
            call.out.put(line);
            call.out.pace().await?;
        }
    }
    Ok(())
}

async fn rev(call: &mut Call<'_>) -> Result {
    let mut line = Vec::new();
    for (_, input) in call.inputs()? {
        while input.line_with_end(b'\n', &mut line).await? {
            let end = line.pop_if(|last| *last == b'\n');
            characters(&line).collect::<Vec<_>>().into_iter().rev().for_each(|character| call.out.put(character));
            call.out.put(end.as_slice());
        }
    }
    Ok(())
}

async fn tee(call: &mut Call<'_>) -> Result {
    let create = |name: &String| call.attempt(call.shell.create(name, call.has("a")).about(name));
    let sinks: Vec<_> = call.names()?.iter().filter_map(create).collect();
    let input = call.open("-")?;
    while let Some(chunk) = input.chunk().await? {
        call.out.put(&chunk);
        call.out.flush()?;
        for sink in &sinks {
            sink.write(&chunk)?;
            sink.room().await;
        }
    }
    Ok(())
}

async fn nl(call: &mut Call<'_>) -> Result {
    let (style, format) = (call.text("b")?.unwrap_or("t"), call.text("n")?.unwrap_or("rn"));
    if !matches!((style, format), ("a" | "t" | "n", "ln" | "rn" | "rz")) {
        return Err("-b takes a, t or n, and -n takes ln, rn or rz".into());
    }
    let (separator, width) = (call.value("s").unwrap_or(b"\t"), usize::from(call.number::<u8>("w")?.unwrap_or(6)));
    let (mut count, mut line) = (i64::from(call.number::<i32>("v")?.unwrap_or(1)), Vec::new());
    for (_, input) in call.inputs()? {
        while input.line(b'\n', &mut line).await? {
            if style == "a" || (style == "t" && !line.is_empty()) {
                call.out.print(match format {
                    "ln" => format!("{count:<width$}"),
                    "rz" => format!("{count:0width$}"),
                    _ => format!("{count:width$}"),
                });
                call.out.put(separator);
                count += 1;
            } else {
                call.out.print(" ".repeat(width + separator.len()));
            }
            call.out.put_ended(&line, b'\n');
        }
    }
    Ok(())
}

/// The flags of `wc`, in the order of its columns.
const COUNTS: [&str; 5] = ["l", "w", "m", "c", "L"];

async fn wc(call: &mut Call<'_>) -> Result {
    let shown = COUNTS.map(|flag| call.has(flag) || (call.flags.is_empty() && "lwc".contains(flag)));
    let (mut rows, mut total, mut least_width) = (Vec::new(), [0; 5], 1);
    for (name, input) in call.inputs()? {
        if !matches!(input.source.origin, Origin::File(_)) {
            least_width = 7;
        }
        let counts = count(&input, shown[1] || shown[2] || shown[4], shown[4]).await?;
        total = std::array::from_fn(
            |at| if COUNTS[at] == "L" { counts[at].max(total[at]) } else { counts[at] + total[at] },
        );
        rows.push((counts, name));
    }
    rows.extend((call.operands.len() > 1).then(|| (total, "total".into())));
    let is_single = call.operands.len() <= 1 && shown.iter().filter(|is_shown| **is_shown).count() == 1;
    let width = if is_single { 1 } else { total[3].to_string().len().max(least_width) };
    for (counts, name) in rows {
        let mut columns: Vec<_> = (0..5).filter(|at| shown[*at]).map(|at| format!("{:width$}", counts[at])).collect();
        columns.extend((!call.operands.is_empty()).then_some(name));
        call.out.line(columns.join(" "));
    }
    Ok(())
}

/// As [`COUNTS`] lists them. A byte that is no character neither starts a word nor ends one.
async fn count(input: &Reader, decodes: bool, measures: bool) -> Result<[u64; 5]> {
    let [mut lines, mut words, mut letters, mut bytes, mut widest, mut column] = [0u64; 6];
    let (mut is_in_word, mut text) = (false, Vec::new());
    while let Some(chunk) = input.chunk().await? {
        bytes += chunk.len() as u64;
        lines += memchr::memchr_iter(b'\n', &chunk).count() as u64;
        if !decodes {
            continue;
        }
        if text.is_empty() && !measures && chunk.is_ascii() {
            letters += chunk.len() as u64;
            for byte in chunk {
                let was_in_word = is_in_word;
                is_in_word = byte.is_ascii_graphic() || (is_in_word && !matches!(byte, b' ' | b'\t'..=b'\r'));
                words += u64::from(is_in_word && !was_in_word);
            }
            continue;
        }
        text.extend(chunk);
        let mut unfinished = 0;
        for piece in text.utf8_chunks() {
            unfinished = piece.invalid().len();
            for letter in piece.valid().chars() {
                letters += 1;
                if letter > ' ' && letter < '\x7f' || !letter.is_whitespace() && !letter.is_control() {
                    words += u64::from(!is_in_word);
                    is_in_word = true;
                } else if letter.is_whitespace() {
                    is_in_word = false;
                }
                if measures {
                    column = match letter {
                        '\n' | '\r' | '\x0c' => 0,
                        '\t' => column / 8 * 8 + 8,
                        _ => column + letter.width().unwrap_or(0) as u64,
                    };
                    widest = widest.max(column);
                }
            }
        }
        text.drain(..text.len() - unfinished);
    }
    Ok([lines, words, letters, bytes, widest])
}

async fn shuf(call: &mut Call<'_>) -> Result {
    const MAX_RANGE: u64 = 2_000_000;
    let mut lines = match call.value("i") {
        Some(range) => {
            let (low, high) = range.split_once_str("-").ok_or("-i takes a range such as 1-10")?;
            let range = number::<u64>(low)?..=number(high)?;
            if range.end().saturating_sub(*range.start()) > MAX_RANGE {
                return Err(format!("the range passes the limit of {MAX_RANGE} numbers; use $RANDOM").into());
            }
            range.map(|number| number.to_string().into()).collect()
        }
        None if call.has("e") => call.operands.clone(),
        None => call.input()?.lines(b'\n').await?,
    };
    for _ in 0..call.number("n")?.unwrap_or(usize::MAX).min(lines.len()) {
        call.out.put_ended(&lines.swap_remove((random() % lines.len() as u64) as usize), b'\n');
    }
    Ok(())
}

async fn yes(call: &mut Call<'_>) -> Result {
    let mut line = if call.operands.is_empty() { b"y".into() } else { bstr::join(" ", &call.operands) };
    line.push(b'\n');
    let lines = line.repeat(4096usize.div_ceil(line.len()));
    loop {
        call.out.put(&lines);
        call.out.pace().await?;
    }
}
