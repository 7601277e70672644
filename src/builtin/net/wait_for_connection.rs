use super::wait_for::{CONNECT_TIMEOUT, DELAY, SLEEP, poll};
use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.wait_for_connection", "Waits until the host answers.", run)
    .params(&[Param::int("timeout", "Seconds to wait in all.").default("600"), DELAY, SLEEP, CONNECT_TIMEOUT])
    .notes("The node itself always answers. Over ssh it does not connect anew, so a host that is down is unreachable.");

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    poll(args, cx, "timed out waiting for the host to answer", |_| {
        Ok(cx.host.system().identity().ok().map(|_| Map::new()))
    })
}
