use crate::module::prelude::*;
use crate::value::ErrorKind;

pub static MODULE: Module = module!(
    "ansible.builtin.debug",
    "Prints a message or a variable.",
    Params,
    run
)
.rules(&[Rule::Exclusive(&["msg", "var"])])
.notes("A secret prints as `********`.")
.on_controller();

params! {
    struct Params<'a> {
        /// What to print.
        _msg: Option<&'a Value>,
        /// A variable or an expression to print, without `{{ }}`.
        var: Option<&'a Value> => kind(Kind::Expression),
        /// Print only with at least this many `-v`.
        verbosity: i64 = "0",
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    if args.verbosity > cx.verbosity.into() {
        return Ok(Outcome {
            skipped: true,
            ..Outcome::new().with("skipped_reason", "Verbosity threshold not met.")
        });
    }
    let var = args.var.map(|var| cx.templar.resolve(var)).transpose()?;
    let Some(expression) = var.filter(|var| !var.is_omit()) else {
        let message = args
            .bound
            .given()
            .get("msg")
            .cloned()
            .unwrap_or("Hello world!".into());
        return Ok(Outcome::new()
            .with_some("msg", Some(message).filter(|message| !message.is_null()))
            .shown());
    };
    if expression.as_map().is_some() || expression.is_list() {
        bail!(
            "`var` is not a string and conversion is not allowed: name the variable without {{{{ }}}}"
        );
    }
    let value = match expression.as_str().map_or_else(
        || Ok(expression.clone()),
        |_| cx.templar.evaluate(&expression),
    ) {
        Err(error) if error.is(ErrorKind::Undefined) => {
            cx.warn(format!("debug cannot show its `var`: {error}"));
            format!("<< error 1 - {error} >>").into()
        }
        Ok(omitted) if omitted.is_omit() => {
            cx.warn("debug's `var` comes to `omit`, and could not be omitted");
            omitted.repr().into()
        }
        value => value?,
    };
    Ok(Outcome::new()
        .with(&expression.masked().text(), value)
        .shown())
}
