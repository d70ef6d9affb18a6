//! A listed program, as a command that runs beside the others of its pipeline.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use bashkit::{Command, CommandContext, CommandInput, CommandStatus, Result, async_trait};
use creel_sdk::program::{Child, Stream};

use super::running::{Invocation, Next, Started, Starter};

pub struct Streaming(pub Arc<Starter>);

#[async_trait]
impl Command for Streaming {
    async fn execute(&self, context: CommandContext<'_>) -> Result<CommandStatus> {
        let CommandContext { name, args, env, cwd, stdin, stdout, stderr, .. } = context;
        // Some programs, such as `rg`, read their input only if it is a pipe. So there is none without input.
        let first = stdin.read_chunk().await?;
        let invocation = Invocation { program: name, args, env, cwd, has_input: first.is_some() };
        let mut running = match self.0.start(&invocation)? {
            Started::Running(running) => running,
            Started::Answered { code, message } => {
                stderr.write_all(message.as_bytes()).await?;
                return Ok(CommandStatus::with_code(code));
            }
        };
        let feeding = feed(&self.0, running.child(), first, &stdin);
        let printing = async {
            loop {
                match running.next().await? {
                    Next::Printed(Stream::Stdout, bytes) => stdout.write_all(&bytes).await?,
                    Next::Printed(Stream::Stderr, bytes) => stderr.write_all(&bytes).await?,
                    Next::Exited(code) => return Ok(CommandStatus::with_code(code)),
                }
            }
        };
        alongside(printing, feeding).await
    }
}

async fn feed(starter: &Starter, child: Child, mut chunk: Option<Vec<u8>>, input: &CommandInput) -> Result<()> {
    if chunk.is_none() {
        return Ok(());
    }
    while let Some(bytes) = chunk {
        // A program need not read all of its input.
        if child.write(&bytes).is_err() {
            return Ok(());
        }
        chunk = input.read_chunk().await?;
    }
    starter.endless.check(&starter.halt)?;
    let _ = child.close_stdin();
    Ok(())
}

/// Runs both until `main` has ended or either has failed.
async fn alongside<T>(main: impl Future<Output = Result<T>>, other: impl Future<Output = Result<()>>) -> Result<T> {
    let (mut main, mut other) = (pin!(main), pin!(other));
    let mut other_has_ended = false;
    poll_fn(|context| {
        if !other_has_ended && let Poll::Ready(result) = other.as_mut().poll(context) {
            other_has_ended = true;
            if let Err(error) = result {
                return Poll::Ready(Err(error));
            }
        }
        main.as_mut().poll(context)
    })
    .await
}
