//! The kinds of file that can steer git.

/// A kind of file whose content is judged before each change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guarded {
    /// `config` and `config.worktree`.
    Config,
    /// The steps that a rebase, cherry-pick or revert has yet to take.
    Todo,
    /// A rebase's merge strategy, which git runs as `git-merge-NAME`.
    Strategy,
    /// The options that a rebase or `git am` passes on to the commands that it runs.
    ReplayArguments,
    /// The options of a cherry-pick or revert, in the syntax of a config.
    SequencerOptions,
    /// A `.git` that is a file.
    GitFile,
    /// `commondir`, which says where the config and hooks are.
    CommonDir,
    /// The `gitdir` of a linked work tree, which says where its `.git` file is.
    WorkTreeLink,
    /// The other repositories that lend their objects.
    Alternates,
    /// The index, whose paths git trusts.
    Index,
    /// An object in a file of its own. It may be a tree, whose paths git trusts too.
    LooseObject,
    /// A pack of objects.
    Pack,
    /// The `.idx` beside a pack, which says where each object starts.
    PackIndex,
    /// A `multi-pack-index`, which says where git starts to read in several packs.
    PackList,
    /// A commit-graph, or a pack's `.rev` or `.bitmap`. Git believes these without a look at the objects.
    Cache,
    /// `MERGE_RR`. The next commit copies the files that it names into the `.git`, hidden ones too.
    ConflictList,
    /// A file that git may read as one reference, or the lock of one.
    Reference,
    /// `packed-refs`.
    PackedReferences,
    /// `MERGE_AUTOSTASH`.
    Autostash,
    /// A file in `reftable`, where some repositories keep all their references.
    ReferenceTable,
    /// A remote that is defined by a file in `remotes` or `branches`.
    RemoteFile,
    /// The `info/grafts` of a bare repository. In a `.git`, that name is refused.
    Grafts,
    /// A file such as `hooks/pre-commit.sample`, which `git init` writes.
    SampleHook,
    /// A `HEAD` outside any `.git`, which could make its folder a bare repository.
    Head,
    /// A `.lfsconfig`.
    LfsConfig,
    /// A `.gitattributes`, or a repository's `info/attributes`.
    Attributes,
}

impl Guarded {
    /// How many of a file's first bytes [`Permit::check_content`] needs.
    pub fn judged_bytes(self) -> usize {
        match self {
            Self::Head | Self::LooseObject | Self::Pack | Self::PackIndex | Self::PackList | Self::Cache => 256,
            Self::Reference => 4 << 10,
            Self::Index | Self::PackedReferences => 128 << 20,
            Self::Todo => 16 << 20,
            Self::Config | Self::ConflictList | Self::ReferenceTable | Self::Attributes => 1 << 20,
            Self::LfsConfig => 64 << 10,
            _ => 16 << 10,
        }
    }

    /// Whether such a file may exceed [`Self::judged_bytes`]: its start decides the verdict, or another check reads all of it.
    pub fn may_be_longer(self) -> bool {
        matches!(self, Self::Head | Self::Reference | Self::PackList) || self.holds_or_describes_objects()
    }

    /// Whether its verdict is the same in any folder, so that it can move with one.
    pub fn is_judged_alike_anywhere(self) -> bool {
        matches!(self, Self::Head | Self::LfsConfig | Self::Attributes)
    }

    /// Every byte of such a file matters.
    pub fn holds_or_describes_objects(self) -> bool {
        matches!(self, Self::LooseObject | Self::Pack | Self::PackIndex | Self::Cache)
    }

    /// Whether bytes that the file has may be overwritten. Git outside could then read part of one harmless version and
    /// part of another, so as a rule a file may only grow, or be replaced by a new one.
    pub fn may_change_in_place(self, old: &[u8], new: &[u8]) -> bool {
        // A `HEAD` starts with `ref:` or an id. A linker may well go back to the start of a program that is named `head`.
        let could_be_a_head =
            |content: &[u8]| content.first().is_some_and(|byte| *byte == b'r' || byte.is_ascii_hexdigit());
        let is_being_finished = self.has_placeholder(old) && old.get(1..) == new.get(1..);
        new.starts_with(old)
            || is_being_finished
            || (self == Self::Head && !could_be_a_head(old) && !could_be_a_head(new))
    }

    /// `None` unless this kind can be judged only whole.
    pub fn first_byte(self) -> Option<FirstByte> {
        match self {
            Self::Index => Some(FirstByte { valid: b'D', placeholder: b'd' }),
            Self::LooseObject => Some(FirstByte { valid: 0x78, placeholder: 0 }),
            Self::Pack => Some(FirstByte { valid: b'P', placeholder: b'p' }),
            // Git reads this as an index of version 1, of billions of objects. No index may grow to the size that those need.
            Self::PackIndex => Some(FirstByte { valid: 0xff, placeholder: 0xfe }),
            _ => None,
        }
    }

    /// Whether a file that starts so is one that git refuses, so that it needs no verdict yet.
    pub fn has_placeholder(self, start: &[u8]) -> bool {
        self.first_byte().is_some_and(|byte| start.first() == Some(&byte.placeholder))
    }
}

/// Until a file is whole and can be judged, creel stores `placeholder` as its first byte, so that git refuses it.
#[derive(Clone, Copy)]
pub struct FirstByte {
    pub valid: u8,
    pub placeholder: u8,
}
