use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::assert_refused;
use crate::git::objects::{Bytes, check_loose_object, check_pack};

const STRAY: &str = "no plain name";
const DAMAGED: &str = "git could not have written it";
const TREE: u8 = 2;
const BLOB: u8 = 3;

impl Bytes for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        buffer.copy_from_slice(&self[(offset as usize).min(self.len())..][..buffer.len()]);
        Ok(())
    }
}

fn deflated(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn tree(name: &str) -> Vec<u8> {
    [b"100644 a\0", &[0; 20][..], format!("40000 {name}\0").as_bytes(), &[b'/'; 20]].concat()
}

fn loose(file: Vec<u8>) -> Result<(), String> {
    check_loose_object(&file, 20).map_err(|error| error.to_string())
}

/// `base` is what names the base of a delta.
fn entry(kind: u8, base: &[u8], content: &[u8]) -> Vec<u8> {
    let size = content.len();
    [&[0x80 | (kind << 4) | (size & 0x0f) as u8, (size >> 4) as u8], base, &deflated(content)].concat()
}

/// A delta that turns `tree("bb")` into `tree(name)`.
fn renaming(name: &str) -> Vec<u8> {
    let sizes = [tree("bb").len() as u8, tree(name).len() as u8];
    [&sizes[..], &[0x90, 35, name.len() as u8], name.as_bytes(), &[0x91, 37, 21]].concat()
}

/// A pack of `entries`, and an index that gives the n-th the id of all n's. `shift` moves where the index says that each starts.
fn pack_and_index(entries: &[Vec<u8>], shift: u32) -> [Vec<u8>; 2] {
    let count = (entries.len() as u32).to_be_bytes();
    let mut pack = [&b"PACK\0\0\0\x02"[..], &count].concat();
    let (mut ids, mut offsets) = (Vec::new(), Vec::new());
    for (number, entry) in entries.iter().enumerate() {
        ids.extend([number as u8; 20]);
        offsets.extend((pack.len() as u32 + shift).to_be_bytes());
        pack.extend(entry);
    }
    pack.extend([9; 20]);
    let checksums = vec![0; offsets.len()];
    [pack, [&b"\xfftOc\0\0\0\x02"[..], &count.repeat(256), &ids, &checksums, &offsets, &[9; 20], &[8; 20]].concat()]
}

fn judge([pack, index]: [Vec<u8>; 2]) -> Result<(), String> {
    check_pack(&pack, &index).map_err(|error| error.to_string())
}

fn packed(entries: &[Vec<u8>]) -> Result<(), String> {
    judge(pack_and_index(entries, 0))
}

#[test]
fn a_tree_holds_only_plain_names_however_it_is_stored() {
    let base = entry(TREE, &[], &tree("bb"));
    let ways = |name| {
        [
            loose(deflated(&[&b"tree 58\0"[..], &tree(name)].concat())),
            packed(&[entry(TREE, &[], &tree(name))]),
            packed(&[base.clone(), entry(6, &[base.len() as u8], &renaming(name))]),
            packed(&[entry(7, &[1; 20], &renaming(name)), base.clone()]),
        ]
    };
    assert_eq!(ways("... a"), [Ok(()), Ok(()), Ok(()), Ok(())]);
    for name in ["..", ".", "a/../..", "/a"] {
        ways(name).into_iter().for_each(|verdict| assert_refused(verdict, STRAY, name));
    }
    assert_eq!(packed(&[entry(BLOB, &[], &tree(".."))]), Ok(()));
}

#[test]
fn a_loose_object_cannot_hide_its_type_or_its_names_behind_padding() {
    let object = deflated(&[&b"tree 58\0"[..], &tree("..")].concat());
    let empty_blocks = b"\0\0\0\xff\xff".repeat(300);
    assert_refused(loose([&object[..2], &empty_blocks, &object[2..]].concat()), DAMAGED, "padding");
    let huge = [&b"tree 1\0"[..], &vec![b'a'; 64 << 20]].concat();
    assert_refused(loose(deflated(&huge)), "too large to judge", "a huge tree");
    assert_eq!(loose(object[..4].to_vec()), Ok(()));
}

#[test]
fn a_pack_is_read_where_its_index_says() {
    // The tree lies inside a file's content, after the entry's header and zlib's.
    let file = entry(BLOB, &[], &entry(TREE, &[], &tree("..")));
    assert_refused(judge(pack_and_index(&[file], 9)), STRAY, "a tree in a file");
}

#[test]
fn a_pack_with_a_base_that_git_would_look_for_elsewhere_is_refused() {
    let base = entry(BLOB, &[], &tree("bb"));
    let delta = entry(7, &[0; 20], &renaming(".."));
    assert_eq!(packed(&[base.clone(), delta.clone()]), Ok(()));
    let mut wrong_checksum = base.clone();
    *wrong_checksum.last_mut().unwrap() ^= 1;
    let mut wrong_size = base.clone();
    wrong_size[1] += 1;
    let mut past_its_base = renaming("bb");
    past_its_base[8] += 1;
    for (case, entries) in [
        ("a wrong checksum", vec![wrong_checksum]),
        ("a wrong size", vec![wrong_size]),
        ("a base of another size", vec![entry(BLOB, &[], &tree("bbb")), delta.clone()]),
        ("a copy from past the base", vec![base.clone(), entry(7, &[0; 20], &past_its_base)]),
        ("a circle", vec![delta]),
        ("a missing base", vec![entry(7, &[5; 20], &renaming("bb"))]),
    ] {
        assert_refused(packed(&entries), DAMAGED, case);
    }
    let [pack, mut index] = pack_and_index(&[base.clone(), base], 0);
    index[1032] = 7;
    assert_refused(judge([pack, index]), DAMAGED, "ids out of order");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_pack_gets_a_verdict_and_never_lets_a_whole_stray_tree_pass(
        changes in prop::collection::vec((0..2usize, any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let base = entry(TREE, &[], &tree("bb"));
        let delta = entry(6, &[base.len() as u8], &renaming(".."));
        let whole = pack_and_index(&[base, delta], 0);
        let mut files = whole.clone();
        for (file, place, byte) in changes {
            // Most of an index is its table of counts.
            let start = file * 1028;
            *place.get_mut(&mut files[file][start..]) = byte;
        }
        let ends = |[pack, index]: &[Vec<u8>; 2]| (pack[pack.len() - 20..].to_vec(), index[index.len() - 40..][..20].to_vec());
        let is_same_pair = files[0] == whole[0] && ends(&files) == ends(&whole) && files[1][1028..1032] == whole[1][1028..1032];
        prop_assert!(judge(files).is_err() || !is_same_pair);
    }
}
