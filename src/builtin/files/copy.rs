use super::source::{Delivery, Order, Placement, Source};
use crate::module::prelude::*;
use crate::system::{Entry, LinkKind, Walk};
use crate::value::{Data, json};

pub static MODULE: Module = module!(
    "ansible.builtin.copy",
    "Copies a file or a folder to the host.",
    Params,
    run
)
.file_work(FileWork::Rewrites)
.notes("`md5sum` is only returned for files of up to 16 MiB.");

params! {
    struct Params<'a> {
        /// The file or folder to copy. A folder's name that ends in `/` stands for its contents.
        src: Option<&'a str> => kind(Kind::Path),
        /// The file's content, in place of `src`. A list or a mapping is written as JSON.
        content: Option<&'a Value>,
        /// Where to put it.
        dest: Option<&'a Path>,
        /// `src` is on the host, not in the playbook.
        remote_src: bool = "false",
        /// Copy what the links in a folder point to. The default, but for `remote_src`.
        local_follow: Option<bool>,
        /// The SHA-1 that the content must have.
        checksum: Option<&'a str>,
        /// Decrypt a source that is encrypted.
        decrypt: bool = "true",
        ..placement: Placement,
        ..delivery: Delivery,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let src = args.src.unwrap_or_default();
    let dest = args.dest.unwrap_or(Path::new(""));
    let order = Order {
        dest,
        origin: None,
        replaces: args.placement.force,
        checksum: args.checksum,
    };
    match args.content {
        None if src.is_empty() => bail!("src (or content) is required"),
        _ if text_of(dest).is_empty() => bail!("dest is required"),
        Some(_) if !src.is_empty() => bail!("src and content are mutually exclusive"),
        Some(_) if text_of(dest).ends_with('/') || cx.host.is_dir(dest) => {
            bail!("can not use content with a dir as dest")
        }
        Some(content) => {
            let bytes = match content.data() {
                Data::Map(_) | Data::List(_) => json::Style::default().write(content).into_bytes(),
                Data::Bytes(bytes) => bytes.to_vec(),
                _ => content.text().into_owned().into_bytes(),
            };
            return Source::Held {
                bytes,
                secret: content.holds_credential(),
            }
            .deliver(&args.delivery, cx, order);
        }
        None => {}
    }
    let copying = Copying {
        args,
        cx,
        from: if args.remote_src {
            cx.host
        } else {
            Host::local()
        },
    };
    let path = if args.remote_src {
        src.into()
    } else {
        cx.templar.find_file("files", src)?
    };
    match copying.from.stat(&path)? {
        None => bail!("Source {src} not found"),
        Some(stat) if stat.is_dir() => {
            let is_contents_only = src.ends_with('/') || src.ends_with("/.") || src == ".";
            let name = if is_contents_only {
                None
            } else {
                path.file_name()
            };
            copying.tree(&path, &name.map_or(dest.into(), |name| dest.join(name)))
        }
        Some(stat) if !stat.is_file() => bail!("Cannot copy invalid source '{src}': not a file"),
        Some(_) => {
            let source = copying.source(&path)?;
            let dest = &args
                .placement
                .destination(&args.delivery.file, cx, dest, &path)?;
            source.deliver(
                &args.delivery,
                cx,
                Order {
                    dest,
                    origin: Some((copying.from, &path)),
                    ..order
                },
            )
        }
    }
}

struct Copying<'a> {
    args: &'a Params<'a>,
    cx: &'a Context<'a>,
    from: &'a Host,
}

impl<'a> Copying<'a> {
    fn source(&self, path: &'a Path) -> Result<Source<'a>> {
        if self.args.remote_src {
            Ok(Source::Streamed(self.from, path))
        } else {
            Source::of_controller(self.cx, path, self.args.decrypt)
        }
    }

    fn tree(&self, root: &Path, dest: &Path) -> Result<Outcome> {
        let Copying { args, cx, from } = *self;
        let remote = args.remote_src;
        let follow = args.local_follow.unwrap_or(!remote);
        let entries = from.walk(
            root,
            Walk {
                follow,
                ..Walk::default()
            },
        )?;
        self.folder(dest, from.stat(root)?.map_or(0o755, |stat| stat.mode))?;
        let mut files = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let path = root.join(entry.path());
            let target = dest.join(entry.path());
            // A link stays one when it is broken, or when the walk did not enter it since it leads in a circle.
            let was_entered = || {
                entries
                    .get(index + 1)
                    .is_some_and(|next: &Entry| next.path().starts_with(entry.path()))
                    || from.list(&path).is_ok_and(|inside| inside.is_empty())
            };
            let followed = (follow && entry.stat.is_link())
                .then(|| from.stat(&path).ok().flatten())
                .flatten();
            let stat = followed
                .filter(|stat| !stat.is_dir() || was_entered())
                .unwrap_or(entry.stat);
            if stat.is_dir() {
                self.folder(&target, stat.mode)?;
            } else if !args.placement.force && cx.host.lstat(&target)?.is_some() {
                continue;
            } else if stat.is_link() {
                cx.gate
                    .link(&target, &from.read_link(&path)?, LinkKind::Symbolic)?;
                cx.gate
                    .set_attributes(&target, &args.delivery.file.attributes()?, false)?;
            } else if stat.is_file() {
                let source = self.source(&path)?;
                let mut write = source.write(&args.delivery, &target, Some(stat.mode))?;
                if remote && write.attributes.mode.is_none() {
                    write.default_mode = Some(stat.mode);
                }
                cx.gate.write(&Write {
                    in_bulk: true,
                    ..write
                })?;
                files.push(entry.path());
            } else {
                bail!(
                    "Cannot copy invalid source '{}': not a file",
                    path.display()
                );
            }
        }
        cx.gate.end_bulk(dest)?;
        // As in Ansible, a folder with one file gives that file's return values.
        if let ([only], false) = (&files[..], remote) {
            let target = dest.join(only);
            return Ok(file_params::describe(cx.host, &target)?
                .with("dest", target)
                .with("src", root.join(only))
                .into());
        }
        Ok(Outcome::new()
            .with(
                "dest",
                format!("{}/", args.dest.map_or("", text_of).trim_end_matches('/')),
            )
            .with("src", root))
    }

    /// A folder that exists keeps its mode. A copy within the host takes over the modes of its source.
    fn folder(&self, path: &Path, own_mode: u32) -> Result<bool> {
        let wanted = self
            .args
            .placement
            .folder_attributes(&self.args.delivery.file)?;
        let remote = self.args.remote_src;
        let attributes = match (self.cx.host.is_dir(path), remote) {
            (true, false) => return Ok(false),
            (true, true) => Attributes {
                mode: None,
                ..wanted
            },
            (false, true) => Attributes {
                mode: wanted.mode.or(Some(Mode::Exact(own_mode))),
                ..wanted
            },
            (false, false) => wanted,
        };
        self.cx.gate.directory(path, &attributes)
    }
}
