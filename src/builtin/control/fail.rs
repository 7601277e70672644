use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.fail", "Fails the task.", run)
    .params(&[Param::raw("msg", "What to say.").default("Failed as requested from task")])
    .on_controller();

fn run(args: &Args, _: &Context) -> Result<Outcome> {
    Err(saying(args.get("msg")))
}

/// A failure in the playbook's own words, which may be a list, and may hold a secret.
pub(super) fn saying(message: Option<&Value>) -> Error {
    Error::new(message.map(|message| message.masked().text().into_owned()).unwrap_or_default()).with("msg", message)
}
