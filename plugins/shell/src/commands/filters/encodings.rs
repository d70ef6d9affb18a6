//! `iconv`, `base64` and the checksums.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bstr::ByteSlice;
use sha2::digest::DynDigest;

use crate::commands::call::{Call, Command, command};
use crate::system::error::{Bytes, Result, utf8};
use crate::system::reader::Reader;
use crate::system::writer::Writer;
use crate::text::charsets::Charset;

const SUM_FLAGS: &str = "c|check quiet status";
pub const COMMANDS: &[Command] = &[
    command!("iconv", iconv, "c f|from-code= t|to-code= o|output="),
    command!("base64", base64, "d|decode w|wrap="),
    command!("md5sum", checksum, SUM_FLAGS),
    command!("sha1sum", checksum, SUM_FLAGS),
    command!("sha256sum", checksum, SUM_FLAGS),
    command!("sha512sum", checksum, SUM_FLAGS),
];

async fn iconv(call: &mut Call<'_>) -> Result {
    let target = call.text("t")?.unwrap_or("UTF-8").to_uppercase();
    let (target, skips) = target.strip_suffix("//IGNORE").map_or((&*target, call.has("c")), |name| (name, true));
    let (from, to) = (Charset::named(call.text("f")?.unwrap_or("UTF-8"))?, Charset::named(target)?);
    // The inputs are opened first, so that one of them can be the output.
    let inputs = call.names_or("-")?.iter().map(|name| call.open(name)).collect::<Result<Vec<_>>>()?;
    let output = call.text("o")?.map_or(Ok(call.out.clone()), |name| call.replace(name))?;
    convert(&inputs, from, to, skips, &output).await?;
    output.finish()
}

async fn convert(inputs: &[Reader], from: Charset, to: Charset, skips: bool, output: &Writer) -> Result {
    let mut encoder = to.encoder();
    for input in inputs {
        let mut decoder = from.decoder();
        loop {
            let (chunk, mut text, mut bytes) = (input.chunk().await?, String::new(), Vec::new());
            let decoded = decoder.decode(chunk.as_deref(), skips, &mut text);
            let encoded = encoder.encode(&text, chunk.is_none(), skips, &mut bytes);
            output.put(&bytes);
            encoded.and(decoded)?;
            if chunk.is_none() {
                break;
            }
        }
    }
    Ok(())
}

async fn base64(call: &mut Call<'_>) -> Result {
    let (input, mut pending) = (call.input()?, Vec::new());
    if call.has("d") {
        while let Some(chunk) = input.chunk().await? {
            pending.extend(chunk.into_iter().filter(|byte| *byte != b'\n'));
            for group in pending.chunks_exact(4) {
                let mut bytes = [0; 3];
                let count = STANDARD.decode_slice(group, &mut bytes).map_err(|_| "invalid input")?;
                call.out.put(&bytes[..count]);
            }
            pending.drain(..pending.len() / 4 * 4);
        }
        // What lacks its padding, as a JWT does, is decoded, but is an error.
        call.out.put(&base64::engine::general_purpose::STANDARD_NO_PAD.decode(&pending).unwrap_or_default());
        return if pending.is_empty() { Ok(()) } else { Err("invalid input".into()) };
    }
    let width = call.number("w")?.unwrap_or(76);
    loop {
        let chunk = input.exactly(3 << 14).await?;
        pending.extend(STANDARD.encode(&chunk).bytes());
        let ready = if chunk.is_empty() || width == 0 { pending.len() } else { pending.len() / width * width };
        match width {
            0 => call.out.put(&pending),
            _ => pending[..ready].chunks(width).for_each(|line| call.out.put_ended(line, b'\n')),
        }
        pending.drain(..ready);
        if chunk.is_empty() {
            return Ok(());
        }
    }
}

async fn digest(command: &str, input: Reader) -> Result<String> {
    let mut hasher: Box<dyn DynDigest> = match command {
        "md5sum" => Box::new(md5::Md5::default()),
        "sha1sum" => Box::new(sha1::Sha1::default()),
        "sha256sum" => Box::new(sha2::Sha256::default()),
        _ => Box::new(sha2::Sha512::default()),
    };
    while let Some(chunk) = input.chunk().await? {
        hasher.update(&chunk);
    }
    let mut sum: Bytes = vec![0; hasher.output_size()];
    hasher.finalize_into_reset(&mut sum).map_err(|error| error.to_string())?;
    Ok(sum.iter().map(|byte| format!("{byte:02x}")).collect())
}

async fn checksum(call: &mut Call<'_>) -> Result {
    for (name, input) in call.inputs()? {
        if !call.has("c") {
            call.out.line(format_args!("{}  {name}", digest(call.name, input).await?));
            continue;
        }
        let lines = input.lines(b'\n').await?;
        if lines.is_empty() {
            call.fail(format_args!("{name}: it holds no checksums"));
        }
        for line in lines.iter().map(|line| line.strip_suffix(b"\r").unwrap_or(line)).filter(|line| !line.is_empty()) {
            let (sum, file) = line.split_once_str(" ").ok_or(format!("{name}: a line is not a checksum and a name"))?;
            let file = utf8(file)?;
            let file = file.strip_prefix([' ', '*']).unwrap_or(file);
            let verdict = match call.attempt(call.open(file)) {
                None => "FAILED open or read",
                Some(input) => {
                    ["FAILED", "OK"][usize::from(digest(call.name, input).await?.as_bytes().eq_ignore_ascii_case(sum))]
                }
            };
            if verdict != "OK" {
                call.status.set(1);
            }
            if !(call.has("status") || (call.has("quiet") && verdict == "OK")) {
                call.out.line(format_args!("{file}: {verdict}"));
            }
        }
    }
    Ok(())
}
