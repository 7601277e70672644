use std::time::Duration;

use super::running;
use crate::module::prelude::*;
use crate::system::{Prompt, split_words};
use crate::template::regex;

pub static MODULE: Module =
    Module::new("ansible.builtin.expect", "Runs a program on a terminal, and answers its prompts.", run)
        .params(&[
            Param::str("command", "The command line; no shell reads it.").required(),
            Param::dict("responses", "For each prompt's pattern, its answer, or a list of answers for each time.")
                .required(),
            Param::raw("timeout", "The seconds to wait for a prompt, or for the end; null waits for ever.")
                .default("30"),
            Param::bool("echo", "Show the answers in the output.").default("false"),
        ])
        .shared(&[running::PLACE])
        .notes("It needs no pexpect. What a command does cannot be undone.");

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let mut command = Command::of(split_words(args.str("command"))?);
    if command.argv.is_empty() {
        return Err(running::no_command());
    }
    let prompts = args.map("responses").into_iter().flatten().map(|(pattern, answers)| {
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
    if !args.given().get("timeout").is_some_and(Value::is_null) {
        let seconds =
            args.get("timeout").and_then(Value::to_float).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        command = command.timeout(seconds.ok_or_else(|| Error::new("timeout must be a number of seconds, or null"))?);
    }
    running::execute(args, cx, command, args.str("command").into(), |command| {
        let program = command.program().to_string_lossy().into_owned();
        cx.gate.perform(&program, Undo::Impossible, || cx.host.converse(command, prompts, args.flag("echo")))
    })
}
