//! A turn: the one loop that asks a brain, runs its calls through the gate, and stores the results.

mod calls;
mod context;
mod runner;

pub(crate) use context::{Halt, TurnContext, root_timeout};
pub(crate) use runner::TurnRunner;
