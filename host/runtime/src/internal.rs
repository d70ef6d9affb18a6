//! What `creel-admin` and this crate's simulation need beyond the library. It may change in any release.

pub use crate::approvals::{Approver, Owners, approved_for};
pub use crate::blocking::on_a_thread;
pub use crate::brain::{Compacted, LastContext};
pub use crate::compact::compact;
pub use crate::identity::claims_on;
pub use crate::intake::Intake;
pub use crate::jobs::{JobInfo, Jobs, last_chat};
pub use crate::keepers::seal;
pub use crate::lanes::Lanes;
pub use crate::models::{ModelCounts, Models, models_for};
pub use crate::names::{agent, archived_message, find_session, session_key};
pub use crate::options::absolute;
pub use crate::parts::{Foundations, Parts};
pub use crate::progress::Progress;
pub use crate::request::Upload;
pub use crate::responses::Responses;
pub use crate::scratch::ScratchCleaner;
pub use crate::session_tools::{find_child, status_card};
pub use crate::signals::Signals;
pub use crate::skills::Skills;
pub use crate::target::Target;
pub use crate::traces::Tracer;
pub use creel_grants::approvals::{Answer, Decision, Question};
