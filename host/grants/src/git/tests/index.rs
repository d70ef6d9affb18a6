use std::path::Path;
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::git::Guarded;
use crate::git::{paths_gained, tracked_paths};

fn judge(index: &[u8]) -> Result<(), String> {
    change(&programs(), ".git/index", "", index)
}

/// An index whose entries all have the object `id`.
fn index(version: u8, id: &[u8], paths: &[&str]) -> Vec<u8> {
    let mut index = [&b"DIRC\0\0\0"[..], &[version], &(paths.len() as u32).to_be_bytes()].concat();
    let mut previous = "";
    for path in paths {
        let mut entry = [&[1; 40], id, &(path.len() as u16).to_be_bytes()].concat();
        if version == 4 {
            let kept = previous.bytes().zip(path.bytes()).take_while(|(a, b)| a == b).count();
            entry.extend([&[(previous.len() - kept) as u8], &path.as_bytes()[kept..], &[0]].concat());
        } else {
            entry.extend(path.as_bytes());
            entry.resize((entry.len() + 1).next_multiple_of(8), 0);
        }
        index.extend(entry);
        previous = path;
    }
    [&index, id].concat()
}

#[test]
fn an_index_names_nothing_outside_the_work_tree_or_in_a_git_folder() {
    for (version, id_size) in [(2, 20), (2, 32), (4, 20), (4, 32)] {
        let with = |path| index(version, &vec![7; id_size], &[".a", ".gitignore", path, "z"]);
        assert_eq!(judge(&with("a/..b")), Ok(()));
        for path in ["../a", "a/../../b", "/a", "/home/a", ".git/hooks/a", "a/.GIT/config", ".g\u{200c}it/a"] {
            assert_refused(judge(&with(path)), "outside the work tree", path);
        }
    }
    let shared = change(&programs(), ".git/sharedindex.1", "", index(2, &[7; 20], &["../a"]));
    assert_refused(shared, "outside the work tree", "a shared index");
}

#[test]
fn an_index_that_git_could_read_in_another_way_is_refused() {
    // With ids of 20 bytes, the last 12 of this one are an entry's flags and path.
    let id = [&[7; 20][..], b"\0\x04../a\0\0\0\0\0\0"].concat();
    assert_refused(judge(&index(2, &id, &["a"])), "../a", "two sizes of id");
    // With ids of 32 bytes, a path starts 12 bytes later.
    for path in ["aaaaaaaaaa0a/home/a", "aaaaaaaaaa0a/ws/a"] {
        assert_refused(judge(&index(2, &[7; 20], &[path])), "outside the work tree", path);
    }
    assert_eq!(judge(&index(2, &[7; 20], &["posts/2024-1/draft/a"])), Ok(()));
    let sound = index(2, &[7; 20], &["a"]);
    let with_offsets = [&sound[..sound.len() - 20], b"EOIE\0\0\0\x18", &[7; 44]].concat();
    assert_refused(judge(&with_offsets), "index.threads=1", "offsets");
    assert_refused(judge(&sound[..70]), "not a git index", "cut short");
    assert_refused(judge(&index(5, &[7; 20], &["a"])), "not a git index", "a later version");
}

#[test]
fn a_small_index_that_stands_for_endless_paths_is_refused() {
    let entry = |added: &[u8]| [&[1; 60][..], b"\x0f\xff\0", added, b"\0"].concat();
    let long_name = entry(&vec![b'a'; 1 << 20]);
    // A NUL early in the first path keeps the test quick.
    let index = [&b"DIRC\0\0\0\x04\0\0\x01\x2e"[..], &[1; 60], b"\0\x02\0a\0\0", &long_name, &entry(b"").repeat(300)];
    assert_refused(judge(&index.concat()), "too many or too long", "300 paths of 1 MiB");
}

