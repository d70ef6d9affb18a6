//! Asking an owner, through the real binary.

mod access;
mod calls;
mod terminal;

use crate::support::*;

/// A world with an obedient model that may ask for access, and a folder `outside` that it has not been granted.
fn world() -> (Model, World) {
    let model = Model::start(obedient);
    let world = World::with(&model).config(json!({ "approvals": { "enabled": true } }));
    world.write("outside/report", "the figures");
    (model, world)
}

fn write(path: &str) -> Value {
    json!(["write", { "path": path, "content": "text" }])
}

impl World {
    fn asking(self, tools: &[&str]) -> Self {
        self.config(json!({ "tools": { "ask": tools } }))
    }

    /// Starts a request in which an obedient model makes `calls`.
    fn begin(&self, calls: Value) -> Running {
        self.start(&["run", &calls.to_string()])
    }

    fn open_questions(&self) -> Vec<Value> {
        self.creel(&["approvals", "list", "--json"]).json().as_array().unwrap().clone()
    }

    /// Waits for a question, and returns it with its id.
    fn question(&self) -> (Value, String) {
        eventually(|| !self.open_questions().is_empty());
        let question = self.open_questions().remove(0);
        let id = question["id"].as_str().unwrap().to_string();
        (question, id)
    }

    /// Waits for a question, allows it once, and returns it.
    #[track_caller]
    fn approve(&self) -> Value {
        let (question, id) = self.question();
        self.creel(&["approvals", "approve", &id]).ends(0, &["Allowed once"]);
        question
    }

    fn request_folder(&self) -> Value {
        json!(["request_access", { "read": self.host("outside"), "reason": "to sum it up" }])
    }

    fn read_report(&self) -> Value {
        json!(["read", { "path": self.host("outside/report") }])
    }
}
