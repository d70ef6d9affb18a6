//! The file tools. They check no permissions: the host's filesystem does.

mod edit;
mod errors;
mod grep;
mod list;
mod page;
mod patch;
mod read;
mod write;

pub(crate) use errors::{about, misfit};

creel_sdk::plugin! {
    tools: [read::read, write::write, edit::edit, write::apply_patch, list::ls, grep::grep],
    needs: [read, write],
}
