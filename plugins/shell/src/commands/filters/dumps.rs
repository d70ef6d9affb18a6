//! Commands that show bytes: `od`, `xxd`, `hexdump` and `strings`.

use bstr::ByteSlice;

use crate::commands::call::{Call, Command, command};
use crate::system::error::Result;
use crate::text::escapes::control;
use crate::text::units::size;

pub const COMMANDS: &[Command] = &[
    command!("od", od, "A|address-radix= b c j|skip-bytes= N|read-bytes= t|format= v|output-duplicates w|width=? x"),
    command!("xxd", xxd, "c= g= l= p r s= u"),
    command!("hexdump", hexdump, "C|canonical n|length= s|skip= v|no-squeezing"),
    command!("strings", strings, "n|bytes|#="),
];

/// A count of bytes, which may be in hexadecimal or octal.
fn amount(call: &Call<'_>, flag: &str, default: u64) -> Result<u64> {
    let radix =
        |digits: &[u8], radix| Ok(u64::from_str_radix(&digits.to_str_lossy(), radix).map_err(|_| "invalid number")?);
    match call.value(flag) {
        None => Ok(default),
        Some([b'0', b'x', digits @ ..]) => radix(digits, 16),
        Some(digits @ [b'0', ..]) => radix(digits, 8),
        Some(text) => size(text),
    }
}

/// One of `od`'s types: its letter, the bytes in one item, and the columns that an item takes.
#[derive(Clone, Copy)]
struct Kind(u8, usize, usize);

impl Kind {
    fn named(name: &[u8]) -> Result<Self> {
        let widths = |letter| match letter {
            b'x' => Some([2, 4, 8, 16]),
            b'o' => Some([3, 6, 11, 22]),
            b'u' => Some([3, 5, 10, 20]),
            b'd' => Some([4, 6, 11, 20]),
            _ => None,
        };
        let found = match *name {
            [b'c'] => Some(Self(b'c', 1, 3)),
            [letter] => widths(letter).map(|widths| Self(letter, 4, widths[2])),
            [letter, bytes] => {
                widths(letter).zip(b"1248".find_byte(bytes)).map(|(widths, at)| Self(letter, 1 << at, widths[at]))
            }
            _ => None,
        };
        Ok(found.ok_or("-t takes c, or one of x, o, u and d with a size, such as x1")?)
    }

    fn show(self, item: &[u8]) -> String {
        let Self(letter, bytes, width) = self;
        let value = item.iter().rev().fold(0u64, |value, byte| value << 8 | u64::from(*byte));
        let escape = "abfnrtv".bytes().find(|name| control(*name) == Some(item[0]));
        match (letter, escape) {
            (b'x', _) => format!("{value:0width$x}"),
            (b'u', _) => value.to_string(),
            (b'd', _) => ((value << (64 - 8 * bytes)) as i64 >> (64 - 8 * bytes)).to_string(),
            (b'c', Some(name)) => format!("\\{}", char::from(name)),
            (b'c', _) if value == 0 => "\\0".into(),
            (b'c', _) if (b' '..=b'~').contains(&item[0]) => char::from(item[0]).into(),
            _ => format!("{value:0width$o}"),
        }
    }
}

async fn od(call: &mut Call<'_>) -> Result {
    let named = call.flags.iter().filter_map(|(flag, value)| match *flag {
        "t" => Some(&value[..]),
        "b" => Some(b"o1"),
        "c" => Some(b"c"),
        "x" => Some(b"x2"),
        _ => None,
    });
    let mut kinds = named.map(Kind::named).collect::<Result<Vec<_>>>()?;
    kinds.extend(kinds.is_empty().then_some(Kind(b'o', 2, 6)));
    if kinds.iter().any(|kind| kind.1 != kinds[0].1) {
        return Err("all the types must have one size".into());
    }
    let radix = call.value("A").unwrap_or(b"o");
    let address = |offset: u64| match radix {
        b"o" => Ok(format!("{offset:07o}")),
        b"d" => Ok(format!("{offset:07}")),
        b"x" => Ok(format!("{offset:06x}")),
        b"n" => Ok(String::new()),
        _ => Err("-A takes o, d, x or n"),
    };
    let (input, width) = (call.input()?, kinds.iter().map(|kind| kind.2).max().unwrap_or(0));
    let (mut offset, mut left, row_bytes) =
        (amount(call, "j", 0)?, amount(call, "N", u64::MAX)?, amount(call, "w", 16)?);
    input.skip(offset).await?;
    let (mut last, mut is_repeating) = (Vec::new(), false);
    loop {
        let row = input.exactly(left.min(row_bytes.max(1)) as usize).await?;
        if row.is_empty() {
            break;
        }
        let was_repeating = std::mem::replace(&mut is_repeating, row == last && !call.has("v"));
        if is_repeating && !was_repeating {
            call.out.line("*");
        }
        for (at, kind) in kinds.iter().enumerate().filter(|_| !is_repeating) {
            call.out.print(if at == 0 { address(offset)? } else { " ".repeat(address(offset)?.len()) });
            call.out.line(row.chunks(kind.1).map(|item| format!(" {:>width$}", kind.show(item))).collect::<String>());
        }
        (offset, left, last) = (offset + row.len() as u64, left - row.len() as u64, row);
    }
    if radix != b"n" {
        call.out.line(address(offset)?);
    }
    Ok(())
}

