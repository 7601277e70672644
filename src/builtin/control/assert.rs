use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.assert", "Fails unless all its conditions are true.", run)
    .params(&[
        Param::expression("that", "A condition or a list of them, written as for `when`.").required(),
        Param::raw("fail_msg", "What to say on failure.").aliases(&["msg"]).default("Assertion failed"),
        Param::raw("success_msg", "What to say on success.").default("All assertions passed"),
        Param::bool("quiet", "Say nothing on success.").default("false"),
    ])
    .on_controller();

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let conditions = conditions(args.get("that").unwrap_or(&Value::NULL), cx);
    for condition in conditions.one_or_many() {
        if condition.is_null() || condition.as_str() == Some("") {
            return Err(Error::new("Empty conditional expression")
                .hint("give `that` a condition: this one would assert nothing"));
        }
        if !cx.templar.condition(condition).map_err(|error| error.at(condition.origin()))? {
            let failure = super::fail::saying(args.get("fail_msg")).at(condition.origin());
            return Err(failure.with("assertion", condition.clone().untrusted()).with("evaluated_to", false));
        }
    }
    Ok(Outcome {
        shown: !args.flag("quiet"),
        ..Outcome::new().with("changed", false).with("msg", args.get("success_msg"))
    })
}

/// `that` may be a template that gives the list.
fn conditions(that: &Value, cx: &Context) -> Value {
    let listed = that.as_str().filter(|_| that.is_lazy()).and_then(|_| cx.templar.resolve(that).ok());
    listed.filter(|listed| listed.is_list()).unwrap_or_else(|| that.clone())
}
