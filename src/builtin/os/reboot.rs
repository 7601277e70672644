use crate::module::prelude::*;

const UNUSED: &str = "Not used: the run ends, and does not wait for the node.";

pub static MODULE: Module = Module::new("ansible.builtin.reboot", "Ends the run and reboots the node.", run)
    .notes(
        "Ansible refuses to reboot the machine that it runs on. Under `haler pull` the run records its state and \
         ends, and the next run passes this task as `ok` and carries on. A task reboots the node once for each \
         commit, and again only after a run has found it unnecessary. A fourth reboot within an hour fails.",
    )
    .params(&[
        Param::str("msg", "What logged-in users are told.").default("Reboot initiated by haler"),
        Param::int("pre_reboot_delay", "Seconds before the reboot, rounded down to minutes.").default("0"),
        Param::str("reboot_command", "A command to use in place of `shutdown -r`."),
        Param::list("search_paths", "Where the command is looked for, in place of PATH.")
            .default("/sbin,/bin,/usr/sbin,/usr/bin,/usr/local/sbin"),
        Param::str("boot_time_command", UNUSED),
        Param::int("connect_timeout", UNUSED),
        Param::int("post_reboot_delay", UNUSED),
        Param::int("reboot_timeout", UNUSED),
        Param::str("test_command", UNUSED),
    ]);

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let minutes = args.int("pre_reboot_delay").unwrap_or(0).max(0) / 60;
    let folders = args.strs("search_paths");
    let find =
        |name: &str| folders.iter().map(|folder| Path::new(folder).join(name)).find(|path| cx.host.is_file(path));
    let words = match args.opt_str("reboot_command") {
        Some(line) => shlex::split(line).unwrap_or_default(),
        // BusyBox has no `shutdown`.
        None if find("shutdown").is_none() && find("reboot").is_some() => vec!["reboot".into()],
        None => vec!["shutdown".into(), "-r".into(), "--".into(), format!("+{minutes}"), args.str("msg").into()],
    };
    let Some((name, arguments)) = words.split_first() else { bail!("reboot_command is empty, or has an open quote") };
    let Some(program) = find(name) else {
        bail!("Unable to find command \"{name}\" in search paths: {}", folders.join(", "))
    };
    let outcome = Outcome::new().with("elapsed", 0).with("rebooted", true);
    Ok(match cx.gate.claim_reboot()? {
        false => outcome,
        true if cx.gate.policy().check => outcome.changed(true),
        true => outcome.changed(true).effect(Effect::Reboot(Command::new(program).args(arguments))),
    })
}
