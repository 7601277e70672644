//! The law: no module prints a credential, whichever parameter it is given to, and at any verbosity.

use haler::internals::Module;
use serde_json::{Value, json};

use super::cases::{CASES, NO_UNDO};
use crate::machine::Machine;
use crate::sandbox::has_machines;

/// Short, numeric, of several lines, and with quotes.
const VAULT: &str = r#"{short_pin: "q~Z", number_pin: 73914628, lines_key: "first-Zq81\nsecond-Zq82\n",
    quoted_password: "it's \"Zq83\" \\ $x"}"#;
const NAMES: [&str; 4] = ["short_pin", "number_pin", "lines_key", "quoted_password"];
const TELLING: [&str; 5] = ["q~Z", "73914628", "Zq81", "Zq82", "Zq83"];
const VERBOSITIES: [&str; 5] = ["", "-v", "-vv", "-vvv", "-vvvv"];

/// These would reach beyond the machine's namespaces, or wait.
const ONLY_CHECKED: [&str; 6] = [
    "modprobe",
    "reboot",
    "seboolean",
    "selinux",
    "timezone",
    "wait_for_connection",
];

/// Arguments that the module accepts, so that the secret gets past the first checks.
fn sound_arguments(module: &Module) -> serde_json::Map<String, Value> {
    let tasks = CASES
        .iter()
        .map(|case| case.task)
        .chain(NO_UNDO.iter().copied());
    let mut arguments =
        tasks.filter_map(|task| task.strip_prefix(module.short_name())?.strip_prefix(": "));
    let parsed = arguments
        .next()
        .and_then(|text| haler::value::yaml::parse(text).ok());
    let text = parsed
        .map(|parsed| haler::value::json::Style::default().write(&parsed))
        .unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}

/// For each parameter, one task. `round` chooses which secret it gets.
fn tasks(round: usize) -> Vec<String> {
    let mut tasks = Vec::new();
    for module in haler::internals::all_modules() {
        let name = module.short_name();
        for (index, param) in module.params.iter().enumerate() {
            let secret = NAMES[(index + round) % NAMES.len()];
            if secret == "number_pin"
                && ["pause", "wait_for", "wait_for_connection"].contains(&name)
            {
                continue;
            }
            let mut arguments = sound_arguments(module);
            arguments.insert(param.name.into(), format!("{{{{ {secret} }}}}").into());
            let task = json!({
                "name": format!("{name}.{}", param.name),
                module.name: arguments,
                "check_mode": ONLY_CHECKED.contains(&name),
                "timeout": 1,
                "ignore_errors": true,
                "register": "result",
            });
            tasks.extend([task.to_string(), "debug: {var: result}".into()]);
        }
    }
    tasks
}

#[test]
fn no_module_prints_a_hard_secret() {
    if !has_machines() {
        return;
    }
    let mut leaks = Vec::new();
    for (round, verbosity) in VERBOSITIES.iter().enumerate() {
        let machine = Machine::new();
        let vault =
            haler::internals::vault::encrypt(VAULT.as_bytes(), b"password", None, None).unwrap();
        machine
            .fleet
            .write("origin/group_vars/all.yml", vault)
            .write("password", "password");
        // Without lists of packages, apt answers at once.
        machine
            .sh(": >/etc/apt/sources.list; rm -rf /etc/apt/sources.list.d/* /var/lib/apt/lists/*");
        let tasks = tasks(round);
        machine.release(
            &tasks
                .iter()
                .map(String::as_str)
                .chain(["debug: {msg: The end}"])
                .collect::<Vec<_>>(),
        );
        let flags = "--no-lifeline --watch none --diff --vault-password-file password --events events --report report.json";
        let ran = machine.run(&format!(
            "haler pull {verbosity} {flags}; cat events report.json; haler history --json"
        ));
        let output = ran.ok().says("The end").output();
        let mut task = "";
        for line in output.lines() {
            task = line
                .strip_prefix("TASK [")
                .filter(|name| name.contains('.'))
                .unwrap_or(task);
            if let Some(at) = TELLING.iter().find_map(|telling| line.find(telling)) {
                let near = &line[line.floor_char_boundary(at.saturating_sub(100))
                    ..line.ceil_char_boundary(at + 20)];
                leaks.push(format!(
                    "{verbosity} {}: {near}",
                    task.trim_end_matches([']', ' ', '*'])
                ));
            }
        }
    }
    assert!(leaks.is_empty(), "{}", leaks.join("\n"));
}
