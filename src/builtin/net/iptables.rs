use crate::change::Listing;
use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.iptables", "Changes the running iptables rules.", run)
    .params(&[
        Param::str("table", "The table.").choices(&["filter", "nat", "mangle", "raw", "security"]).default("filter"),
        Param::str("chain", "The chain."),
        Param::str("state", "Whether the rule is there.").choices(&["present", "absent"]).default("present"),
        Param::str("action", "Where a new rule goes.").choices(&["append", "insert"]).default("append"),
        Param::str("rule_num", "The number that an inserted rule gets."),
        Param::str("ip_version", "Which tables.").choices(&["ipv4", "ipv6", "both"]).default("ipv4"),
        Param::bool("chain_management", "Make a missing chain; with no rule and `state: absent`, delete it.")
            .default("false"),
        Param::bool("flush", "Remove all rules of the chain, or of the table.").default("false"),
        Param::str("policy", "The policy of a built-in chain.").choices(&["ACCEPT", "DROP", "QUEUE", "RETURN"]),
        Param::str("wait", "How many seconds to wait for the lock; with none, for as long as it takes."),
        Param::bool("numeric", "Has no effect: names are never looked up.").default("false"),
        Param::str("protocol", "The protocol. Here and below, a leading `!` turns the test round."),
        Param::str("source", "The source address."),
        Param::str("destination", "The destination address."),
        Param::str("source_port", "The source port, or a range."),
        Param::str("destination_port", "The destination port, or a range."),
        Param::list("destination_ports", "Several destination ports."),
        Param::str("src_range", "A range of source addresses."),
        Param::str("dst_range", "A range of destination addresses."),
        Param::str("in_interface", "The interface that the packet came in on."),
        Param::str("out_interface", "The interface that it goes out on."),
        Param::str("fragment", "Match later fragments only."),
        Param::list("match", "Extensions to load."),
        Param::list("ctstate", "States of the connection."),
        Param::dict("tcp_flags", "Which TCP flags are looked at, and which of them are set.")
            .options(&[Param::list("flags", "Those looked at."), Param::list("flags_set", "Those that are set.")]),
        Param::str("syn", "Whether the packet opens a connection.")
            .choices(&["ignore", "match", "negate"])
            .default("ignore"),
        Param::str("icmp_type", "The ICMP type."),
        Param::str("uid_owner", "The user that sent it."),
        Param::str("gid_owner", "The group that sent it."),
        Param::str("match_set", "An ipset."),
        Param::str("match_set_flags", "Which addresses are looked up in it.")
            .choices(&["src", "dst", "src,dst", "dst,src", "dst,dst", "src,src"]),
        Param::str("limit", "The highest average rate: `5/minute`."),
        Param::str("limit_burst", "The highest burst."),
        Param::str("jump", "The target."),
        Param::str("goto", "A chain to go on in, with no return."),
        Param::str("reject_with", "The error that `REJECT` sends."),
        Param::str("to_destination", "The new destination, for `DNAT`."),
        Param::str("to_source", "The new source, for `SNAT`."),
        Param::str("to_ports", "The new ports."),
        Param::str("gateway", "Where `TEE` sends its copy."),
        Param::str("log_prefix", "What `LOG` writes first."),
        Param::str("log_level", "The level that it logs at."),
        Param::str("set_dscp_mark", "The DSCP mark to set."),
        Param::str("set_dscp_mark_class", "The DSCP class to set."),
        Param::str("set_counters", "The packet and byte counts to start from."),
        Param::str("comment", "A comment on the rule."),
    ])
    .rules(&[
        Rule::Exclusive(&["set_dscp_mark", "set_dscp_mark_class"]),
        Rule::Together(&["match_set", "match_set_flags"]),
        Rule::RequiredIf("jump", "TEE", &["gateway"]),
    ])
    .notes("It does not save the rules for the next boot.");

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    if args.get("chain").is_none() && !args.flag("flush") {
        bail!("Either chain or flush parameter must be specified.");
    }
    let mut words = Vec::new();
    for (version, program) in [("ipv4", "iptables"), ("ipv6", "ip6tables")] {
        if [version, "both"].contains(&args.str("ip_version")) {
            words = rule(args, version);
            converge(args, cx, program, &words)?;
        }
    }
    let echoed = ["chain", "chain_management", "flush", "ip_version", "state", "table", "wait"];
    Ok(Outcome::from(Map::from_iter(echoed.map(|name| (name, args.get(name))))).with("rule", words.join(" ")))
}

