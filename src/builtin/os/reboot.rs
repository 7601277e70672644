use crate::module::prelude::*;

pub static MODULE: Module = module!("ansible.builtin.reboot", "Ends the run and reboots the node.", Params, run).notes(
    "Ansible refuses to reboot the machine that it runs on. Under `haler pull` the run records its state and \
         ends, and the next run passes this task as `ok` and carries on. A task reboots the node once for each \
         commit, and again only after a run has found it unnecessary. A fourth reboot within an hour fails.",
);

params! {
    struct Params<'a> {
        /// What logged-in users are told.
        msg: &'a str = "Reboot initiated by haler",
        /// Seconds before the reboot, rounded down to minutes.
        pre_reboot_delay: i64 = "0",
        /// A command to use in place of `shutdown -r`.
        reboot_command: Option<&'a str>,
        /// Where the command is looked for, in place of PATH.
        search_paths: Vec<&'a str> = "/sbin,/bin,/usr/sbin,/usr/bin,/usr/local/sbin",
        /// Not used: the run ends, and does not wait for the node.
        _boot_time_command: Option<&'a str>,
        /// Not used: the run ends, and does not wait for the node.
        _connect_timeout: Option<i64>,
        /// Not used: the run ends, and does not wait for the node.
        _post_reboot_delay: Option<i64>,
        /// Not used: the run ends, and does not wait for the node.
        _reboot_timeout: Option<i64>,
        /// Not used: the run ends, and does not wait for the node.
        _test_command: Option<&'a str>,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let minutes = args.pre_reboot_delay.max(0) / 60;
    let folders = &args.search_paths;
    let find = |name: &str| {
        folders
            .iter()
            .map(|folder| Path::new(folder).join(name))
            .find(|path| cx.host.is_file(path))
    };
    let words = match args.reboot_command {
        Some(line) => shlex::split(line).unwrap_or_default(),
        // BusyBox has no `shutdown`.
        None if find("shutdown").is_none() && find("reboot").is_some() => vec!["reboot".into()],
        None => vec![
            "shutdown".into(),
            "-r".into(),
            "--".into(),
            format!("+{minutes}"),
            args.msg.into(),
        ],
    };
    let Some((name, arguments)) = words.split_first() else {
        bail!("reboot_command is empty, or has an open quote")
    };
    let Some(program) = find(name) else {
        bail!(
            "Unable to find command \"{name}\" in search paths: {}",
            folders.join(", ")
        )
    };
    let outcome = Outcome::new().with("elapsed", 0).with("rebooted", true);
    Ok(match cx.gate.claim_reboot()? {
        false => outcome,
        true if cx.gate.policy().check => outcome.changed(true),
        true => outcome
            .changed(true)
            .effect(Effect::Reboot(Command::new(program).args(arguments))),
    })
}
