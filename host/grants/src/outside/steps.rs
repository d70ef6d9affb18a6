//! How a chain's steps have narrowed a session.

use creel_core::rules::ProgramRule;

use crate::{Narrowing, Step};

pub(super) fn narrowings(steps: &[Step]) -> impl Iterator<Item = &Narrowing> {
    steps.iter().filter_map(|step| if let Step::Narrow(only) = step { Some(&**only) } else { None })
}

pub(super) fn lists_program(only: &Narrowing, is_wanted: impl Fn(&ProgramRule) -> bool) -> bool {
    only.programs.as_ref().is_none_or(|rules| rules.iter().any(is_wanted))
}

/// Whether a layer binds the session that a process outside the sandbox would not feel.
pub(super) fn is_narrowed(steps: &[Step]) -> bool {
    steps.iter().any(|step| !matches!(step, Step::Subagent { .. } | Step::Opened { .. }))
}
