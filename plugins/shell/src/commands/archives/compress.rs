//! `gzip` and `bzip2`.

use std::fs;
use std::io::{self, Write};

use crate::commands::call::{Call, Command, command};
use crate::system::error::{About, Result};
use crate::system::reader::Reader;
use crate::system::writer::Writer;

const PACKING: &str = "c|stdout d|decompress f|force k|keep t|test 1|fast 9|best";
const UNPACKING: &str = "c|stdout f|force k|keep t|test";
pub const COMMANDS: &[Command] = &[
    command!("gzip", run, PACKING),
    command!("gunzip", run, UNPACKING),
    command!("zcat", run, ""),
    command!("bzip2", run, PACKING),
    command!("bunzip2", run, UNPACKING),
    command!("bzcat", run, ""),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Gzip,
    Bzip2,
}

impl Format {
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Self::Bzip2),
            _ => None,
        }
    }

    pub async fn pack(self, input: &Reader, output: &Writer, level: Option<u32>) -> Result {
        match self {
            Self::Gzip => {
                let mut encoder =
                    flate2::write::GzEncoder::new(output.clone(), flate2::Compression::new(level.unwrap_or(6)));
                pump(input, &mut encoder, output).await?;
                encoder.try_finish()?;
            }
            Self::Bzip2 => {
                let mut encoder =
                    bzip2::write::BzEncoder::new(output.clone(), bzip2::Compression::new(level.unwrap_or(9)));
                pump(input, &mut encoder, output).await?;
                encoder.try_finish()?;
            }
        }
        output.flush()
    }

    /// The input may hold several packed streams, one after another.
    pub async fn unpack(self, input: &Reader, output: &Writer) -> Result {
        let mut is_first = true;
        while std::mem::take(&mut is_first) || input.fill().await? {
            match self {
                Self::Gzip => {
                    let mut decoder = flate2::write::GzDecoder::new(output.clone());
                    pump(input, &mut decoder, output).await?;
                    decoder.try_finish()?;
                }
                Self::Bzip2 => unpack_bzip2(input, output).await?,
            }
        }
        output.flush()
    }
}

/// Feeds `codec` until it takes no more. One write gives little output, however well the input is packed.
async fn pump(input: &Reader, codec: &mut dyn Write, output: &Writer) -> Result {
    while input.fill().await? {
        match codec.write(&input.available())? {
            0 => break,
            taken => input.consume(taken),
        }
        output.pace().await?;
    }
    Ok(())
}

async fn unpack_bzip2(input: &Reader, output: &Writer) -> Result {
    let (mut decoder, mut bytes) = (bzip2::Decompress::new(false), Vec::with_capacity(32 << 10));
    loop {
        let (has_input, before) = (input.fill().await?, decoder.total_in());
        bytes.clear();
        let status = decoder.decompress_vec(&input.available(), &mut bytes).map_err(io::Error::other)?;
        input.consume((decoder.total_in() - before) as usize);
        output.put(&bytes);
        output.pace().await?;
        if status == bzip2::Status::StreamEnd {
            return Ok(());
        } else if !has_input && bytes.is_empty() {
            return Err("unexpected end of file".into());
        }
    }
}

async fn run(call: &mut Call<'_>) -> Result {
    for name in call.names_or("-")? {
        call.attempt(convert(call, &name).await);
    }
    Ok(())
}

async fn convert(call: &Call<'_>, name: &str) -> Result {
    let (format, suffix) = if call.name.starts_with('b') { (Format::Bzip2, ".bz2") } else { (Format::Gzip, ".gz") };
    let packs = matches!(call.name, "gzip" | "bzip2") && !call.has("d") && !call.has("t");
    let input = call.open(name)?;
    let target = match name.strip_suffix(suffix) {
        _ if call.has("t") => Some("/dev/null".into()),
        _ if name == "-" || call.has("c") || call.name.ends_with("cat") => None,
        None if packs => Some(format!("{name}{suffix}")),
        Some(stem) if !packs => Some(stem.into()),
        None if name.ends_with(".tgz") => Some(format!("{}.tar", name.trim_end_matches(".tgz"))),
        _ => return Err(format!("{name}: only a packed file's name ends in {suffix}; -c writes to stdout").into()),
    };
    let file = target.as_deref().filter(|_| !call.has("t"));
    if let Some(file) = file.filter(|file| !call.has("f") && call.shell.path(file).exists()) {
        return Err(format!("{file} already exists; -f overwrites it").into());
    }
    let output = target.as_deref().map_or(Ok(call.out.clone()), |name| call.replace(name))?;
    let level = call.last_of(&["1", "9"]).and_then(|flag| flag.parse().ok());
    let converted =
        if packs { format.pack(&input, &output, level).await } else { format.unpack(&input, &output).await };
    converted.about(name)?;
    output.finish()?;
    // The new file is saved before the old one goes.
    drop(output);
    if file.is_some() && !call.has("k") {
        fs::remove_file(call.shell.path(name)).about(name)?;
    }
    Ok(())
}
