mod extraction;
mod formats;

use extraction::Extraction;

use super::{Fetched, Source, source};
use crate::module::prelude::*;

pub static MODULE: Module = Module::new(
    "ansible.builtin.unarchive",
    "Unpacks a tar or zip archive into a folder.",
    run,
)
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
    "haler reads tar, also under gzip, bzip2, xz or zstd, by itself. A zip archive needs the `unzip` program, as in \
         Ansible, and `extra_opts` other than `--strip-components` need `tar`; those unpack into a temporary folder \
         first. A member that would land outside `dest`, by `..` or \
         through a link, fails the task. Devices and pipes are left out. As in Ansible, a tar archive is \
         reported as changed for as long as `keep_newer` holds a member back.",
);

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let (src, dest) = (args.str("src"), args.path("dest"));
    let steps = cx.gate.steps(&format!("unarchive for {}", args.str("creates")));
    if let Some(path) = args.opt_str("creates").filter(|path| cx.host.exists(path) && !steps.were_cut_short) {
        return Ok(Outcome::skipped(format!("skipped, since {path} exists")));
    }
    if dest.is_relative() {
        cx.warn(format!(
            "The relative destination {} starts at the working folder; give an absolute path",
            dest.display()
        ));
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
        if src.contains("://") {
            return Err(Error::new("src is a URL, which only the host can fetch").hint("add `remote_src: true`"));
        }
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
    if args.is_given("creates") {
        steps.begin()?;
    }
    let mut extraction = Extraction::new(args, cx, strip.unwrap_or(0), source.is_secret())?;
    let handler = match (strip, formats::is_zip(source.content())?) {
        (Some(_), false) => formats::read_tar(source.content(), &mut extraction)?,
        (_, is_zip) => formats::read_by_program(cx, source.content(), is_zip, &options, &mut extraction)?,
    };
    let is_held_back = extraction.has_kept_newer && handler != "ZipArchive";
    let names = extraction.finish()?;
    steps.finish()?;
    Ok(Outcome::from(file_params::describe(cx.host, dest)?)
        .with_all(map! { "dest" => dest, "src" => super::fetched::without_login(src), "handler" => handler })
        .with_some("files", args.flag("list_files").then_some(names))
        .changed(cx.gate.changed() || is_held_back))
}
