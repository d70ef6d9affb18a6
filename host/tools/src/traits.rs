//! What the rest of creel needs to know about a tool, as data.

use creel_grants::{Authority, NetworkUse};

#[derive(Debug, Clone, Copy)]
pub struct Traits {
    /// It changes nothing, so it may run beside the other read-only calls of a reply.
    pub is_read_only: bool,
    /// A call that a crash cut off can simply run again: it has no effect, or its effect commits with its result.
    pub is_safe_to_repeat: bool,
    /// Whether a brain is told of it under this authority. One that it is not told of can still be called.
    pub is_offered: fn(&Authority) -> bool,
    /// JSON pointers into its schema, to the parameters that a brain is told of only where programs are granted.
    pub program_parameters: &'static [&'static str],
    pub network: NetworkUse,
    /// What it writes to its stdout is a document or picture, and the documents guest makes the call's result of it.
    pub hands_over_documents: bool,
    /// It is part of the host's control surface. It needs its caller's state, checks its own arguments more exactly
    /// than a schema can, and reports a failure as JSON.
    pub controls_host: bool,
}

impl Traits {
    /// What is assumed of any tool, and all that is believed of a third party's.
    pub const PLAIN: Self = Self {
        is_read_only: false,
        is_safe_to_repeat: false,
        is_offered: |_| true,
        program_parameters: &[],
        network: NetworkUse::Granted,
        hands_over_documents: false,
        controls_host: false,
    };
    const READS: Self = Self { is_read_only: true, ..Self::PLAIN };
    const READS_DOCUMENTS: Self = Self { hands_over_documents: true, ..Self::READS };
    const RUNS_CODE: Self = Self { network: NetworkUse::AsWebFetch, ..Self::PLAIN };

    /// Those of a tool of creel's own plugins.
    pub(crate) fn of_built_in(tool: &str) -> Self {
        let row = BUILT_IN.iter().find(|(name, _)| *name == tool);
        row.map_or(Self::PLAIN, |(_, traits)| *traits)
    }
}

/// The built-in plugins' tools that are not [`Traits::PLAIN`].
const BUILT_IN: [(&str, Traits); 10] = [
    ("read", Traits::READS_DOCUMENTS),
    ("ls", Traits::READS),
    ("grep", Traits::READS),
    ("memory_search", Traits { network: NetworkUse::Embedder, ..Traits::READS }),
    ("memory_get", Traits::READS),
    ("web_fetch", Traits::READS_DOCUMENTS),
    (
        "web_search",
        Traits {
            is_offered: |authority| authority.config().tools.web.search.is_some(),
            network: NetworkUse::SearchProvider,
            ..Traits::READS
        },
    ),
    ("exec", Traits { program_parameters: &["/properties/background"], ..Traits::RUNS_CODE }),
    ("process", Traits { is_offered: |authority| !authority.programs().is_empty(), ..Traits::RUNS_CODE }),
    ("python", Traits::RUNS_CODE),
];
