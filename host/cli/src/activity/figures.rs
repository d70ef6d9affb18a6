//! Tokens, money and time, as they are shown.

use std::time::Duration;

pub fn tokens(count: u64) -> String {
    match count {
        0..10_000 => count.to_string(),
        10_000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.2}M", count as f64 / 1e6),
    }
}

/// Tokens and their cost. A model with no price shows no cost, and a small cost keeps two significant digits.
pub fn usage(token_count: u64, usd: f64) -> String {
    if usd <= 0.0 {
        return format!("{} tokens", tokens(token_count));
    }
    let decimals = (1.0 - usd.log10().floor()).clamp(2.0, 10.0) as usize;
    format!("{} tokens · ${usd:.decimals$}", tokens(token_count))
}

pub fn time(elapsed: Duration) -> String {
    match elapsed.as_secs() {
        0..10 => format!("{:.1} s", elapsed.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds} s"),
        seconds => format!("{} min {} s", seconds / 60, seconds % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cost_is_rounded_to_nothing() {
        assert_eq!(usage(950, 0.00025), "950 tokens · $0.00025");
        assert_eq!(usage(12_345, 12.345_1), "12.3k tokens · $12.35");
        assert_eq!(usage(999_999, 0.0), "1.00M tokens");
    }
}
