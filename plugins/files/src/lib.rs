//! The file tools. They check no permissions: the host's filesystem does.

mod apply;
mod edit;
mod encoding;
mod errors;
mod grep;
mod list;
mod lookalike;
mod patch;
mod plan;
mod read;
mod walk;
mod write;

pub(crate) use errors::{about, misfit};

creel_sdk::plugin! {
    tools: [read::read, write::write, edit::edit, apply::apply_patch, list::ls, grep::grep],
    needs: [read, write],
}
