use super::running;
use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.raw", "Runs a command line, and keeps its output whole.", run)
    .params(&[Param::str("executable", "The shell, in place of `/bin/sh`.")])
    .free_form(FreeForm::Command)
    .notes("Like every module, it needs haler on the host.");

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let line = args.free_form().ok_or_else(running::no_command)?;
    match cx.gate.attempt(running::shell(args, cx)?.arg(&*line.text()), Undo::Impossible)? {
        Some(output) => running::judge(output, false, Map::new()),
        None => Ok(running::not_run(args, Map::new())),
    }
}
