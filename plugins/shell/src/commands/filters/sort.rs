//! `sort`, by bytes, as in the C locale.

use std::cmp::Ordering;

use bstr::ByteSlice;

use crate::commands::call::{Call, Command, command};
use crate::system::error::{Bytes, Result, utf8};
use crate::text::units::{is_blank, leading_float, number};
use crate::text::versions::compare_versions;

pub const COMMANDS: &[Command] = &[command!(
    "sort",
    sort,
    "b|ignore-leading-blanks c|check f|ignore-case g|general-numeric-sort h|human-numeric-sort k|key= M|month-sort \
     n|numeric-sort o|output= r|reverse s|stable t|field-separator= u|unique V|version-sort z|zero-terminated",
    2
)];

const ORDERINGS: &str = "bfghMnrV";

struct Key {
    /// A field and a byte in it, counted from 1.
    start: (usize, usize),
    /// A byte of 0 is the field's last.
    end: Option<(usize, usize)>,
    letters: Bytes,
}

impl Key {
    fn parse(text: &[u8], general: &[u8]) -> Result<Self> {
        let mut letters = Vec::new();
        let mut position = |text: &str, byte| -> Result<(usize, usize)> {
            let digits = text.trim_end_matches(|letter| ORDERINGS.contains(letter));
            letters.extend(text[digits.len()..].bytes());
            let (field, byte) = digits.split_once('.').unwrap_or((digits, byte));
            Ok((number::<std::num::NonZeroUsize>(field.as_bytes())?.get(), number(byte.as_bytes())?))
        };
        let (start, end) = utf8(text)?.split_once(',').map_or((utf8(text)?, None), |(start, end)| (start, Some(end)));
        let (start, end) = (position(start, "1")?, end.map(|end| position(end, "0")).transpose()?);
        Ok(Self { start, end, letters: if letters.is_empty() { general.into() } else { letters } })
    }

    fn of<'a>(&self, line: &'a [u8], separator: Option<u8>) -> &'a [u8] {
        let blanks = |at: usize| at + line[at..].iter().take_while(|byte| is_blank(**byte)).count();
        let field_end = |at: usize| match separator {
            Some(separator) => line[at..].find_byte(separator).map_or(line.len(), |length| at + length),
            None => line[blanks(at)..].find_byteset(b" \t").map_or(line.len(), |length| blanks(at) + length),
        };
        let place = |field: usize| {
            let at = (1..field.min(line.len() + 2))
                .fold(0, |at, _| (field_end(at) + separator.iter().len()).min(line.len()));
            if self.letters.contains(&b'b') { blanks(at) } else { at }
        };
        let end = match self.end {
            None => line.len(),
            Some((field, 0)) => field_end(place(field)),
            Some((field, byte)) => place(field).saturating_add(byte).min(line.len()),
        };
        &line[place(self.start.0).saturating_add(self.start.1.saturating_sub(1)).min(end)..end]
    }

    fn compare(&self, one: &[u8], other: &[u8]) -> Ordering {
        let order = match self.letters.iter().find(|letter| b"ghMnV".contains(letter)) {
            Some(b'n') => Decimal::of(one).compare(&Decimal::of(other)),
            Some(b'h') => {
                let (one, other) = (Decimal::of(one), Decimal::of(other));
                one.magnitude().cmp(&other.magnitude()).then_with(|| one.compare(&other))
            }
            Some(b'g') => leading_float(one).partial_cmp(&leading_float(other)).unwrap_or(Ordering::Equal),
            Some(b'M') => month(one).cmp(&month(other)),
            Some(_) => compare_versions(one, other),
            None if self.letters.contains(&b'f') => {
                one.iter().map(u8::to_ascii_uppercase).cmp(other.iter().map(u8::to_ascii_uppercase))
            }
            None => one.cmp(other),
        };
        if self.letters.contains(&b'r') { order.reverse() } else { order }
    }
}

