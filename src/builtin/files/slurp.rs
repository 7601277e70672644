use base64::prelude::{BASE64_STANDARD, Engine};

use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.slurp", "Reads a file of the host.", run)
    .params(&[Param::path("src", "The file to read.").aliases(&["path"]).required()]);

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let content = BASE64_STANDARD.encode(cx.host.read(args.path("src"))?);
    Ok(Outcome::new().with("content", content).with("source", args.path("src")).with("encoding", "base64"))
}
