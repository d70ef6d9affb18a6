//! `awk`. A program is compiled to steps for a stack machine, so that it can wait for input at any depth.

mod code;
mod expressions;
mod functions;
mod machine;
mod state;
mod statements;
mod streams;
mod tokens;
mod value;

use self::machine::{Machine, Outcome};
use super::call::{Call, Command, command};
use crate::system::error::{Result, utf8};

const FLAGS: &str = "+F|field-separator= f|file= v|assign=";
pub const COMMANDS: &[Command] = &[command!("awk", awk, FLAGS, 2), command!("gawk", awk, FLAGS, 2)];

async fn awk(call: &mut Call<'_>) -> Result {
    let mut parts = Vec::new();
    for name in call.values("f") {
        parts.push(call.open(utf8(name)?)?.all().await?);
    }
    if parts.is_empty() {
        parts.push(call.operands.drain(..call.operands.len().min(1)).next().ok_or("give a program")?);
    }
    let Some(program) = call.attempt(statements::compile(&bstr::join("\n", parts))) else { return call.exit(1) };
    let mut machine = Machine::new(call, &program)?;
    let outcome = async {
        let mut has_exited = machine.run(&program.begin).await? == Outcome::Exit;
        while program.reads_input && !has_exited && machine.next_record().await? {
            has_exited = machine.run(&program.main).await? == Outcome::Exit;
        }
        machine.run(&program.end).await
    }
    .await;
    machine.streams.close_all().await.and(outcome.map(drop))
}
