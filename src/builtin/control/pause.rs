use std::time::{Duration, Instant};

use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.pause", "Waits for a time.", run)
    .params(&[
        Param::float("minutes", "How many minutes."),
        Param::float("seconds", "How many seconds."),
        Param::str("prompt", "What to say."),
        Param::bool("echo", "It concerns typed input, of which there is none.").default("true"),
    ])
    .rules(&[Rule::Exclusive(&["minutes", "seconds"])])
    .notes("It never waits for input: with no time given it warns and goes on, as Ansible does without a terminal.")
    .on_controller();

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let now = || jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M:%S%.6f").to_string();
    let (start, started) = (now(), Instant::now());
    match args.float("minutes").map(|minutes| minutes * 60.0).or(args.float("seconds")) {
        Some(seconds) => cx.host.sleep(Duration::try_from_secs_f64(seconds.max(1.0)).unwrap_or(Duration::MAX))?,
        None => cx.warn("Not waiting for response to prompt as stdin is not interactive"),
    }
    let waited = started.elapsed();
    let (amount, unit) = if args.get("seconds").is_some() {
        (waited.as_secs_f64(), "seconds")
    } else {
        (waited.as_secs_f64() / 60.0, "minutes")
    };
    let said = format!("Paused for {} {unit}", crate::value::float_text((amount * 100.0).round() / 100.0));
    let fields = map! { "start" => start, "stop" => now(), "delta" => waited.as_secs(), "echo" => args.flag("echo"), "user_input" => "", "rc" => 0 };
    Ok(Outcome::from(fields).with("stdout", said).with("stderr", ""))
}
