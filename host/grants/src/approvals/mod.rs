//! Asking an owner: which calls wait for one, which grants one can add, and who is asked, and how often.

mod access;
mod calls;
mod grant;
mod limits;
mod question;
mod routing;
#[cfg(test)]
mod tests;
mod wording;

pub use access::Wanted;
pub use calls::{AskEntry, Reaches};
pub use grant::ExtraGrant;
pub use limits::{Earlier, check_worth_asking};
pub use question::{Answer, Decision, Question, Subject};
pub use routing::owners_chats;
