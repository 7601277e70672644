use crate::change::Scratch;
use crate::module::prelude::*;
use crate::system::split_words;

pub static MODULE: Module = module!("ansible.builtin.pip", "Installs or removes Python packages.", Params, run)
    .rules(&[
        Rule::OneOf(&["name", "requirements"]),
        Rule::Exclusive(&["name", "requirements"]),
        Rule::Exclusive(&["executable", "virtualenv"]),
    ])
    .notes("With a pip older than 22.2, check mode always predicts a change. What pip does cannot be undone.");

choices! {
    pub(crate) enum State { Absent = "absent", Forcereinstall = "forcereinstall", Latest = "latest", Present = "present" }
}

params! {
    struct Params<'a> {
        /// The packages, each with any version specifiers; or URLs.
        name: Vec<&'a str>,
        /// The version of the one package.
        version: Option<&'a str>,
        /// A requirements file on the host.
        requirements: Option<&'a str>,
        /// What to make of them.
        state: State = "present",
        /// The environment to install into; it is made if it is missing.
        virtualenv: Option<&'a Path>,
        /// The command that makes the environment.
        virtualenv_command: &'a str = "virtualenv" => kind(Kind::Path),
        /// The Python of a new environment.
        virtualenv_python: Option<&'a str>,
        /// A new environment sees the system's packages.
        virtualenv_site_packages: bool = "false",
        /// The pip to run.
        executable: Option<&'a str> => kind(Kind::Path),
        /// More arguments for pip.
        extra_args: Option<&'a str>,
        /// Install with `-e`.
        editable: bool = "false",
        /// Change a Python that the distribution manages.
        break_system_packages: bool = "false",
        /// The folder to run in.
        chdir: Option<&'a Path>,
        /// The mask of the new files' permissions, in octal.
        umask: Option<&'a str>,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let state = args.state;
    let packages = packages(args)?;
    let outcome = ["name", "version", "state", "requirements", "virtualenv"]
        .into_iter()
        .map(|name| (name, args.bound.get(name)))
        .collect::<Map>();
    if packages.is_empty() && args.requirements.is_none() {
        cx.warn("the list of packages is empty, so nothing was done");
        return Ok(outcome.into());
    }
    let environment = args
        .virtualenv
        .map(|folder| args.chdir.unwrap_or(Path::new("")).join(folder));
    let is_new = environment
        .as_ref()
        .is_some_and(|folder| !cx.host.exists(folder.join("bin/activate")));
    if let Some(folder) = environment.as_ref()
        && is_new
    {
        let make = Command::of(split_words(args.virtualenv_command)?)
            .flag("--system-site-packages", args.virtualenv_site_packages)
            .option("-p", args.virtualenv_python);
        cx.gate.run(
            prepared(args, make.arg(folder))?,
            Reversal::path("", folder, Part::Whole),
        )?;
    }
    let pip = match (&environment, args.executable) {
        (Some(folder), _) => Command::new(folder.join("bin/pip")),
        (None, Some(executable)) => Command::new(executable),
        (None, None) => cx
            .host
            .which("pip3")
            .map_or(Command::of(["python3", "-m", "pip"]), Command::new),
    };
    let verb: &[&str] = match state {
        State::Absent => &["uninstall", "-y"],
        State::Latest => &["install", "-U"],
        State::Forcereinstall => &["install", "-U", "--force-reinstall"],
        _ => &["install"],
    };
    let scratch = args
        .bound
        .hold_secret()
        .then(|| cx.gate.scratch())
        .transpose()?;
    let command = requesting(args, pip.clone().args(verb), &packages, scratch.as_ref())?;
    let shown: Value = command
        .argv
        .iter()
        .map(|word| word.to_string_lossy())
        .collect();
    let outcome = Outcome::from(outcome).with("cmd", shown);
    let command = prepared(args, command)?;
    let would_rest = |trial: Command| {
        cx.host
            .probe(trial.arg("--dry-run"))
            .is_ok_and(|tried| tried.succeeded() && !tried.out().contains("Would install"))
    };
    let has_url = packages.iter().any(|package| package.contains("://"));
    let is_settled = match state {
        _ if is_new || has_url => false,
        State::Absent => {
            !packages.is_empty()
                && cx
                    .host
                    .probe(prepared(args, pip.arg("show").args(&packages))?)?
                    .stdout
                    .is_empty()
        }
        State::Present => would_rest(command.clone().arg("--no-index")),
        _ => false,
    };
    if is_settled {
        return Ok(outcome.with("stdout", "").with("stderr", ""));
    } else if state != State::Absent {
        cx.gate.need_network()?;
    }
    let Some(output) = cx.gate.run(command.clone(), Undo::Impossible)? else {
        return Ok(outcome.changed(is_new || !would_rest(command)));
    };
    let changed = is_new
        || ["Successfully installed", "Successfully uninstalled"]
            .iter()
            .any(|sign| output.out().contains(sign));
    Ok(outcome
        .with("stdout", output.out())
        .with("stderr", output.err())
        .changed(changed))
}

