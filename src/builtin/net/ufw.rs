use crate::module::prelude::*;

pub static MODULE: Module = module!("community.general.ufw", "Manages the rules and the state of the ufw firewall.", Params, run)
    .rules(&[
        Rule::OneOf(&["state", "default", "rule", "logging"]),
        Rule::Exclusive(&["name", "proto", "logging"]),
        Rule::Exclusive(&["direction", "interface_in"]),
        Rule::Exclusive(&["direction", "interface_out"]),
        Rule::RequiredBy("interface", &["direction"]),
    ])
    .notes("A task's rule and policy are set before it enables the firewall. As in Ansible, a policy that is set on its own while the firewall is off is not reported as a change.");

choices! {
    pub(crate) enum State { Enabled = "enabled", Disabled = "disabled", Reloaded = "reloaded", Reset = "reset" }
}

choices! {
    pub(crate) enum Direction { In = "in", Incoming = "incoming", Out = "out", Outgoing = "outgoing", Routed = "routed" }
}

choices! {
    pub(crate) enum InsertRelativeTo {
        Zero = "zero",
        FirstIpv4 = "first-ipv4",
        LastIpv4 = "last-ipv4",
        FirstIpv6 = "first-ipv6",
        LastIpv6 = "last-ipv6",
    }
}

params! {
    struct Params<'a> {
        /// Switch the firewall on or off, reload it, or reset it.
        state: Option<State>,
        /// The policy for `direction`.
        default: Option<&'a str> => choices(&["allow", "deny", "reject"]).aliases(&["policy"]),
        /// How much is logged.
        logging: Option<&'a str>
            => choices(&["on", "off", "low", "medium", "high", "full", "True", "False"]),
        /// What a rule does.
        rule: Option<&'a str> => choices(&["allow", "deny", "limit", "reject"]),
        /// For a rule or a policy.
        direction: Option<Direction>,
        /// Remove the rule.
        delete: bool = "false",
        /// The rule is for forwarded packets.
        route: bool = "false",
        /// Log new connections that match.
        log: bool = "false",
        /// The rule's number, from 1.
        insert: Option<i64>,
        /// What `insert` counts from.
        insert_relative_to: InsertRelativeTo = "zero",
        /// The interface in `direction`.
        interface: Option<&'a str> => aliases(&["if"]),
        /// The interface that packets come in on.
        interface_in: Option<&'a str> => aliases(&["if_in"]),
        /// The interface that packets go out on.
        interface_out: Option<&'a str> => aliases(&["if_out"]),
        /// The source address.
        from_ip: &'a str = "any" => aliases(&["from", "src"]),
        /// The source port.
        from_port: Option<&'a str>,
        /// The destination address.
        to_ip: &'a str = "any" => aliases(&["dest", "to"]),
        /// The destination port.
        to_port: Option<&'a str> => aliases(&["port"]),
        /// The protocol.
        proto: Option<&'a str>
            => choices(&["any", "tcp", "udp", "ipv6", "esp", "ah", "gre", "igmp", "vrrp"]).aliases(&["protocol"]),
        /// An application's profile.
        name: Option<&'a str> => aliases(&["app"]),
        /// A comment on the rule.
        comment: Option<&'a str>,
    }
}

const RULES: [&str; 2] = ["/etc/ufw/user.rules", "/etc/ufw/user6.rules"];
const SETTINGS: &str = "/etc/ufw/ufw.conf";
const DEFAULTS: &str = "/etc/default/ufw";

struct Firewall<'a> {
    args: &'a Params<'a>,
    cx: &'a Context<'a>,
    program: PathBuf,
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let Some(program) = cx.host.which("ufw") else {
        return cx
            .host
            .require("ufw")
            .map(drop)
            .or_else(|lack| cx.gate.fail_unless_check_mode(lack))
            .map(|()| Outcome::new().changed(true));
    };
    let firewall = Firewall { args, cx, program };
    let state = args.state;
    let enable = firewall.command(&["--force", "enable"]);
    let disable = firewall.command(&["disable"]);
    let is_enabled = firewall.setting(SETTINGS, "ENABLED")? == "yes";
    if state == Some(State::Reset) {
        let mut undo = Reversal::path("the reset of ufw", "/etc/ufw", Part::Whole)
            .and_path(DEFAULTS, Part::Whole);
        if is_enabled {
            undo = undo.then(enable.clone());
        }
        cx.gate.run(firewall.command(&["--force", "reset"]), undo)?;
    }
    args.default
        .map(|policy| firewall.set_policy(policy))
        .transpose()?;
    args.rule
        .map(|action| firewall.set_rule(action))
        .transpose()?;
    args.logging
        .map(|level| firewall.set_logging(level))
        .transpose()?;
    let switch = |command: Command, back| {
        let is_on = Probe::file(SETTINGS).has("^ENABLED=yes", &[]);
        cx.gate.run(
            command.clone(),
            Reversal::setting("the state of ufw", is_on, back).or_again(command),
        )
    };
    match state {
        Some(State::Enabled) if !is_enabled || !firewall.is_running()? => switch(enable, disable)?,
        Some(State::Disabled) if is_enabled => switch(disable, enable)?,
        Some(State::Reloaded) => cx.gate.run(firewall.command(&["reload"]), Undo::Needless)?,
        _ => None,
    };
    let status = cx
        .is_result_read
        .then(|| cx.host.probe(firewall.command(&["status", "verbose"])))
        .transpose()?;
    let is_dormant_policy =
        !is_enabled && args.state.is_none() && args.rule.is_none() && args.logging.is_none();
    let outcome = Outcome::new().changed(cx.gate.changed() && !is_dormant_policy);
    Ok(outcome.with_some(
        "msg",
        status.map(|status| status.out().trim_end().to_owned()),
    ))
}

