//! Builds CPython as a component. It is too large to embed, so only the sources in `plugins/python` are.

use std::path::{Path, PathBuf};

use creel_core::Home;
use creel_runtime::Error;

use crate::outcome::Result;
use crate::plugin::project::{COMPONENTIZE_PY, OUTPUT, run};

const SOURCES: [(&str, &str); 9] = [
    ("wit/python.wit", include_str!("../../../../../plugins/python/python.wit")),
    ("wit/deps/plugin.wit", include_str!("../../../../../wit/plugin.wit")),
    ("creel.py", include_str!("../../../../../templates/python/creel.py")),
    ("app.py", include_str!("../../../../../plugins/python/app.py")),
    ("command_line.py", include_str!("../../../../../plugins/python/command_line.py")),
    ("descriptors.py", include_str!("../../../../../plugins/python/descriptors.py")),
    ("library.py", include_str!("../../../../../plugins/python/library.py")),
    ("network.py", include_str!("../../../../../plugins/python/network.py")),
    ("process.py", include_str!("../../../../../plugins/python/process.py")),
];
pub(super) const PIP: &str = ".venv/bin/pip";
pub(super) const PIP_INSTALL: [&str; 4] = ["install", "--quiet", "--disable-pip-version-check", "--no-compile"];

/// Returns the component's path.
pub fn build(home: &Home) -> Result<PathBuf> {
    let folder = folder_with_pip(home)?;
    let source = folder.join("source");
    clear(&source)?;
    for (name, text) in SOURCES {
        let path = source.join(name);
        // The component would import all that its world does, and Python starts no programs.
        let text = text.replace("import programs;", "");
        std::fs::create_dir_all(path.parent().unwrap_or(&source)).map_err(cannot_write(&source))?;
        std::fs::write(&path, text).map_err(cannot_write(&path))?;
    }
    run(&folder, PIP, &[&PIP_INSTALL[..], &[COMPONENTIZE_PY]].concat())?;
    run(&folder, PIP, &[&PIP_INSTALL[..], &["--target", "source", "tzdata"]].concat())?;
    let arguments =
        ["--quiet", "-d", "source/wit", "-w", "python", "componentize", "-p", "source", "app", "-o", OUTPUT];
    run(&folder, ".venv/bin/componentize-py", &arguments)?;
    Ok(folder.join(OUTPUT))
}

/// A folder in the cache that has [`PIP`].
pub(super) fn folder_with_pip(home: &Home) -> Result<PathBuf> {
    let folder = home.cache().join("python");
    if !folder.join(PIP).exists() {
        home.create().and_then(|()| std::fs::create_dir_all(&folder)).map_err(cannot_write(&folder))?;
        run(&folder, "python3", &["-m", "venv", ".venv"])?;
    }
    Ok(folder)
}

pub(super) fn clear(folder: &Path) -> Result<()> {
    if folder.exists() { std::fs::remove_dir_all(folder).map_err(cannot_write(folder)) } else { Ok(()) }
}

pub(super) fn cannot_write(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::Failed(format!("cannot write {}: {error}", path.display()))
}
