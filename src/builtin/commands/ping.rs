use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.ping",
    "Shows that the host can be reached.",
    Params,
    run
);

params! {
    struct Params<'a> {
        /// What to answer; `crash` makes the task fail.
        data: &'a str = "pong",
    }
}

fn run(args: &Params, _: &Context) -> Result<Outcome> {
    match args.data {
        "crash" => bail!("Task failed: Module failed: boom"),
        data => Ok(Outcome::new().with("ping", data)),
    }
}
