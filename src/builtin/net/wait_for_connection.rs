use super::wait_for::{Pace, poll};
use crate::module::prelude::*;

pub static MODULE: Module =
    module!("ansible.builtin.wait_for_connection", "Waits until the host answers.", Params, run).notes(
        "The node itself always answers. Over ssh it does not connect anew, so a host that is down is unreachable.",
    );

params! {
    struct Params<'a> {
        /// Seconds to wait in all.
        timeout: i64 = "600",
        ..pace: Pace,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    poll(
        &args.pace,
        args.timeout,
        cx,
        "timed out waiting for the host to answer",
        |_| Ok(cx.host.node_name().ok().map(|_| Map::new())),
    )
}
