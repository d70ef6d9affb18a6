//! Drafts and undo, through the real binary.

mod authority;
mod bad_input;
mod children;
mod drafts;
mod interfaces;
mod programs;
mod undo;

use crate::support::*;

/// A world with an obedient model, and a few files in its workspace.
fn world() -> (Model, World) {
    let model = Model::start(obedient);
    let world = World::with(&model);
    world.write("ws/poem", lines(&[]));
    world.write("ws/src/main.rs", "fn main() {}\n");
    (model, world)
}

/// Twenty numbered lines, but for those that are given.
fn lines(changed: &[(usize, &str)]) -> String {
    let line = |number| {
        changed.iter().find(|(at, _)| *at == number).map_or(format!("line {number}."), |(_, text)| text.to_string())
    };
    (1..=20).map(|number| line(number) + "\n").collect()
}

fn write(path: &str, content: &str) -> Value {
    json!(["write", { "path": path, "content": content }])
}

fn edit_line(number: usize, text: &str) -> Value {
    json!(["edit", { "path": "poem", "oldText": format!("line {number}."), "newText": text }])
}

fn exec(command: &str) -> Value {
    json!(["exec", { "command": command }])
}

fn subagents(action: &str, target: &str) -> Value {
    json!(["subagents", { "action": action, "target": target }])
}

/// The spawn of a child that makes `calls` in a draft of its own.
fn drafter(label: &str, calls: Value) -> Value {
    json!(["sessions_spawn", { "label": label, "workspace": "draft", "task": calls.to_string() }])
}

impl World {
    /// Has the main session make `calls` in its draft.
    #[track_caller]
    fn draft(&self, calls: Value) -> Ran {
        self.creel(&["run", "--draft", &calls.to_string()]).ends(0, &[])
    }

    /// Each change of a session, such as `added a`.
    #[track_caller]
    fn changed(&self, session: &str) -> Vec<String> {
        let listed = self.creel(&["changes", session, "--json"]).json();
        let describe =
            |file: &Value| format!("{} {}", file["change"].as_str().unwrap(), file["path"].as_str().unwrap());
        listed.as_array().unwrap().iter().map(describe).collect()
    }

    /// Runs a script in `folder`, outside any sandbox, and returns its stdout.
    #[track_caller]
    fn bash(&self, folder: &str, script: &str) -> String {
        let mut bash = self.command("/bin/bash");
        bash.current_dir(self.path(folder)).env("PATH", "/usr/bin:/bin").env("GIT_CEILING_DIRECTORIES", self.path(""));
        Running::of(bash.args(["-ec", script])).finish().ok()
    }

    /// The mode, kind, target and checksum of all in `folder` but its `.git`.
    fn contents(&self, folder: &str) -> String {
        let all = "find . -mindepth 1 -name .git -prune -o";
        self.bash(folder, &format!("{all} -printf '%p %m %y %l\\n' | sort; {all} -type f -exec md5sum {{}} + | sort"))
    }
}
