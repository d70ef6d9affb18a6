//! What git-lfs takes from a repository. The owner's git runs it unconfined, as a filter and from hooks.

use std::collections::BTreeSet;
use std::path::Path;

use super::bare::lies_in_a_repositorys;
use super::config::{Setting, parse};
use super::guarded::Guarded;
use super::includes::{includes, read_judged_part};
use super::verdict::{Verdict, shown};
use crate::Disk;

/// Where the work tree lacks this file, git-lfs reads the one in the index or in `HEAD`.
pub(super) const CONFIG_NAME: &[u8] = b".lfsconfig";

/// git-lfs means to take only harmless settings from a `.lfsconfig`, but it misreads some, and it follows includes.
pub fn check_config(content: &[u8]) -> Verdict {
    check_is_no_link(content)?;
    let settings = parse(content).map_err(|why| format!("the .lfsconfig cannot be judged: {why}"))?;
    if let Some(setting) = settings.iter().find(|setting| is_misread(setting)) {
        return Err(format!("git-lfs could run what {} in a .lfsconfig names", shown(&setting.name)));
    }
    check_survives_conversion(content)?;
    if includes(&settings).is_empty() { Ok(()) } else { Err("a .lfsconfig may not include another file".into()) }
}

/// Attributes can make git convert a file on its way to or from the work tree, and creel does not judge what your own git makes of it.
/// `working-tree-encoding` gives `+` and `&` a meaning in UTF-7, `\` another in Shift JIS, and any byte past ASCII one elsewhere. `ident`
/// drops what follows `$Id`. And in a blob, git takes the byte 0xff for the end of a line.
fn check_survives_conversion(content: &[u8]) -> Verdict {
    let is_plain = |byte: &u8| (byte.is_ascii_graphic() || b" \t\r\n".contains(byte)) && !br"+&\$".contains(byte);
    if content.strip_prefix(b"\xef\xbb\xbf").unwrap_or(content).iter().all(is_plain) {
        return Ok(());
    }
    Err(r"a .lfsconfig must be plain ASCII without + & \ or $, since git could convert those into other settings"
        .into())
}

/// git-lfs, like many scripts, reads the lines of `git config --list` as `NAME=VALUE`. It also finds the name of a transfer program
/// anywhere in a setting's name.
pub(super) fn is_misread(setting: &Setting) -> bool {
    let value = setting.value.as_deref().unwrap_or_default();
    let has_line_break = value.iter().any(|byte| byte.is_ascii_control() && *byte != b'\t');
    setting.name.iter().any(|byte| byte.is_ascii_control() || *byte == b'=')
        || String::from_utf8_lossy(&setting.name).to_lowercase().contains("customtransfer")
        || (has_line_break && value.contains(&b'='))
}

/// Whether `host`, which `folded` spells too, is a log. git-lfs writes its `GIT_*` variables to one whenever it fails.
pub(crate) fn is_log(host: &Path, folded: &str, disk: Disk) -> bool {
    lies_in_a_repositorys("lfs/logs", host, folded, disk)
}

/// One that cannot be read counts, since a program may have taken its permissions away for a while.
pub(super) fn has_lockable_line(attributes: &Path, disk: Disk) -> bool {
    read_judged_part(attributes, Guarded::Attributes, disk).map_or(true, |text| !lockable_lines(&text).is_empty())
}

/// A comment counts too if it holds a control character, since readers disagree on where a line ends.
pub(super) fn lockable_lines(attributes: &[u8]) -> BTreeSet<&[u8]> {
    let has_the_word = |line: &[u8]| line.split(|byte| !byte.is_ascii_alphanumeric()).any(|word| word == b"lockable");
    let is_comment = |line: &[u8]| line.starts_with(b"#") && !line.trim_ascii_end().iter().any(u8::is_ascii_control);
    attributes.split(|byte| *byte == b'\n').filter(|line| has_the_word(line) && !is_comment(line)).collect()
}

/// A link under a guarded name is judged as a file that holds `ref: TARGET`. git-lfs would follow it to a file that nothing guards.
pub(super) fn check_is_no_link(content: &[u8]) -> Verdict {
    if content.starts_with(b"ref: ") { Err("git-lfs reads this file, so it cannot be a link".into()) } else { Ok(()) }
}
