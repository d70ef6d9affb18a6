//! Native code that `scripts/bundle-code` has appended to the running program.
//!
//! The code is part of the program's own file, so whoever can change it could change the program anyway. Each cache
//! entry there is followed by a label, `creel-code <digest> <length>\n`, so the entries are found from the end.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::Digest;

const MARK: &str = "creel-code ";
/// The digest has 64 digits, and the length is padded to 20.
const LABEL_BYTES: usize = MARK.len() + 64 + 1 + 20 + 1;

/// The program's cache entry for a component, if it has one.
pub fn find(digest: &Digest) -> Option<Vec<u8>> {
    // Only Linux can open the very file that is running. A path could lead to one that a guest has put there since.
    if !cfg!(target_os = "linux") {
        return None;
    }
    find_in(&File::open("/proc/self/exe").ok()?, digest)
}

fn find_in(program: &File, digest: &Digest) -> Option<Vec<u8>> {
    let mut end = program.metadata().ok()?.len();
    loop {
        let label_start = end.checked_sub(LABEL_BYTES as u64)?;
        let mut label = [0; LABEL_BYTES];
        program.read_exact_at(&mut label, label_start).ok()?;
        let (hex, length) = str::from_utf8(&label).ok()?.strip_prefix(MARK)?.trim_end().split_once(' ')?;
        let length: usize = length.parse().ok()?;
        let start = label_start.checked_sub(length as u64)?;
        if hex == digest.hex() {
            let mut entry = vec![0; length];
            program.read_exact_at(&mut entry, start).ok()?;
            return Some(entry);
        }
        end = start;
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn each_entry_is_found_by_its_digest_and_a_false_length_finds_nothing() {
        let [first, second, absent] = ["first", "second", "absent"].map(|name| Digest::of(name.as_bytes()));
        let mut program = tempfile::tempfile().unwrap();
        program.write_all(&[0x7f; 500]).unwrap();
        assert_eq!(find_in(&program, &first), None);

        writeln!(program, "onecreel-code {} {:020}", first.hex(), 3).unwrap();
        writeln!(program, "threecreel-code {} {:020}", second.hex(), 5).unwrap();
        assert_eq!(find_in(&program, &first).unwrap(), b"one");
        assert_eq!(find_in(&program, &second).unwrap(), b"three");
        assert_eq!(find_in(&program, &absent), None);

        writeln!(program, "creel-code {} {:020}", absent.hex(), u64::MAX).unwrap();
        assert_eq!(find_in(&program, &absent), None);
    }
}
