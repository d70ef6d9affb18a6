//! Asking an owner. A turn waits with a [`Waiter`], a direct call with an [`Approver`], and [`Owners`] answer.

mod answering;
mod direct;
mod waiting;

pub use answering::Owners;
pub use direct::Approver;
pub(crate) use direct::DirectApprover;
pub(crate) use waiting::Waiter;
pub use waiting::approved_for;
