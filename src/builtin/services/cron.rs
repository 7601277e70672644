use crate::builtin::files::{Document, Encoding};
use crate::change::Listing;
use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.cron", "Keeps a job or a variable in a crontab.", run)
    .params(&[
        Param::str("name", "What the job is known by, or the variable's name.").required(),
        Param::str("state", "Whether it should be there.").choices(&["absent", "present"]).default("present"),
        Param::str("job", "The command, or the variable's value.").aliases(&["value"]),
        Param::str("user", "Whose crontab; or in `cron_file`, who runs the job."),
        Param::path("cron_file", "A file to use in place of a user's crontab, from `/etc/cron.d`."),
        Param::str("minute", "The minute.").default("*"),
        Param::str("hour", "The hour.").default("*"),
        Param::str("day", "The day of the month.").aliases(&["dom"]).default("*"),
        Param::str("month", "The month.").default("*"),
        Param::str("weekday", "The day of the week.").aliases(&["dow"]).default("*"),
        Param::str("special_time", "In place of the five fields.")
            .choices(&["annually", "daily", "hourly", "monthly", "reboot", "weekly", "yearly"]),
        Param::bool("disabled", "Comment the job out.").default("false"),
        Param::bool("env", "Manage a variable, not a job.").default("false"),
        Param::str("insertafter", "The variable that a new one follows."),
        Param::str("insertbefore", "The variable that a new one precedes."),
        Param::bool("backup", "Keep the old crontab in a temporary file.").default("false"),
    ])
    .rules(&[Rule::Exclusive(&["insertafter", "insertbefore"]), Rule::RequiredIf("state", "present", &["job"])])
    .notes("As in any crontab, a `%` in `job` must be written `\\%`. A line break inside a value is refused.");

const MARK: &str = "#Ansible: ";
const FIELDS: [&str; 5] = ["minute", "hour", "day", "month", "weekday"];

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    validate(args)?;
    let path = args.opt_path("cron_file").map(|name| Path::new("/etc/cron.d").join(name));
    let file = path.as_deref().map(|path| Document::read(cx.host, path, Encoding::default())).transpose()?;
    let own_name = cx.host.user(&cx.host.identity().uid.to_string())?.map(|user| user.name);
    let other_user = args.opt_str("user").filter(|user| Some(*user) != own_name.as_deref());
    let crontab = || Command::new("crontab").option("-u", other_user);
    let spooled =
        Path::new("/var/spool/cron/crontabs").join(args.opt_str("user").or(own_name.as_deref()).unwrap_or_default());
    let listed;
    let table = match &file {
        Some(file) => file,
        None => {
            // It exits with 1 when the user has no crontab yet.
            let output = cx.host.require("crontab").and_then(|_| cx.host.probe(crontab().arg("-l")));
            let output = output.map(Some).or_else(|lack| cx.gate.presume(lack).map(|()| None))?;
            let output = output.filter(|output| output.rc != 1).map(|output| output.checked()).transpose()?;
            listed = Document::of(Path::new("crontab"), output.map(|output| output.stdout));
            &listed
        }
    };
    let old: Vec<&str> = table.text.split_terminator('\n').collect();
    let (entry, mut lines) = (entry(args), old.clone());
    if args.flag("env") {
        set_variable(args, &mut lines, &entry)?
    } else {
        set_job(args, &mut lines, &entry)
    }
    let mut outcome = Outcome::new().with_some("cron_file", args.get("cron_file"));
    // cron ignores a last line that has no newline.
    if lines != old || (!entry.is_empty() && !table.text.ends_with('\n')) {
        let text = format!("{}\n", lines.join("\n").trim_end_matches(['\r', '\n']));
        let (before, after) = (table.bytes(table.text.clone())?, table.bytes(text.clone())?);
        if args.flag("backup") {
            let copy = cx.gate.temporary_folder().join(format!("crontab{:x}", getrandom::u64().unwrap_or_default()));
            cx.gate.write(&Write { default_mode: Some(0o600), follow: false, ..Write::bytes(&copy, &before) })?;
            outcome = outcome.with_some("backup_file", cx.host.exists(&copy).then_some(copy));
        }
        match &path {
            Some(path) if text.trim().is_empty() => drop(cx.gate.remove(path)?),
            Some(path) => drop(cx.gate.write(&Write::edit(path, &after))?),
            None => {
                cx.gate.show_kept_file(&spooled, &table.text, &text)?;
                let owner = args.opt_str("user").or(own_name.as_deref()).unwrap_or_default();
                let subject = format!("'{}' in the crontab of {owner}", args.str("name").trim());
                let listing = Listing::Crontab { user: other_user.map(String::from) };
                cx.gate.run(crontab().arg("-").stdin(after), Reversal::listing(subject, listing))?;
            }
        }
    }
    let is_name = |name: &&str| !name.is_empty() && !name.contains([' ', '\t', '#']);
    Ok(outcome
        .with("jobs", lines.iter().filter_map(|line| line.strip_prefix(MARK)).collect::<Value>())
        .with("envs", lines.iter().filter_map(|line| Some(line.split_once('=')?.0).filter(is_name)).collect::<Value>()))
}

