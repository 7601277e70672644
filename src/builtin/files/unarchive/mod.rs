mod extraction;
mod formats;

use extraction::Extraction;

use super::{Fetched, Source};
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.unarchive",
    "Unpacks a tar or zip archive into a folder.",
    Params,
    run
)
.rules(&[Rule::Exclusive(&["include", "exclude"]), Rule::Exclusive(&["copy", "remote_src"])])
.notes(
    "haler reads zip and tar, the latter also under gzip, bzip2, xz or zstd, by itself. `extra_opts`, other than \
     tar's `--strip-components`, need the `tar` or `unzip` program, which unpacks into a temporary folder \
     first. A member that would land outside `dest`, by `..` or \
         through a link, fails the task. Devices and pipes are left out. As in Ansible, a tar archive is \
         reported as changed for as long as `keep_newer` holds a member back.",
);

params! {
    struct Params<'a> {
        /// The archive; with `remote_src`, also a URL.
        src: &'a str => kind(Kind::Path),
        /// The folder, which must exist.
        dest: &'a Path,
        /// `src` is on the host, not in the playbook.
        remote_src: bool = "false",
        /// The opposite of `remote_src`.
        copy: bool = "true",
        /// Do nothing when this path exists.
        creates: Option<&'a str> => kind(Kind::Path),
        /// Unpack only the members that match one of these globs.
        include: Vec<&'a str>,
        /// Leave out the members that match one of these globs.
        exclude: Vec<&'a str>,
        /// Leave alone the files that are newer than the archive's.
        keep_newer: bool = "false",
        /// Return the members' names as `files`.
        list_files: bool = "false",
        /// Options of `tar` or `unzip`.
        extra_opts: Vec<&'a str>,
        /// Check the server's certificate.
        validate_certs: bool = "true",
        /// The size of Ansible's buffer; haler chooses its own.
        _io_buffer_size: i64 = "65536",
        /// Decrypt a source that is encrypted.
        decrypt: bool = "true",
        ..file: FileParams,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let src = args.src;
    let dest = args.dest;
    let steps = cx.gate.steps(&format!(
        "unarchive for {}",
        args.creates.unwrap_or_default()
    ));
    if let Some(path) = args
        .creates
        .filter(|path| cx.host.exists(path) && !steps.were_cut_short)
    {
        return Ok(Outcome::skipped(format!("skipped, since {path} exists")));
    }
    if dest.is_relative() {
        cx.warn(format!(
            "The relative destination {} starts at the working folder; give an absolute path",
            dest.display()
        ));
    }
    if !cx.host.is_dir(dest) {
        cx.gate.fail_unless_check_mode(Error::new(format!(
            "dest '{}' must be an existing dir",
            dest.display()
        )))?;
    }
    let (fetched, found);
    let source = if args.remote_src || !args.copy {
        fetched = Fetched::of(cx, src, args.validate_certs)?;
        if !cx.host.is_file(&fetched.path) {
            bail!("Source '{src}' does not exist");
        }
        Source::Streamed(cx.host, &fetched.path)
    } else {
        if src.contains("://") {
            return Err(Error::new("src is a URL, which only the host can fetch")
                .hint("add `remote_src: true`"));
        }
        found = cx.templar.find_file("files", src)?;
        Source::of_controller(cx, &found, args.decrypt)?
    };
    let options: Vec<&str> = args
        .extra_opts
        .iter()
        .copied()
        .filter(|option| !option.is_empty())
        .collect();
    let strip = match options[..] {
        [] => Some(0),
        [option] => option
            .strip_prefix("--strip-components=")
            .and_then(|count| count.parse().ok()),
        ["--strip-components", count] => count.parse().ok(),
        _ => None,
    };
    if args.creates.is_some() {
        steps.begin()?;
    }
    let mut extraction = Extraction::new(args, cx, strip.unwrap_or(0), source.is_secret())?;
    let handler = match (strip, formats::is_zip(source.content())?) {
        (Some(_), false) => formats::read_tar(source.content(), &mut extraction)?,
        (_, true) if options.is_empty() => {
            formats::read_zip(source.content(), cx.host.identity().umask, &mut extraction)?
        }
        (_, is_zip) => {
            formats::read_by_program(cx, source.content(), is_zip, &options, &mut extraction)?
        }
    };
    let is_held_back = extraction.has_kept_newer && handler != "ZipArchive";
    let names = extraction.finish()?;
    steps.finish()?;
    Ok(Outcome::from(file_params::describe(cx.host, dest)?)
        .with_all(map! { "dest" => dest, "src" => super::fetched::without_login(src), "handler" => handler })
        .with_some("files", args.list_files.then_some(names))
        .changed(cx.gate.changed() || is_held_back))
}
