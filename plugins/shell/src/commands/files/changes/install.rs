//! `install`. The modes that it sets hold for one call, as `chmod`'s do.

use std::fs;

use super::command_run::CommandRun;
use super::copy::{self, How};
use super::operand::Operand;
use crate::system::error::Result;
use crate::system::files::{folder_name, without_links};

pub async fn run(command: &mut CommandRun<'_>) -> Result {
    let call = command.call;
    let mode = u32::from_str_radix(call.text("mode")?.unwrap_or("755"), 8).ok().filter(|mode| *mode <= 0o777);
    let mode = mode.ok_or("-m takes an octal mode, such as 644")?;
    let set_mode = |made: Operand| {
        if call.has("mode") || !call.has("directory") {
            call.shell.note("install's mode holds for this command only: the sandbox cannot change a file's mode.");
        }
        call.shell.script.modes.borrow_mut().insert(made.path, mode);
    };
    let names = call.some_names()?;
    if call.has("directory") {
        if call.has("target-directory") {
            return Err("give only one of -d and -t".into());
        }
        command.operands().into_iter().filter(|folder| make_folder(command, folder)).for_each(set_mode);
        return Ok(());
    }
    let folder = match (call.text("target-directory")?, &names[..]) {
        (None, [_, target]) => Some(folder_name(target)),
        (folder, _) => folder,
    };
    if let Some(folder) = folder.filter(|_| call.has("D")).map(|name| command.operand(name))
        && !make_folder(command, &folder)
    {
        return Ok(());
    }
    for (source, target) in command.pairs() {
        if make_way(command, &source, &target) {
            let copied = copy::tree(command, &source, &target, How { follows_links: true, keeps_times: false }).await;
            copied.into_iter().for_each(|copied| set_mode(copied.target));
        }
    }
    Ok(())
}

fn make_folder(command: &mut CommandRun<'_>, folder: &Operand) -> bool {
    if folder.shown.is_empty() {
        command.fail("'': No such file or directory");
        return false;
    }
    command.attempt(format_args!("create directory {folder}"), fs::create_dir_all(&folder.path)).is_some()
}

/// Returns whether `source` can be copied to `target`. Unlike `cp`, `install` replaces a link rather than its file.
fn make_way(command: &mut CommandRun<'_>, source: &Operand, target: &Operand) -> bool {
    if !command.call.shell.is_special(&source.shown) {
        let found = source.look().and_then(|_| fs::metadata(&source.path));
        let Some(found) = command.attempt(format_args!("stat {source}"), found) else { return false };
        if found.is_dir() {
            command.fail(format_args!("omitting directory {source}"));
            return false;
        } else if without_links(&source.path) == without_links(&target.path) {
            command.fail(format_args!("{source} and {target} are the same file"));
            return false;
        }
    }
    !target.path.is_symlink()
        || command.attempt(format_args!("remove {target}"), fs::remove_file(&target.path)).is_some()
}
