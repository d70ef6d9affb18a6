use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use sha1::{Digest, Sha1};

use super::assert_refused;
use crate::git::objects::{Bytes, PackReader, check_loose_object, check_pack, read_loose_blob};

const STRAY: &str = "no plain name";
const DAMAGED: &str = "git could not have written it";
const FALSE_ID: &str = "a false id";
const BY_OFFSET: u8 = 6;
const BY_ID: u8 = 7;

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

fn id(kind: &str, content: &[u8]) -> Vec<u8> {
    Sha1::digest([format!("{kind} {}\0", content.len()).as_bytes(), content].concat()).to_vec()
}

fn loose(file: Vec<u8>, id: &[u8]) -> Result<(), String> {
    check_loose_object(&file, id).map(drop).map_err(|error| error.to_string())
}

fn loose_tree(name: &str) -> Vec<u8> {
    deflated(&[format!("tree {}\0", tree(name).len()).as_bytes(), &tree(name)].concat())
}

#[derive(Clone)]
struct Entry {
    id: Vec<u8>,
    bytes: Vec<u8>,
}

/// `base` is what names the base of a delta.
fn entry(id: Vec<u8>, kind: u8, base: &[u8], content: &[u8]) -> Entry {
    let size = content.len();
    Entry {
        id,
        bytes: [&[0x80 | (kind << 4) | (size & 0x0f) as u8, (size >> 4) as u8], base, &deflated(content)].concat(),
    }
}

fn whole(kind: &str, content: &[u8]) -> Entry {
    entry(id(kind, content), if kind == "tree" { 2 } else { 3 }, &[], content)
}

/// A delta that turns `tree("bb")` into `tree(name)`.
fn renaming(name: &str) -> Vec<u8> {
    let sizes = [tree("bb").len() as u8, tree(name).len() as u8];
    [&sizes[..], &[0x90, 35, name.len() as u8], name.as_bytes(), &[0x91, 37, 21]].concat()
}

/// `shift` moves where the index says that each entry starts.
fn pack_and_index(entries: &[Entry], shift: u32) -> [Vec<u8>; 2] {
    let count = (entries.len() as u32).to_be_bytes();
    let (mut pack, mut listed) = ([&b"PACK\0\0\0\x02"[..], &count].concat(), Vec::new());
    for entry in entries {
        listed.push((entry.id.clone(), (pack.len() as u32 + shift).to_be_bytes()));
        pack.extend(&entry.bytes);
    }
    pack.extend([9; 20]);
    listed.sort();
    let (ids, offsets): (Vec<_>, Vec<_>) = listed.into_iter().unzip();
    let tables = [count.repeat(256), ids.concat(), vec![0; 4 * ids.len()], offsets.concat()].concat();
    [pack, [&b"\xfftOc\0\0\0\x02"[..], &tables, &[9; 20], &[8; 20]].concat()]
}

fn judge([pack, index]: [Vec<u8>; 2]) -> Result<(), String> {
    check_pack(&pack, &index).map(drop).map_err(|error| error.to_string())
}

fn packed(entries: &[Entry]) -> Result<(), String> {
    judge(pack_and_index(entries, 0))
}

/// The verdicts on `tree(name)`, stored under `id` in each of git's ways.
fn stored(name: &str, id: &[u8]) -> [Result<(), String>; 4] {
    let base = whole("tree", &tree("bb"));
    [
        loose(loose_tree(name), id),
        packed(&[Entry { id: id.into(), ..whole("tree", &tree(name)) }]),
        packed(&[base.clone(), entry(id.into(), BY_OFFSET, &[base.bytes.len() as u8], &renaming(name))]),
        packed(&[entry(id.into(), BY_ID, &base.id, &renaming(name)), base.clone()]),
    ]
}

#[test]
fn a_tree_holds_only_plain_names_however_it_is_stored() {
    assert_eq!(stored("... a", &id("tree", &tree("... a"))), [Ok(()), Ok(()), Ok(()), Ok(())]);
    for name in ["..", ".", "a/../..", "/a"] {
        stored(name, &id("tree", &tree(name))).into_iter().for_each(|verdict| assert_refused(verdict, STRAY, name));
    }
    assert_eq!(packed(&[whole("blob", &tree(".."))]), Ok(()));
}

#[test]
fn a_tree_or_a_packed_object_has_its_true_id() {
    stored("cc", &id("blob", &tree("cc"))).into_iter().for_each(|verdict| assert_refused(verdict, FALSE_ID, "a tree"));
    assert_refused(packed(&[Entry { id: id("tree", b"a"), ..whole("blob", b"a") }]), FALSE_ID, "a file");
}

