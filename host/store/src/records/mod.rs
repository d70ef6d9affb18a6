//! What the store's operations take and give, whichever database is behind them.

mod approvals;
mod calls;
mod chats;
mod cluster;
mod history;
mod ids;
mod jobs;
mod process;
mod requests;
mod runs;
mod sessions;
mod transcript;
mod turns;

pub use approvals::{Approval, Asked, NewApproval, NotAnswered};
pub use calls::{CallResult, CallState, ReplyCalls, StoredCall};
pub use chats::{ChatMessage, Outgoing, Pairing, PairingRequest};
pub use cluster::{Membership, Node, RemoteChanges, Setting, Standing};
pub use history::{Ending, Spending, TranscriptPart, TreeMember, WaitingMessage, Window};
pub use ids::{BudgetId, EndingId, EntryId, ExchangeId, MailId, RequestId, RunId, SessionId, TurnId};
pub use jobs::{ConfigJob, DamagedJob, Job, JobRun, Maker, NotAdded};
pub use process::{Changes, Role};
pub use requests::{NewRequest, Posted, RequestState};
pub use runs::{AcpSpec, Answer, ChildSpec, NewChild, NewSend, NotSent, NotSpawned, Pending, Run, SpawnSpan};
pub use sessions::{
    Cutoff, ImportedSession, LiveCounts, Note, NoteValue, Restored, Retention, Session, SessionFilter, SessionPage,
    SessionRef, SessionTraits,
};
pub use transcript::{Entry, Happened, Hit, Logged, Search, searchable};
pub use turns::{BegunTurn, BrainState, NewReply, RequestTrace, Turn, TurnEnd, TurnScope, Work};
