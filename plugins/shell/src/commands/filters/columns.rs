//! Commands that work on the columns of each line.

use std::ops::RangeInclusive;

use bstr::ByteSlice;
use unicode_width::UnicodeWidthStr;

use crate::commands::call::{Call, Command, command};
use crate::system::error::{Bytes, Result};
use crate::text::escapes::{Dialect, decode};
use crate::text::units::{characters, is_blank, number};

pub const COMMANDS: &[Command] = &[
    command!("cut", cut, "b|bytes= c|characters= d|delimiter= f|fields= s|only-delimited complement output-delimiter="),
    command!("paste", paste, "d|delimiters= s|serial"),
    command!("fold", fold, "s|spaces w|width|#="),
    command!("expand", expand, "i|initial t|tabs="),
    command!("column", column, "t|table s|separator= o|output-separator="),
];

/// A list such as `1,3-5,7-`, in order, with overlapping ranges joined.
fn ranges(list: &[u8]) -> Result<Vec<RangeInclusive<usize>>> {
    let mut given = Vec::new();
    for item in list.split_str(",") {
        let (low, high) = item.split_once_str("-").unwrap_or((item, item));
        let bound = |text: &[u8], open| if text.is_empty() && item.len() > 1 { Ok(open) } else { number(text) };
        given.push((bound(low, 1)?, bound(high, usize::MAX)?));
    }
    given.sort_unstable();
    let mut joined = Vec::<RangeInclusive<usize>>::new();
    for (low, high) in given {
        match joined.last_mut() {
            _ if low == 0 || low > high => return Err("positions count up from 1".into()),
            Some(last) if low <= *last.end() => *last = *last.start()..=high.max(*last.end()),
            _ => joined.push(low..=high),
        }
    }
    Ok(joined)
}

/// As in GNU's, `-c` counts bytes.
async fn cut(call: &mut Call<'_>) -> Result {
    let flag = call.last_of(&["b", "c", "f"]).ok_or("give a list of bytes, characters or fields")?;
    let (ranges, inverts) = (ranges(call.value(flag).unwrap_or_default())?, call.has("complement"));
    let is_chosen = |at: usize| ranges.iter().any(|range| range.contains(&(at + 1))) != inverts;
    let delimiter = call.value("d").unwrap_or(b"\t");
    if delimiter.len() != 1 || (flag != "f" && (call.has("d") || call.has("s"))) {
        return Err("the delimiter must be a single byte, and is only for -f".into());
    }
    let glue = call.value("output-delimiter").unwrap_or(if flag == "f" { delimiter } else { b"" });
    let (mut line, mut kept) = (Vec::new(), Vec::new());
    for (_, input) in call.inputs()? {
        while input.line(b'\n', &mut line).await? {
            kept.clear();
            if flag != "f" {
                for at in (0..line.len()).filter(|at| is_chosen(*at)) {
                    let starts_range = || !is_chosen(at - 1) || ranges.iter().any(|range| *range.start() == at + 1);
                    kept.extend(if !kept.is_empty() && starts_range() { glue } else { b"" });
                    kept.push(line[at]);
                }
            } else if line.contains(&delimiter[0]) {
                let fields = line.split(|byte| *byte == delimiter[0]).enumerate();
                kept = bstr::join(glue, fields.filter(|(at, _)| is_chosen(*at)).map(|(_, field)| field));
            } else if call.has("s") {
                continue;
            } else {
                kept.extend(&line);
            }
            call.out.put_ended(&kept, b'\n');
        }
    }
    Ok(())
}

