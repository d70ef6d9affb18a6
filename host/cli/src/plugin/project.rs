//! `creel plugin new` and `build`. A project gets a copy of the SDK, so it builds without this repository.

use std::path::{Path, PathBuf};
use std::process::Command;

use clap::ValueEnum;
use creel_runtime::Error;

use crate::outcome::Result;

pub const OUTPUT: &str = "plugin.wasm";
pub const COMPONENTIZE_PY: &str = "componentize-py==0.25.1";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Language {
    Rust,
    Python,
    Js,
}

type Files = &'static [(&'static str, &'static str)];

macro_rules! files {
    ($($name:literal = $source:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../../../", $source)))),*] };
}

const WIT: Files = files!["wit/plugin.wit" = "wit/plugin.wit"];
const RUST_SDK: Files = files![
    "sdk/Cargo.toml" = "sdk/Cargo.toml",
    "sdk/wit/plugin.wit" = "wit/plugin.wit",
    "sdk/src/lib.rs" = "sdk/src/lib.rs",
    "sdk/src/agent.rs" = "sdk/src/agent.rs",
    "sdk/src/context.rs" = "sdk/src/context.rs",
    "sdk/src/export.rs" = "sdk/src/export.rs",
    "sdk/src/http.rs" = "sdk/src/http.rs",
    "sdk/src/output.rs" = "sdk/src/output.rs",
    "sdk/src/program/mod.rs" = "sdk/src/program/mod.rs",
    "sdk/src/program/child.rs" = "sdk/src/program/child.rs",
    "sdk/macros/Cargo.toml" = "sdk/macros/Cargo.toml",
    "sdk/macros/src/lib.rs" = "sdk/macros/src/lib.rs",
    "Cargo.toml" = "templates/rust/Cargo.toml.in",
];
const RUST_TOOL: Files = files!["src/lib.rs" = "templates/rust/tool.rs"];
const RUST_AGENT: Files = files!["src/lib.rs" = "templates/rust/agent.rs"];
const PYTHON_SDK: Files = files!["creel.py" = "templates/python/creel.py"];
const PYTHON: Files = files!["app.py" = "templates/python/app.py"];
const JS: Files = files![
    "app.js" = "templates/js/app.js",
    "creel.js" = "templates/js/creel.js",
    "package.json" = "templates/js/package.json"
];
const IGNORED: Files = &[(".gitignore", "plugin.wasm\ntarget/\n.venv/\nnode_modules/\n__pycache__/\n")];

pub fn create(name: &str, language: Language, agent: bool) -> Result<()> {
    if !creel_core::text::is_name(name)
        || !name.starts_with(|c: char| c.is_ascii_lowercase())
        || name != name.to_lowercase()
    {
        return Err(Error::Usage(format!(
            "{name:?} is not a plugin name: use lower-case letters, digits, `_` and `-`, beginning with a letter"
        )));
    }
    let parts: &[Files] = match (language, agent) {
        (Language::Rust, false) => &[RUST_SDK, RUST_TOOL, IGNORED],
        (Language::Rust, true) => &[RUST_SDK, RUST_AGENT, IGNORED],
        (Language::Python, false) => &[WIT, PYTHON_SDK, PYTHON, IGNORED],
        (Language::Js, false) => &[WIT, JS, IGNORED],
        (_, true) => return Err(Error::Usage("the agent template is for Rust".into())),
    };
    std::fs::create_dir(name).map_err(|error| Error::Failed(format!("cannot make the folder {name}: {error}")))?;
    write(Path::new(name), name, parts)
}

fn write(folder: &Path, name: &str, parts: &[Files]) -> Result<()> {
    for (file, text) in parts.iter().copied().flatten() {
        // Tool names are shared by all plugins, so the example's is made from the plugin's.
        let mut text = text.replace("my-plugin", name).replace("my_plugin", &name.replace('-', "_"));
        // A Python or JavaScript component imports all that its world does, whether or not it is used.
        if *file == "wit/plugin.wit" {
            text = text.replace("import programs;", "// To start native programs, add: import programs;");
        }
        let path = folder.join(file);
        let written =
            std::fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| std::fs::write(&path, text));
        written.map_err(|error| Error::Failed(format!("cannot write {}: {error}", path.display())))?;
    }
    Ok(())
}

pub fn check_is_project(folder: &Path) -> Result<()> {
    if ["Cargo.toml", "app.py", "package.json"].iter().any(|name| folder.join(name).exists()) {
        return Ok(());
    }
    let folder = folder.display();
    Err(Error::Usage(format!("{folder} holds no Cargo.toml, app.py or package.json; start with `creel plugin new`")))
}

/// Builds the project in `folder` with its language's own tools, and returns the component's path.
pub fn build(folder: &Path) -> Result<PathBuf> {
    check_is_project(folder)?;
    let has = |name: &str| folder.join(name).exists();
    let run = |program: &str, arguments: &[&str]| run(folder, program, arguments);
    if has("Cargo.toml") {
        let cargo = ["build", "--release", "--target", "wasm32-wasip2", "--message-format", "json-render-diagnostics"];
        let hint =
            |error| Error::Failed(format!("{error}. If the target is missing, run: rustup target add wasm32-wasip2"));
        let messages = run("cargo", &cargo).map_err(hint)?;
        let files = messages.lines().filter_map(|line| {
            Some(serde_json::from_str::<serde_json::Value>(line).ok()?["filenames"][0].as_str()?.to_string())
        });
        let wasm = files.rev().find(|file| file.ends_with(".wasm"));
        let wasm = wasm.ok_or_else(|| {
            Error::Failed("cargo built no component; Cargo.toml needs crate-type = [\"cdylib\"]".into())
        })?;
        std::fs::copy(wasm, folder.join(OUTPUT))
            .map_err(|error| Error::Failed(format!("cannot write {OUTPUT}: {error}")))?;
    } else if has("app.py") {
        if !has(".venv/bin/componentize-py") {
            run("python3", &["-m", "venv", ".venv"])?;
            run(".venv/bin/pip", &["install", "--quiet", "--disable-pip-version-check", COMPONENTIZE_PY])?;
        }
        run(
            ".venv/bin/componentize-py",
            &["--quiet", "-d", "wit", "-w", "tool", "componentize", "-p", ".", "app", "-o", OUTPUT],
        )?;
    } else {
        run("npm", &["install", "--silent", "--no-audit", "--no-fund"])?;
        run("npm", &["run", "--silent", "build"])?;
    }
    Ok(folder.join(OUTPUT))
}

/// Returns its stdout. Its stderr is the user's.
pub fn run(folder: &Path, program: &str, arguments: &[&str]) -> Result<String> {
    let path = if program.contains('/') { creel_admin::absolute(&folder.join(program))? } else { program.into() };
    let output = Command::new(path).args(arguments).current_dir(folder).stderr(std::process::Stdio::inherit()).output();
    match output
        .map_err(|error| Error::Failed(format!("cannot run {program}: {error}; install it, and put it on PATH")))?
    {
        output if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        output => Err(Error::Failed(format!("{program} {} failed ({})", arguments[0], output.status))),
    }
}
