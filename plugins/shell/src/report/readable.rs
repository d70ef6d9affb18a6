//! Programs' output as a model should read it. The result's data keeps it as it was printed.

/// The two streams, and a note if anything was left out of them.
pub fn parts(stdout: &str, stderr: &str) -> Vec<String> {
    let mut was_redrawn = false;
    let mut parts = Vec::new();
    for stream in [stdout, stderr] {
        let mut text = String::with_capacity(stream.len());
        for line in stream.split_inclusive('\n') {
            // A progress bar goes back to the start of its line, and draws it again.
            let content = line.trim_end_matches(['\r', '\n']);
            let start = content.rfind('\r').map_or(0, |at| at + 1);
            was_redrawn |= !content[..start].trim().is_empty();
            text.push_str(&line[start..]);
        }
        parts.push(text.replace('\0', "␀"));
    }
    if was_redrawn {
        parts.push("[Of a line with carriage returns, only the last part is shown.]".into());
    }
    parts
}