#[test]
fn a_loose_object_is_whole_and_has_its_true_type_size_and_id() {
    let true_id = id("tree", &tree("bb"));
    let with = |header: &str| loose(deflated(&[header.as_bytes(), &tree("bb")].concat()), &true_id);
    assert_eq!(with("tree 58\0"), Ok(()));
    for header in ["tree 99\0", "tree 29\0", "tree +8\0", "wood 58\0"] {
        assert_refused(with(header), DAMAGED, header);
    }
    assert_refused(loose(deflated(b"blob 01\0"), &id("blob", b"\0")), DAMAGED, "a size with a leading zero");
    assert_refused(with("blob 58\0"), FALSE_ID, "a file under a tree's id");
    assert_refused(with("tree 99000000\0"), "too large to judge", "a huge tree");
    assert_refused(loose(loose_tree("bb")[..40].to_vec(), &true_id), DAMAGED, "a part");
}

#[test]
fn a_pack_is_read_where_its_index_says() {
    // The tree lies inside a file's content, after the entry's header and zlib's.
    let file = whole("blob", &whole("tree", &tree("..")).bytes);
    assert_refused(judge(pack_and_index(&[file], 9)), STRAY, "a tree in a file");
}

#[test]
fn a_pack_with_a_base_that_git_would_look_for_elsewhere_is_refused() {
    let base = whole("blob", &tree("bb"));
    let delta_of = |base: &[u8], delta: &[u8]| entry(id("blob", &tree("..")), BY_ID, base, delta);
    let delta = delta_of(&base.id, &renaming(".."));
    assert_eq!(packed(&[base.clone(), delta.clone()]), Ok(()));
    let (mut wrong_checksum, mut wrong_size, mut past_its_base) = (base.clone(), base.clone(), renaming(".."));
    *wrong_checksum.bytes.last_mut().unwrap() ^= 1;
    wrong_size.bytes[1] += 1;
    past_its_base[8] += 1;
    let longer = whole("blob", &[tree("bb"), vec![0]].concat());
    for (case, entries) in [
        ("a wrong checksum", vec![wrong_checksum]),
        ("a wrong size", vec![wrong_size]),
        ("a base of another size", vec![delta_of(&longer.id, &renaming("..")), longer.clone()]),
        ("a copy from past the base", vec![base.clone(), delta_of(&base.id, &past_its_base)]),
        ("a circle", vec![delta_of(&delta.id, &renaming(".."))]),
        ("a missing base", vec![delta]),
        ("one id twice", vec![base.clone(), base]),
    ] {
        assert_refused(packed(&entries), DAMAGED, case);
    }
}

#[test]
fn a_small_delta_that_stands_for_a_huge_object_is_refused() {
    let base = whole("blob", b"a");
    let huge = entry(vec![1; 20], BY_ID, &base.id, b"\x01\xff\xff\xff\xff\x7f\x01a");
    assert_refused(packed(&[base, huge]), "too large to judge", "32 GiB");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn a_change_to_a_packs_entries_is_refused_or_leaves_its_objects_as_they_were(
        place in any::<prop::sample::Index>(),
        flipped in 1..=u8::MAX,
    ) {
        let base = whole("tree", &tree("bb"));
        let delta = entry(id("tree", &tree("cc")), BY_OFFSET, &[base.bytes.len() as u8], &renaming("cc"));
        // Each stream starts with two bytes of zlib's and one of its block's, some of whose bits mean nothing.
        let spare = [14..17, 15 + base.bytes.len()..18 + base.bytes.len()];
        let [mut pack, index] = pack_and_index(&[base, delta], 0);
        let at = 12 + place.index(pack.len() - 32);
        pack[at] ^= flipped;
        prop_assert!(judge([pack, index]).is_err() || spare.iter().any(|bytes| bytes.contains(&at)));
    }
}

#[test]
fn a_small_blob_is_read_only_under_its_true_id() {
    let (base, wanted) = (whole("blob", &tree("bb")), id("blob", &tree("cc")));
    let read = |name, most_bytes| {
        let [pack, index] = pack_and_index(&[entry(wanted.clone(), BY_ID, &base.id, &renaming(name)), base.clone()], 0);
        let reader = PackReader::new(&pack, &index, 20).unwrap().unwrap();
        reader.blob(&wanted, most_bytes).map_err(|error| error.to_string())
    };
    assert_eq!([read("cc", 100), read("cc", 50)], [Ok(Some(tree("cc"))), Ok(None)]);
    assert_refused(read("dd", 100).map(drop), FALSE_ID, "a delta");

    let [pack, index] = pack_and_index(&[entry(wanted.clone(), BY_ID, &wanted, &renaming("cc"))], 0);
    assert_eq!(PackReader::new(&pack, &index, 20).unwrap().unwrap().blob(&wanted, 100).unwrap(), None);
    assert_eq!(read_loose_blob(&loose_tree("bb"), &id("tree", &tree("bb")), 100).unwrap(), None);
}
