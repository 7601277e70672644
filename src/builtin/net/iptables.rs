use crate::change::Listing;
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.iptables",
    "Changes the running iptables rules.",
    Params,
    run
)
.rules(&[
    Rule::Exclusive(&["set_dscp_mark", "set_dscp_mark_class"]),
    Rule::Together(&["match_set", "match_set_flags"]),
    Rule::RequiredIf("jump", "TEE", &["gateway"]),
])
.notes("It does not save the rules for the next boot.");

choices! {
    pub(crate) enum Action { Append = "append", Insert = "insert" }
}

params! {
    struct Params<'a> {
        /// The table.
        table: &'a str = "filter" => choices(&["filter", "nat", "mangle", "raw", "security"]),
        /// The chain.
        chain: Option<&'a str>,
        /// Whether the rule is there.
        state: Presence = "present",
        /// Where a new rule goes.
        action: Action = "append",
        /// The number that an inserted rule gets.
        rule_num: Option<&'a str>,
        /// Which tables.
        ip_version: &'a str = "ipv4" => choices(&["ipv4", "ipv6", "both"]),
        /// Make a missing chain; with no rule and `state: absent`, delete it.
        chain_management: bool = "false",
        /// Remove all rules of the chain, or of the table.
        flush: bool = "false",
        /// The policy of a built-in chain.
        policy: Option<&'a str> => choices(&["ACCEPT", "DROP", "QUEUE", "RETURN"]),
        /// How many seconds to wait for the lock; with none, for as long as it takes.
        wait: Option<&'a str>,
        /// Has no effect: names are never looked up.
         _numeric: bool = "false",
        /// The protocol. Here and below, a leading `!` turns the test round.
        protocol: Option<&'a str>,
        /// The source address.
        source: Option<&'a str>,
        /// The destination address.
        destination: Option<&'a str>,
        /// The source port, or a range.
        source_port: Option<&'a str>,
        /// The destination port, or a range.
        destination_port: Option<&'a str>,
        /// Several destination ports.
        destination_ports: Vec<&'a str>,
        /// A range of source addresses.
        src_range: Option<&'a str>,
        /// A range of destination addresses.
        dst_range: Option<&'a str>,
        /// The interface that the packet came in on.
        in_interface: Option<&'a str>,
        /// The interface that it goes out on.
        out_interface: Option<&'a str>,
        /// Match later fragments only.
        fragment: Option<&'a str>,
        /// Extensions to load.
        r#match: Vec<&'a str>,
        /// States of the connection.
        ctstate: Vec<&'a str>,
        /// Which TCP flags are looked at, and which of them are set.
        tcp_flags: Option<&'a Map>
            => options(&[Param::list("flags", "Those looked at."), Param::list("flags_set", "Those that are set.")]),
        /// Whether the packet opens a connection.
        syn: &'a str = "ignore" => choices(&["ignore", "match", "negate"]),
        /// The ICMP type.
        icmp_type: Option<&'a str>,
        /// The user that sent it.
        uid_owner: Option<&'a str>,
        /// The group that sent it.
        gid_owner: Option<&'a str>,
        /// An ipset.
        match_set: Option<&'a str>,
        /// Which addresses are looked up in it.
        match_set_flags: Option<&'a str>
            => choices(&["src", "dst", "src,dst", "dst,src", "dst,dst", "src,src"]),
        /// The highest average rate: `5/minute`.
        limit: Option<&'a str>,
        /// The highest burst.
        limit_burst: Option<&'a str>,
        /// The target.
        jump: Option<&'a str>,
        /// A chain to go on in, with no return.
        goto: Option<&'a str>,
        /// The error that `REJECT` sends.
        reject_with: Option<&'a str>,
        /// The new destination, for `DNAT`.
        to_destination: Option<&'a str>,
        /// The new source, for `SNAT`.
        to_source: Option<&'a str>,
        /// The new ports.
        to_ports: Option<&'a str>,
        /// Where `TEE` sends its copy.
        gateway: Option<&'a str>,
        /// What `LOG` writes first.
        log_prefix: Option<&'a str>,
        /// The level that it logs at.
        log_level: Option<&'a str>,
        /// The DSCP mark to set.
        set_dscp_mark: Option<&'a str>,
        /// The DSCP class to set.
        set_dscp_mark_class: Option<&'a str>,
        /// The packet and byte counts to start from.
        set_counters: Option<&'a str>,
        /// A comment on the rule.
        comment: Option<&'a str>,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    if args.chain.is_none() && !args.flush {
        bail!("Either chain or flush parameter must be specified.");
    }
    let mut words = Vec::new();
    for (version, program) in [("ipv4", "iptables"), ("ipv6", "ip6tables")] {
        if [version, "both"].contains(&args.ip_version) {
            words = rule(args, version);
            converge(args, cx, program, &words)?;
        }
    }
    let echoed = [
        "chain",
        "chain_management",
        "flush",
        "ip_version",
        "state",
        "table",
        "wait",
    ];
    Ok(Outcome::from(Map::from_iter(
        echoed.map(|name| (name, args.bound.get(name))),
    ))
    .with("rule", words.join(" ")))
}

