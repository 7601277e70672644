use crate::builtin::files::{Document, Encoding};
use crate::change::Listing;
use crate::module::prelude::*;

pub static MODULE: Module = module!("ansible.builtin.cron", "Keeps a job or a variable in a crontab.", Params, run)
    .rules(&[Rule::Exclusive(&["insertafter", "insertbefore"]), Rule::RequiredIf("state", "present", &["job"])])
    .notes("As in any crontab, a `%` in `job` must be written `\\%`. A line break inside a value is refused.");

params! {
    struct Params<'a> {
        /// What the job is known by, or the variable's name.
        name: &'a str,
        /// Whether it should be there.
        state: Presence = "present",
        /// The command, or the variable's value.
        job: Option<&'a str> => aliases(&["value"]),
        /// Whose crontab; or in `cron_file`, who runs the job.
        user: Option<&'a str>,
        /// A file to use in place of a user's crontab, from `/etc/cron.d`.
        cron_file: Option<&'a Path>,
        /// The minute.
        minute: &'a str = "*",
        /// The hour.
        hour: &'a str = "*",
        /// The day of the month.
        day: &'a str = "*" => aliases(&["dom"]),
        /// The month.
        month: &'a str = "*",
        /// The day of the week.
        weekday: &'a str = "*" => aliases(&["dow"]),
        /// In place of the five fields.
        special_time: Option<&'a str>
            => choices(&["annually", "daily", "hourly", "monthly", "reboot", "weekly", "yearly"]),
        /// Comment the job out.
        disabled: bool = "false",
        /// Manage a variable, not a job.
        env: bool = "false",
        /// The variable that a new one follows.
        insertafter: Option<&'a str>,
        /// The variable that a new one precedes.
        insertbefore: Option<&'a str>,
        /// Keep the old crontab in a temporary file.
        backup: bool = "false",
    }
}

const MARK: &str = "#Ansible: ";

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    validate(args)?;
    let path = args
        .cron_file
        .map(|name| Path::new("/etc/cron.d").join(name));
    let file = path
        .as_deref()
        .map(|path| Document::read(cx.host, path, Encoding::default()))
        .transpose()?;
    let own_name = cx
        .host
        .user(&cx.host.identity().uid.to_string())?
        .map(|user| user.name);
    let other_user = args.user.filter(|user| Some(*user) != own_name.as_deref());
    let crontab = || Command::new("crontab").option("-u", other_user);
    let spooled = Path::new("/var/spool/cron/crontabs")
        .join(args.user.or(own_name.as_deref()).unwrap_or_default());
    let listed;
    let table = match &file {
        Some(file) => file,
        None => {
            // It exits with 1 when the user has no crontab yet.
            let output = cx
                .host
                .require("crontab")
                .and_then(|_| cx.host.probe(crontab().arg("-l")));
            let output = output
                .map(Some)
                .or_else(|lack| cx.gate.fail_unless_check_mode(lack).map(|()| None))?;
            let output = output
                .filter(|output| output.rc != 1)
                .map(|output| output.checked())
                .transpose()?;
            listed = Document::of(Path::new("crontab"), output.map(|output| output.stdout));
            &listed
        }
    };
    let old: Vec<&str> = table.text.split_terminator('\n').collect();
    let entry = entry(args);
    let mut lines = old.clone();
    if args.env {
        set_variable(args, &mut lines, &entry)?
    } else {
        set_job(args, &mut lines, &entry)
    }
    let mut outcome = Outcome::new().with_some("cron_file", args.cron_file);
    // cron ignores a last line that has no newline.
    if lines != old || (!entry.is_empty() && !table.text.ends_with('\n')) {
        let text = format!("{}\n", lines.join("\n").trim_end_matches(['\r', '\n']));
        let before = table.bytes(table.text.clone())?;
        let after = table.bytes(text.clone())?;
        if args.backup {
            let copy = cx
                .gate
                .temporary_folder()
                .join(format!("crontab{:x}", getrandom::u64().unwrap_or_default()));
            cx.gate.write(&Write {
                default_mode: Some(0o600),
                follow: false,
                ..Write::bytes(&copy, &before)
            })?;
            outcome = outcome.with_some("backup_file", cx.host.exists(&copy).then_some(copy));
        }
        match &path {
            Some(path) if text.trim().is_empty() => drop(cx.gate.remove(path)?),
            Some(path) => drop(cx.gate.write(&Write::edit(path, &after))?),
            None => {
                cx.gate.show_kept_file(&spooled, &table.text, &text)?;
                let owner = args.user.or(own_name.as_deref()).unwrap_or_default();
                let subject = format!("'{}' in the crontab of {owner}", args.name.trim());
                let listing = Listing::Crontab {
                    user: other_user.map(String::from),
                };
                cx.gate.run(
                    crontab().arg("-").stdin(after),
                    Reversal::listing(subject, listing),
                )?;
            }
        }
    }
    let is_name = |name: &&str| !name.is_empty() && !name.contains([' ', '\t', '#']);
    Ok(outcome
        .with(
            "jobs",
            lines
                .iter()
                .filter_map(|line| line.strip_prefix(MARK))
                .collect::<Value>(),
        )
        .with(
            "envs",
            lines
                .iter()
                .filter_map(|line| Some(line.split_once('=')?.0).filter(is_name))
                .collect::<Value>(),
        ))
}

