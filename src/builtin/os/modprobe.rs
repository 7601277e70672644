use crate::builtin::files::Document;
use crate::module::prelude::*;
use crate::system::split_words;

pub static MODULE: Module = module!("community.general.modprobe", "Loads or unloads a kernel module.", Params, run)
    .notes("Loading is tested only against a stand-in for `modprobe`, since a container cannot load a kernel module.");

choices! {
    pub(crate) enum Persistent { Disabled = "disabled", Present = "present", Absent = "absent" }
}

params! {
    struct Params<'a> {
        /// The kernel module.
        name: &'a str,
        /// Its parameters.
        params: &'a str = "",
        /// Whether it is loaded.
        state: Presence = "present",
        /// Whether it is loaded at boot; `disabled` leaves that as it is.
        persistent: Persistent = "disabled",
    }
}

const AT_BOOT: &str = "/etc/modules-load.d";
const OPTIONS: &str = "/etc/modprobe.d";

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let name = args.name;
    let parameters = split_words(args.params)?;
    if name.is_empty() || name.contains(|letter: char| letter == '/' || letter.is_whitespace()) {
        bail!("the name of a kernel module is one word");
    }
    let load = Command::of(["modprobe", "--", name]);
    let unload = Command::of(["modprobe", "-r", "--", name]);
    let undo = |back| {
        let is_loaded = Probe::file("/proc/modules").has("^{} ", &[&name.replace('-', "_")]);
        Reversal::setting(format!("the kernel module {name}"), is_loaded, back)
    };
    match (is_loaded(cx.host, name)?, args.state) {
        (false, Presence::Present) => drop(cx.gate.run(load.args(&parameters), undo(unload))?),
        (true, Presence::Absent) => drop(cx.gate.run(unload, undo(load))?),
        _ => {}
    }
    if args.persistent != Persistent::Disabled {
        let is_wanted = args.persistent == Persistent::Present;
        let options = parameters
            .iter()
            .map(|parameter| format!("options {name} {parameter}"));
        persist(
            cx,
            AT_BOOT,
            name,
            &[name],
            is_wanted.then(|| name.to_owned()).into_iter().collect(),
        )?;
        persist(
            cx,
            OPTIONS,
            name,
            &["options", name],
            if is_wanted {
                options.collect()
            } else {
                Default::default()
            },
        )?;
    }
    Ok(map! { "name" => name, "params" => args.params, "state" => args.state }.into())
}

fn is_loaded(host: &Host, name: &str) -> Result<bool> {
    let file = format!("/{name}.ko");
    let name = name.replace('-', "_");
    let Some(loaded) = host.read_text("/proc/modules")? else {
        bail!("this kernel has no loadable modules: /proc/modules does not exist")
    };
    let built_in = format!(
        "/lib/modules/{}/modules.builtin",
        host.identity().kernel_release
    );
    Ok(loaded
        .lines()
        .any(|line| line.split(' ').next() == Some(&name))
        || host
            .read_text(built_in)?
            .is_some_and(|list| list.lines().any(|line| line.ends_with(&file))))
}

/// Makes `wanted` the only lines in the folder that start with the words of `start`. Others are commented out.
fn persist(
    cx: &Context,
    folder: &str,
    name: &str,
    start: &[&str],
    wanted: Vec<String>,
) -> Result<()> {
    let is_ours = |line: &str| {
        line.split_whitespace()
            .take(start.len())
            .eq(start.iter().copied())
    };
    let paths = cx.host.glob(Path::new(folder).join("*.conf"));
    let files = paths
        .iter()
        .map(|path| Document::utf8(cx.host, path))
        .collect::<Result<Vec<_>>>()?;
    let settings = |lines: Vec<&str>| {
        lines
            .into_iter()
            .flat_map(str::split_whitespace)
            .map(String::from)
            .collect::<std::collections::BTreeSet<_>>()
    };
    if settings(
        files
            .iter()
            .flat_map(|file| file.text.lines())
            .filter(|line| is_ours(line))
            .collect(),
    ) == settings(wanted.iter().map(String::as_str).collect())
    {
        return Ok(());
    }
    for file in &files {
        let text = file
            .text
            .split_inclusive('\n')
            .flat_map(|line| [if is_ours(line) { "#" } else { "" }, line])
            .collect();
        cx.gate.write(&Write::edit(file.path, &file.bytes(text)?))?;
    }
    if !wanted.is_empty() {
        let path = Path::new(folder).join(format!("{name}.conf"));
        let kept = files
            .iter()
            .find(|file| file.path == path)
            .into_iter()
            .flat_map(|file| file.text.lines())
            .filter(|line| !is_ours(line));
        cx.gate.parents(&path)?;
        cx.gate.write(&Write::edit(
            &path,
            &kept
                .chain(wanted.iter().map(String::as_str))
                .flat_map(|line| [line, "\n"])
                .collect::<String>(),
        ))?;
    }
    Ok(())
}