async fn xxd(call: &mut Call<'_>) -> Result {
    let input = call.input()?;
    if call.has("r") {
        let (mut line, mut high) = (Vec::new(), None);
        while input.line(b'\n', &mut line).await? {
            let hex = line.split_once_str(": ").and_then(|(_, rest)| rest.split_str("  ").next());
            let hex =
                if call.has("p") { &line[..] } else { hex.ok_or("a line is not from xxd; for plain digits give -p")? };
            for digit in hex.iter().filter_map(|byte| char::from(*byte).to_digit(16)) {
                match high.take() {
                    Some(high) => call.out.put(&[(high * 16 + digit) as u8]),
                    None => high = Some(digit),
                }
            }
        }
        return Ok(());
    }
    let columns = amount(call, "c", if call.has("p") { 30 } else { 16 })?;
    if !(1..=4096).contains(&columns) {
        return Err("-c takes 1 to 4096".into());
    }
    let group = Some(amount(call, "g", 2)?).filter(|group| *group > 0).unwrap_or(columns).min(columns) as usize;
    let (mut offset, mut left) = (amount(call, "s", 0)?, amount(call, "l", u64::MAX)?);
    let hex = |bytes: &[u8]| -> String {
        bytes.iter().map(|byte| if call.has("u") { format!("{byte:02X}") } else { format!("{byte:02x}") }).collect()
    };
    input.skip(offset).await?;
    loop {
        let row = input.exactly(left.min(columns) as usize).await?;
        if row.is_empty() {
            return Ok(());
        } else if call.has("p") {
            call.out.line(hex(&row));
        } else {
            let text = printable(&row);
            let groups = row.chunks(group).map(hex).collect::<Vec<_>>().join(" ");
            let width = columns as usize * 2 + (columns as usize).div_ceil(group) - 1;
            call.out.line(format_args!("{offset:08x}: {groups:width$}  {text}"));
        }
        (offset, left) = (offset + row.len() as u64, left - row.len() as u64);
    }
}

fn printable(row: &[u8]) -> String {
    row.iter().map(|byte| if (b' '..=b'~').contains(byte) { char::from(*byte) } else { '.' }).collect()
}

async fn hexdump(call: &mut Call<'_>) -> Result {
    if !call.has("C") {
        return Err("only `hexdump -C` is built in; for other layouts use `od` or `xxd`".into());
    }
    let (input, mut offset, mut left) = (call.input()?, amount(call, "s", 0)?, amount(call, "n", u64::MAX)?);
    if left == 0 {
        return Ok(());
    } else if offset > 0 {
        offset = offset.min(input.file().ok_or("-s needs a file; for a pipe use `tail -c`")?.metadata()?.len());
        input.skip(offset).await?;
    }
    let (mut last, mut is_repeating) = (Vec::new(), false);
    loop {
        let row = input.exactly(left.min(16) as usize).await?;
        if row.is_empty() {
            break;
        }
        let was_repeating = std::mem::replace(&mut is_repeating, row == last && !call.has("v"));
        if !is_repeating {
            let hex = |half: &[u8]| half.iter().map(|byte| format!("{byte:02x} ")).collect::<String>();
            let halves = row.chunks(8).map(hex).collect::<Vec<_>>().join(" ");
            call.out.line(format_args!("{offset:08x}  {halves:49} |{}|", printable(&row)));
        } else if !was_repeating {
            call.out.line("*");
        }
        (offset, left, last) = (offset + row.len() as u64, left - row.len() as u64, row);
    }
    if offset > 0 {
        call.out.line(format_args!("{offset:08x}"));
    }
    Ok(())
}

async fn strings(call: &mut Call<'_>) -> Result {
    let least = call.number("n")?.unwrap_or(4).max(1);
    for (_, input) in call.inputs()? {
        let mut run = Vec::new();
        let end = |run: &mut Vec<u8>| {
            if run.len() >= least {
                call.out.put_ended(run, b'\n');
            }
            run.clear();
        };
        while let Some(chunk) = input.chunk().await? {
            for byte in chunk {
                if matches!(byte, b' '..=b'~' | b'\t') { run.push(byte) } else { end(&mut run) }
            }
        }
        end(&mut run);
    }
    Ok(())
}