fn converge(args: &Params, cx: &Context, name: &str, rule: &[String]) -> Result<()> {
    let Some(program) = cx.host.which(name) else {
        return cx
            .host
            .require(name)
            .map(drop)
            .or_else(|lack| cx.gate.fail_unless_check_mode(lack));
    };
    let command = |verb: &str| {
        let waiting = Command::new(&program)
            .arg("-w")
            .args(args.wait.filter(|seconds| !seconds.is_empty()));
        waiting.args(["-t", args.table, verb]).args(args.chain)
    };
    let change = |command: Command| {
        let verb = command.argv.iter().skip_while(|word| *word != "-t").skip(2);
        let words: Vec<_> = verb.map(|word| word.to_string_lossy()).collect();
        let subject = format!("the rule `{name} -t {} {}`", args.table, words.join(" "));
        let listing = Listing::Firewall {
            program: program.clone(),
            table: args.table.into(),
        };
        cx.gate
            .run(command.clone(), Reversal::listing(subject, listing))
            .map(drop)
    };
    let listing = || cx.host.probe(command("-S"));
    let is_wanted = args.state == Presence::Present;
    let manages_chain = args.chain_management;
    if args.flush {
        return change(command("-F"));
    } else if let Some(policy) = args.policy {
        let is_set = listing()?
            .checked()?
            .out()
            .lines()
            .any(|line| line.starts_with("-P ") && line.ends_with(policy));
        return if is_set {
            Ok(())
        } else {
            change(command("-P").arg(policy))
        };
    } else if rule.is_empty() {
        let differs = manages_chain && listing()?.succeeded() != is_wanted;
        return if differs {
            change(command(if is_wanted { "-N" } else { "-X" }))
        } else {
            Ok(())
        };
    }
    match (
        cx.host.probe(command("-C").args(rule))?.succeeded(),
        is_wanted,
    ) {
        (true, false) => change(command("-D").args(rule)),
        (false, true) => {
            if manages_chain && !listing()?.succeeded() {
                change(command("-N"))?;
            }
            change(
                if args.action == Action::Insert {
                    command("-I").args(args.rule_num)
                } else {
                    command("-A")
                }
                .args(rule),
            )
        }
        _ => Ok(()),
    }
}

