use super::systemd_service::SystemdOptions;
use super::sysvinit::SysvinitOptions;
use super::{systemd_service, sysvinit};
use crate::facts::platform::service_manager;
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.service",
    "Starts, stops or enables a service.",
    Params,
    run
)
.hands_work_to("service_mgr")
.notes(
    "It hands the work to `systemd_service` or `sysvinit`, each with the parameters that it knows.",
);

choices! {
    pub(crate) enum State { Reloaded = "reloaded", Restarted = "restarted", Started = "started", Stopped = "stopped" }
}

params! {
    struct Params<'a> {
        /// The service.
        _name: Option<&'a str> => aliases(&["service", "unit"]),
        /// What to make of it now.
        _state: Option<State>,
        /// Whether it starts at boot.
        _enabled: Option<bool>,
        /// The module to hand the work to: `systemd` or `sysvinit`.
        r#use: &'a str = "auto",
        /// For OpenRC, which haler does not manage.
        _runlevel: Option<&'a str>,
        .._systemd: SystemdOptions,
        .._sysvinit: SysvinitOptions,
    }
}

pub fn not_found(name: &str) -> Error {
    Error::new(format!("Could not find the requested service {name}: host"))
        .hint("install it in an earlier task")
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let manager = match args.r#use.trim_start_matches("ansible.builtin.") {
        "auto" | "service" => service_manager(cx.host),
        chosen => chosen,
    };
    let module = match manager {
        "systemd" | "systemd_service" => &systemd_service::MODULE,
        "sysvinit" | "service" => &sysvinit::MODULE,
        other => {
            return Err(
                Error::new(format!("haler cannot manage services under {other}"))
                    .hint("set `use` to systemd or sysvinit"),
            );
        }
    };
    let given = args.bound.values().iter().filter(|(name, _)| {
        name.as_str()
            .is_some_and(|name| name != "use" && args.bound.is_given(name))
    });
    let (known, others): (Vec<_>, Vec<_>) =
        given.partition(|(name, _)| module.params.iter().any(|param| param.name == name.text()));
    for (name, _) in others {
        cx.warn(format!("`{}` means nothing to {manager}", name.text()));
    }
    cx.call(module, known.into_iter().collect())
}
