use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.hostname",
    "Sets the host name, now and for the next boot.",
    Params,
    run
)
.notes("It does not touch `/etc/hosts`. The ways of systems other than Linux are refused.");

choices! {
    pub(crate) enum Use {
        Alpine = "alpine",
        Debian = "debian",
        Generic = "generic",
        Openrc = "openrc",
        Redhat = "redhat",
        Sles = "sles",
        Systemd = "systemd",
    }
}

params! {
    struct Params<'a> {
        /// The name.
        name: &'a str,
        /// The system's way of keeping it; by default systemd where that runs.
        r#use: Option<Use>,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let name = args.name;
    if name.is_empty()
        || name.len() > 64
        || name.starts_with('-')
        || !name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter))
    {
        bail!("a host name has 1 to 64 letters, digits, hyphens and dots");
    }
    let has_systemd = cx.host.runs_systemd() && cx.host.which("hostnamectl").is_some();
    let (file, setting) = match args.r#use {
        Some(Use::Redhat) => ("/etc/sysconfig/network", "HOSTNAME="),
        Some(Use::Openrc) => ("/etc/conf.d/hostname", "hostname="),
        Some(Use::Sles) => ("/etc/HOSTNAME", ""),
        _ => ("/etc/hostname", ""),
    };
    let old = cx.host.read_text(file)?.unwrap_or_default();
    let is_setting = |line: &&str| {
        line.starts_with(setting) && !line.starts_with('#') && !line.trim().is_empty()
    };
    if old
        .lines()
        .find(is_setting)
        .map(|line| line[setting.len()..].trim().trim_matches('"'))
        != Some(name)
    {
        let others: String = old
            .split_inclusive('\n')
            .filter(|line| !setting.is_empty() && !is_setting(line))
            .collect();
        cx.gate.write(&Write::edit(
            Path::new(file),
            &crate::builtin::files::joined(&others, &[setting, name, "\n"]),
        ))?;
    }
    let running = cx.host.node_name()?;
    if running != name {
        cx.gate
            .show("hostname", &format!("{running}\n"), &format!("{name}\n"));

        let set = |name: &str| {
            if cx.host.which("hostname").is_none() && has_systemd {
                Command::of([
                    "hostnamectl",
                    "--static",
                    "--transient",
                    "set-hostname",
                    name,
                ])
            } else {
                Command::of(["hostname", name])
            }
        };
        let probe = Probe::output(Command::of(["uname", "-n"]));
        cx.gate.run(
            set(name),
            Reversal::setting("the host name", probe, set(&running)),
        )?;
    }
    let (short, domain) = name.split_once('.').unwrap_or((name, ""));
    let facts = map! { "ansible_hostname" => short, "ansible_nodename" => name, "ansible_fqdn" => name, "ansible_domain" => domain };
    Ok(Outcome::facts(facts).with("name", name))
}
