//! Character encodings, by the names that `iconv` knows them by.
//!
//! `encoding_rs` follows the web, where Latin-1 and ASCII mean Windows-1252 and nothing is written in UTF-16.

use encoding_rs::{DecoderResult, EncoderResult, Encoding, UTF_16BE, UTF_16LE};

use crate::system::error::{Bytes, Result};

#[derive(Clone, Copy)]
pub enum Charset {
    /// Each byte up to this one is the character of that number.
    Direct(u8),
    /// UTF-16 that starts with a byte-order mark.
    Marked,
    Other(&'static Encoding),
}

impl Charset {
    pub fn named(name: &str) -> Result<Self> {
        let plain = name.to_lowercase().replace(['-', '_'], "");
        let label = match &*plain {
            "ascii" | "usascii" => return Ok(Self::Direct(0x7f)),
            "latin1" | "l1" | "iso88591" => return Ok(Self::Direct(0xff)),
            "utf16" => return Ok(Self::Marked),
            "utf16le" => "utf-16le",
            "utf16be" => "utf-16be",
            "cp936" => "gbk",
            "cp932" => "shift_jis",
            "cp949" | "euckr" => "euc-kr",
            "cp950" => "big5",
            "eucjp" => "euc-jp",
            _ => name,
        };
        let unknown = || {
            format!(
                "unknown encoding {name}; give one such as UTF-16, GBK, SHIFT_JIS or CP1252, or drop characters with -c"
            )
        };
        Ok(Self::Other(Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(unknown)?))
    }

    pub fn decoder(self) -> Decoder {
        match self {
            Self::Direct(last) => Decoder::Direct(last),
            Self::Marked => Decoder::Other(UTF_16LE.new_decoder()),
            Self::Other(encoding) => Decoder::Other(encoding.new_decoder_without_bom_handling()),
        }
    }

    pub fn encoder(self) -> Encoder {
        match self {
            Self::Direct(last) => Encoder::Direct(last),
            Self::Marked => Encoder::Wide { bytes_of: u16::to_le_bytes, mark: Some(0xFEFF) },
            Self::Other(encoding) if encoding == UTF_16LE => Encoder::Wide { bytes_of: u16::to_le_bytes, mark: None },
            Self::Other(encoding) if encoding == UTF_16BE => Encoder::Wide { bytes_of: u16::to_be_bytes, mark: None },
            Self::Other(encoding) => Encoder::Other(encoding.new_encoder()),
        }
    }
}

pub enum Decoder {
    Direct(u8),
    Other(encoding_rs::Decoder),
}

const MALFORMED: &str = "the input has bytes that are not in the encoding that -f names; -c drops them";

impl Decoder {
    /// `chunk` is `None` at the end of the input.
    pub fn decode(&mut self, chunk: Option<&[u8]>, skips: bool, text: &mut String) -> Result {
        let mut rest = chunk.unwrap_or_default();
        match self {
            Self::Direct(last) => {
                for byte in rest.iter().filter(|byte| !skips || *byte <= last) {
                    text.push(Some(*byte).filter(|byte| byte <= last).ok_or(MALFORMED)?.into());
                }
            }
            Self::Other(decoder) => loop {
                text.reserve(rest.len() * 3 + 16);
                let (outcome, used) = decoder.decode_to_string_without_replacement(rest, text, chunk.is_none());
                rest = &rest[used..];
                match outcome {
                    DecoderResult::InputEmpty => break,
                    DecoderResult::Malformed(..) if !skips => return Err(MALFORMED.into()),
                    _ => {}
                }
            },
        }
        Ok(())
    }
}

pub enum Encoder {
    Direct(u8),
    Wide { bytes_of: fn(u16) -> [u8; 2], mark: Option<u16> },
    Other(encoding_rs::Encoder),
}

impl Encoder {
    pub fn encode(&mut self, mut text: &str, is_last: bool, skips: bool, bytes: &mut Bytes) -> Result {
        let lacks = |letter: char| match skips {
            true => Ok(()),
            false => Err(format!("the encoding that -t names has no {letter:?}; -c drops such characters")),
        };
        match self {
            Self::Direct(last) => {
                for letter in text.chars() {
                    match u8::try_from(letter) {
                        Ok(byte) if byte <= *last => bytes.push(byte),
                        _ => lacks(letter)?,
                    }
                }
            }
            Self::Wide { bytes_of, mark } => {
                bytes.extend(
                    mark.take_if(|_| !text.is_empty()).into_iter().chain(text.encode_utf16()).flat_map(*bytes_of),
                );
            }
            Self::Other(encoder) => loop {
                bytes.reserve(text.len() + 16);
                let (outcome, used) = encoder.encode_from_utf8_to_vec_without_replacement(text, bytes, false);
                text = &text[used..];
                match outcome {
                    EncoderResult::InputEmpty if is_last => {
                        // An encoding with shifts must return to its first state.
                        let _ = encoder.encode_from_utf8_to_vec_without_replacement("", bytes, true);
                        *encoder = encoder.encoding().new_encoder();
                        break;
                    }
                    EncoderResult::InputEmpty => break,
                    EncoderResult::Unmappable(letter) => lacks(letter)?,
                    EncoderResult::OutputFull => {}
                }
            },
        }
        Ok(())
    }
}
