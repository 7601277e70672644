use crate::module::prelude::*;
use crate::system::LinkKind;

pub static MODULE: Module = module!(
    "community.general.timezone",
    "Sets the time zone.",
    Params,
    run
)
.rules(&[Rule::OneOf(&["name", "hwclock"])]);

params! {
    struct Params<'a> {
        /// The zone: `Europe/Paris`.
        name: Option<&'a str>,
        /// The zone that the hardware clock keeps.
        hwclock: Option<&'a str> => choices(&["local", "UTC"]).aliases(&["rtc"]),
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let has_systemd = cx.host.runs_systemd();
    if let Some(name) = args.name {
        set_zone(cx, name, has_systemd)?;
    }
    let is_local = || {
        Ok::<_, Error>(
            cx.host
                .read_text("/etc/adjtime")?
                .is_some_and(|text| text.lines().nth(2) == Some("LOCAL")),
        )
    };
    if let Some(local) = args.hwclock.map(|zone| zone == "local")
        && local != is_local()?
    {
        let set = |local: bool| {
            if has_systemd {
                Command::of([
                    "timedatectl",
                    "set-local-rtc",
                    if local { "yes" } else { "no" },
                ])
            } else {
                Command::of([
                    "hwclock",
                    "--systohc",
                    if local { "--localtime" } else { "--utc" },
                ])
            }
        };
        let probe = Probe::file("/etc/adjtime").has("^LOCAL$", &[]);
        cx.gate.run(
            set(local),
            Reversal::setting("the zone of the hardware clock", probe, set(!local)),
        )?;
    }
    Ok(Outcome::new())
}

fn set_zone(cx: &Context, name: &str, has_systemd: bool) -> Result<()> {
    let link = Path::new("/etc/localtime");
    let zone = format!("/usr/share/zoneinfo/{name}");
    if !cx.host.is_file(&zone) || name.contains("..") {
        cx.gate.fail_unless_check_mode(
            Error::new(format!("given timezone \"{name}\" is not available"))
                .hint("check its spelling, and that tzdata is installed"),
        )?;
    }
    let is_set = match cx.host.read_link(link) {
        Ok(target) if has_systemd => target.ends_with(format!("zoneinfo/{name}")),
        _ => cx
            .host
            .read(link)
            .is_ok_and(|now| cx.host.read(&zone).is_ok_and(|wanted| wanted == now)),
    };
    if !is_set {
        // The link comes last, since it is what the next run goes by.
        if cx.host.is_file("/etc/timezone") {
            cx.gate.write(&Write::bytes(
                Path::new("/etc/timezone"),
                &format!("{name}\n"),
            ))?;
        }
        // systemd writes the link relative, and watches it.
        cx.gate.link(
            link,
            Path::new(&if has_systemd {
                format!("..{zone}")
            } else {
                zone
            }),
            LinkKind::Symbolic,
        )?;
    }
    Ok(())
}
