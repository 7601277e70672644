//! What the modules that run a user's command have in common.

use jiff::ZonedDateTime;

use crate::module::prelude::*;
use crate::system::Output;

params! {
    struct Place<'a> {
        /// The folder to run in.
        chdir: Option<&'a Path>,
        /// Do nothing when this path, or glob, exists.
        creates: Option<&'a Path>,
        /// Do nothing unless this path, or glob, exists.
        removes: Option<&'a Path>,
    }
}

params! {
    struct Streams<'a> {
        /// The program's standard input.
        stdin: Option<&'a Value> => kind(Kind::Str),
        /// End `stdin` with a newline.
        stdin_add_newline: bool = "true",
        /// Drop the newlines that end the output.
        strip_empty_ends: bool = "true",
        /// Left from old versions of Ansible, whose advice it silenced; haler gives none.
         _warn: Option<bool>,
    }
}

/// The command as it was written: free-form, or under `cmd`.
pub fn command_line<'a>(
    free_form: Option<&'a Value>,
    cmd: Option<&'a Value>,
) -> Result<Option<&'a Value>> {
    match (free_form, cmd) {
        (Some(_), Some(_)) => bail!("parameters are mutually exclusive: free-form|cmd"),
        (line, cmd) => match line.or(cmd) {
            Some(line) if !line.whole_text()?.trim().is_empty() => Ok(Some(line)),
            _ => Ok(None),
        },
    }
}

pub fn no_command() -> Error {
    Error::new("one of the following is required: a free-form command, cmd").with("rc", 256)
}

/// The user's choice of shell, or the inventory's.
pub fn shell(executable: Option<&str>, cx: &Context) -> Result<Command> {
    let program = match executable.filter(|program| !program.is_empty()) {
        Some(program) => program.into(),
        None => cx
            .templar
            .var("ansible_shell_executable")?
            .or_else(|| cx.templar.scope().setting("DEFAULT_EXECUTABLE"))
            .unwrap_or_else(|| "/bin/sh".into()),
    };
    Ok(Command::of([&*program.text(), "-c"]))
}

/// When there is nothing to do: the path, what is so with it, and whether `creates` or `removes` names it.
pub(super) fn already_done<'a>(args: &Place<'a>, host: &Host) -> Option<[&'a str; 3]> {
    let given = |path: Option<&'a Path>| path.map(text_of).filter(|path| !path.is_empty());
    let exists = |path: &str| {
        !host
            .glob(args.chdir.unwrap_or(Path::new("")).join(path))
            .is_empty()
    };
    let created = given(args.creates)
        .filter(|path| exists(path))
        .map(|path| [path, "exists", "creates"]);
    created.or_else(|| {
        given(args.removes)
            .filter(|path| !exists(path))
            .map(|path| [path, "does not exist", "removes"])
    })
}

/// Check mode can only tell that a command would change something when it says what it creates or removes.
pub(super) fn not_run(place: Option<&Place>, fields: Map) -> Outcome {
    let is_known = place.is_some_and(|place| place.creates.is_some() || place.removes.is_some());
    let outcome = Outcome::from(fields).with("msg", "Command would have run if not in check mode");
    Outcome {
        skipped: !is_known,
        ..outcome
    }
    .changed(is_known)
}

pub(super) fn in_chosen_folder(args: &Place, host: &Host, command: Command) -> Result<Command> {
    match args.chdir.filter(|folder| *folder != Path::new("")) {
        Some(folder) if host.is_dir(folder) => Ok(command.in_directory(folder)),
        Some(folder) => bail!(
            "Unable to change directory before execution: {} is not a folder",
            folder.display()
        ),
        None => Ok(command),
    }
}

/// Fails the task unless the program exited with 0.
pub fn judge(output: Output, strip: bool, mut fields: Map) -> Result<Outcome> {
    let text = |mut bytes: Vec<u8>| {
        while strip && bytes.pop_if(|last| matches!(last, b'\r' | b'\n')).is_some() {}
        Value::from_bytes(bytes)
    };
    fields.extend(map! { "rc" => output.rc, "stdout" => text(output.stdout), "stderr" => text(output.stderr) });
    if output.rc == 0 {
        return Ok(fields.into());
    }
    Err(with_fields(
        Error::new("The command exited with a non-zero return code."),
        fields.with("changed", true),
    ))
}

fn with_fields(mut error: Error, mut fields: Map) -> Error {
    fields.take("msg");
    error.fields.extend(fields);
    error
}

/// Runs `command` as [`Place`] says, by way of `launch`. `shown` is the result's `cmd`.
pub(super) fn execute(
    args: &Place,
    strips_ends: bool,
    cx: &Context,
    command: Command,
    shown: Value,
    launch: impl FnOnce(Command) -> Result<Option<Output>>,
) -> Result<Outcome> {
    let mut fields = map! {
        "cmd" => shown, "rc" => 0, "stdout" => "", "stderr" => "", "msg" => "",
        "start" => Value::NULL, "end" => Value::NULL, "delta" => Value::NULL,
    };
    let command = in_chosen_folder(args, cx.host, command)
        .map_err(|error| with_fields(error, fields.clone().with("rc", Value::NULL)))?;
    if let Some([path, reason, _]) = already_done(args, cx.host) {
        let fields = fields.with("stdout", format!("skipped, since {path} {reason}"));
        return Ok(fields
            .with(
                "msg",
                format!("Did not run command since '{path}' {reason}"),
            )
            .into());
    }
    let command = Command {
        keeps_only_end: !cx.is_result_read,
        ..command
    };
    let start = ZonedDateTime::now();
    let output = launch(command).map_err(|error| match error.errno {
        Some(errno) => with_fields(
            error.context("Error executing command"),
            fields.clone().with("rc", errno),
        ),
        None => error,
    })?;
    let Some(output) = output else {
        return Ok(not_run(Some(args), fields));
    };
    let end = ZonedDateTime::now();
    let micros = end.duration_since(&start).as_micros();
    let clock = "%Y-%m-%d %H:%M:%S.%6f";
    let seconds = micros / 1_000_000;
    fields.extend(map! {
        "start" => start.strftime(clock).to_string(),
        "end" => end.strftime(clock).to_string(),
        "delta" => format!("{}:{:02}:{:02}.{:06}", seconds / 3600, seconds / 60 % 60, seconds % 60, micros % 1_000_000),
    });
    judge(output, strips_ends, fields)
}

/// [`execute`], for the modules that also take [`Streams`].
pub(super) fn execute_with_input(
    place: &Place,
    args: &Streams,
    cx: &Context,
    mut command: Command,
    shown: Value,
) -> Result<Outcome> {
    if let Some(input) = args
        .stdin
        .and_then(Value::as_bytes)
        .filter(|input| !input.is_empty())
    {
        command = command.stdin([input, if args.stdin_add_newline { b"\n" } else { b"" }].concat());
    }
    execute(
        place,
        args.strip_empty_ends,
        cx,
        command,
        shown,
        |command| cx.gate.attempt(command, Undo::Impossible),
    )
}
