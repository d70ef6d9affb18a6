//! `wasm/survey`: counts the lines that match a pattern, with one subagent for each top-level folder.

use std::collections::{BTreeMap, VecDeque};

use creel_sdk::{Agent, Announce, Event, Result, Step, ToolResult, Value, json};
use serde::{Deserialize, Serialize};

creel_sdk::plugin! { agent: Survey, needs: [read, tool("read"), tool("sessions_spawn")] }

/// Stands for the files beside the top-level folders.
const TOP_LEVEL: &str = ".";

/// A child's whole task.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Task {
    pattern: String,
    folder: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Survey {
    pattern: String,
    is_child: bool,
    /// Folders that have no subagent yet.
    waiting: VecDeque<String>,
    /// The folder of each live subagent, by run id.
    running: BTreeMap<String, String>,
    counts: BTreeMap<String, Count>,
}

#[derive(Serialize, Deserialize)]
struct Count {
    count: u64,
    failures: u64,
}

type Calls = Vec<(String, Value)>;

impl Agent for Survey {
    fn step(&mut self, events: Vec<Event>) -> Result<Step> {
        let mut calls = Calls::new();
        // A new message begins a new survey, whatever a stopped one left behind.
        let start = events.iter().rposition(|event| matches!(event, Event::Message { .. })).unwrap_or(0);
        for event in events.into_iter().skip(start) {
            match event {
                Event::Message { text, .. } => calls = self.begin(&text)?,
                Event::ToolResult(result) if result.interrupted => calls.push((result.name, result.arguments)),
                Event::ToolResult(result) => self.take_result(result, &mut calls)?,
                Event::Announce(announce) => self.take_announce(announce, &mut calls),
                _ => {}
            }
        }
        if calls.is_empty() {
            let free = creel_sdk::context().max_children.saturating_sub(self.running.len()).min(self.waiting.len());
            for folder in self.waiting.drain(..free) {
                let task =
                    creel_sdk::serde_json::to_string(&Task { pattern: self.pattern.clone(), folder: folder.clone() })?;
                let label: String = folder.chars().filter(|c| !c.is_control()).take(255).collect();
                calls.push(("sessions_spawn".into(), json!({ "task": task, "label": label, "model": "wasm/survey" })));
            }
        }
        if calls.is_empty() && self.running.is_empty() && !self.counts.is_empty() {
            return Ok(std::mem::take(self).report());
        }
        Ok(calls.into_iter().fold(Step::new(), |step, (tool, arguments)| step.call(&tool, arguments)))
    }
}

impl Survey {
    fn begin(&mut self, message: &str) -> Result<Calls> {
        let task = creel_sdk::serde_json::from_str::<Task>(message).ok().filter(|_| creel_sdk::context().depth > 0);
        if let Some(Task { pattern, folder }) = task {
            *self = Self { pattern, is_child: true, ..Self::default() };
            return Ok(vec![self.grep(&folder)]);
        }
        if message.is_empty() || message.contains('\n') {
            return Err("the survey's message is one regular expression, on one line".into());
        }
        *self = Self { pattern: message.into(), ..Self::default() };
        // The top level goes first, so that a bad pattern fails before any subagent starts.
        Ok(vec![self.grep(TOP_LEVEL), ("ls".into(), json!({}))])
    }

    fn grep(&self, folder: &str) -> (String, Value) {
        let depth = (folder == TOP_LEVEL).then_some(1);
        let arguments = json!({ "pattern": self.pattern, "path": folder, "count": true, "maxDepth": depth, "includeIgnored": true });
        ("grep".into(), arguments)
    }

    fn take_result(&mut self, result: ToolResult, calls: &mut Calls) -> Result<()> {
        let ToolResult { name, arguments, data, text, is_error, .. } = result;
        let field = |value: &Value, key: &str| value[key].as_str().unwrap_or_default().to_string();
        if name == "sessions_spawn" {
            let Task { folder, .. } = creel_sdk::serde_json::from_str(&field(&arguments, "task"))?;
            if data["status"] == "accepted" {
                self.running.insert(field(&data, "runId"), folder);
            } else {
                calls.push(self.grep(&folder));
            }
        } else if is_error {
            return Err(text.into());
        } else if name == "ls" {
            let folders = data["entries"].as_array().into_iter().flatten().filter(|entry| entry["type"] == "folder");
            self.waiting.extend(folders.map(|entry| field(entry, "name")));
            calls.extend(data["nextOffset"].as_u64().map(|offset| ("ls".into(), json!({ "offset": offset }))));
        } else {
            self.counts.insert(field(&arguments, "path"), creel_sdk::serde_json::from_value(data)?);
        }
        Ok(())
    }

    fn take_announce(&mut self, announce: Announce, calls: &mut Calls) {
        let Some(folder) = self.running.remove(&announce.run_id) else { return };
        match creel_sdk::serde_json::from_value(announce.data) {
            Ok(count) if announce.status == "completed" => drop(self.counts.insert(folder, count)),
            // Some folders, such as `memory`, are hidden from subagents. The parent counts those itself.
            _ => calls.push(self.grep(&folder)),
        }
    }

    fn report(mut self) -> Step {
        let total: u64 = self.counts.values().map(|found| found.count).sum();
        let failures: u64 = self.counts.values().map(|found| found.failures).sum();
        if self.is_child {
            return Step::new()
                .say(format!("{total} matching lines"))
                .data(json!({ "count": total, "failures": failures }));
        }
        let top_level = self.counts.remove(TOP_LEVEL).map_or(0, |found| found.count);
        let folders: BTreeMap<_, _> = self.counts.iter().map(|(folder, found)| (folder, found.count)).collect();
        let mut text = format!("Lines that match `{}`\n", self.pattern);
        text.extend(folders.iter().map(|(folder, count)| format!("{}/: {count}\n", folder.replace('\n', "\\n"))));
        text += &format!("top-level files: {top_level}\ntotal: {total}");
        if failures > 0 {
            text += &format!("\n({failures} paths could not be read, and are not counted)");
        }
        Step::new().say(text).data(json!({ "folders": folders, "topLevel": top_level, "total": total }))
    }
}
