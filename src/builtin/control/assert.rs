use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.assert",
    "Fails unless all its conditions are true.",
    Params,
    run
)
.on_controller();

params! {
    struct Params<'a> {
        /// A condition or a list of them, written as for `when`.
        that: &'a Value => kind(Kind::Expression),
        /// What to say on failure.
        fail_msg: &'a Value = "Assertion failed" => aliases(&["msg"]),
        /// What to say on success.
        success_msg: &'a Value = "All assertions passed",
        /// Say nothing on success.
        quiet: bool = "false",
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let conditions = conditions(args.that, cx);
    for condition in conditions.one_or_many() {
        if condition.is_null() || condition.as_str() == Some("") {
            return Err(Error::new("Empty conditional expression")
                .hint("give `that` a condition: this one would assert nothing"));
        }
        if !cx
            .templar
            .condition(condition)
            .map_err(|error| error.at(condition.origin()))?
        {
            let failure = super::fail::saying(Some(args.fail_msg)).at(condition.origin());
            return Err(failure
                .with("assertion", condition.clone().untrusted())
                .with("evaluated_to", false));
        }
    }
    Ok(Outcome {
        shown: !args.quiet,
        ..Outcome::new()
            .with("changed", false)
            .with("msg", args.success_msg)
    })
}

/// `that` may be a template that gives the list.
fn conditions(that: &Value, cx: &Context) -> Value {
    let listed = if that.as_str().is_some() && that.is_lazy() {
        cx.templar.resolve(that).ok()
    } else {
        None
    };
    listed
        .filter(|listed| listed.is_list())
        .unwrap_or_else(|| that.clone())
}
