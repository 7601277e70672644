use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.ping", "Shows that the host can be reached.", run)
    .params(&[Param::str("data", "What to answer; `crash` makes the task fail.").default("pong")]);

fn run(args: &Args, _: &Context) -> Result<Outcome> {
    match args.str("data") {
        "crash" => bail!("Task failed: Module failed: boom"),
        data => Ok(Outcome::new().with("ping", data)),
    }
}
