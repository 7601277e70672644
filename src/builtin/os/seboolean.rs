use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.posix.seboolean", "Switches a boolean of the SELinux policy.", run)
    .params(&[
        Param::str("name", "The boolean.").required(),
        Param::bool("state", "Its value.").required(),
        Param::bool("persistent", "Keep it over a reboot.").default("false"),
        Param::bool("ignore_selinux_state", "Go on when SELinux is not running, as in a chroot.").default("false"),
    ])
    .notes("It needs `setsebool`, and is tested against a stand-in for it, not on a kernel that enforces a policy.");

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let (name, wanted, persistent) = (args.str("name"), args.flag("state"), args.flag("persistent"));
    let is_running = cx.host.exists(super::selinux::ENFORCE);
    if !is_running && !args.flag("ignore_selinux_state") {
        bail!("SELinux is disabled on this host.");
    }
    let running = cx.host.read_text(format!("/sys/fs/selinux/booleans/{name}"))?.map(|text| text.starts_with('1'));
    if is_running && running.is_none() {
        cx.gate.presume(Error::new(format!("SELinux boolean {name} is not defined")))?;
    }
    let set = |on: bool, stored: bool| {
        Command::new("setsebool").flag("-P", stored).flag("-N", !is_running).args([name, if on { "on" } else { "off" }])
    };
    let restore_running = running.map(|old| set(old, false));
    let stored = persistent.then(|| stored(cx.host, name)).transpose()?;
    match stored {
        Some(old) if old != Some(wanted) => {
            let undo = [Some(set(old.or(running).unwrap_or(!wanted), true)), restore_running];
            cx.gate.run(set(wanted, true), Undo::Commands(undo.into_iter().flatten().collect()))?;
        }
        _ if is_running && running != Some(wanted) => {
            drop(cx.gate.run(set(wanted, false), Undo::Commands(restore_running.into_iter().collect()))?)
        }
        _ => {}
    }
    Ok(map! { "name" => name, "state" => wanted, "persistent" => persistent }.into())
}

/// What the policy store has been told. A boolean that it has never been told about has the policy's default.
fn stored(host: &Host, name: &str) -> Result<Option<bool>> {
    for path in host.glob("/var/lib/selinux/*/active/booleans.local") {
        let text = host.read_text(path)?.unwrap_or_default();
        if let Some(value) = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')) {
            return Ok(Some(value.trim() == "1"));
        }
    }
    Ok(None)
}
