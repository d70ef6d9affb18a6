//! What a call that changes files asked for, as a diff. It is read from the call's arguments.

use std::time::{Duration, Instant};

use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline, group_diff_ops};

const CONTEXT_LINES: usize = 2;
/// After this, a coarser diff will do.
const PATIENCE: Duration = Duration::from_millis(50);

/// Each line begins with `+`, `-` or a space, unless it is a heading.
pub fn of_call(tool: &str, arguments: &Value) -> Option<Vec<String>> {
    match tool {
        "edit" => {
            let edits = arguments["edits"].as_array().into_iter().flatten().chain([arguments]);
            let pairs = edits.filter_map(|edit| Some((edit["oldText"].as_str()?, edit["newText"].as_str()?)));
            let deadline = Instant::now() + PATIENCE;
            Some(pairs.flat_map(|(old, new)| hunks(old, new, deadline)).collect::<Vec<_>>().join(&"⋮".to_string()))
        }
        "apply_patch" => {
            let lines = arguments["input"].as_str()?.lines().skip_while(|line| line.trim() != "*** Begin Patch");
            let body = lines.skip(1).take_while(|line| line.trim_end() != "*** End Patch");
            Some(body.map(|line| line.strip_prefix("*** ").unwrap_or(line).to_string()).collect())
        }
        _ => None,
    }
}

fn hunks(old: &str, new: &str, deadline: Instant) -> Vec<Vec<String>> {
    let (old, new): (Vec<&str>, Vec<&str>) = (old.lines().collect(), new.lines().collect());
    let changes = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
    let mut hunks = Vec::new();
    for group in group_diff_ops(changes, CONTEXT_LINES) {
        let mut hunk = Vec::new();
        for (tag, in_old, in_new) in group.iter().map(|change| change.as_tag_tuple()) {
            if tag == DiffTag::Equal {
                hunk.extend(old[in_old].iter().map(|line| format!(" {line}")));
            } else {
                hunk.extend(old[in_old].iter().map(|line| format!("-{line}")));
                hunk.extend(new[in_new].iter().map(|line| format!("+{line}")));
            }
        }
        hunks.push(hunk);
    }
    hunks
}
