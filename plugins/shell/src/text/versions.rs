//! The order of version numbers, as in `sort -V`.

use std::cmp::Ordering;

/// What has no suffix such as `.tar.gz` is compared first.
pub fn compare_versions(one: &[u8], other: &[u8]) -> Ordering {
    let rank = |text: &[u8]| (!text.is_empty(), !text.starts_with(b"."));
    let stems = || compare_runs(without_suffix(one), without_suffix(other));
    rank(one).cmp(&rank(other)).then_with(stems).then_with(|| compare_runs(one, other))
}

fn without_suffix(mut text: &[u8]) -> &[u8] {
    while let Some(dot) = text.iter().rposition(|byte| !byte.is_ascii_alphanumeric() && *byte != b'~')
        && matches!(text[dot..], [b'.', first, ..] if dot > 0 && !first.is_ascii_digit())
    {
        text = &text[..dot];
    }
    text
}

/// Runs of digits compare as numbers. Between them, `~` comes first, then the end, then letters, then the rest.
fn compare_runs(mut one: &[u8], mut other: &[u8]) -> Ordering {
    fn next_run<'a>(text: &mut &'a [u8]) -> (Vec<i32>, usize, &'a [u8]) {
        let mut take = |fits: fn(&u8) -> bool| text.split_off(..text.iter().take_while(|byte| fits(byte)).count());
        let (letters, _, digits) =
            (take(|byte| !byte.is_ascii_digit()), take(|byte| *byte == b'0'), take(u8::is_ascii_digit));
        let weight = |byte: &u8| match byte {
            b'~' => -1,
            _ => i32::from(*byte) + if byte.is_ascii_alphabetic() { 0 } else { 256 },
        };
        let digits = digits.unwrap_or_default();
        (letters.unwrap_or_default().iter().map(weight).chain([0]).collect(), digits.len(), digits)
    }
    let mut order = Ordering::Equal;
    while order.is_eq() && !(one.is_empty() && other.is_empty()) {
        order = next_run(&mut one).cmp(&next_run(&mut other));
    }
    order
}
