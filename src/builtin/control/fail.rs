use crate::module::prelude::*;

pub static MODULE: Module =
    module!("ansible.builtin.fail", "Fails the task.", Params, run).on_controller();

params! {
    struct Params<'a> {
        /// What to say.
        msg: &'a Value = "Failed as requested from task",
    }
}

fn run(args: &Params, _: &Context) -> Result<Outcome> {
    Err(saying(Some(args.msg)))
}

/// A failure in the playbook's own words, which may be a list, and may hold a secret.
pub(super) fn saying(message: Option<&Value>) -> Error {
    Error::new(
        message
            .map(|message| message.masked().text().into_owned())
            .unwrap_or_default(),
    )
    .with("msg", message)
}