async fn paste(call: &mut Call<'_>) -> Result {
    let (delimiters, _) = decode(
        call.value("d").filter(|text| !text.is_empty()).unwrap_or(if call.has("d") { b"\0" } else { b"\t" }),
        Dialect::C,
    );
    let delimiter = |at: usize| Some(delimiters[at % delimiters.len()]).filter(|byte| *byte != 0);
    let inputs = call.names_or("-")?.iter().map(|name| call.open(name)).collect::<Result<Vec<_>>>()?;
    let mut line = Vec::new();
    if call.has("s") {
        for input in &inputs {
            let mut count = 0usize;
            while input.line(b'\n', &mut line).await? {
                call.out.put(count.checked_sub(1).and_then(delimiter).as_slice());
                call.out.put(&line);
                count += 1;
            }
            call.out.put(b"\n");
        }
        return Ok(());
    }
    loop {
        let (mut row, mut has_any) = (Vec::new(), false);
        for (at, input) in inputs.iter().enumerate() {
            has_any |= input.line(b'\n', &mut line).await?;
            row.extend(at.checked_sub(1).and_then(delimiter));
            row.extend(&line);
        }
        if !has_any {
            return Ok(());
        }
        call.out.put_ended(&row, b'\n');
    }
}

/// As in GNU's, each byte takes a column.
async fn fold(call: &mut Call<'_>) -> Result {
    let width = call.number::<std::num::NonZeroUsize>("w")?.map_or(80, usize::from);
    let advance = |column: usize, byte: &u8| match byte {
        b'\t' => column / 8 * 8 + 8,
        b'\r' => 0,
        8 => column.saturating_sub(1),
        _ => column + 1,
    };
    let mut line = Vec::new();
    for (_, input) in call.inputs()? {
        while input.line_with_end(b'\n', &mut line).await? {
            let (mut start, mut column) = (0, 0);
            for (at, byte) in line.iter().enumerate().filter(|(_, byte)| **byte != b'\n') {
                while advance(column, byte) > width && at > start {
                    let blank = line[start..at].iter().rposition(|byte| call.has("s") && is_blank(*byte));
                    let end = blank.map_or(at, |blank| start + blank + 1);
                    call.out.put_ended(&line[start..end], b'\n');
                    (start, column) = (end, line[end..at].iter().fold(0, advance));
                }
                column = advance(column, byte);
            }
            call.out.put(&line[start..]);
        }
    }
    Ok(())
}

async fn expand(call: &mut Call<'_>) -> Result {
    let stop = call.number::<std::num::NonZeroU16>("t")?.map_or(8, |stop| usize::from(stop.get()));
    let mut line = Vec::new();
    for (_, input) in call.inputs()? {
        while input.line_with_end(b'\n', &mut line).await? {
            let end = if call.has("i") { line.iter().take_while(|byte| is_blank(**byte)).count() } else { line.len() };
            let (mut expanded, mut column) = (Vec::new(), 0);
            for &byte in &line[..end] {
                let count = if byte == b'\t' { stop - column % stop } else { 1 };
                expanded.extend(std::iter::repeat_n(if byte == b'\t' { b' ' } else { byte }, count));
                column = if byte == 8 { column.saturating_sub(1) } else { column + count };
            }
            call.out.put(&expanded);
            call.out.put(&line[end..]);
        }
    }
    Ok(())
}

async fn column(call: &mut Call<'_>) -> Result {
    if !call.has("t") {
        return Err("only `column -t` is built in".into());
    }
    let (mut rows, mut widths) = (Vec::<Vec<Bytes>>::new(), Vec::<usize>::new());
    let width = |cell: &[u8]| cell.to_str_lossy().width();
    for (_, input) in call.inputs()? {
        for line in input.lines(b'\n').await?.iter().filter(|line| !line.trim_ascii().is_empty()) {
            let mut row = vec![Vec::new()];
            for character in characters(line) {
                let last = row.len() - 1;
                let separates = call.value("s").unwrap_or(b" \t").contains_str(character);
                if separates { row.push(Vec::new()) } else { row[last].extend(character) }
            }
            row.retain(|cell| call.has("s") || !cell.is_empty());
            widths.resize(widths.len().max(row.len()), 0);
            row.iter().zip(&mut widths).for_each(|(cell, most)| *most = width(cell).max(*most));
            rows.push(row);
        }
    }
    for mut row in rows {
        row.resize(widths.len(), Vec::new());
        for (cell, most) in row.iter_mut().zip(&widths[..widths.len() - 1]) {
            cell.resize(cell.len() + most - width(cell), b' ');
        }
        call.out.put_ended(&bstr::join(call.value("o").unwrap_or(b"  "), row), b'\n');
    }
    Ok(())
}
