use super::running;
use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.shell", "Runs a command line through a shell.", run)
    .params(&[
        Param::str("cmd", "The command line, when it is not given free-form."),
        Param::path("executable", "The shell, in place of `/bin/sh`."),
    ])
    .shared(&[running::PLACE, running::STREAMS])
    .free_form(FreeForm::Command)
    .notes("What a command does cannot be undone.");

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let line = running::command_line(args)?.ok_or_else(running::no_command)?.text();
    running::execute_with_input(args, cx, running::shell(args, cx)?.arg(&*line), line.into())
}
