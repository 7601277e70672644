use crate::change::Scratch;
use crate::module::prelude::*;
use crate::system::split_words;

pub static MODULE: Module = Module::new("ansible.builtin.pip", "Installs or removes Python packages.", run)
    .params(&[
        Param::list("name", "The packages, each with any version specifiers; or URLs."),
        Param::str("version", "The version of the one package."),
        Param::str("requirements", "A requirements file on the host."),
        Param::str("state", "What to make of them.")
            .choices(&["absent", "forcereinstall", "latest", "present"])
            .default("present"),
        Param::path("virtualenv", "The environment to install into; it is made if it is missing."),
        Param::path("virtualenv_command", "The command that makes the environment.").default("virtualenv"),
        Param::str("virtualenv_python", "The Python of a new environment."),
        Param::bool("virtualenv_site_packages", "A new environment sees the system's packages.").default("false"),
        Param::path("executable", "The pip to run."),
        Param::str("extra_args", "More arguments for pip."),
        Param::bool("editable", "Install with `-e`.").default("false"),
        Param::bool("break_system_packages", "Change a Python that the distribution manages.").default("false"),
        Param::path("chdir", "The folder to run in."),
        Param::str("umask", "The mask of the new files' permissions, in octal."),
    ])
    .rules(&[
        Rule::OneOf(&["name", "requirements"]),
        Rule::Exclusive(&["name", "requirements"]),
        Rule::Exclusive(&["executable", "virtualenv"]),
    ])
    .notes("With a pip older than 22.2, check mode always predicts a change. What pip does cannot be undone.");

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let (state, packages) = (args.str("state"), packages(args)?);
    let outcome = ["name", "version", "state", "requirements", "virtualenv"]
        .into_iter()
        .map(|name| (name, args.get(name)))
        .collect::<Map>();
    if packages.is_empty() && !args.is_given("requirements") {
        cx.warn("the list of packages is empty, so nothing was done");
        return Ok(outcome.into());
    }
    let environment = args.opt_path("virtualenv").map(|folder| args.path("chdir").join(folder));
    let is_new = environment.as_ref().is_some_and(|folder| !cx.host.exists(folder.join("bin/activate")));
    if let Some(folder) = environment.as_ref().filter(|_| is_new) {
        let make = Command::of(split_words(args.str("virtualenv_command"))?)
            .flag("--system-site-packages", args.flag("virtualenv_site_packages"))
            .option("-p", args.opt_str("virtualenv_python"));
        cx.gate.run(prepared(args, make.arg(folder))?, Reversal::path("", folder, Part::Whole))?;
    }
    let pip = match (&environment, args.opt_str("executable")) {
        (Some(folder), _) => Command::new(folder.join("bin/pip")),
        (None, Some(executable)) => Command::new(executable),
        (None, None) => cx.host.which("pip3").map_or(Command::of(["python3", "-m", "pip"]), Command::new),
    };
    let verb: &[&str] = match state {
        "absent" => &["uninstall", "-y"],
        "latest" => &["install", "-U"],
        "forcereinstall" => &["install", "-U", "--force-reinstall"],
        _ => &["install"],
    };
    let scratch = args.hold_secret().then(|| cx.gate.scratch()).transpose()?;
    let command = requesting(args, pip.clone().args(verb), &packages, scratch.as_ref())?;
    let shown: Value = command.argv.iter().map(|word| word.to_string_lossy()).collect();
    let (outcome, command) = (Outcome::from(outcome).with("cmd", shown), prepared(args, command)?);
    let would_rest = |trial: Command| {
        cx.host
            .probe(trial.arg("--dry-run"))
            .is_ok_and(|tried| tried.succeeded() && !tried.out().contains("Would install"))
    };
    let has_url = packages.iter().any(|package| package.contains("://"));
    let is_settled = match state {
        _ if is_new || has_url => false,
        "absent" => {
            !packages.is_empty() && cx.host.probe(prepared(args, pip.arg("show").args(&packages))?)?.stdout.is_empty()
        }
        "present" => would_rest(command.clone().arg("--no-index")),
        _ => false,
    };
    if is_settled {
        return Ok(outcome.with("stdout", "").with("stderr", ""));
    } else if state != "absent" {
        cx.gate.need_network()?;
    }
    let Some(output) = cx.gate.run(command.clone(), Undo::Impossible)? else {
        return Ok(outcome.changed(is_new || !would_rest(command)));
    };
    let changed =
        is_new || ["Successfully installed", "Successfully uninstalled"].iter().any(|sign| output.out().contains(sign));
    Ok(outcome.with("stdout", output.out()).with("stderr", output.err()).changed(changed))
}

