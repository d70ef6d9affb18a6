//! The names in git's index file, as gitformat-index(5) describes it.
//!
//! `git ls-files` would do the same under the repository's own config, which can make it run a program.

/// The times, the mode and the other numbers with which each entry begins.
const STAT_BYTES: usize = 40;
/// The lengths of an object's id under SHA-1 and SHA-256. The index does not say which it uses.
const ID_BYTES: [usize; 2] = [20, 32];
const HAS_MORE_FLAGS: u16 = 0x4000;
/// These bits of the flags hold the name's length. All are set for a name that is longer.
const NAME_LENGTH: u16 = 0x0fff;
const MAX_NAME_BYTES: usize = 8192;

/// Calls `visit` with each entry's path from the top of the working tree. `None` if `index` is no index.
pub(super) fn for_each_name(index: &[u8], visit: impl FnMut(&[u8])) -> Option<()> {
    let id_bytes = ID_BYTES.into_iter().find(|&id_bytes| read_entries(index, id_bytes, |_| ()).is_some())?;
    read_entries(index, id_bytes, visit)
}

fn read_entries(index: &[u8], id_bytes: usize, mut visit: impl FnMut(&[u8])) -> Option<()> {
    let mut rest = index.strip_prefix(b"DIRC")?;
    let version = u32::from_be_bytes(take(&mut rest)?);
    let count = u32::from_be_bytes(take(&mut rest)?);
    if !(2..=4).contains(&version) {
        return None;
    }
    let mut name = Vec::new();
    for _ in 0..count {
        let length_before = rest.len();
        rest = rest.get(STAT_BYTES + id_bytes..)?;
        let flags = u16::from_be_bytes(take(&mut rest)?);
        if flags & HAS_MORE_FLAGS != 0 {
            take::<2>(&mut rest)?;
        }
        // Version 4 keeps the start of the name before, and gives only the rest.
        let dropped = if version == 4 { take_number(&mut rest)? } else { name.len() };
        name.truncate(name.len().checked_sub(dropped)?);
        let end = rest.iter().position(|byte| *byte == 0)?;
        name.extend(&rest[..end]);
        rest = &rest[end + 1..];
        if name.len() > MAX_NAME_BYTES || name.len().min(NAME_LENGTH.into()) != usize::from(flags & NAME_LENGTH) {
            return None;
        }
        if version != 4 {
            let length = length_before - rest.len();
            rest = rest.get(length.next_multiple_of(8) - length..)?;
        }
        // In a split index, an entry that replaces one of the shared file has no name.
        if !name.is_empty() {
            visit(&name);
        }
    }
    Some(())
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    let (taken, after) = rest.split_first_chunk()?;
    *rest = after;
    Some(*taken)
}

/// Seven bits in each byte, the highest first. A byte with its top bit set adds one, and is followed by another.
fn take_number(rest: &mut &[u8]) -> Option<usize> {
    let mut number = 0_usize;
    loop {
        let [byte] = take(rest)?;
        number = number.checked_add((byte & 0x7f).into())?;
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(128)?;
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn it_lists_what_git_lists_in_every_version_and_no_part_of_an_index_makes_it_panic() {
        for (hash, version) in [("sha1", "2"), ("sha1", "3"), ("sha1", "4"), ("sha256", "2"), ("sha256", "4")] {
            let folder = tempfile::tempdir().unwrap();
            let git = |arguments: &[&str]| {
                let output = Command::new("git").args(arguments).current_dir(&folder).env_clear().output().unwrap();
                assert!(output.status.success(), "{output:?}");
                output.stdout
            };
            git(&["init", "--object-format", hash]);
            std::fs::create_dir(folder.path().join("src")).unwrap();
            for name in [".env", "ab", "src/a", "src/龙虾", &format!("src/{}", "b".repeat(200)), "z"] {
                std::fs::write(folder.path().join(name), name).unwrap();
            }
            git(&["add", "."]);
            if version != "2" {
                git(&["update-index", "--skip-worktree", "ab"]);
            }
            git(&["update-index", "--index-version", version]);
            let index = std::fs::read(folder.path().join(".git/index")).unwrap();
            assert_eq!(index[7].to_string(), version);

            let mut listed = Vec::new();
            for_each_name(&index, |name| listed.extend([name, b"\0"].concat())).unwrap();
            assert_eq!(listed, git(&["ls-files", "-z"]), "{hash} {version}");
            for length in 0..index.len() / 2 {
                assert_eq!(for_each_name(&index[..length], |_| ()), None);
            }
        }
    }
}
