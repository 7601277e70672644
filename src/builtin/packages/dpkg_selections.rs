use super::locks;
use crate::module::prelude::*;
use crate::system::dpkg::Database;

pub static MODULE: Module = module!(
    "ansible.builtin.dpkg_selections",
    "Puts a Debian package on hold, or takes it off.",
    Params,
    run
);

params! {
    struct Params<'a> {
        /// The package.
        name: &'a str,
        /// What should become of it.
        selection: &'a str => choices(&["deinstall", "hold", "install", "purge"]),
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let name = args.name;
    let wanted = args.selection;
    let database = Database::read(cx.host)?;
    let Some(current) = database.find(name).map(|package| package.selection()) else {
        cx.gate.fail_unless_check_mode(Error::new(format!(
            "Failed to find package '{name}' to perform selection '{wanted}'"
        )))?;
        return Ok(Outcome::new().changed(true));
    };
    if current != wanted {
        let select = |selection| {
            Command::of(["dpkg", "--set-selections"])
                .stdin(format!("{name} {selection}\n"))
                .grace(Command::PACKAGE_MANAGER_GRACE)
        };
        cx.gate
            .show(name, &format!("{current}\n"), &format!("{wanted}\n"));
        locks::wait(cx, locks::DPKG, locks::PATIENCE)?;
        let selection = Probe::output(Command::of(["dpkg", "--get-selections", "--", name]));
        let undo = Reversal::setting(
            format!("the selection of the package {name}"),
            selection,
            select(current),
        );
        cx.gate.run(select(wanted), undo)?;
    }
    Ok(Outcome::new().with("before", current).with("after", wanted))
}
