use std::rc::Rc;

use creel_sdk::Result;
use encoding_rs::Encoding;

use crate::patch::{self, Change, Hunk};
use crate::plan::{Content, Failed, Plan};
use crate::write::{MAX_ATTEMPTS, check_quota};
use crate::{encoding, misfit};

/// Change several files at once; all changes apply or none. Between "*** Begin Patch" and "*** End Patch", give
/// "*** Add File: path" with +lines, "*** Delete File: path", or "*** Update File: path" (then optionally
/// "*** Move to: path") with @@ hunks of context, -removed and +added lines.
#[creel_sdk::tool]
pub fn apply_patch(input: String, encoding: Option<String>) -> Result<String> {
    let (changes, encoding) = (patch::parse(&input)?, encoding::named(encoding.as_deref())?);
    let mut attempts = 1;
    loop {
        let (plan, report) = plan(&changes, encoding)?;
        match plan.commit() {
            Ok(()) => return Ok(report),
            Err(Failed { can_retry: true, .. }) if attempts < MAX_ATTEMPTS => attempts += 1,
            Err(Failed { message, .. }) => return Err(message.into()),
        }
    }
}

/// Works the changes out against the files as they are now, and describes them.
fn plan(changes: &[Change<'_>], named: Option<&'static Encoding>) -> Result<(Plan, String)> {
    let (mut plan, mut report) = (Plan::default(), Vec::new());
    for change in changes {
        match change {
            Change::Add { path, content } => {
                let bytes = encoding::encode_new(content, named).map_err(|why| misfit(path, "", why))?;
                plan.create(path, Content { bytes: Rc::new(bytes), origin: None })?;
                report.push(format!("A {path}"));
            }
            Change::Delete { path } => {
                plan.take(path)?;
                report.push(format!("D {path}"));
            }
            Change::Update { path, move_to, hunks } => {
                let mut content = plan.take(path)?;
                // A file that is only moved need not be text.
                if !hunks.iter().all(Hunk::is_blank) {
                    content.bytes = Rc::new(update(path, &content.bytes, hunks, named)?);
                }
                plan.create(move_to.unwrap_or(path), content)?;
                report.push(move_to.map_or(format!("M {path}"), |to| format!("R {path} -> {to}")));
            }
        }
    }
    check_quota(plan.bytes_to_write())?;
    Ok((plan, report.join("\n")))
}

fn update(path: &str, bytes: &[u8], hunks: &[Hunk<'_>], named: Option<&'static Encoding>) -> Result<Vec<u8>, String> {
    let (text, encoding) = encoding::decode(bytes, named).map_err(|why| misfit(path, "", why))?;
    let updated = patch::apply(&text, hunks).map_err(|why| misfit(path, &text, why))?;
    encoding::encode(&updated, encoding).map_err(|why| misfit(path, "", why))
}
