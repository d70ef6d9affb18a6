//! `exec` and `process`: a shell, and the native programs that it may start. It checks no permissions: the host does.

mod background;
mod built_in;
mod commands;
mod interpreter;
mod machine_bash;
mod process;
mod programs;
mod report;
mod request;
mod syntax;
mod system;
mod text;

use std::collections::BTreeMap;

use creel_sdk::{Output, Result};

use crate::request::Request;

creel_sdk::plugin! { tools: [exec, process::process], needs: [read, write, net("*"), program("*")] }

/// Run a bash script. Only granted programs start. Unless bash is one, text and file tools, jq, curl are built in.
#[creel_sdk::tool]
fn exec(
    command: String,
    workdir: Option<String>,
    env: Option<BTreeMap<String, String>>,
    /// Seconds.
    #[schemars(range(min = 1))]
    timeout: Option<u32>,
    /// Keep a granted program running.
    background: Option<bool>,
) -> Result<Output> {
    let request = Request {
        script: command,
        folder: std::path::absolute(workdir.unwrap_or(".".into()))?,
        env: env.unwrap_or_default(),
        timeout_seconds: timeout,
        in_background: background.unwrap_or(false),
    };
    let context = creel_sdk::context();
    match machine_bash::granted_as(&context.programs) {
        Some(bash) => machine_bash::run(bash, &request, &context),
        None => built_in::run(&request, &context),
    }
}
