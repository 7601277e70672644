use crate::builtin::files::{Document, joined};
use crate::module::prelude::*;

pub static MODULE: Module = module!("ansible.posix.selinux", "Sets SELinux's mode and policy.", Params, run)
    .rules(&[Rule::RequiredIf("state", "enforcing", &["policy"]), Rule::RequiredIf("state", "permissive", &["policy"])])
    .notes("It is tested against stand-ins for SELinux's files, and not on a kernel that enforces a policy.");

choices! {
    pub(crate) enum State { Enforcing = "enforcing", Permissive = "permissive", Disabled = "disabled" }
}

params! {
    struct Params<'a> {
        /// The mode.
        state: State,
        /// The policy: `targeted`. It is needed unless the mode is `disabled`.
        policy: Option<&'a str>,
        /// The file that keeps them.
        configfile: &'a Path = "/etc/selinux/config" => aliases(&["conf", "file"]),
        /// Also add or remove `selinux=0` at boot, with `grubby`.
        update_kernel_param: bool = "false",
    }
}

pub const ENFORCE: &str = "/sys/fs/selinux/enforce";

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let file = Document::utf8(cx.host, args.configfile)?;
    let state = args.state;
    if !file.exists {
        let error = Error::new(format!("Unable to find file {}", file.path.display()));
        return cx
            .gate
            .fail_unless_check_mode(error.hint("install the SELinux policy package"))
            .map(|()| Outcome::new().changed(true));
    }
    let policy = args
        .policy
        .or(setting(&file.text, "SELINUXTYPE"))
        .unwrap_or_default();
    let mut text = file.text.clone();
    let mut messages = Vec::new();
    // A policy that is not installed would stop the next boot.
    if setting(&text, "SELINUXTYPE").unwrap_or_default() != policy
        && !cx
            .host
            .is_dir(file.path.with_file_name(policy).join("policy"))
    {
        cx.gate.fail_unless_check_mode(Error::new(format!(
            "Policy {policy} does not exist in /etc/selinux/"
        )))?;
    }
    for (key, noun, value) in [
        ("SELINUXTYPE", "policy", policy),
        ("SELINUX", "state", state.as_str()),
    ] {
        let old = setting(&file.text, key).unwrap_or_default();
        if old != value {
            messages.push(format!(
                "Config SELinux {noun} changed from '{old}' to '{value}'"
            ));
            text = with_setting(&text, key, value);
        }
    }
    let running = cx.host.read_text(ENFORCE)?;
    let wanted = if state == State::Enforcing { "1" } else { "0" };
    if let Some(old) = running
        .as_deref()
        .map(str::trim)
        .filter(|old| *old != wanted)
    {
        let undo = Reversal::setting(
            "the state of SELinux",
            Probe::file(ENFORCE).has("1", &[]),
            Command::of(["setenforce", old]),
        );
        cx.gate.poke(Path::new(ENFORCE), wanted.as_bytes(), undo)?;
        messages.push(format!(
            "SELinux state changed to '{}'",
            if wanted == "1" {
                "enforcing"
            } else {
                "permissive"
            }
        ));
    }
    cx.gate.write(&Write::edit(file.path, &file.bytes(text)?))?;
    if args.update_kernel_param && cx.host.which("grubby").is_some() {
        set_kernel_parameter(cx, state == State::Disabled)?;
    }
    let reboot_required = running.is_some() == (state == State::Disabled);
    if reboot_required {
        cx.warn(format!(
            "Reboot is required to set SELinux state to '{state}'"
        ));
    }
    Ok(map! { "msg" => messages.join(", "), "configfile" => file.path, "policy" => policy, "state" => state, "reboot_required" => reboot_required }.into())
}

fn setting<'t>(text: &'t str, key: &str) -> Option<&'t str> {
    text.lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
        .map(str::trim)
}

fn with_setting(text: &str, key: &str, value: &str) -> String {
    let new = format!("{key}={value}\n");
    match setting(text, key) {
        Some(_) => text
            .split_inclusive('\n')
            .map(|line| {
                if setting(line, key).is_some() {
                    &new
                } else {
                    line
                }
            })
            .collect(),
        None => joined(text, &[&new]),
    }
}

fn set_kernel_parameter(cx: &Context, disabled: bool) -> Result<()> {
    let kernels = cx
        .host
        .probe(Command::of(["grubby", "--info=ALL"]))?
        .checked()?
        .out();
    let is_off = |line: &str| line.split([' ', '"']).any(|word| word == "selinux=0");
    let update = |off: bool| {
        Command::of([
            "grubby",
            "--update-kernel=ALL",
            if off { "--args" } else { "--remove-args" },
            "selinux=0",
        ])
    };
    if kernels
        .lines()
        .any(|line| line.starts_with("args=") && is_off(line) != disabled)
    {
        let probe = Probe::output(Command::of(["grubby", "--info=ALL"]))
            .matching(r"^args=.*\b(selinux=0)\b", &[]);
        cx.gate.run(
            update(disabled),
            Reversal::setting("the kernel parameter selinux=0", probe, update(!disabled)),
        )?;
    }
    Ok(())
}