fn validate(args: &Args) -> Result<()> {
    let has_break = |name: &&&str| args.str(name).trim_matches(['\r', '\n']).contains(['\r', '\n']);
    let is_job = !args.flag("env");
    if let Some(name) = ["name", "job", "user"].iter().chain(&FIELDS).find(has_break) {
        bail!("{name} has a line break, which would add a line to the crontab");
    } else if args.str("cron_file") == "/etc/crontab" {
        bail!("Will not manage /etc/crontab via cron_file, see documentation.");
    } else if args.is_given("special_time") && FIELDS.iter().any(|field| args.str(field) != "*") {
        bail!("give either `special_time` or the fields of a time");
    } else if args.is_given("cron_file") && is_job && args.str("state") == "present" && !args.is_given("user") {
        bail!("a job in `cron_file` needs a `user` to run as");
    } else if is_job && (args.is_given("insertafter") || args.is_given("insertbefore")) {
        bail!("`insertafter` and `insertbefore` place variables, so they need `env: true`");
    } else if !is_job && args.str("name").contains(' ') {
        bail!("a variable's name cannot have a space");
    }
    Ok(())
}

/// The lines that should be there.
fn entry(args: &Args) -> Vec<String> {
    let value = |name| args.str(name).trim_matches(['\r', '\n']);
    if args.str("state") == "absent" {
        return Vec::new();
    } else if args.flag("env") {
        return vec![format!("{}=\"{}\"", value("name"), value("job"))];
    }
    let schedule = args.opt_str("special_time").map_or_else(|| FIELDS.map(value).join(" "), |time| format!("@{time}"));
    let user = if args.is_given("cron_file") { format!("{} ", value("user")) } else { String::new() };
    let disabled = if args.flag("disabled") { "#" } else { "" };
    vec![format!("{MARK}{}", value("name")), format!("{disabled}{schedule} {user}{}", value("job"))]
}

fn set_job<'a>(args: &Args, lines: &mut Vec<&'a str>, entry: &'a [String]) {
    let name = args.str("name").trim_matches(['\r', '\n']);
    let marked =
        lines.iter().position(|line| line.strip_prefix(MARK) == Some(name)).map(|at| at..lines.len().min(at + 2));
    // The same job, written by hand, is adopted.
    let unmarked = || {
        let at = lines.iter().position(|line| Some(*line) == entry.get(1).map(String::as_str))?;
        (at == 0 || !lines[at - 1].starts_with(MARK)).then_some(at..at + 1)
    };
    let place = marked.or_else(unmarked).unwrap_or(lines.len()..lines.len());
    lines.splice(place, entry.iter().map(String::as_str));
}

fn set_variable<'a>(args: &Args, lines: &mut Vec<&'a str>, entry: &'a [String]) -> Result<()> {
    let find = |name: &str| lines.iter().position(|line| line.split_once('=').is_some_and(|(known, _)| known == name));
    let neighbour = args.opt_str("insertafter").or(args.opt_str("insertbefore")).filter(|_| !entry.is_empty());
    let place = match (find(args.str("name")), neighbour) {
        (Some(at), _) => at..at + 1,
        (None, None) => 0..0,
        (None, Some(name)) => {
            let at = find(name).ok_or_else(|| Error::new(format!("the crontab has no variable {name}")))?;
            let at = at + usize::from(args.is_given("insertafter"));
            at..at
        }
    };
    lines.splice(place, entry.iter().map(String::as_str));
    Ok(())
}
