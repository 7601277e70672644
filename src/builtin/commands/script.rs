use super::running;
use super::running::Place;
use crate::module::prelude::*;
use crate::system::split_words;

pub static MODULE: Module = module!(
    "ansible.builtin.script",
    "Runs a script of the playbook on the host.",
    Params,
    run
)
.free_form(FreeForm::Command)
.notes("The script is put in the first temporary folder that is not mounted noexec, or else is handed to its interpreter.");

params! {
    struct Params<'a> {
        /// The script and its arguments, when they are not given free-form.
        cmd: Option<&'a Value> => kind(Kind::Str),
        /// The interpreter to hand the script to.
        executable: Option<&'a str>,
        /// Decrypt the script if it is encrypted.
        decrypt: bool = "true",
        ..place: Place,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let line = running::command_line(args.bound.free_form(), args.cmd)?
        .ok_or_else(running::no_command)?
        .text();
    if let Some([path, reason, option]) = running::already_done(&args.place, cx.host) {
        return Ok(Outcome::skipped(format!(
            "{path} {reason}, matching {option} option"
        )));
    }
    // The first word may be quoted. The rest is for the shell, as it stands.
    let line = line.trim();
    let mut ends = line
        .match_indices(char::is_whitespace)
        .map(|(at, _)| at)
        .chain([line.len()]);
    let (name, arguments) = ends
        .find_map(|end| Some((split_words(&line[..end]).ok()?.pop()?, &line[end..])))
        .ok_or_else(|| Error::new("the script's name has an unclosed quote"))?;
    let path = cx.templar.find_file("files", &name)?;
    let source = crate::builtin::files::Source::of_controller(cx, &path, args.decrypt)?;
    let (scratch, interpreter) = match (args.executable, cx.gate.scratch_for_programs()) {
        (Some(program), _) => (cx.gate.scratch()?, program.into()),
        (None, Ok(scratch)) => (scratch, String::new()),
        (None, Err(error)) => (
            cx.gate.scratch()?,
            interpreter(&source.content().bytes()?).ok_or(error)?,
        ),
    };
    let script = scratch.file(
        &path.file_name().unwrap_or_default().to_string_lossy(),
        source.content(),
        0o700,
    )?;
    let command =
        Command::of(["/bin/sh", "-c", &format!("{interpreter} \"$0\"{arguments}")]).arg(script);
    let Some(output) = cx.gate.attempt(
        running::in_chosen_folder(&args.place, cx.host, command)?,
        Undo::Impossible,
    )?
    else {
        return Ok(running::not_run(Some(&args.place), Map::new()));
    };
    running::judge(output, false, Map::new())
}

/// What the kernel or the shell would hand the script to, quoted for a shell. `None` for a binary.
fn interpreter(script: &[u8]) -> Option<String> {
    let first_line = str::from_utf8(script.split(|&byte| byte == b'\n').next()?).ok()?;
    match first_line.strip_prefix("#!") {
        Some(line) => shlex::try_join(line.trim().splitn(2, [' ', '\t']).map(str::trim)).ok(),
        None if first_line.contains('\0') => None,
        None => Some("/bin/sh".into()),
    }
}
