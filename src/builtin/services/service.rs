use super::{systemd_service, sysvinit};
use crate::facts::platform::service_manager;
use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.service", "Starts, stops or enables a service.", run)
    .params(&[
        Param::str("name", "The service.").aliases(&["service", "unit"]),
        STATE,
        ENABLED,
        Param::str("use", "The module to hand the work to: `systemd` or `sysvinit`.").default("auto"),
        Param::str("runlevel", "For OpenRC, which haler does not manage."),
    ])
    .shared(&[systemd_service::OPTIONS, sysvinit::OPTIONS])
    .notes("It hands the work to `systemd_service` or `sysvinit`, each with the parameters that it knows.");

pub const STATE: Param =
    Param::str("state", "What to make of it now.").choices(&["reloaded", "restarted", "started", "stopped"]);
pub const ENABLED: Param = Param::bool("enabled", "Whether it starts at boot.");

pub fn not_found(name: &str) -> Error {
    Error::new(format!("Could not find the requested service {name}: host")).hint("install it in an earlier task")
}

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let manager = match args.str("use").trim_start_matches("ansible.builtin.") {
        "auto" | "service" => service_manager(cx.host),
        chosen => chosen,
    };
    let module = match manager {
        "systemd" | "systemd_service" => &systemd_service::MODULE,
        "sysvinit" | "service" => &sysvinit::MODULE,
        other => {
            return Err(Error::new(format!("haler cannot manage services under {other}"))
                .hint("set `use` to systemd or sysvinit"));
        }
    };
    let given =
        args.values().iter().filter(|(name, _)| name.as_str().is_some_and(|name| name != "use" && args.is_given(name)));
    let (known, others): (Vec<_>, Vec<_>) =
        given.partition(|(name, _)| module.all_params().any(|param| param.name == name.text()));
    for (name, _) in others {
        cx.warn(format!("`{}` means nothing to {manager}", name.text()));
    }
    cx.call(module, known.into_iter().collect())
}
