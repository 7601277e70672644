use crate::facts::distribution::package_manager;
use crate::module::prelude::*;

pub static MODULE: Module =
    module!("ansible.builtin.package", "Manages packages with the host's own manager.", Params, run)
        .hands_work_to("pkg_mgr")
        .open()
        .notes("It hands all other parameters to `apt` or `dnf`. Any other manager needs its module from a collection.");

params! {
    struct Params<'a> {
        /// The packages.
        _name: Option<&'a Value>,
        /// `present`, `absent`, or another state that the manager's module takes.
        _state: Option<&'a str>,
        /// The module to hand the work to; else `ansible_package_use`, else the host's.
        r#use: &'a str = "auto",
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let manager = match args.r#use {
        "auto" => cx
            .templar
            .var("ansible_package_use")?
            .unwrap_or_else(|| package_manager(cx.host).into()),
        chosen => chosen.into(),
    };
    let module = match manager.text().rsplit('.').next() {
        Some("apt") => &super::apt::MODULE,
        Some("dnf" | "dnf5" | "yum") => &super::dnf::MODULE,
        _ => {
            let error = Error::new(format!(
                "Could not find a matching action for the \"{}\" package manager",
                manager.text()
            ));
            return Err(
                error.hint("apt and dnf are native; any other needs facts or `use`, and its collection in requirements.yml")
            );
        }
    };
    let mut arguments = args.bound.given().clone();
    arguments.take("use");
    cx.call(module, arguments)
}
