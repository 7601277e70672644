use super::running;
use super::running::Place;
use super::running::Streams;
use crate::module::prelude::*;
use crate::system::split_words;

pub static MODULE: Module = module!(
    "ansible.builtin.command",
    "Runs a program, without a shell.",
    Params,
    run
)
.free_form(FreeForm::Command)
.notes("What a command does cannot be undone.");

params! {
    struct Params<'a> {
        /// The command line, when it is not given free-form.
        cmd: Option<&'a Value> => kind(Kind::Str),
        /// The program and its arguments, as a list.
        argv: Vec<&'a str>,
        /// Expand `~` and `$NAME` in the arguments.
        expand_argument_vars: bool = "true",
        /// Left from old versions of Ansible; it only brings a warning.
        executable: Option<&'a str>,
        ..place: Place,
        ..streams: Streams,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let words = match (
        running::command_line(args.bound.free_form(), args.cmd)?,
        &args.argv[..],
    ) {
        (None, []) => return Err(running::no_command()),
        (None, argv) => argv.iter().map(|word| word.to_string()).collect(),
        (Some(line), []) => split_words(&line.text())?,
        _ => bail!("parameters are mutually exclusive: free-form|cmd|argv"),
    };
    if args.executable.is_some() {
        cx.warn("the parameter 'executable' is no longer supported with the 'command' module; use 'shell'");
    }
    let expand = |word: &String| {
        if args.expand_argument_vars {
            cx.host.expand(word)
        } else {
            word.clone()
        }
    };
    running::execute_with_input(
        &args.place,
        &args.streams,
        cx,
        Command::of(words.iter().map(expand)),
        words.into(),
    )
}
