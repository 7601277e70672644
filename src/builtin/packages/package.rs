use crate::facts::distribution::package_manager;
use crate::module::prelude::*;

pub static MODULE: Module =
    Module::new("ansible.builtin.package", "Manages packages with the host's own manager.", run)
        .params(&[
            Param::raw("name", "The packages."),
            Param::str("state", "`present`, `absent`, or another state that the manager's module takes."),
            Param::str("use", "The module to hand the work to; else `ansible_package_use`, else the host's.")
                .default("auto"),
        ])
        .open()
        .notes("It hands all other parameters to `apt` or `dnf`. For any other manager, name its module in the task.");

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let manager = match args.str("use") {
        "auto" => cx.templar.var("ansible_package_use")?.unwrap_or_else(|| package_manager(cx.host).into()),
        chosen => chosen.into(),
    };
    let module = match manager.text().rsplit('.').next() {
        Some("apt") => &super::apt::MODULE,
        Some("dnf" | "dnf5" | "yum") => &super::dnf::MODULE,
        _ => {
            let error =
                Error::new(format!("Could not find a matching action for the \"{}\" package manager", manager.text()));
            return Err(error.hint("haler has apt and dnf; name any other manager's module in the task"));
        }
    };
    let mut arguments = args.given().clone();
    arguments.take("use");
    cx.call(module, arguments)
}
