use super::running;
use crate::module::prelude::*;
use crate::system::split_words;

pub static MODULE: Module = Module::new("ansible.builtin.command", "Runs a program, without a shell.", run)
    .params(&[
        Param::str("cmd", "The command line, when it is not given free-form."),
        Param::list("argv", "The program and its arguments, as a list."),
        Param::bool("expand_argument_vars", "Expand `~` and `$NAME` in the arguments.").default("true"),
        Param::str("executable", "Left from old versions of Ansible; it only brings a warning."),
    ])
    .shared(&[running::PLACE, running::STREAMS])
    .free_form(FreeForm::Command)
    .notes("What a command does cannot be undone.");

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let words = match (running::command_line(args)?, args.strs("argv")) {
        (None, argv) if argv.is_empty() => return Err(running::no_command()),
        (None, argv) => argv.into_iter().map(String::from).collect(),
        (Some(line), argv) if argv.is_empty() => split_words(&line.text())?,
        _ => bail!("parameters are mutually exclusive: free-form|cmd|argv"),
    };
    if args.is_given("executable") {
        cx.warn("the parameter 'executable' is no longer supported with the 'command' module; use 'shell'");
    }
    let expand = |word: &String| if args.flag("expand_argument_vars") { cx.host.expand(word) } else { word.clone() };
    running::execute_with_input(args, cx, Command::of(words.iter().map(expand)), words.into())
}
