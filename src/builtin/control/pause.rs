use std::time::{Duration, Instant};

use crate::module::prelude::*;

pub static MODULE: Module = module!("ansible.builtin.pause", "Waits for a time.", Params, run)
    .runs_once()
    .rules(&[Rule::Exclusive(&["minutes", "seconds"])])
    .notes("It never waits for input: with no time given it warns and goes on, as Ansible does without a terminal.")
    .on_controller();

params! {
    struct Params<'a> {
        /// How many minutes.
        minutes: Option<f64>,
        /// How many seconds.
        seconds: Option<f64>,
        /// What to say.
        _prompt: Option<&'a str>,
        /// It concerns typed input, of which there is none.
        echo: bool = "true",
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let now = || {
        jiff::ZonedDateTime::now()
            .strftime("%Y-%m-%d %H:%M:%S%.6f")
            .to_string()
    };
    let start = now();
    let started = Instant::now();
    match args.minutes.map(|minutes| minutes * 60.0).or(args.seconds) {
        Some(seconds) => cx
            .host
            .sleep(Duration::try_from_secs_f64(seconds.max(1.0)).unwrap_or(Duration::MAX))?,
        None => cx.warn("Not waiting for response to prompt as stdin is not interactive"),
    }
    let waited = started.elapsed();
    let (amount, unit) = if args.seconds.is_some() {
        (waited.as_secs_f64(), "seconds")
    } else {
        (waited.as_secs_f64() / 60.0, "minutes")
    };
    let said = format!(
        "Paused for {} {unit}",
        crate::value::float_text((amount * 100.0).round() / 100.0)
    );
    let fields = map! { "start" => start, "stop" => now(), "delta" => waited.as_secs(), "echo" => args.echo, "user_input" => "", "rc" => 0 };
    Ok(Outcome::from(fields)
        .with("stdout", said)
        .with("stderr", ""))
}
