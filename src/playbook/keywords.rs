//! Which keyword may stand where.

use crate::value::{Error, Map, Result, Value};

macro_rules! keywords {
    ($($variant:ident = $text:literal,)*) => {
        /// The keywords that a run reads.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Keyword {
            $($variant,)*
        }

        impl Keyword {
            #[cfg(test)]
            const NAMES: &[&str] = &[$($text),*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Keyword::$variant => $text,)*
                }
            }
        }
    };
}

keywords! {
    AnyErrorsFatal = "any_errors_fatal",
    Args = "args",
    Async = "async",
    Become = "become",
    BecomeExe = "become_exe",
    BecomeFlags = "become_flags",
    BecomeMethod = "become_method",
    BecomeUser = "become_user",
    ChangedWhen = "changed_when",
    CheckMode = "check_mode",
    Connection = "connection",
    Delay = "delay",
    DelegateFacts = "delegate_facts",
    DelegateTo = "delegate_to",
    Diff = "diff",
    Environment = "environment",
    FailedWhen = "failed_when",
    ForceHandlers = "force_handlers",
    GatherFacts = "gather_facts",
    Hosts = "hosts",
    IgnoreErrors = "ignore_errors",
    IgnoreUnreachable = "ignore_unreachable",
    Listen = "listen",
    Loop = "loop",
    LoopControl = "loop_control",
    MaxFailPercentage = "max_fail_percentage",
    ModuleDefaults = "module_defaults",
    NoLog = "no_log",
    Notify = "notify",
    Order = "order",
    Poll = "poll",
    Port = "port",
    Register = "register",
    RemoteUser = "remote_user",
    Retries = "retries",
    RunOnce = "run_once",
    Serial = "serial",
    Strategy = "strategy",
    Tags = "tags",
    Throttle = "throttle",
    Timeout = "timeout",
    Until = "until",
    VarsFiles = "vars_files",
    VarsPrompt = "vars_prompt",
    When = "when",
}

impl std::fmt::Display for Keyword {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// Plays, roles, blocks and tasks all take these, and hand them down.
pub const COMMON: &[&str] = &[
    "any_errors_fatal",
    "become",
    "become_exe",
    "become_flags",
    "become_method",
    "become_user",
    "check_mode",
    "collections",
    "connection",
    "debugger",
    "diff",
    "environment",
    "ignore_errors",
    "ignore_unreachable",
    "module_defaults",
    "name",
    "no_log",
    "port",
    "remote_user",
    "run_once",
    "tags",
    "throttle",
    "timeout",
    "vars",
];
pub const PLAY: &[&str] = &[
    "fact_path",
    "force_handlers",
    "gather_facts",
    "gather_subset",
    "gather_timeout",
    "handlers",
    "hosts",
    "max_fail_percentage",
    "order",
    "post_tasks",
    "pre_tasks",
    "roles",
    "serial",
    "strategy",
    "tasks",
    "user",
    "validate_argspec",
    "vars_files",
    "vars_prompt",
];
pub const ROLE: &[&str] = &["delegate_facts", "delegate_to", "role", "when"];
pub const BLOCK: &[&str] = &[
    "always",
    "block",
    "delegate_facts",
    "delegate_to",
    "notify",
    "rescue",
    "when",
];
pub const TASK: &[&str] = &[
    "action",
    "args",
    "async",
    "changed_when",
    "delay",
    "delegate_facts",
    "delegate_to",
    "failed_when",
    "listen",
    "local_action",
    "loop",
    "loop_control",
    "notify",
    "poll",
    "register",
    "retries",
    "until",
    "when",
];
/// All that an include takes. Other keywords reach the included tasks through `apply`.
pub const INCLUDE: &[&str] = &[
    "action",
    "args",
    "collections",
    "debugger",
    "ignore_errors",
    "listen",
    "loop",
    "loop_control",
    "name",
    "no_log",
    "register",
    "run_once",
    "tags",
    "timeout",
    "vars",
    "when",
];
pub const LOOP_CONTROL: &[&str] = &[
    "break_when",
    "extended",
    "extended_allitems",
    "index_var",
    "label",
    "loop_var",
    "pause",
];

/// These hold further steps, or are kept apart, so a frame has no use for them.
const STRUCTURAL: &[&str] = &[
    "always",
    "block",
    "handlers",
    "name",
    "post_tasks",
    "pre_tasks",
    "rescue",
    "roles",
    "tasks",
    "vars",
];

pub fn is_among(key: &Value, sets: &[&[&str]]) -> bool {
    key.as_str()
        .is_some_and(|key| sets.iter().any(|set| set.contains(&key)))
}

/// The entries of `map` that a frame keeps.
pub fn picked(map: &Map, sets: &[&[&str]]) -> Map {
    map.iter()
        .filter(|(key, value)| {
            is_among(key, sets) && !is_among(key, &[STRUCTURAL]) && !value.is_null()
        })
        .collect()
}

pub fn refuse_unknown<'a>(
    mut keys: impl Iterator<Item = &'a Value>,
    sets: &[&[&str]],
    what: &str,
) -> Result<()> {
    let Some(key) = keys.find(|key| !is_among(key, sets)) else {
        return Ok(());
    };
    let error = Error::parse(
        format!("'{}' is not a valid attribute for a {what}", key.text()),
        key.origin(),
    );
    Err(error
        .hint("check its spelling and its indentation")
        .suggest(&key.text(), sets.iter().copied().flatten().copied()))
}

/// Each of them runs as `linear`. Mitogen's only change how modules are started.
pub fn check_strategy(name: &Value) -> Result<()> {
    const KNOWN: [&str; 4] = ["linear", "free", "host_pinned", "debug"];
    let text = name.text();
    let short = text
        .rsplit('.')
        .next()
        .unwrap_or_default()
        .trim_start_matches("mitogen_");
    if KNOWN.contains(&short) || short == "mitogen" {
        return Ok(());
    }
    Err(Error::parse(
        format!("Invalid play strategy specified: {text}"),
        name.origin(),
    )
    .hint("haler has linear, and runs free, host_pinned and debug as that")
    .suggest(short, KNOWN))
}

/// `value` as a mapping; `what` names it in the error.
pub fn mapping<'a>(value: &'a Value, what: &str) -> Result<&'a Map> {
    value.as_map().ok_or_else(|| {
        Error::parse(
            format!("{what} must be a mapping, not a {}", value.type_name()),
            value.origin(),
        )
    })
}

/// `value` as a list; an empty one for null or nothing.
pub fn list<'a>(value: Option<&'a Value>, what: &str) -> Result<&'a [Value]> {
    let Some(value) = value.filter(|value| !value.is_null()) else {
        return Ok(&[]);
    };
    let error = || {
        Error::parse(
            format!("{what} must be a list, not a {}", value.type_name()),
            value.origin(),
        )
    };
    value
        .as_list()
        .ok_or_else(|| error().hint("start each entry with '- '"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The parser reads these from the text itself.
    const PARSED: &[&str] = &[
        "action",
        "collections",
        "fact_path",
        "gather_subset",
        "gather_timeout",
        "local_action",
        "role",
        "user",
        "validate_argspec",
    ];
    /// `docs/compatibility.md` says that these do nothing.
    const IGNORED: &[&str] = &["debugger"];

    #[test]
    fn each_keyword_that_is_accepted_is_read() {
        for keyword in [COMMON, PLAY, ROLE, BLOCK, TASK, INCLUDE].concat() {
            assert!(
                [Keyword::NAMES, STRUCTURAL, PARSED, IGNORED]
                    .concat()
                    .contains(&keyword),
                "{keyword}"
            );
        }
    }
}