fn time_fields<'a>(args: &Params<'a>) -> [(&'static str, &'a str); 5] {
    [
        ("minute", args.minute),
        ("hour", args.hour),
        ("day", args.day),
        ("month", args.month),
        ("weekday", args.weekday),
    ]
}

fn trimmed(text: &str) -> &str {
    text.trim_matches(['\r', '\n'])
}

fn validate(args: &Params) -> Result<()> {
    let texts = [
        ("name", args.name),
        ("job", args.job.unwrap_or_default()),
        ("user", args.user.unwrap_or_default()),
    ];
    let times = time_fields(args);
    let is_job = !args.env;
    if let Some((name, _)) = texts
        .iter()
        .chain(&times)
        .find(|(_, text)| trimmed(text).contains(['\r', '\n']))
    {
        bail!("{name} has a line break, which would add a line to the crontab");
    } else if args.cron_file.map(text_of) == Some("/etc/crontab") {
        bail!("Will not manage /etc/crontab via cron_file, see documentation.");
    } else if args.special_time.is_some() && times.iter().any(|(_, text)| *text != "*") {
        bail!("give either `special_time` or the fields of a time");
    } else if args.cron_file.is_some()
        && is_job
        && args.state == Presence::Present
        && args.user.is_none()
    {
        bail!("a job in `cron_file` needs a `user` to run as");
    } else if is_job && (args.insertafter.is_some() || args.insertbefore.is_some()) {
        bail!("`insertafter` and `insertbefore` place variables, so they need `env: true`");
    } else if !is_job && args.name.contains(' ') {
        bail!("a variable's name cannot have a space");
    }
    Ok(())
}

/// The lines that should be there.
fn entry(args: &Params) -> Vec<String> {
    let name = trimmed(args.name);
    let job = trimmed(args.job.unwrap_or_default());
    if args.state == Presence::Absent {
        return Vec::new();
    } else if args.env {
        return vec![format!("{name}=\"{job}\"")];
    }
    let schedule = args.special_time.map_or_else(
        || time_fields(args).map(|(_, text)| trimmed(text)).join(" "),
        |time| format!("@{time}"),
    );
    let user = if args.cron_file.is_some() {
        format!("{} ", trimmed(args.user.unwrap_or_default()))
    } else {
        String::new()
    };
    let disabled = if args.disabled { "#" } else { "" };
    vec![
        format!("{MARK}{name}"),
        format!("{disabled}{schedule} {user}{job}"),
    ]
}

fn set_job<'a>(args: &Params, lines: &mut Vec<&'a str>, entry: &'a [String]) {
    let name = args.name.trim_matches(['\r', '\n']);
    let marked = lines
        .iter()
        .position(|line| line.strip_prefix(MARK) == Some(name))
        .map(|at| at..lines.len().min(at + 2));
    // The same job, written by hand, is adopted.
    let unmarked = || {
        let at = lines
            .iter()
            .position(|line| Some(*line) == entry.get(1).map(String::as_str))?;
        (at == 0 || !lines[at - 1].starts_with(MARK)).then_some(at..at + 1)
    };
    let place = marked.or_else(unmarked).unwrap_or(lines.len()..lines.len());
    lines.splice(place, entry.iter().map(String::as_str));
}

fn set_variable<'a>(args: &Params, lines: &mut Vec<&'a str>, entry: &'a [String]) -> Result<()> {
    let find = |name: &str| {
        lines
            .iter()
            .position(|line| line.split_once('=').is_some_and(|(known, _)| known == name))
    };
    let neighbour = if entry.is_empty() {
        None
    } else {
        args.insertafter.or(args.insertbefore)
    };
    let place = match (find(args.name), neighbour) {
        (Some(at), _) => at..at + 1,
        (None, None) => 0..0,
        (None, Some(name)) => {
            let at = find(name)
                .ok_or_else(|| Error::new(format!("the crontab has no variable {name}")))?;
            let at = at + usize::from(args.insertafter.is_some());
            at..at
        }
    };
    lines.splice(place, entry.iter().map(String::as_str));
    Ok(())
}
