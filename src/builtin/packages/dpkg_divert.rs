use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "community.general.dpkg_divert",
    "Has dpkg put a package's file elsewhere.",
    Params,
    run
);

params! {
    struct Params<'a> {
        /// The file that packages should leave alone.
        path: &'a str => kind(Kind::Path),
        /// Whether the diversion should exist.
        state: Presence = "present",
        /// Where their version goes; by default the path with `.distrib`.
        divert: Option<&'a str> => kind(Kind::Path),
        /// The one package that is exempt; by default none, `LOCAL`.
        holder: Option<&'a str>,
        /// Also move the file aside, or back.
        rename: bool = "false",
        /// With `rename`, replace a file that is in the way.
        force: bool = "false",
    }
}

const DIVERSIONS: &str = "/var/lib/dpkg/diversions";

/// Where the file goes, and who holds the diversion.
type Diversion<'a> = (&'a str, &'a str);

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let path = args.path;
    let table = cx.host.read_text(DIVERSIONS)?.unwrap_or_default();
    let rows: Vec<&str> = table.lines().collect();
    let current = rows
        .chunks_exact(3)
        .find(|row| row[0] == path)
        .map(|row| (row[1], if row[2] == ":" { "LOCAL" } else { row[2] }));
    let usual = format!("{path}.distrib");
    let wanted = (args.state == Presence::Present).then(|| {
        (
            args.divert.unwrap_or(&usual),
            args.holder.unwrap_or("LOCAL"),
        )
    });
    let command = |verb: &str, (place, holder): Diversion, rename: bool| {
        let command = Command::of([
            "dpkg-divert",
            if rename { "--rename" } else { "--no-rename" },
            "--divert",
            place,
        ]);
        command
            .flag("--local", holder == "LOCAL")
            .option("--package", (holder != "LOCAL").then_some(holder))
            .args([verb, path])
    };
    // A diversion is changed by removing it and adding it anew.
    let change = cx.gate.steps(&format!("diversion of {path}"));
    if current.is_some() && wanted.is_some() && current != wanted {
        change.begin()?;
    }
    if let (Some((old, _)), Some((new, _))) = (current, wanted)
        && cx.host.is_file(old)
        && !cx.host.exists(new)
    {
        let is_there = Probe::success(Command::of(["test", "-e", old]));
        let undo = Reversal::setting(
            format!("the move of {old}"),
            is_there,
            Command::of(["mv", "--", new, old]),
        );
        cx.gate.run(Command::of(["mv", "--", old, new]), undo)?;
    }
    // The file moves only when the diversion comes or goes.
    let rename = args.rename && current.is_some() != wanted.is_some() && !change.were_cut_short;
    let mut commands = Vec::new();
    let mut messages = Vec::new();
    for (diversion, [verb, opposite]) in [
        (current, ["--remove", "--add"]),
        (wanted, ["--add", "--remove"]),
    ] {
        if current == wanted {
            break;
        }
        let Some(diversion) = diversion else {
            continue;
        };
        let (from, to) = if verb == "--add" {
            (path, diversion.0)
        } else {
            (diversion.0, path)
        };
        if rename && args.force && cx.host.exists(from) {
            cx.gate.remove(Path::new(to))?;
        }
        let step = command(verb, diversion, rename);
        commands.push(
            step.argv
                .iter()
                .map(|word| word.to_string_lossy())
                .collect::<Vec<_>>()
                .join(" "),
        );
        let row = Probe::file(DIVERSIONS).matching(r"\A(?:.*\n.*\n.*\n)*?({}\n.*\n.*)", &[path]);
        let undo = Reversal::setting(
            format!("the diversion of {path}"),
            row,
            command(opposite, diversion, rename),
        );
        let output = cx.gate.run(step.untranslated(), undo)?;
        messages.extend(output.map(|output| output.out().trim().to_owned()));
    }
    change.finish()?;
    let (place, holder) = wanted.unzip();
    let diversion =
        map! { "path" => path, "state" => args.state, "divert" => place, "holder" => holder };
    Ok(map! { "diversion" => diversion, "commands" => commands, "messages" => messages }.into())
}
