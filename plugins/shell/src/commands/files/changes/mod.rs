//! `rm`, `mv`, `cp`, `install` and `ln`. As GNU's do, these go on after an operand fails, and then exit with 1.

mod command_run;
mod copy;
mod install;
mod link;
mod operand;
mod relocate;
mod remove;

use self::command_run::CommandRun;
use crate::commands::call::{Call, Command, command};
use crate::system::error::Result;

pub const COMMANDS: &[Command] = &[
    command!("rm", run, "dir|d force|f recursive|r|R verbose|v"),
    command!("mv", run, "backup|b force|f no-clobber|n no-target-directory|T target-directory|t= update|u verbose|v"),
    command!(
        "cp",
        run,
        "archive|a backup|b dereference|L force|f no-clobber|n no-dereference|P|d no-target-directory|T parents \
         preserve|p recursive|r|R target-directory|t= update|u verbose|v"
    ),
    command!("install", run, "D directory|d mode|m= target-directory|t="),
    command!("ln", run, "force|f n|no-dereference no-target-directory|T symbolic|s target-directory|t= verbose|v"),
];

async fn run(call: &mut Call<'_>) -> Result {
    let mut command = CommandRun::new(call)?;
    match call.name {
        "rm" => remove::run(&mut command),
        "mv" => relocate::run(&mut command).await,
        "cp" => copy::run(&mut command).await,
        "install" => install::run(&mut command).await?,
        _ => link::run(&mut command),
    }
    Ok(())
}
