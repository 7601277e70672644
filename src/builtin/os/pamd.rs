use crate::builtin::files::Document;
use crate::module::prelude::*;

const TYPES: &[&str] = &[
    "account",
    "-account",
    "auth",
    "-auth",
    "password",
    "-password",
    "session",
    "-session",
];
const NEW_RULE: &[&str] = &["new_type", "new_control", "new_module_path"];
const STAMP: &str = "# Updated by Ansible - ";

pub static MODULE: Module = module!(
    "community.general.pamd",
    "Changes, adds or removes a rule of a PAM service.",
    Params,
    run
)
.rules(&[
    Rule::RequiredIf("state", "before", NEW_RULE),
    Rule::RequiredIf("state", "after", NEW_RULE),
    Rule::RequiredIf("state", "args_present", &["module_arguments"]),
    Rule::RequiredIf("state", "args_absent", &["module_arguments"]),
]);

choices! {
    pub(crate) enum State {
        Absent = "absent",
        Before = "before",
        After = "after",
        ArgsAbsent = "args_absent",
        ArgsPresent = "args_present",
        Updated = "updated",
    }
}

params! {
    struct Params<'a> {
        /// The service: a file in `path`.
        name: &'a str,
        /// The folder of the services.
        path: &'a Path = "/etc/pam.d",
        /// The type of the rule to look for.
        r#type: &'a str => choices(TYPES),
        /// Its control.
        control: &'a str,
        /// Its module.
        module_path: &'a str,
        /// The type of the changed or added rule.
        new_type: Option<&'a str> => choices(TYPES),
        /// Its control.
        new_control: Option<&'a str>,
        /// Its module.
        new_module_path: Option<&'a str>,
        /// The arguments to set, add or remove.
        module_arguments: Vec<&'a str>,
        /// What to do with each rule that is found.
        state: State = "updated",
        /// Keep a dated copy of the old file beside it.
        backup: bool = "false",
    }
}

#[derive(Clone, PartialEq)]
enum Line {
    /// The type, the control and the module, and then the arguments.
    Rule([String; 3], Vec<String>),
    Other(String),
}

/// Words, where `[a b]` is one.
fn words(text: &str) -> Vec<String> {
    let mut in_brackets = false;
    let pieces = text.split(|letter: char| {
        in_brackets = letter == '[' || in_brackets && letter != ']';
        letter.is_whitespace() && !in_brackets
    });
    pieces
        .filter(|word| !word.is_empty())
        .map(|word| word.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

impl Line {
    fn parse(text: &str) -> Line {
        match &words(text)[..] {
            [kind, control, module, arguments @ ..] if TYPES.contains(&kind.as_str()) => {
                Line::Rule([kind, control, module].map(String::clone), arguments.into())
            }
            _ => Line::Other(text.into()),
        }
    }

    fn head(&self) -> Option<&[String; 3]> {
        if let Line::Rule(head, _) = self {
            Some(head)
        } else {
            None
        }
    }

    fn text(&self) -> String {
        match self {
            Line::Rule([kind, control, module], arguments) => {
                format!("{kind:<10} {control} {module} {}", arguments.join(" "))
                    .trim_end()
                    .into()
            }
            Line::Other(text) => text.clone(),
        }
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let path = args.path.join(args.name);
    let file = Document::utf8(cx.host, &path)?;
    if !file.exists {
        bail!("Unable to open/read PAM module file {}", path.display());
    }
    let old: Vec<Line> = file.text.lines().map(Line::parse).collect();
    let field = |text| words(text).join(" ");
    let sought = [args.r#type, args.control, args.module_path].map(field);
    let new_head = [args.new_type, args.new_control, args.new_module_path]
        .map(Option::unwrap_or_default)
        .map(field);
    check_control(&new_head[1])?;
    let arguments = words(&args.module_arguments.join(" ").replace(" = ", "="));
    let mut lines = Vec::new();
    let mut count = 0;
    for (index, line) in old.iter().enumerate() {
        let replacement = match line {
            Line::Rule(head, own) if *head == sought => {
                let before = old[..index].iter().rev().find_map(Line::head);
                let after = old[index + 1..].iter().find_map(Line::head);
                let added = Line::Rule(new_head.clone(), arguments.clone());
                match args.state {
                    State::Absent => Vec::new(),
                    State::Before if before != Some(&new_head) => vec![added, line.clone()],
                    State::After if after != Some(&new_head) => vec![line.clone(), added],
                    State::ArgsPresent => {
                        vec![Line::Rule(sought.clone(), with_arguments(own, &arguments))]
                    }
                    State::ArgsAbsent => vec![Line::Rule(
                        sought.clone(),
                        own.iter()
                            .filter(|one| !arguments.contains(one))
                            .cloned()
                            .collect(),
                    )],
                    State::Updated => {
                        let head = std::array::from_fn(|part| {
                            if new_head[part].is_empty() {
                                &head[part]
                            } else {
                                &new_head[part]
                            }
                            .clone()
                        });
                        vec![Line::Rule(
                            head,
                            if args.bound.is_given("module_arguments") {
                                &arguments
                            } else {
                                own
                            }
                            .clone(),
                        )]
                    }
                    _ => vec![line.clone()],
                }
            }
            _ => vec![line.clone()],
        };
        count += i32::from(replacement != std::slice::from_ref(line));
        lines.extend(replacement.iter().map(Line::text));
    }
    let mut backup = None;
    if count > 0 {
        let place = lines.len().min(1);
        let has_stamp = lines.get(place).is_some_and(|line| line.starts_with(STAMP));
        lines.splice(
            place..place + usize::from(has_stamp),
            [format!(
                "{STAMP}{:.6}",
                jiff::ZonedDateTime::now().datetime()
            )],
        );
        let bytes = file.bytes(lines.join("\n") + "\n")?;
        backup = cx
            .gate
            .write(&Write {
                backup: args.backup,
                ..Write::edit(&path, &bytes)
            })?
            .backup;
    }
    Ok(Outcome::new()
        .with("change_count", count)
        .with("backupdest", backup.unwrap_or_default()))
}

/// A control that PAM does not know would refuse every login.
fn check_control(control: &str) -> Result<()> {
    const ACTIONS: [&str; 6] = ["ignore", "bad", "die", "ok", "done", "reset"];
    let is_action = |pair: &str| {
        pair.split_once('=')
            .is_some_and(|(_, action)| ACTIONS.contains(&action) || action.parse::<u32>().is_ok())
    };
    let is_valid = match control
        .strip_prefix('[')
        .and_then(|pairs| pairs.strip_suffix(']'))
    {
        Some(pairs) => pairs.split_whitespace().all(is_action),
        None => [
            "",
            "required",
            "requisite",
            "sufficient",
            "optional",
            "include",
            "substack",
            "definitive",
        ]
        .contains(&control),
    };
    if is_valid {
        Ok(())
    } else {
        bail!("Rule control, {control}, is not valid")
    }
}

/// `key=value` takes the place of the same key.
fn with_arguments(own: &[String], wanted: &[String]) -> Vec<String> {
    let mut all = own.to_vec();
    let key = |argument: &str| argument.split_inclusive('=').next().map(String::from);
    for argument in wanted {
        match all.iter_mut().find(|old| key(old) == key(argument)) {
            Some(old) => old.clone_from(argument),
            None => all.push(argument.clone()),
        }
    }
    all
}
