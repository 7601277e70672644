use super::running;
use super::running::Place;
use super::running::Streams;
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.shell",
    "Runs a command line through a shell.",
    Params,
    run
)
.free_form(FreeForm::Command)
.notes("What a command does cannot be undone.");

params! {
    struct Params<'a> {
        /// The command line, when it is not given free-form.
        cmd: Option<&'a Value> => kind(Kind::Str),
        /// The shell, in place of `/bin/sh`.
        executable: Option<&'a Path>,
        ..place: Place,
        ..streams: Streams,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let line = running::command_line(args.bound.free_form(), args.cmd)?
        .ok_or_else(running::no_command)?
        .text();
    running::execute_with_input(
        &args.place,
        &args.streams,
        cx,
        running::shell(args.executable.map(text_of), cx)?.arg(&*line),
        line.into(),
    )
}
