//! A file's text, an empty line, then a patch. Applying it never panics, and keeps the byte-order mark.
#![no_main]

#[allow(dead_code, reason = "the rest serves other tools")]
#[path = "../../../plugins/files/src/lookalike.rs"]
mod lookalike;
#[allow(dead_code, reason = "the rest serves the tool")]
#[path = "../../../plugins/files/src/patch.rs"]
mod patch;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (file, input) = text.split_once("\n\n").unwrap_or((text, text));
    for change in patch::parse(input).unwrap_or_default() {
        if let patch::Change::Update { hunks, .. } = change
            && let Ok(patched) = patch::apply(file, &hunks)
        {
            assert!(!file.starts_with('\u{feff}') || patched.starts_with('\u{feff}'));
            assert!(!hunks.is_empty() || patched.trim_end() == file.trim_end());
        }
    }
});
