//! A damaged, encrypted or bomb-like file fails its one call, with the cause.

use super::{SAMPLES, read};
use crate::support::*;

#[test]
fn a_file_that_cannot_be_read_fails_with_its_name_and_the_cause() {
    let world = World::new();
    for (name, cause) in [
        ("locked.pdf", "this PDF is encrypted, and needs a password"),
        ("junk.pdf", "this PDF is damaged"),
        ("bomb.pdf", "page 1 of this PDF unpacks to over 60 MiB"),
        ("wordy.pdf", "page 1 of this PDF has over 1000000 characters"),
        ("loop.pdf", "page 1 of this PDF draws forms over 32 deep"),
        ("cut.docx", "this file is damaged"),
        ("bomb.docx", "its part word/document.xml unpacks to over 40 MiB"),
        ("deep.docx", "this file is damaged: its XML nests over 200 deep"),
        ("entities.docx", "this file is damaged: XML with DTD"),
        ("cut.xlsx", "this file is damaged"),
        ("locked.xlsx", "this Office file is encrypted"),
        ("old.doc", "this is in an old Office format"),
        ("plain.zip", "this is a ZIP archive"),
        ("cut.jpg", "this picture is damaged"),
        ("cut.png", "this picture is damaged"),
        ("vast.png", "this picture has 60000×60000 pixels"),
        ("vast.jpg", "this picture has 65535×65535 pixels"),
        ("phone.heic", "this is a HEIC or AVIF picture"),
    ] {
        read(&world, name).ends(1, &[&format!("{name}: {cause}")]);
    }
}

#[test]
fn a_pdf_that_can_be_read_in_part_gives_that_part_and_fails() {
    let world = World::new();
    read(&world, "garbled.pdf").ends(1, &["row 0\nrow 1\n", "page 1 cannot be read whole"]);
    read(&world, "cut.pdf").ends(1, &["damaged", "cut short"]);
}

#[test]
fn no_change_to_a_files_bytes_crashes_a_parser() {
    let world = World::new();
    let mut random = fastrand::Rng::with_seed(17);
    let mut calls = Vec::new();
    for name in ["report.pdf", "book.xlsx", "deck.pptx", "turned-6.jpg", "turned.webp", "palette.png", "wide.gif"] {
        for _ in 0..4 {
            let mut bytes = SAMPLES[name].clone();
            for _ in 0..3 {
                let at = random.usize(12..bytes.len());
                bytes[at] = random.u8(..);
            }
            let path = format!("{}-{name}", calls.len());
            world.write(&format!("ws/{path}"), bytes);
            calls.push(json!({ "path": path }).to_string());
        }
    }
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let options = creel_runtime::Options::default().home(world.path("home"));
        let caller = creel_runtime::Runtime::open(options).unwrap().caller(None).unwrap();
        for arguments in calls {
            let text = caller.call("read", &arguments).await.to_text().into_owned();
            assert!(!text.is_empty() && !text.contains("crashed"), "{arguments}: {text}");
        }
    });
}