fn rule(args: &Params, version: &str) -> Vec<String> {
    let mut words = Vec::<String>::new();
    let mut loaded = args.r#match.clone();
    let [extensions, ports, states] =
        [&args.r#match, &args.destination_ports, &args.ctstate].map(|list| list.join(","));
    let tcp_flags = args.tcp_flags.map(tcp_flags);
    let implied = [
        (args.reject_with, "REJECT"),
        (args.set_dscp_mark, "DSCP"),
        (args.set_dscp_mark_class, "DSCP"),
        (args.log_prefix, "LOG"),
        (args.log_level, "LOG"),
    ];
    let is_set = |value: &Option<&str>| value.is_some_and(|value| !value.is_empty());
    let implied = implied
        .iter()
        .find(|(value, _)| is_set(value))
        .map(|(_, target)| *target);
    let jump = if is_set(&args.jump) {
        args.jump
    } else {
        implied
    };
    let by_state = loaded.contains(&"state") && !loaded.contains(&"conntrack");
    // Each parameter with the extension that it needs, and its flag.
    let parts = [
        (args.protocol, "", "-p"),
        (args.source, "", "-s"),
        (args.destination, "", "-d"),
        (Some(&*extensions), "", "-m"),
        (tcp_flags.as_deref(), "", "--tcp-flags"),
        (jump, "", "-j"),
        (args.gateway, "", "--gateway"),
        (args.log_prefix, "", "--log-prefix"),
        (args.log_level, "", "--log-level"),
        (args.to_destination, "", "--to-destination"),
        (Some(&*ports), "multiport", "--dports"),
        (args.to_source, "", "--to-source"),
        (args.goto, "", "-g"),
        (args.in_interface, "", "-i"),
        (args.out_interface, "", "-o"),
        (args.fragment, "", "-f"),
        (args.set_counters, "", "-c"),
        (args.source_port, "", "--source-port"),
        (args.destination_port, "", "--destination-port"),
        (args.to_ports, "", "--to-ports"),
        (args.set_dscp_mark, "", "--set-dscp"),
        (args.set_dscp_mark_class, "", "--set-dscp-class"),
        (Some(args.syn), "", "--syn"),
        if by_state {
            (Some(&*states), "state", "--state")
        } else {
            (Some(&*states), "conntrack", "--ctstate")
        },
        (args.src_range, "iprange", "--src-range"),
        (args.dst_range, "iprange", "--dst-range"),
        (args.match_set, "set", "--match-set"),
        (args.limit, "limit", "--limit"),
        (args.limit_burst, "limit", "--limit-burst"),
        (args.uid_owner, "owner", "--uid-owner"),
        (args.gid_owner, "owner", "--gid-owner"),
        (args.reject_with, "", "--reject-with"),
        (
            args.icmp_type,
            "",
            if version == "ipv4" {
                "--icmp-type"
            } else {
                "--icmpv6-type"
            },
        ),
        (args.comment, "comment", "--comment"),
    ];
    for (value, extension, flag) in parts {
        let value = value.unwrap_or_default();
        if value.is_empty() || flag == "--syn" && value == "ignore" {
            continue;
        }
        if !extension.is_empty() && !loaded.contains(&extension) {
            loaded.push(extension);
            words.extend(["-m".into(), extension.into()]);
        }
        let is_text = matches!(flag, "--comment" | "--log-prefix");
        let negated = match value.strip_prefix('!') {
            Some(rest) if !is_text => Some(rest.trim_start()),
            _ if value == "negate" && flag == "--syn" => Some(""),
            _ => None,
        };
        words.extend(negated.map(|_| "!".into()));
        let value = negated.unwrap_or(value);
        match flag {
            "-m" => words.extend(
                value
                    .split(',')
                    .flat_map(|extension| ["-m".into(), extension.into()]),
            ),
            "--syn" | "-f" => words.push(flag.into()),
            "--tcp-flags" | "-c" => words.extend(
                [flag]
                    .into_iter()
                    .chain(value.split_whitespace())
                    .map(String::from),
            ),
            "--match-set" => words
                .extend([flag, value, args.match_set_flags.unwrap_or_default()].map(String::from)),
            _ => words.extend([flag.into(), value.into()]),
        }
    }
    words
}

/// The flags that are looked at and those that are set, each as a list with commas.
fn tcp_flags(flags: &Map) -> String {
    let joined = |list: &Value| {
        list.one_or_many()
            .iter()
            .map(Value::text)
            .collect::<Vec<_>>()
            .join(",")
    };
    let lists: Vec<_> = ["flags", "flags_set"]
        .iter()
        .filter_map(|name| flags.get(*name))
        .map(joined)
        .collect();
    lists.join(" ").trim().into()
}
