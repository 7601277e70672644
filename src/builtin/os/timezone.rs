use crate::module::prelude::*;
use crate::system::LinkKind;

pub static MODULE: Module = Module::new("community.general.timezone", "Sets the time zone.", run)
    .params(&[
        Param::str("name", "The zone: `Europe/Paris`."),
        Param::str("hwclock", "The zone that the hardware clock keeps.").aliases(&["rtc"]).choices(&["local", "UTC"]),
    ])
    .rules(&[Rule::OneOf(&["name", "hwclock"])]);

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let has_systemd = cx.host.is_dir("/run/systemd/system");
    if let Some(name) = args.opt_str("name") {
        set_zone(cx, name, has_systemd)?;
    }
    let is_local =
        || Ok::<_, Error>(cx.host.read_text("/etc/adjtime")?.is_some_and(|text| text.lines().nth(2) == Some("LOCAL")));
    if let Some(local) = args.opt_str("hwclock").map(|zone| zone == "local")
        && local != is_local()?
    {
        let set = |local: bool| match has_systemd {
            true => Command::of(["timedatectl", "set-local-rtc", if local { "yes" } else { "no" }]),
            false => Command::of(["hwclock", "--systohc", if local { "--localtime" } else { "--utc" }]),
        };
        let probe = Probe::file("/etc/adjtime").has("^LOCAL$", &[]);
        cx.gate.run(set(local), Reversal::setting("the zone of the hardware clock", probe, set(!local)))?;
    }
    Ok(Outcome::new())
}

fn set_zone(cx: &Context, name: &str, has_systemd: bool) -> Result<()> {
    let (link, zone) = (Path::new("/etc/localtime"), format!("/usr/share/zoneinfo/{name}"));
    if !cx.host.is_file(&zone) || name.contains("..") {
        cx.gate.presume(
            Error::new(format!("given timezone \"{name}\" is not available"))
                .hint("check its spelling, and that tzdata is installed"),
        )?;
    }
    let is_set = match cx.host.read_link(link) {
        Ok(target) if has_systemd => target.ends_with(format!("zoneinfo/{name}")),
        _ => cx.host.read(link).is_ok_and(|now| cx.host.read(&zone).is_ok_and(|wanted| wanted == now)),
    };
    if !is_set {
        // The link comes last, since it is what the next run goes by.
        if cx.host.is_file("/etc/timezone") {
            cx.gate.write(&Write::bytes(Path::new("/etc/timezone"), &format!("{name}\n")))?;
        }
        // systemd writes the link relative, and watches it.
        cx.gate.link(link, Path::new(&if has_systemd { format!("..{zone}") } else { zone }), LinkKind::Symbolic)?;
    }
    Ok(())
}
