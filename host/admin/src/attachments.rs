//! The files of a stored message. The runtime names each on a line after the user's own words.

use schemars::JsonSchema;
use serde::Serialize;

const MARK: &str = "[Attached: ";

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Attachment {
    /// Where the session's tools find it.
    pub path: String,
    /// What else the model was told of it.
    pub note: String,
}

/// The user's own words, and the files. No part of `text` is lost.
pub(crate) fn split_attachments(text: &str) -> (&str, Vec<Attachment>) {
    let (mut words_end, mut files) = (0, Vec::<Attachment>::new());
    for line in text.split_inclusive('\n') {
        let path = line.trim_end().strip_prefix(MARK).and_then(|rest| rest.strip_suffix(']'));
        match (path, files.last_mut()) {
            (Some(path), _) => files.push(Attachment { path: path.into(), note: String::new() }),
            (None, Some(file)) => file.note += line,
            (None, None) => words_end += line.len(),
        }
    }
    (text[..words_end].trim_end(), files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_takes_the_lines_that_follow_its_name() {
        let file = |path: &str, note: &str| Attachment { path: path.into(), note: note.into() };
        assert_eq!(
            split_attachments("See\nboth\n[Attached: /tmp/a]\nits text\n[Attached: /tmp/b]"),
            ("See\nboth", vec![file("/tmp/a", "its text\n"), file("/tmp/b", "")])
        );
        assert_eq!(split_attachments("[Attached: /tmp/a]"), ("", vec![file("/tmp/a", "")]));
        assert_eq!(split_attachments("Not [Attached: /tmp/a]"), ("Not [Attached: /tmp/a]", Vec::new()));
    }
}