fn converge(args: &Args, cx: &Context, name: &str, rule: &[String]) -> Result<()> {
    let Some(program) = cx.host.which(name) else {
        return cx.host.require(name).map(drop).or_else(|lack| cx.gate.presume(lack));
    };
    let command = |verb: &str| {
        let waiting = Command::new(&program).arg("-w").args(args.opt_str("wait").filter(|seconds| !seconds.is_empty()));
        waiting.args(["-t", args.str("table"), verb]).args(args.opt_str("chain"))
    };
    let change = |command: Command| {
        let verb = command.argv.iter().skip_while(|word| *word != "-t").skip(2);
        let words: Vec<_> = verb.map(|word| word.to_string_lossy()).collect();
        let subject = format!("the rule `{name} -t {} {}`", args.str("table"), words.join(" "));
        let listing = Listing::Firewall { program: program.clone(), table: args.str("table").into() };
        cx.gate.run(command.clone(), Reversal::listing(subject, listing)).map(drop)
    };
    let listing = || cx.host.probe(command("-S"));
    let (is_wanted, manages_chain) = (args.str("state") == "present", args.flag("chain_management"));
    if args.flag("flush") {
        return change(command("-F"));
    } else if let Some(policy) = args.opt_str("policy") {
        let is_set = listing()?.checked()?.out().lines().any(|line| line.starts_with("-P ") && line.ends_with(policy));
        return if is_set { Ok(()) } else { change(command("-P").arg(policy)) };
    } else if rule.is_empty() {
        let differs = manages_chain && listing()?.succeeded() != is_wanted;
        return if differs { change(command(if is_wanted { "-N" } else { "-X" })) } else { Ok(()) };
    }
    match (cx.host.probe(command("-C").args(rule))?.succeeded(), is_wanted) {
        (true, false) => change(command("-D").args(rule)),
        (false, true) => {
            if manages_chain && !listing()?.succeeded() {
                change(command("-N"))?;
            }
            change(
                if args.str("action") == "insert" {
                    command("-I").args(args.opt_str("rule_num"))
                } else {
                    command("-A")
                }
                .args(rule),
            )
        }
        _ => Ok(()),
    }
}

fn rule(args: &Args, version: &str) -> Vec<String> {
    let text = |name: &str| args.get(name).map(joined).filter(|text| !text.is_empty());
    let (mut words, mut loaded) = (Vec::<String>::new(), args.strs("match"));
    let implied = [
        ("reject_with", "REJECT"),
        ("set_dscp_mark", "DSCP"),
        ("set_dscp_mark_class", "DSCP"),
        ("log_prefix", "LOG"),
        ("log_level", "LOG"),
    ];
    let jump = text("jump")
        .or_else(|| implied.iter().find(|(name, _)| text(name).is_some()).map(|(_, target)| (*target).into()));
    let by_state = loaded.contains(&"state") && !loaded.contains(&"conntrack");
    // Each parameter with the extension that it needs, and its flag.
    let parts = [
        ("protocol", "", "-p"),
        ("source", "", "-s"),
        ("destination", "", "-d"),
        ("match", "", ""),
        ("tcp_flags", "", "--tcp-flags"),
        ("jump", "", "-j"),
        ("gateway", "", "--gateway"),
        ("log_prefix", "", "--log-prefix"),
        ("log_level", "", "--log-level"),
        ("to_destination", "", "--to-destination"),
        ("destination_ports", "multiport", "--dports"),
        ("to_source", "", "--to-source"),
        ("goto", "", "-g"),
        ("in_interface", "", "-i"),
        ("out_interface", "", "-o"),
        ("fragment", "", "-f"),
        ("set_counters", "", "-c"),
        ("source_port", "", "--source-port"),
        ("destination_port", "", "--destination-port"),
        ("to_ports", "", "--to-ports"),
        ("set_dscp_mark", "", "--set-dscp"),
        ("set_dscp_mark_class", "", "--set-dscp-class"),
        ("syn", "", "--syn"),
        if by_state { ("ctstate", "state", "--state") } else { ("ctstate", "conntrack", "--ctstate") },
        ("src_range", "iprange", "--src-range"),
        ("dst_range", "iprange", "--dst-range"),
        ("match_set", "set", "--match-set"),
        ("limit", "limit", "--limit"),
        ("limit_burst", "limit", "--limit-burst"),
        ("uid_owner", "owner", "--uid-owner"),
        ("gid_owner", "owner", "--gid-owner"),
        ("reject_with", "", "--reject-with"),
        ("icmp_type", "", if version == "ipv4" { "--icmp-type" } else { "--icmpv6-type" }),
        ("comment", "comment", "--comment"),
    ];
    for (name, extension, flag) in parts {
        let Some(value) =
            if name == "jump" { jump.clone() } else { text(name) }.filter(|value| name != "syn" || value != "ignore")
        else {
            continue;
        };
        if !extension.is_empty() && !loaded.contains(&extension) {
            loaded.push(extension);
            words.extend(["-m".into(), extension.into()]);
        }
        let is_text = matches!(name, "comment" | "log_prefix");
        let negated = value
            .strip_prefix('!')
            .filter(|_| !is_text)
            .map(str::trim_start)
            .or((value == "negate" && name == "syn").then_some(""));
        words.extend(negated.map(|_| "!".into()));
        let value = negated.unwrap_or(&value);
        match name {
            "match" => words.extend(value.split(',').flat_map(|extension| ["-m".into(), extension.into()])),
            "syn" | "fragment" => words.push(flag.into()),
            "tcp_flags" | "set_counters" => {
                words.extend([flag].into_iter().chain(value.split_whitespace()).map(String::from))
            }
            "match_set" => words.extend([flag, value, args.str("match_set_flags")].map(String::from)),
            _ => words.extend([flag.into(), value.into()]),
        }
    }
    words
}

/// A list with commas, and `tcp_flags` as its two lists.
fn joined(value: &Value) -> String {
    match value.as_map() {
        Some(flags) => ["flags", "flags_set"]
            .iter()
            .filter_map(|name| flags.get(*name))
            .map(joined)
            .collect::<Vec<_>>()
            .join(" ")
            .trim()
            .into(),
        None => value.one_or_many().iter().map(Value::text).collect::<Vec<_>>().join(","),
    }
}
