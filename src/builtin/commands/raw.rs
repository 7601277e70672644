use super::running;
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.raw",
    "Runs a command line, and keeps its output whole.",
    Params,
    run
)
.free_form(FreeForm::Command)
.notes("Like every module, it needs haler on the host.");

params! {
    struct Params<'a> {
        /// The shell, in place of `/bin/sh`.
        executable: Option<&'a str>,
        /// As in Ansible, it is taken off the line and does nothing.
        _creates: Option<&'a str>,
        /// As in Ansible, it is taken off the line and does nothing.
        _removes: Option<&'a str>,
        /// As in Ansible, it is taken off the line and does nothing.
        _chdir: Option<&'a str>,
        /// As in Ansible, it is taken off the line and does nothing.
        _stdin: Option<&'a str>,
        /// As in Ansible, it is taken off the line and does nothing.
        _warn: Option<&'a str>,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let line = args.bound.free_form().ok_or_else(running::no_command)?;
    match cx.gate.attempt(
        running::shell(args.executable, cx)?.arg(&*line.whole_text()?),
        Undo::Impossible,
    )? {
        Some(output) => running::judge(output, false, Map::new()),
        None => Ok(running::not_run(None, Map::new())),
    }
}