/// Adds the task's options and packages. With `private`, any URL among them goes by a file there or by the
/// environment, since other users can read a program's arguments.
fn requesting(
    args: &Params,
    mut command: Command,
    packages: &[String],
    private: Option<&Scratch>,
) -> Result<Command> {
    let is_hidden = |word: &str| private.is_some() && word.contains("://");
    let mut words = split_words(args.extra_args.unwrap_or_default())?
        .into_iter()
        .peekable();
    while let Some(word) = words.next() {
        let joined = word
            .split_once('=')
            .filter(|(_, url)| is_hidden(url))
            .map(|(option, url)| (option, url.to_owned()));
        command = match joined.or_else(|| {
            Some((
                &*word,
                words.next_if(|url| word.starts_with('-') && is_hidden(url))?,
            ))
        }) {
            Some((option, url)) => {
                let long = [("-i", "index-url"), ("-f", "find-links")]
                    .iter()
                    .find(|(short, _)| *short == option)
                    .map_or(option, |(_, long)| long);
                let name = format!(
                    "PIP_{}",
                    long.trim_start_matches('-')
                        .replace('-', "_")
                        .to_uppercase()
                );
                let earlier = command
                    .environment
                    .iter()
                    .rfind(|(known, _)| *known == name)
                    .map(|(_, urls)| format!("{urls} "));
                command.env(&name, earlier.unwrap_or_default() + &url)
            }
            None => command.arg(&word),
        };
    }
    for (index, package) in packages.iter().enumerate() {
        let line = format!("{}{package}\n", if args.editable { "-e " } else { "" });
        command = match private {
            Some(scratch) if is_hidden(package) => command.arg("-r").arg(scratch.file(
                &format!("{index}.txt"),
                Content::Bytes(line.as_bytes()),
                0o600,
            )?),
            _ => command.flag("-e", args.editable).arg(package),
        };
    }
    Ok(command.option("-r", args.requirements))
}

fn packages(args: &Params) -> Result<Vec<String>> {
    let mut packages: Vec<String> = Vec::new();
    for piece in args
        .name
        .iter()
        .copied()
        .map(str::trim)
        .filter(|piece| !piece.is_empty())
    {
        // The commas of `a>1,<2` and `a[b,c]` were taken for those of a list.
        match packages.last_mut() {
            Some(last)
                if piece.starts_with(['<', '>', '=', '!', '~'])
                    || last.matches('[').count() > last.matches(']').count() =>
            {
                last.extend([",", piece])
            }
            _ => packages.push(piece.into()),
        }
    }
    match (
        args.version.filter(|version| !version.is_empty()),
        &mut packages[..],
    ) {
        (None, _) => {}
        (Some(_), _) if args.state == State::Latest => {
            bail!("give either `version` or `state: latest`")
        }
        (Some(version), [only]) if !only.contains(['<', '>', '=']) => only.extend([
            if version.starts_with(['<', '>', '=', '!', '~']) {
                ""
            } else {
                "=="
            },
            version,
        ]),
        _ => bail!("`version` needs just one package, without a version of its own"),
    }
    Ok(packages)
}

fn prepared(args: &Params, mut command: Command) -> Result<Command> {
    if let Some(umask) = args.umask {
        u32::from_str_radix(umask, 8).map_err(|_| Error::new("umask must be an octal integer"))?;
        command = command.under_umask(umask);
    }
    if args.break_system_packages {
        command = command.env("PIP_BREAK_SYSTEM_PACKAGES", "1");
    }
    let command = command
        .untranslated()
        .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
        .grace(Command::PACKAGE_MANAGER_GRACE);
    Ok(command.in_directory(args.chdir.unwrap_or(Path::new("/"))))
}
