use super::source::{self, Source};
use crate::module::prelude::*;
use crate::system::{Entry, LinkKind, Walk};
use crate::value::{Data, json};

pub static MODULE: Module = Module::new("ansible.builtin.copy", "Copies a file or a folder to the host.", run)
    .params(&[
        Param::path("src", "The file or folder to copy. A folder's name that ends in `/` stands for its contents."),
        Param::raw("content", "The file's content, in place of `src`. A list or a mapping is written as JSON."),
        Param::path("dest", "Where to put it."),
        Param::bool("remote_src", "`src` is on the host, not in the playbook.").default("false"),
        Param::raw("directory_mode", "The permissions of the folders that are made."),
        Param::bool("local_follow", "Copy what the links in a folder point to. The default, but for `remote_src`."),
        Param::str("checksum", "The SHA-1 that the content must have."),
        source::DECRYPT,
        source::FOLLOW,
        source::FORCE,
        file_params::BACKUP,
        file_params::VALIDATE,
    ])
    .shared(&[file_params::ATTRIBUTES])
    .notes("`md5sum` is only returned for files of up to 16 MiB.");

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let (src, dest) = (args.str("src"), args.path("dest"));
    match args.get("content") {
        None if src.is_empty() => bail!("src (or content) is required"),
        _ if args.str("dest").is_empty() => bail!("dest is required"),
        Some(_) if !src.is_empty() => bail!("src and content are mutually exclusive"),
        Some(_) if args.str("dest").ends_with('/') || cx.host.is_dir(dest) => {
            bail!("can not use content with a dir as dest")
        }
        Some(content) => {
            let bytes = match content.data() {
                Data::Map(_) | Data::List(_) => json::Style::default().write(content).into_bytes(),
                Data::Bytes(bytes) => bytes.to_vec(),
                _ => content.text().into_owned().into_bytes(),
            };
            return Source::Held { bytes, secret: content.holds_credential() }.deliver(args, cx, dest, None);
        }
        None => {}
    }
    let copying = Copying { args, cx, from: if args.flag("remote_src") { cx.host } else { Host::local() } };
    let path = if args.flag("remote_src") { src.into() } else { cx.templar.find_file("files", src)? };
    match copying.from.stat(&path)? {
        None => bail!("Source {src} not found"),
        Some(stat) if stat.is_dir() => {
            let name = path.file_name().filter(|_| !src.ends_with('/') && !src.ends_with("/.") && src != ".");
            copying.tree(&path, &name.map_or(dest.into(), |name| dest.join(name)))
        }
        Some(stat) if !stat.is_file() => bail!("Cannot copy invalid source '{src}': not a file"),
        Some(_) => {
            let source = copying.source(&path)?;
            source.deliver(args, cx, &source::destination(args, cx, &path)?, Some((copying.from, &path)))
        }
    }
}

struct Copying<'a> {
    args: &'a Args,
    cx: &'a Context<'a>,
    from: &'a Host,
}

impl<'a> Copying<'a> {
    fn source(&self, path: &'a Path) -> Result<Source<'a>> {
        match self.args.flag("remote_src") {
            true => Ok(Source::Streamed(self.from, path)),
            false => Source::of_controller(self.cx, path, self.args.flag("decrypt")),
        }
    }

    fn tree(&self, root: &Path, dest: &Path) -> Result<Outcome> {
        let Copying { args, cx, from } = *self;
        let remote = args.flag("remote_src");
        let follow = args.opt_flag("local_follow").unwrap_or(!remote);
        let entries = from.walk(root, Walk { follow, ..Walk::default() })?;
        self.folder(dest, from.stat(root)?.map_or(0o755, |stat| stat.mode))?;
        let mut files = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let (path, target) = (root.join(entry.path()), dest.join(entry.path()));
            // A link stays one when it is broken, or when the walk did not enter it since it leads in a circle.
            let was_entered = || {
                entries.get(index + 1).is_some_and(|next: &Entry| next.path().starts_with(entry.path()))
                    || from.list(&path).is_ok_and(|inside| inside.is_empty())
            };
            let followed = (follow && entry.stat.is_link()).then(|| from.stat(&path).ok().flatten()).flatten();
            let stat = followed.filter(|stat| !stat.is_dir() || was_entered()).unwrap_or(entry.stat);
            if stat.is_dir() {
                self.folder(&target, stat.mode)?;
            } else if !args.flag("force") && cx.host.lstat(&target)?.is_some() {
                continue;
            } else if stat.is_link() {
                cx.gate.link(&target, &from.read_link(&path)?, LinkKind::Symbolic)?;
                cx.gate.set_attributes(&target, &args.attributes()?, false)?;
            } else if stat.is_file() {
                let source = self.source(&path)?;
                let mut write = source.write(args, &target, Some(stat.mode))?;
                if remote && args.opt_str("mode") != Some("preserve") {
                    (write.attributes.mode, write.default_mode) = (None, Some(stat.mode));
                }
                cx.gate.write(&Write { in_bulk: true, ..write })?;
                files.push(entry.path());
            } else {
                bail!("Cannot copy invalid source '{}': not a file", path.display());
            }
        }
        cx.gate.end_bulk(dest)?;
        // As in Ansible, the `mode` of a copy within the host is that of `dest` alone.
        if remote && !args.is_given("directory_mode") {
            cx.gate.set_attributes(
                args.path("dest"),
                &Attributes { mode: args.attributes()?.mode, ..Attributes::default() },
                true,
            )?;
        }
        // As in Ansible, a folder with one file gives that file's return values.
        if let ([only], false) = (&files[..], remote) {
            let target = dest.join(only);
            return Ok(file_params::describe(cx.host, &target)?
                .with("dest", target)
                .with("src", root.join(only))
                .into());
        }
        Ok(Outcome::new().with("dest", format!("{}/", args.str("dest").trim_end_matches('/'))).with("src", root))
    }

    /// A folder that exists keeps its mode. A copy within the host takes over the modes of its source.
    fn folder(&self, path: &Path, own_mode: u32) -> Result<bool> {
        let (wanted, remote) = (source::folder_attributes(self.args)?, self.args.flag("remote_src"));
        let attributes = match (self.cx.host.is_dir(path), remote) {
            (true, false) => return Ok(false),
            (true, true) => Attributes { mode: None, ..wanted },
            (false, true) => Attributes { mode: wanted.mode.or(Some(Mode::Exact(own_mode))), ..wanted },
            (false, false) => wanted,
        };
        self.cx.gate.directory(path, &attributes)
    }
}
