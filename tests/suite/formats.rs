//! What haler 0.1.0 has stored still opens, whole. Commit 4093d78 wrote `data/format-1/node`, whose key is made up.

use serde_json::Value;

use crate::machine::Machine;
use crate::sandbox::{Ran, has_machines};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format-1/node");
const PULL: &str = "unset HALER_URL; haler pull site.yml --mirror /srv/mirror -C 'v1.*' --node-type web --env prod \
    --identity /srv/key -e greeting=hello --skip-tags none --watch /srv/watched";

fn job_in(state: &str) -> Value {
    serde_json::from_str::<Value>(state).unwrap()["applied"][0]["job"].take()
}

#[test]
fn the_state_baseline_mirror_lock_file_and_secrets_of_the_first_release_open() {
    if !has_machines() {
        return;
    }
    let machine = Machine::new();
    Ran::of(machine.fleet.command("cp").args(["-r", FIXTURE, "node"])).ok();
    machine.sh("mv node/state .; chmod 700 state; mv node/* /srv; cd /srv; chmod 600 key
        mkdir out watched; echo kept >watched/kept; echo new >watched/edited");
    let stored = job_in(&machine.fleet.read("state/state.json"));
    machine.run("haler status").says("v1.0.0");
    machine.sh(&format!("{PULL} --locked"));
    assert_eq!(machine.sh("cat /srv/out/role"), "hello made-up");
    machine.run("haler drift").exits(3).says("/srv/watched/edited").never_says("/srv/watched/kept");

    // Any write of the state must keep each stored setting.
    machine.fleet.write("state/state.json", std::fs::read(format!("{FIXTURE}/state/state.json")).unwrap());
    machine.sh("rm state/state.copy.json; haler drift --accept >/dev/null || true");
    let rewritten = job_in(&machine.fleet.read("state/state.copy.json"));
    assert_eq!(rewritten["options"], stored["options"]);
    assert_eq!(rewritten["signers"], stored["signers"]);
}