/// ufw keeps each rule as such a line, above what it gives to iptables.
fn tuples(text: &str) -> Vec<&str> {
    text.lines()
        .filter_map(|line| line.strip_prefix("### tuple ### "))
        .collect()
}

fn subject(command: &Command) -> String {
    let words: Vec<_> = command.argv[1..]
        .iter()
        .map(|word| word.to_string_lossy())
        .collect();
    format!("the rule `ufw {}`", words.join(" "))
}

impl Firewall<'_> {
    fn command(&self, words: &[&str]) -> Command {
        Command::new(&self.program).args(words).untranslated()
    }

    fn change(&self, command: Command) -> Result<()> {
        let mut undo = Reversal::path(subject(&command), SETTINGS, Part::Lines);
        for file in [RULES[0], RULES[1], DEFAULTS] {
            undo = undo.and_path(file, Part::Lines);
        }
        self.cx
            .gate
            .run(command.clone(), undo.then(self.command(&["reload"])))
            .map(drop)
    }

    fn setting(&self, file: &str, key: &str) -> Result<String> {
        let text = self.cx.host.read_text(file)?.unwrap_or_default();
        let value = text
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        Ok(value
            .unwrap_or_default()
            .trim()
            .trim_matches(['"', '\''])
            .to_lowercase())
    }

    fn is_running(&self) -> Result<bool> {
        Ok(self
            .cx
            .host
            .probe(Command::new(self.cx.host.require("iptables")?).args([
                "-w",
                "-S",
                "ufw-user-input",
            ]))?
            .succeeded())
    }

    fn set_policy(&self, policy: &str) -> Result<()> {
        let (direction, key) = match self.args.direction {
            None | Some(Direction::Incoming) => ("incoming", "DEFAULT_INPUT_POLICY"),
            Some(Direction::Outgoing) => ("outgoing", "DEFAULT_OUTPUT_POLICY"),
            Some(Direction::Routed) => ("routed", "DEFAULT_FORWARD_POLICY"),
            _ => bail!(
                "For default, direction must be one of \"outgoing\", \"incoming\" and \"routed\", or direction must not be specified."
            ),
        };
        let is_set = self.setting(DEFAULTS, key)?
            == policy.replace("allow", "accept").replace("deny", "drop");
        if is_set {
            Ok(())
        } else {
            self.change(self.command(&["default", policy, direction]))
        }
    }

    /// YAML reads a bare `on` and `off` as booleans.
    fn set_logging(&self, level: &str) -> Result<()> {
        let level = level.replace("True", "on").replace("False", "off");
        let now = self.setting(SETTINGS, "LOGLEVEL")?;
        if now == level || level == "on" && now != "off" {
            Ok(())
        } else {
            self.change(self.command(&["logging", &level]))
        }
    }

    fn set_rule(&self, action: &str) -> Result<()> {
        let args = self.args;
        let deletes = self.args.delete;

        if !matches!(args.direction, None | Some(Direction::In | Direction::Out)) {
            bail!(
                "For rules, direction must be one of \"in\" and \"out\", or direction must not be specified."
            );
        } else if !args.route
            && given(args.interface_in)
                .and(given(args.interface_out))
                .is_some()
        {
            bail!("Only route rules can combine interface_in and interface_out");
        }
        let files = [
            self.cx.host.read_text(RULES[0])?.unwrap_or_default(),
            self.cx.host.read_text(RULES[1])?.unwrap_or_default(),
        ];
        let old = [tuples(&files[0]), tuples(&files[1])];
        if !deletes && self.is_stored(action, &old)? {
            return Ok(());
        }
        let mut rule = Command::new(action);
        rule = rule
            .args(args.direction.map(Direction::as_str))
            .option("on", given(args.interface));
        for (direction, name) in [("in", args.interface_in), ("out", args.interface_out)] {
            rule = rule
                .flag(direction, given(name).is_some())
                .option("on", given(name));
        }
        let parts = [
            ("from", Some(args.from_ip)),
            ("port", args.from_port),
            ("to", Some(args.to_ip)),
            ("port", args.to_port),
            ("proto", args.proto),
            ("app", args.name),
            ("comment", args.comment),
        ];
        let rule = parts
            .iter()
            .fold(rule.flag("log", args.log), |rule, &(word, value)| {
                rule.option(word, given(value))
            });
        let words = |deletes: bool| {
            let position = if deletes {
                None
            } else {
                self.position(&old).map(|number| number.to_string())
            };
            let start = Command::default()
                .flag("route", args.route)
                .flag("delete", deletes);
            start.option("insert", position).args(&rule.argv).argv
        };
        // A trial prints each table that the rule is for, as it would be.
        let trial = self
            .cx
            .host
            .probe(self.command(&["--dry-run"]).args(words(deletes)))?
            .checked()?
            .out();
        let changed: Vec<_> = trial
            .split("*filter")
            .skip(1)
            .map(tuples)
            .filter(|new| !old.contains(new))
            .collect();
        let empties_one =
            deletes && old.iter().any(Vec::is_empty) && self.is_stored(action, &old)?;
        if changed.is_empty() && !empties_one {
            return Ok(());
        }
        let command = self.command(&[]).args(words(deletes));
        let has_all_of = |new: &Vec<&str>, old: &Vec<&str>| {
            new.len() == old.len() + 1 && old.iter().all(|rule| new.contains(rule))
        };
        let is_addition = !deletes
            && changed
                .iter()
                .all(|new| old.iter().any(|old| has_all_of(new, old)));
        let added = changed
            .iter()
            .flatten()
            .find(|rule| !old.iter().any(|old| old.contains(rule)));
        match added {
            Some(added) if is_addition => {
                let file = RULES[usize::from(added.contains("::"))];
                let is_there = Probe::file(file).has("^### tuple ### {}$", &[added]);
                let undo = Reversal::setting(
                    subject(&command),
                    is_there,
                    self.command(&[]).args(words(true)),
                );
                self.cx
                    .gate
                    .run(command.clone(), undo.or_again(command))
                    .map(drop)
            }
            _ => self.change(command),
        }
    }

    /// Whether the files plainly have the rule, which spares starting ufw. When in doubt it says no.
    fn is_stored(&self, action: &str, stored: &[Vec<&str>; 2]) -> Result<bool> {
        let args = self.args;

        let direction = args.direction.unwrap_or(Direction::In).to_string()
            + &args
                .interface
                .map(|name| format!("_{name}"))
                .unwrap_or_default();
        let comment = args
            .comment
            .map(|text| format!(" comment={}", hex::encode(text)))
            .unwrap_or_default();
        let action = format!(
            "{}{action}{}",
            if args.route { "route:" } else { "" },
            if args.log { "_log" } else { "" }
        );
        let has = |family: usize| {
            let address = |ip| {
                if any(ip) == "any" {
                    ["0.0.0.0/0", "::/0"][family]
                } else {
                    any(ip)
                }
            };
            let fields = [
                &action,
                any(args.proto),
                any(args.to_port),
                address(Some(args.to_ip)),
                any(args.from_port),
                address(Some(args.from_ip)),
                &direction,
            ];
            stored[family].contains(&&*(fields.join(" ") + &comment))
        };
        let is_plain = args
            .name
            .or(args.interface_in)
            .or(args.interface_out)
            .is_none();
        Ok(is_plain
            && match [any(Some(args.from_ip)), any(Some(args.to_ip))]
                .iter()
                .find(|address| **address != "any")
            {
                Some(address) => has(usize::from(address.contains(':'))),
                None => has(0) && (has(1) || self.setting(DEFAULTS, "IPV6")? != "yes"),
            })
    }

    /// `None` when the rule goes at the end, where ufw takes no number.
    fn position(&self, stored: &[Vec<&str>; 2]) -> Option<i64> {
        let old = stored[0].len() as i64;
        let all = (stored[0].len() + stored[1].len()) as i64;
        let base = match self.args.insert_relative_to {
            InsertRelativeTo::FirstIpv4 => 1,
            InsertRelativeTo::LastIpv4 => old.max(1),
            InsertRelativeTo::FirstIpv6 => old + 1,
            InsertRelativeTo::LastIpv6 => all.max(old + 1),
            _ => 0,
        };
        Some(self.args.insert?.saturating_add(base)).filter(|&number| number <= all)
    }
}

fn given(value: Option<&str>) -> Option<&str> {
    value.filter(|value| !value.is_empty())
}

fn any(value: Option<&str>) -> &str {
    given(value).unwrap_or("any")
}
