use super::source::{Delivery, Order, Source};
use crate::module::prelude::*;
use crate::template::regex_matches;

pub static MODULE: Module = module!(
    "ansible.builtin.assemble",
    "Joins a folder's files into one.",
    Params,
    run
)
.file_work(FileWork::Rewrites);

params! {
    struct Params<'a> {
        /// The folder of fragments, which are taken in the order of their names.
        src: &'a Path,
        /// The file to write.
        dest: &'a Path,
        /// `src` is on the host, not in the playbook.
        remote_src: bool = "true",
        /// Take only the fragments whose names match.
        regexp: Option<&'a str>,
        /// A line to put between fragments.
        delimiter: Option<&'a str>,
        /// Leave out names that start with a dot.
        ignore_hidden: bool = "false",
        /// Decrypt a source that is encrypted.
        decrypt: bool = "true",
        ..delivery: Delivery,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let (from, folder) = if args.remote_src {
        (cx.host, args.src.into())
    } else {
        (
            Host::local(),
            cx.templar.find_file("files", text_of(args.src))?,
        )
    };
    match from.stat(&folder)? {
        None => bail!("Source ({}) does not exist", folder.display()),
        Some(stat) if !stat.is_dir() => bail!("Source ({}) is not a directory", folder.display()),
        Some(_) => {}
    }
    let delimiter = args
        .delimiter
        .unwrap_or_default()
        .replace("\\n", "\n")
        .replace("\\t", "\t");
    let mut bytes = Vec::new();
    let mut secret = false;
    let mut is_first = true;
    for entry in from.list(&folder)? {
        let name = entry.path().to_string_lossy();
        let path = folder.join(entry.path());
        let is_ignored = args.ignore_hidden && name.starts_with('.');
        if is_ignored
            || !from.is_file(&path)
            || !regex_matches(args.regexp.unwrap_or_default(), &name)?
        {
            continue;
        }
        if !std::mem::take(&mut is_first) {
            for piece in [&[][..], delimiter.as_bytes()] {
                bytes.extend(piece);
                bytes.extend((bytes.last() != Some(&b'\n')).then_some(b'\n'));
            }
        }
        let fragment = if args.remote_src {
            Source::Streamed(from, &path)
        } else {
            Source::of_controller(cx, &path, args.decrypt)?
        };
        secret |= fragment.is_secret() || cx.gate.holds_secret(&path);
        bytes.extend(&*fragment.content().bytes()?);
    }
    let order = Order {
        dest: args.dest,
        origin: Some((from, &folder)),
        replaces: true,
        checksum: None,
    };
    Ok(Source::Held { bytes, secret }
        .deliver(&args.delivery, cx, order)?
        .with("msg", "OK"))
}
