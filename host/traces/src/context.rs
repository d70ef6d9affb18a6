//! Ids, the W3C `traceparent` that carries them, and which traces are kept.

use sha2::{Digest, Sha256};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TraceId(pub u128);

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SpanId(pub u64);

/// The bits of an id that is the same in every process. They are never all zero, which means "no id".
fn derived(name: &str) -> u128 {
    let digest = Sha256::digest(name);
    digest[..16].iter().fold(0, |bits, byte| bits << 8 | u128::from(*byte)).max(1)
}

impl TraceId {
    pub fn named(name: &str) -> Self {
        Self(derived(&format!("trace {name}")))
    }
}

impl SpanId {
    pub fn named(name: &str) -> Self {
        Self((derived(&format!("span {name}")) as u64).max(1))
    }

    pub fn random() -> Self {
        Self(fastrand::u64(1..))
    }
}

/// A span of the program that called creel.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TraceParent {
    pub trace: TraceId,
    pub span: SpanId,
    pub is_sampled: bool,
}

impl TraceParent {
    /// `None` for a malformed one, after which W3C Trace Context has the receiver begin a trace of its own.
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split('-');
        let mut next = |digits: usize| {
            let is_hex = |field: &&str| field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            u128::from_str_radix(fields.next().filter(|field| field.len() == digits).filter(is_hex)?, 16).ok()
        };
        let (version, trace, span, flags) = (next(2)?, next(32)?, next(16)?, next(2)?);
        // Only a later version may have more fields.
        let has_valid_end = version > 0 || fields.next().is_none();
        let parent = Self { trace: TraceId(trace), span: SpanId(span as u64), is_sampled: flags & 1 == 1 };
        (version != 0xff && trace != 0 && span != 0 && has_valid_end).then_some(parent)
    }
}

impl std::fmt::Display for TraceParent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "00-{:032x}-{:016x}-{:02x}", self.trace.0, self.span.0, u8::from(self.is_sampled))
    }
}

/// It looks only at ids, so all processes with the same settings keep the same traces.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sampler {
    pub(crate) ratio: f64,
    pub(crate) follows_parent: bool,
}

impl Sampler {
    pub fn keeps(self, trace: TraceId, parent: Option<TraceParent>) -> bool {
        // Trace Context makes the last 56 bits of an id the random ones.
        const RANGE: u64 = 1 << 56;
        match parent {
            Some(parent) if self.follows_parent => parent.is_sampled,
            _ => trace.0 as u64 % RANGE >= ((1.0 - self.ratio) * RANGE as f64) as u64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "00-0af7651916cd43dd8448eb211c80319c-00ad6b7169203331-01";

    #[test]
    fn only_a_well_formed_traceparent_is_taken() {
        assert_eq!(TraceParent::parse(HEADER).unwrap().to_string(), HEADER);
        assert_eq!(TraceParent::parse(&format!("01{}-more", &HEADER[2..])), TraceParent::parse(HEADER));
        let malformed = [
            String::new(),
            HEADER.to_uppercase(),
            format!("{HEADER}-more"),
            format!("ff{}", &HEADER[2..]),
            HEADER.replace("-0af", "-+af"),
            HEADER.replace("00ad6b7169203331", "0000000000000000"),
            HEADER.replace("0af7651916cd43dd8448eb211c80319c", &"0".repeat(32)),
            HEADER[..54].into(),
        ];
        for text in malformed {
            assert_eq!(TraceParent::parse(&text), None, "{text}");
        }
    }

    #[test]
    fn a_sampler_keeps_its_share_of_traces_unless_it_follows_a_parent() {
        let kept = |ratio, follows_parent, parent| {
            let traces = (0..1000).map(|number| TraceId::named(&number.to_string()));
            traces.filter(|trace| Sampler { ratio, follows_parent }.keeps(*trace, parent)).count()
        };
        assert_eq!((kept(0.0, true, None), kept(1.0, true, None)), (0, 1000));
        assert!((200..300).contains(&kept(0.25, true, None)));
        let parent = TraceParent::parse(HEADER);
        assert_eq!((kept(0.0, true, parent), kept(0.0, false, parent)), (1000, 0));
    }
}
