use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "community.general.alternatives",
    "Installs or chooses an alternative for a command.",
    Params,
    run
)
.rules(&[Rule::OneOf(&["path", "family"])]);

choices! {
    pub(crate) enum State { Present = "present", Selected = "selected", Auto = "auto", Absent = "absent" }
}

params! {
    struct Params<'a> {
        /// The name of the group: `editor`.
        name: &'a str,
        /// The real program.
        path: Option<&'a str> => kind(Kind::Path),
        /// The family of the alternative, on Red Hat systems.
        family: Option<&'a str>,
        /// The link that the group manages. A new group needs it.
        link: Option<&'a str> => kind(Kind::Path),
        /// The priority; 50 for a new alternative.
        priority: Option<i64>,
        /// `present` installs it, `selected` also chooses it, and `auto` lets priorities choose.
        state: State = "selected",
        /// Links that follow the main one.
        subcommands: Vec<&'a Map>
            => aliases(&["slaves"]).options(&[Param::str("name", "Its name.").required(), Param::path("link", "Its link.").required(), Param::path("path", "What the link points to.").required()]),
    }
}

/// Finds in `--display` the path that was chosen by hand.
const CHOSEN: &str = r"(?s)manual(?: mode|\.).*?currently points to ([^\n]*)";

/// What `--display` says, in the words of Debian's program or of Red Hat's.
#[derive(Default)]
struct Group {
    is_auto: bool,
    current: String,
    link: String,
    follower_links: Vec<(String, String)>,
    choices: Vec<Choice>,
}

struct Choice {
    path: String,
    priority: i64,
    family: Option<String>,
    followers: Vec<(String, String)>,
}

impl Group {
    fn parse(text: &str) -> Group {
        let mut group = Group::default();
        for line in text.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [_, "-", "auto", "mode"] | [_, "-", "status", "is", "auto."] => {
                    group.is_auto = true
                }
                ["link", "currently", "points", "to", path] => group.current = path.into(),
                ["link", _, "is", link] => group.link = link.into(),
                ["slave" | "follower", name, "is", link] => {
                    group.follower_links.push((name.into(), link.into()))
                }
                ["slave" | "follower", name, path] => {
                    group.choices.last_mut().into_iter().for_each(|choice| {
                        choice
                            .followers
                            .push((name.trim_end_matches(':').into(), path.into()))
                    })
                }
                [path, "-", ref family @ .., "priority", priority] => group.choices.push(Choice {
                    path: path.into(),
                    priority: priority.parse().unwrap_or(0),
                    family: family.get(1).map(|&family| family.into()),
                    followers: Vec::new(),
                }),
                _ => {}
            }
        }
        group
    }

    /// Each follower of a choice as its link, its name and its path.
    fn followers<'g>(&'g self, choice: &'g Choice) -> Vec<[&'g str; 3]> {
        let link = |name| {
            self.follower_links
                .iter()
                .find(|(own, _)| own == name)
                .map_or("", |(_, link)| link)
        };
        choice
            .followers
            .iter()
            .map(|(name, path)| [link(name), name, path])
            .collect()
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let name = args.name;
    let state = args.state;
    let family = args.family;
    let program = cx.host.require("update-alternatives")?;
    let command = |words: &[&str]| Command::new(&program).args(words);
    let group = Group::parse(
        &cx.host
            .probe(command(&["--display", name]).untranslated())?
            .out(),
    );
    let is_meant = |choice: &&Choice| {
        args.path
            .map_or(choice.family.as_deref() == family, |path| {
                choice.path == path
            })
    };
    let known = group.choices.iter().find(is_meant);
    let path = args
        .path
        .or(known.map(|choice| choice.path.as_str()))
        .unwrap_or_default();
    let link = args.link.unwrap_or(&group.link);
    let install = |priority: i64, followers: &[[&str; 3]]| {
        let main = command(&["--install", link, name, path, &priority.to_string()])
            .option("--family", family);
        followers.iter().fold(main, |command, follower| {
            command.arg("--slave").args(follower)
        })
    };
    let mode = if group.is_auto {
        command(&["--auto", name])
    } else {
        command(&["--set", name, &group.current])
    };
    let display = || Probe::output(command(&["--display", name]));
    let subject = format!("{path} in the alternatives for {name}");
    let choice = display().matching(r"^{} - .*\n(?:\s+(?:slave|follower) .*\n)*", &[path]);
    let as_it_was = match known {
        Some(known) if !group.is_auto && group.current == path && state == State::Absent => {
            Reversal::setting(
                subject,
                choice,
                install(known.priority, &group.followers(known)),
            )
            .and_while(display().matching(CHOSEN, &[]))
            .then(mode.clone())
        }
        Some(known) => Reversal::setting(
            subject,
            choice,
            install(known.priority, &group.followers(known)),
        ),
        None => Reversal::setting(subject, choice, command(&["--remove", name, path]))
            .and_while(display().has(r"(?s)manual(?: mode|\.).*?currently points to {}$", &[path])),
    };
    if state == State::Absent {
        known
            .map(|_| cx.gate.run(command(&["--remove", name, path]), as_it_was))
            .transpose()?;
        return Ok(Outcome::new());
    }
    let followers = args.subcommands.iter().map(|one| {
        ["link", "name", "path"].map(|key| one.get(key).and_then(Value::as_str).unwrap_or_default())
    });
    let followers: Vec<_> = followers.collect();
    let differs = |choice: &Choice| {
        let has = |[_, name, path]: &[&str; 3]| {
            choice.followers.iter().any(|(a, b)| a == name && b == path)
        };
        args.priority
            .is_some_and(|priority| priority != choice.priority)
            || !followers.is_empty()
                && (followers.len() != choice.followers.len() || !followers.iter().all(has))
    };
    if known.is_none_or(differs) {
        if !cx.host.exists(path) {
            cx.gate.fail_unless_check_mode(Error::new(format!(
                "Specified path {path} does not exist"
            )))?;
        } else if link.is_empty() {
            bail!(
                "Needed to install the alternative, but unable to do so as we are missing the link"
            );
        }
        let kept = match known {
            Some(choice) if followers.is_empty() => Some(group.followers(choice)),
            _ => None,
        };
        let priority = args
            .priority
            .or(known.map(|choice| choice.priority))
            .unwrap_or(50);
        cx.gate
            .run(install(priority, &kept.unwrap_or(followers)), as_it_was)?;
    }
    let back = if group.choices.is_empty() {
        command(&["--auto", name])
    } else {
        mode
    };
    let undo = Reversal::setting(
        format!("the choice among the alternatives for {name}"),
        display().matching(CHOSEN, &[]),
        back,
    );
    if state == State::Selected && group.current != path {
        cx.gate.run(command(&["--set", name, path]), undo)?;
    } else if state == State::Auto && !group.is_auto && !group.choices.is_empty() {
        cx.gate.run(command(&["--auto", name]), undo)?;
    }
    Ok(Outcome::new())
}
