use std::time::Duration;

use super::running;
use super::running::Place;
use crate::module::prelude::*;
use crate::system::{Prompt, split_words};
use crate::template::regex;

pub static MODULE: Module = module!(
    "ansible.builtin.expect",
    "Runs a program on a terminal, and answers its prompts.",
    Params,
    run
)
.notes("It needs no pexpect. What a command does cannot be undone.");

params! {
    struct Params<'a> {
        /// The command line; no shell reads it.
        command: &'a str,
        /// For each prompt's pattern, its answer, or a list of answers for each time.
        responses: &'a Map,
        /// The seconds to wait for a prompt, or for the end; null waits for ever.
        timeout: &'a Value = "30",
        /// Show the answers in the output.
        echo: bool = "false",
        ..place: Place,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let mut command = Command::of(split_words(args.command)?);
    if command.argv.is_empty() {
        return Err(running::no_command());
    }
    let prompts = args.responses.iter().map(|(pattern, answers)| {
        Ok(Prompt {
            pattern: regex(&format!("(?s){}", pattern.text()))?.as_str().into(),
            repeats: answers.as_list().is_none(),
            answers: answers
                .one_or_many()
                .iter()
                .map(|answer| format!("{}\n", answer.text().trim_end_matches('\n')))
                .collect(),
        })
    });
    let prompts = prompts.collect::<Result<Vec<_>>>()?;
    if !args
        .bound
        .given()
        .get("timeout")
        .is_some_and(Value::is_null)
    {
        let seconds = args
            .timeout
            .to_float()
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        command = command.timeout(
            seconds.ok_or_else(|| Error::new("timeout must be a number of seconds, or null"))?,
        );
    }
    running::execute(
        &args.place,
        true,
        cx,
        command,
        args.command.into(),
        |command| {
            let program = command.program().to_string_lossy().into_owned();
            cx.gate.perform(&program, Undo::Impossible, |mutator| {
                mutator.converse(command, prompts, args.echo)
            })
        },
    )
}
