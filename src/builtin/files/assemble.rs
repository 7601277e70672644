use super::source::{self, Source};
use crate::module::prelude::*;
use crate::template::regex_matches;

pub static MODULE: Module = Module::new("ansible.builtin.assemble", "Joins a folder's files into one.", run)
    .params(&[
        Param::path("src", "The folder of fragments, which are taken in the order of their names.").required(),
        Param::path("dest", "The file to write.").required(),
        Param::bool("remote_src", "`src` is on the host, not in the playbook.").default("true"),
        Param::str("regexp", "Take only the fragments whose names match."),
        Param::str("delimiter", "A line to put between fragments."),
        Param::bool("ignore_hidden", "Leave out names that start with a dot.").default("false"),
        source::DECRYPT,
        source::FOLLOW,
        file_params::BACKUP,
        file_params::VALIDATE,
    ])
    .shared(&[file_params::ATTRIBUTES]);

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let (from, folder) = match args.flag("remote_src") {
        true => (cx.host, args.path("src").into()),
        false => (Host::local(), cx.templar.find_file("files", args.str("src"))?),
    };
    match from.stat(&folder)? {
        None => bail!("Source ({}) does not exist", folder.display()),
        Some(stat) if !stat.is_dir() => bail!("Source ({}) is not a directory", folder.display()),
        Some(_) => {}
    }
    let delimiter = args.str("delimiter").replace("\\n", "\n").replace("\\t", "\t");
    let (mut bytes, mut secret, mut is_first) = (Vec::new(), false, true);
    for entry in from.list(&folder)? {
        let (name, path) = (entry.path().to_string_lossy(), folder.join(entry.path()));
        let is_ignored = args.flag("ignore_hidden") && name.starts_with('.');
        if is_ignored || !from.is_file(&path) || !regex_matches(args.str("regexp"), &name)? {
            continue;
        }
        if !std::mem::take(&mut is_first) {
            for piece in [&[][..], delimiter.as_bytes()] {
                bytes.extend(piece);
                bytes.extend((bytes.last() != Some(&b'\n')).then_some(b'\n'));
            }
        }
        let fragment = match args.flag("remote_src") {
            true => Source::Streamed(from, &path),
            false => Source::of_controller(cx, &path, args.flag("decrypt"))?,
        };
        secret |= fragment.is_secret() || cx.gate.holds_secret(&path);
        bytes.extend(&*fragment.content().bytes()?);
    }
    Ok(Source::Held { bytes, secret }.deliver(args, cx, args.path("dest"), Some((from, &folder)))?.with("msg", "OK"))
}
