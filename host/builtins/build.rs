//! Builds the built-in guests for `wasm32-wasip2`, so that a plain `cargo build` gives one whole binary.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};

const TARGET: &str = "wasm32-wasip2";
const GUESTS: [&str; 5] = ["files", "shell", "memory", "survey", "web"];

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..").canonicalize()?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let sources = GUESTS.map(|name| format!("plugins/{name}"));
    for path in sources.iter().map(String::as_str).chain([
        "plugins/documents",
        "plugins/handover",
        "plugins/Cargo.toml",
        "plugins/Cargo.lock",
        "sdk/src",
        "sdk/macros",
        "wit",
    ]) {
        println!("cargo::rerun-if-changed={}", root.join(path).display());
    }

    let libraries = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    if !Path::new(String::from_utf8(libraries.stdout)?.trim()).is_dir() {
        println!("cargo::error=creel's guests need the {TARGET} target. Run: rustup target add {TARGET}");
        return Ok(());
    }

    // The outer cargo holds the lock on its own folder. This one lies beside the profiles, so they all share it.
    let target_dir = out.ancestors().nth(4).unwrap_or(&out).join("guests");
    // `PROFILE` names only the profile that the current one inherits from, and the folder tells the rest.
    let (profile, folder) = match env::var("PROFILE")?.as_str() {
        _ if out.ancestors().nth(3).is_some_and(|folder| folder.ends_with("archive")) => ("archive", "archive"),
        "release" => ("release", "release"),
        _ => ("dev", "debug"),
    };
    let built = Command::new(env::var("CARGO")?)
        .current_dir(root.join("plugins"))
        .args(["build", "--profile", profile, "--locked", "--target", TARGET, "--target-dir"])
        .arg(&target_dir)
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()?;
    if !built.success() {
        return Err("the guests in plugins/ did not build".into());
    }

    // Gives a guest's digest and code, as expressions.
    let embed = |name: &str| -> std::io::Result<(String, String)> {
        let wasm = fs::read(target_dir.join(format!("{TARGET}/{folder}/{name}.wasm")))?;
        let copy = out.join(format!("{name}.wasm"));
        fs::write(&copy, &wasm)?;
        Ok((format!("\"sha256:{:x}\"", Sha256::digest(&wasm)), format!("include_bytes!({copy:?})")))
    };
    let (digest, wasm) = embed("documents")?;
    fs::write(out.join("documents.rs"), format!("({digest}, {wasm})"))?;
    let mut table = String::from("[");
    for name in GUESTS {
        let ((digest, wasm), manifest) = (embed(name)?, root.join(format!("plugins/{name}/manifest.json")));
        writeln!(table, "BuiltIn {{ digest: {digest}, wasm: {wasm}, manifest: include_str!({manifest:?}) }},")?;
    }
    Ok(fs::write(out.join("built_in.rs"), table + "]")?)
}
