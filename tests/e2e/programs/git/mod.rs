//! Real git works for a confined program, and git outside the sandbox then runs none of its code.

mod attributes;
mod caches;
mod hidden;
mod lfs;
mod links;
mod locks;
mod named_code;
mod objects;
mod plants;
mod pointers;
mod replaced;
mod undo;
mod work;

use super::*;

/// Starts each script. `conflict COMMAND` runs a command that must stop at a conflict in the file `a`, and resolves it.
const PRELUDE: &str = r#"
set -e
export GIT_EDITOR=true
git config --global init.defaultBranch main
git config --global protocol.file.allow always
git config --global user.name Agent
git config --global user.email agent@example.test
commit() { echo "$2" > "$1"; git add "$1"; git commit -qm "$2"; }
conflict() { if "$@" > /dev/null 2>&1; then return 1; fi; grep -q '<<<<' a; echo "resolved $*" > a; git add a; }
"#;

fn world() -> World {
    World::new().programs(&["*"])
}

/// Runs a script of which nothing may fail or be refused, and returns its last line.
#[track_caller]
fn works(world: &World, script: &str) -> String {
    let outcome = world.exec(&format!("{PRELUDE}{script}"));
    assert!(!outcome.text.contains("refused"), "{}", outcome.text);
    outcome.ok().lines().last().unwrap_or_default().into()
}

/// Runs a script in the workspace, outside any sandbox.
fn outside(world: &World, script: &str) -> Ran {
    let mut bash = world.command("/bin/bash");
    bash.current_dir(world.path("ws")).env("PATH", "/usr/bin:/bin").args(["-c", &format!("{PRELUDE}{script}")]);
    Running::of(&mut bash).finish()
}