/// Adds the task's options and packages. With `private`, any URL among them goes by a file there or by the
/// environment, since other users can read a program's arguments.
fn requesting(args: &Args, mut command: Command, packages: &[String], private: Option<&Scratch>) -> Result<Command> {
    let is_hidden = |word: &str| private.is_some() && word.contains("://");
    let mut words = split_words(args.str("extra_args"))?.into_iter().peekable();
    while let Some(word) = words.next() {
        let joined =
            word.split_once('=').filter(|(_, url)| is_hidden(url)).map(|(option, url)| (option, url.to_owned()));
        command = match joined.or_else(|| Some((&*word, words.next_if(|url| word.starts_with('-') && is_hidden(url))?)))
        {
            Some((option, url)) => {
                let long = [("-i", "index-url"), ("-f", "find-links")]
                    .iter()
                    .find(|(short, _)| *short == option)
                    .map_or(option, |(_, long)| long);
                let name = format!("PIP_{}", long.trim_start_matches('-').replace('-', "_").to_uppercase());
                let earlier =
                    command.environment.iter().rfind(|(known, _)| *known == name).map(|(_, urls)| format!("{urls} "));
                command.env(&name, earlier.unwrap_or_default() + &url)
            }
            None => command.arg(&word),
        };
    }
    for (index, package) in packages.iter().enumerate() {
        let line = format!("{}{package}\n", if args.flag("editable") { "-e " } else { "" });
        command = match private.filter(|_| is_hidden(package)) {
            Some(scratch) => {
                command.arg("-r").arg(scratch.file(&format!("{index}.txt"), Content::Bytes(line.as_bytes()), 0o600)?)
            }
            None => command.flag("-e", args.flag("editable")).arg(package),
        };
    }
    Ok(command.option("-r", args.opt_str("requirements")))
}

fn packages(args: &Args) -> Result<Vec<String>> {
    let mut packages: Vec<String> = Vec::new();
    for piece in args.strs("name").into_iter().map(str::trim).filter(|piece| !piece.is_empty()) {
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
    match (args.opt_str("version").filter(|version| !version.is_empty()), &mut packages[..]) {
        (None, _) => {}
        (Some(_), _) if args.str("state") == "latest" => bail!("give either `version` or `state: latest`"),
        (Some(version), [only]) if !only.contains(['<', '>', '=']) => {
            only.extend([if version.starts_with(['<', '>', '=', '!', '~']) { "" } else { "==" }, version])
        }
        _ => bail!("`version` needs just one package, without a version of its own"),
    }
    Ok(packages)
}

fn prepared(args: &Args, mut command: Command) -> Result<Command> {
    if let Some(umask) = args.opt_str("umask") {
        u32::from_str_radix(umask, 8).map_err(|_| Error::new("umask must be an octal integer"))?;
        command = command.under_umask(umask);
    }
    if args.flag("break_system_packages") {
        command = command.env("PIP_BREAK_SYSTEM_PACKAGES", "1");
    }
    let command =
        command.untranslated().env("PIP_DISABLE_PIP_VERSION_CHECK", "1").grace(Command::PACKAGE_MANAGER_GRACE);
    Ok(command.in_directory(args.opt_path("chdir").unwrap_or(Path::new("/"))))
}
