use crate::module::prelude::*;

pub static MODULE: Module =
    Module::new("ansible.builtin.hostname", "Sets the host name, now and for the next boot.", run)
        .params(&[
            Param::str("name", "The name.").required(),
            Param::str("use", "The system's way of keeping it; by default systemd where that runs.")
                .choices(&["alpine", "debian", "generic", "openrc", "redhat", "sles", "systemd"]),
        ])
        .notes("It does not touch `/etc/hosts`. The ways of systems other than Linux are refused.");

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let name = args.str("name");
    if name.is_empty()
        || name.len() > 64
        || name.starts_with('-')
        || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter))
    {
        bail!("a host name has 1 to 64 letters, digits, hyphens and dots");
    }
    let has_systemd = cx.host.is_dir("/run/systemd/system") && cx.host.which("hostnamectl").is_some();
    let (file, setting) = match args.str("use") {
        "redhat" => ("/etc/sysconfig/network", "HOSTNAME="),
        "openrc" => ("/etc/conf.d/hostname", "hostname="),
        "sles" => ("/etc/HOSTNAME", ""),
        _ => ("/etc/hostname", ""),
    };
    let old = cx.host.read_text(file)?.unwrap_or_default();
    let is_setting = |line: &&str| line.starts_with(setting) && !line.starts_with('#') && !line.trim().is_empty();
    if old.lines().find(is_setting).map(|line| line[setting.len()..].trim().trim_matches('"')) != Some(name) {
        let others: String =
            old.split_inclusive('\n').filter(|line| !setting.is_empty() && !is_setting(line)).collect();
        cx.gate
            .write(&Write::edit(Path::new(file), &crate::builtin::files::joined(&others, &[setting, name, "\n"])))?;
    }
    let running = cx.host.system().identity()?.node_name;
    if running != name {
        cx.gate.show("hostname", &format!("{running}\n"), &format!("{name}\n"));

        let set = |name: &str| match cx.host.which("hostname").is_none() && has_systemd {
            true => Command::of(["hostnamectl", "--static", "--transient", "set-hostname", name]),
            false => Command::of(["hostname", name]),
        };
        let probe = Probe::output(Command::of(["uname", "-n"]));
        cx.gate.run(set(name), Reversal::setting("the host name", probe, set(&running)))?;
    }
    let (short, domain) = name.split_once('.').unwrap_or((name, ""));
    let facts = map! { "ansible_hostname" => short, "ansible_nodename" => name, "ansible_fqdn" => name, "ansible_domain" => domain };
    Ok(Outcome::facts(facts).with("name", name))
}