fn month(text: &[u8]) -> Option<usize> {
    let name = text.trim_ascii_start().get(..3)?;
    b"janfebmaraprmayjunjulaugsepoctnovdec".chunks(3).position(|month| month.eq_ignore_ascii_case(name))
}

/// A number of any length, without the zeros that do not count.
struct Decimal<'a> {
    sign: i32,
    whole: &'a [u8],
    fraction: &'a [u8],
    unit: Option<u8>,
}

impl<'a> Decimal<'a> {
    fn of(text: &'a [u8]) -> Self {
        let digits = |text: &'a [u8]| text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let text = &text[text.iter().take_while(|byte| is_blank(**byte)).count()..];
        let (whole, rest) = digits(text.strip_prefix(b"-").unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), digits);
        let whole = &whole[whole.iter().take_while(|digit| **digit == b'0').count()..];
        let fraction = &fraction[..fraction.iter().rposition(|digit| *digit != b'0').map_or(0, |at| at + 1)];
        let sign = i32::from(whole.len() + fraction.len() > 0) * if text.starts_with(b"-") { -1 } else { 1 };
        Self { sign, whole, fraction, unit: rest.first().copied() }
    }

    fn magnitude(&self) -> i32 {
        let unit = self.unit.map(|unit| if unit == b'k' { b'K' } else { unit });
        self.sign * unit.and_then(|unit| b"KMGTPE".find_byte(unit)).map_or(0, |at| at as i32 + 1)
    }

    fn compare(&self, other: &Self) -> Ordering {
        let size = (self.whole.len(), self.whole, self.fraction).cmp(&(other.whole.len(), other.whole, other.fraction));
        self.sign.cmp(&other.sign).then(if self.sign < 0 { size.reverse() } else { size })
    }
}

async fn sort(call: &mut Call<'_>) -> Result {
    let general: Bytes =
        call.flags.iter().filter(|(flag, _)| ORDERINGS.contains(flag)).flat_map(|(flag, _)| flag.bytes()).collect();
    let mut keys = call.values("k").map(|text| Key::parse(text, &general)).collect::<Result<Vec<_>>>()?;
    if keys.is_empty() && !general.is_empty() {
        keys.push(Key::parse(b"1", &general)?);
    }
    let separator = match call.value("t") {
        None => None,
        Some([byte]) => Some(*byte),
        Some(_) => return Err("the separator must be a single byte; write a tab as $'\\t'".into()),
    };
    let (end, is_unique, is_reversed) = (call.line_end("z"), call.has("u"), call.has("r"));
    let breaks_ties = keys.is_empty() || !(is_unique || call.has("s"));
    let compare = |one: &[u8], other: &[u8]| {
        let mut orders = keys.iter().map(|key| key.compare(key.of(one, separator), key.of(other, separator)));
        orders.find(|order| order.is_ne()).unwrap_or_else(|| match (breaks_ties, is_reversed) {
            (false, _) => Ordering::Equal,
            (true, false) => one.cmp(other),
            (true, true) => other.cmp(one),
        })
    };
    let mut texts = Vec::new();
    for name in call.names_or("-")? {
        texts.push(call.open(&name)?.all().await?);
    }
    let all = texts.iter().flat_map(|text| text.split_inclusive(|byte| *byte == end));
    let mut lines: Vec<&[u8]> = all.map(|line| line.strip_suffix(&[end]).unwrap_or(line)).collect();
    if call.has("c") {
        let most = if is_unique { Ordering::Less } else { Ordering::Equal };
        let Some(at) = lines.windows(2).position(|pair| compare(pair[0], pair[1]) > most) else { return Ok(()) };
        call.warn(format_args!("line {}: disorder: {}", at + 2, lines[at + 1].as_bstr()));
        return call.exit(1);
    }
    lines.sort_by(|one, other| compare(one, other));
    lines.dedup_by(|one, other| is_unique && compare(one, other).is_eq());
    let output = call.text("o")?.map_or(Ok(call.out.clone()), |name| call.replace(name))?;
    for line in lines {
        output.put_ended(line, end);
        output.pace().await?;
    }
    output.finish()
}
