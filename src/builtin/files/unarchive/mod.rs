mod extraction;
mod formats;

use extraction::Extraction;

use super::{Fetched, Source, source};
use crate::change::Scratch;
use crate::module::prelude::*;

pub static MODULE: Module = Module::new("ansible.builtin.unarchive", "Unpacks a tar or zip archive into a folder.", run)
    .params(&[
        Param::path("src", "The archive; with `remote_src`, also a URL.").required(),
        Param::path("dest", "The folder, which must exist.").required(),
        Param::bool("remote_src", "`src` is on the host, not in the playbook.").default("false"),
        Param::bool("copy", "The opposite of `remote_src`.").default("true"),
        Param::path("creates", "Do nothing when this path exists."),
        Param::list("include", "Unpack only the members that match one of these globs."),
        Param::list("exclude", "Leave out the members that match one of these globs."),
        Param::bool("keep_newer", "Leave alone the files that are newer than the archive's.").default("false"),
        Param::bool("list_files", "Return the members' names as `files`.").default("false"),
        Param::list("extra_opts", "Options of `tar` or `unzip`."),
        Param::bool("validate_certs", "Check the server's certificate.").default("true"),
        Param::int("io_buffer_size", "The size of Ansible's buffer; haler chooses its own.").default("65536"),
        source::DECRYPT,
    ])
    .shared(&[file_params::ATTRIBUTES])
    .rules(&[Rule::Exclusive(&["include", "exclude"]), Rule::Exclusive(&["copy", "remote_src"])])
    .notes(
        "haler reads zip, and tar under gzip, bzip2, xz or zstd, by itself. Only `extra_opts` other than \
         `--strip-components` need the `tar` or `unzip` program. A member that would land outside `dest`, by `..` or \
         through a link, fails the task. Devices and pipes are left out.",
    );

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let (src, dest) = (args.str("src"), args.path("dest"));
    if let Some(path) = args.opt_str("creates").filter(|path| cx.host.exists(path)) {
        return Ok(Outcome::skipped(format!("skipped, since {path} exists")));
    }
    if dest.is_relative() {
        cx.warn(format!("The relative destination {} starts at the working folder; give an absolute path", dest.display()));
    }
    if !cx.host.is_dir(dest) {
        cx.gate.presume(Error::new(format!("dest '{}' must be an existing dir", dest.display())))?;
    }
    let (fetched, found);
    let source = if args.flag("remote_src") || !args.flag("copy") {
        fetched = Fetched::of(cx, src, args.flag("validate_certs"))?;
        if !cx.host.is_file(&fetched.path) {
            bail!("Source '{src}' does not exist");
        }
        Source::Streamed(cx.host, &fetched.path)
    } else {
        found = cx.templar.find_file("files", src)?;
        Source::of_controller(cx, &found, args.flag("decrypt"))?
    };
    let options: Vec<&str> = args.strs("extra_opts").into_iter().filter(|option| !option.is_empty()).collect();
    let strip = match options[..] {
        [] => Some(0),
        [option] => option.strip_prefix("--strip-components=").and_then(|count| count.parse().ok()),
        ["--strip-components", count] => count.parse().ok(),
        _ => None,
    };
    let mut extraction = Extraction::new(args, cx, strip.unwrap_or(0), source.is_secret())?;
    let handler = match strip {
        Some(_) => formats::read(source.content(), &mut extraction)?,
        None => {
            let scratch = cx.gate.scratch()?;
            formats::read(Content::File(cx.host, &repack(cx, &scratch, source.content(), &options)?), &mut extraction)?
        }
    };
    let names = extraction.finish()?;
    Ok(Outcome::from(file_params::describe(cx.host, dest)?)
        .with_all(map! { "dest" => dest, "src" => super::fetched::without_password(src), "handler" => handler })
        .with_some("files", args.flag("list_files").then_some(names)))
}

/// Has the program that knows the options unpack the archive out of the way, and packs the result plainly.
fn repack(cx: &Context, scratch: &Scratch, content: Content, options: &[&str]) -> Result<PathBuf> {
    let (archive, plain, unpacked) = (scratch.file("archive", content, 0o600)?, scratch.path().join("plain"), cx.gate.scratch()?);
    let unpack = match formats::is_zip(&cx.host.read_range(&archive, 0, 4)?) {
        true => Command::new(cx.host.require("unzip")?).arg("-o").args(options).arg(&archive),
        false => Command::new(cx.host.require("tar")?).args(["--extract", "--file"]).arg(&archive).args(options),
    };
    let run = |command: Command| cx.host.probe(command.untranslated().in_directory(unpacked.path()))?.checked();
    run(unpack).map_err(|error| error.context("Unable to list files in the archive"))?;
    let top = cx.host.list(unpacked.path())?;
    let names = top.iter().flat_map(|entry| [entry.path().as_os_str().as_encoded_bytes(), b"\0"].concat());
    run(Command::of(["tar", "--create", "--null", "--files-from=-", "--file"]).arg(&plain).stdin(names.collect::<Vec<u8>>()))?;
    Ok(plain)
}
