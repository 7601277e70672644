use crate::module::prelude::*;

pub static MODULE: Module =
    module!("ansible.posix.seboolean", "Switches a boolean of the SELinux policy.", Params, run).notes(
        "It needs `setsebool`, and is tested against a stand-in for it, not on a kernel that enforces a policy.",
    );

params! {
    struct Params<'a> {
        /// The boolean.
        name: &'a str,
        /// Its value.
        state: bool,
        /// Keep it over a reboot.
        persistent: bool = "false",
        /// Go on when SELinux is not running, as in a chroot.
        ignore_selinux_state: bool = "false",
    }
}

const STORES: &str = "/var/lib/selinux";

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let name = args.name;
    let wanted = args.state;
    let persistent = args.persistent;
    let is_running = cx.host.exists(super::selinux::ENFORCE);
    if !is_running && !args.ignore_selinux_state {
        bail!("SELinux is disabled on this host.");
    }
    let running = cx
        .host
        .read_text(format!("/sys/fs/selinux/booleans/{name}"))?
        .map(|text| text.starts_with('1'));
    if is_running && running.is_none() {
        cx.gate
            .fail_unless_check_mode(Error::new(format!("SELinux boolean {name} is not defined")))?;
    }
    let set = |on: bool, stored: bool| {
        Command::new("setsebool")
            .flag("-P", stored)
            .flag("-N", !is_running)
            .args([name, if on { "on" } else { "off" }])
    };
    let mut reversals = Vec::new();
    if let Some(old) = running.filter(|old| *old != wanted) {
        let is_on = Probe::file(format!("/sys/fs/selinux/booleans/{name}")).has("^1", &[]);
        reversals.push(Reversal::setting(
            format!("the SELinux boolean {name}"),
            is_on,
            set(old, false),
        ));
    }
    let stored = persistent.then(|| stored(cx.host, name)).transpose()?;
    match stored {
        Some(old) if old != Some(wanted) => {
            let stores = Command::of([
                "find",
                STORES,
                "-path",
                "*/active/booleans.local",
                "-exec",
                "cat",
                "{}",
                "+",
            ]);
            let value = Probe::output(stores).matching("^{}=.*", &[name]);
            // -N keeps the running value, which has a reversal of its own.
            let back = Command::of([
                "setsebool",
                "-P",
                "-N",
                name,
                if old.or(running).unwrap_or(!wanted) {
                    "on"
                } else {
                    "off"
                },
            ]);
            reversals.push(Reversal::setting(
                format!("the stored SELinux boolean {name}"),
                value,
                back,
            ));
            cx.gate.run(set(wanted, true), Undo::Parts(reversals))?;
        }
        _ if is_running && running != Some(wanted) => {
            drop(cx.gate.run(set(wanted, false), Undo::Parts(reversals))?)
        }
        _ => {}
    }
    Ok(map! { "name" => name, "state" => wanted, "persistent" => persistent }.into())
}

/// What the policy store has been told. A boolean that it has never been told about has the policy's default.
fn stored(host: &Host, name: &str) -> Result<Option<bool>> {
    for path in host.glob(format!("{STORES}/*/active/booleans.local")) {
        let text = host.read_text(path)?.unwrap_or_default();
        if let Some(value) = text
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
        {
            return Ok(Some(value.trim() == "1"));
        }
    }
    Ok(None)
}