#[test]
fn an_index_spells_out_every_path_that_git_will_open() {
    let sound = index(2, &[7; 20], &["a"]);
    let with = |name: &str| [&sound[..sound.len() - 20], name.as_bytes(), b"\0\0\0\x01a", &[7; 20]].concat();
    assert_eq!((judge(&with("TREE")), judge(&with("REUC"))), (Ok(()), Ok(())));
    for name in ["UNTR", "FSMN", "link", "sdir", "IEOT", "NEXT"] {
        assert_refused(judge(&with(name)), &format!("the extension {name}"), name);
    }
    let mut with_a_folder = sound.clone();
    with_a_folder[36..40].copy_from_slice(&0o040_000_u32.to_be_bytes());
    assert_refused(judge(&with_a_folder), "index.sparse=false", "an entry for a whole tree");
}

#[test]
fn a_path_that_an_index_gains_is_found_in_any_spelling_and_with_either_size_of_id() {
    let gained = paths_gained(&index(2, &[7; 20], &["a"]), &index(4, &[7; 20], &["./b//c", "a"]));
    // The other size of id finds a path of its own.
    assert_eq!((gained[0].as_path(), gained.len()), (Path::new("b/c"), 2));
    let id = [&[7; 20][..], b"\0\x04.env\0\0\0\0\0\0"].concat();
    assert_eq!(paths_gained(b"", &index(2, &id, &["a"])), [".env", "a"].map(Path::new));
}

#[test]
fn the_paths_are_those_that_git_lists_in_every_version_and_a_part_of_an_index_has_none() {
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

        let listed: Vec<u8> = tracked_paths(&index).unwrap().flat_map(|path| [path, vec![0]].concat()).collect();
        assert_eq!(listed, git(&["ls-files", "-z"]), "{hash} {version}");
        for length in 0..index.len() / 2 {
            assert!(tracked_paths(&index[..length]).is_none());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_honest_index_passes_and_a_damaged_one_causes_no_panic(
        version in 2..=4u8,
        id in prop_oneof![prop::collection::vec(any::<u8>(), 20), prop::collection::vec(any::<u8>(), 32)],
        paths in prop::collection::btree_set("[a-z0-9]{1,12}(/[a-z0-9_-]{1,9}){0,3}(\\.[a-z]{2})?", 0..12),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..20),
    ) {
        let permit = programs();
        let mut index = index(version, &id, &paths.iter().map(String::as_str).collect::<Vec<_>>());
        prop_assert_eq!(crate::git::index::check(&permit, &index), Ok(()));
        for (at, byte) in damage {
            *at.get_mut(&mut index) = byte;
            let _ = crate::git::index::check(&permit, &index);
        }
    }
}

#[test]
fn an_unfinished_index_may_have_its_first_byte_put_right_and_no_other() {
    assert_eq!([b"DIRC", b"DIRX"].map(|new| Guarded::Index.may_change_in_place(b"dIRC", new)), [true, false]);
}

#[test]
fn a_resolved_conflict_is_read_as_git_reads_it_and_makes_no_entry_known() {
    let with = |paths: &[&str], conflicts: &str| {
        let sound = index(2, &[7; 20], paths);
        let size = (conflicts.len() as u32).to_be_bytes();
        [&sound[..sound.len() - 20], b"REUC", &size, conflicts.as_bytes(), &[7; 20]].concat()
    };
    let conflict = |path: &str, mode: &str| format!("{path}\0{mode}\x00100644\x000\0{}", "7".repeat(20));
    let two = with(&[], &(conflict("a", "0") + &conflict("b", "0")));
    assert_eq!((judge(&two), paths_gained(&index(2, &[7; 20], &["a"]), &two)[0].as_path()), (Ok(()), Path::new("b")));
    assert!(paths_gained(&two, &with(&["b"], "")).contains(&"b".into()));
    for mode in ["-0", "00", "40000000000"] {
        assert_refused(judge(&with(&[], &conflict("a", mode))), "resolved conflicts", mode);
    }
}
