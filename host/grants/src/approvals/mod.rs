//! Asking an owner: which calls wait for one, which grants one can add, and who is asked, and how often.

mod access;
mod calls;
mod limits;
mod question;
#[cfg(test)]
mod tests;

pub use access::{ExtraGrant, Wanted};
pub use calls::{AskEntry, Reaches};
pub use limits::{Earlier, check_worth_asking, owners_chats};
pub use question::{Answer, Decision, Question, Subject};
