use crate::builtin::files::Document;
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.posix.sysctl",
    "Sets a kernel parameter, now and at boot.",
    Params,
    run
)
.rules(&[Rule::RequiredIf("state", "present", &["value"])])
.notes("It writes to `/proc/sys` itself, and needs no `sysctl` program.");

params! {
    struct Params<'a> {
        /// The parameter, with dots: `vm.swappiness`.
        name: &'a str => aliases(&["key"]),
        /// Its value.
        value: Option<&'a str> => aliases(&["val"]),
        /// Whether the file has the entry.
        state: Presence = "present",
        /// The file that keeps it.
        sysctl_file: &'a Path = "/etc/sysctl.conf",
        /// Apply the whole file when it, or the running value, is not as wanted.
        reload: bool = "true",
        /// Set the running value first.
        sysctl_set: bool = "false",
        /// Pass over parameters that this kernel does not have.
        ignoreerrors: bool = "false",
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let name = args.name.trim();
    let wanted = (args.state == Presence::Present).then(|| {
        match Value::from(args.value.unwrap_or_default()).to_bool() {
            Some(flag) => {
                if flag {
                    "1"
                } else {
                    "0"
                }
            }
            None => args.value.unwrap_or_default().trim(),
        }
    });
    if name.is_empty()
        || wanted == Some("")
        || [name, wanted.unwrap_or_default()].concat().contains('\n')
    {
        bail!("name and value must each be one line, and not blank");
    }
    let file = Document::utf8(cx.host, args.sysctl_file)?;
    let is_in_file = file
        .text
        .lines()
        .filter_map(entry)
        .rfind(|(key, _)| *key == name)
        .map(|(_, value)| value)
        == wanted;
    let is_running = wanted.is_none_or(|wanted| has_value(cx.host, &proc_path(name), wanted));
    let set_first = if args.sysctl_set && !is_running {
        wanted
    } else {
        None
    };
    if let Some(wanted) = set_first {
        set(cx, name, wanted, args.ignoreerrors)?;
    }
    let text = if is_in_file {
        file.text.clone()
    } else {
        rewritten(&file.text, name, wanted)
    };
    if !is_in_file {
        cx.gate
            .write(&Write::edit(file.path, &file.bytes(text.clone())?))?;
    }
    if args.reload && !(is_in_file && is_running) {
        let last_of_each: indexmap::IndexMap<_, _> = text.lines().filter_map(entry).collect();
        for (key, value) in last_of_each
            .into_iter()
            .filter(|(key, _)| *key != name || set_first.is_none())
        {
            let lenient = args.ignoreerrors || key.starts_with('-');
            set(cx, key.trim_start_matches('-'), value, lenient)
                .map_err(|error| error.context("Failed to reload sysctl"))?;
        }
    }
    // A parameter that the kernel lacks is never as wanted.
    Ok(
        Outcome::new()
            .changed(cx.gate.changed() || !is_running && (args.reload || args.sysctl_set)),
    )
}

fn entry(line: &str) -> Option<(&str, &str)> {
    line.trim()
        .split_once('=')
        .filter(|(key, _)| !key.starts_with(['#', ';']))
        .map(|(key, value)| (key.trim(), value.trim()))
}

/// The key's first line gets the value, and its others go. All other lines stay as they are.
fn rewritten(text: &str, name: &str, wanted: Option<&str>) -> String {
    let mut own = wanted.map(|value| format!("{name}={value}\n"));
    let mut out = String::new();
    for line in text.lines() {
        match entry(line) {
            Some((key, _)) if key == name => out.extend(own.take()),
            _ => out.extend([line, "\n"]),
        }
    }
    out + &own.unwrap_or_default()
}

/// In a name with dots, a slash stands for a dot: `net.ipv4.conf.eth0/1.forwarding`.
fn proc_path(name: &str) -> PathBuf {
    let is_dotted = name
        .split('/')
        .next()
        .is_some_and(|first| first.contains('.'));
    let swap = |letter| match letter {
        '.' if is_dotted => '/',
        '/' if is_dotted => '.',
        _ => letter,
    };
    let relative = PathBuf::from(name.chars().map(swap).collect::<String>());
    Path::new("/proc/sys").join(
        relative
            .components()
            .filter(|part| matches!(part, std::path::Component::Normal(_)))
            .collect::<PathBuf>(),
    )
}

fn has_value(host: &Host, path: &Path, wanted: &str) -> bool {
    matches!(host.read_text(path), Ok(Some(now)) if now.split_whitespace().eq(wanted.split_whitespace()))
}

fn set(cx: &Context, name: &str, value: &str, ignore_missing: bool) -> Result<()> {
    let path = proc_path(name);
    let paths = if name.contains('*') {
        cx.host.glob(&path)
    } else {
        vec![path]
    };
    for path in paths.iter().filter(|path| !has_value(cx.host, path, value)) {
        if !cx.host.exists(path) {
            return if ignore_missing {
                Ok(())
            } else {
                cx.gate.fail_unless_check_mode(Error::new(format!(
                    "this kernel has no parameter {name}"
                )))
            };
        }
        let old = cx.host.read_text(path).ok().flatten();
        cx.gate.show(
            name,
            old.as_deref().unwrap_or_default(),
            &format!("{value}\n"),
        );
        let undo = old.map_or(Undo::Needless, |old| {
            let back = Command::new("tee").arg(path).stdin(old);
            let again = Command::new("tee").arg(path).stdin(format!("{value}\n"));
            Reversal::setting(
                format!("the kernel parameter {name}"),
                Probe::file(path),
                back,
            )
            .or_again(again)
            .into()
        });
        cx.gate
            .poke(path, format!("{value}\n").as_bytes(), undo)
            .map_err(|error| error.context(format_args!("setting {name} failed")))?;
    }
    Ok(())
}
