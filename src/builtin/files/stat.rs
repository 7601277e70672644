use crate::module::prelude::*;
use crate::system::{Algorithm, FileKind, Stat};

pub static MODULE: Module = module!("ansible.builtin.stat", "Describes a path.", Params, run)
    .notes("`get_mime: false` saves starting a program, which is most of what the task costs.");

params! {
    struct Params<'a> {
        /// The path to describe.
        path: &'a Path => aliases(&["dest", "name"]),
        /// Describe what a link points to.
        follow: bool = "false",
        /// Hash a file's content.
        get_checksum: bool = "true",
        /// The hash to use.
        checksum_algorithm: &'a str = "sha1"
            => choices(&["md5", "sha1", "sha224", "sha256", "sha384", "sha512"]).aliases(&["checksum", "checksum_algo"]),
        /// Ask the `file` program for the media type and the character set.
        get_mime: bool = "true" => aliases(&["mime", "mime_type", "mime-type"]),
        /// Read the `chattr` flags.
        get_attributes: bool = "true" => aliases(&["attr", "attributes"]),
        /// Read the SELinux label.
        get_selinux_context: bool = "false",
        /// Left from old versions of Ansible: also return `md5`.
        get_md5: bool = "false",
    }
}

pub fn checksum(algorithm: &str, host: &Host, path: &Path) -> Result<String> {
    host.hash(path, Algorithm::named(algorithm).unwrap_or(Algorithm::Sha1))
}

/// What `stat` and `find` both say of a path.
pub fn details(host: &Host, path: &Path, stat: &Stat) -> Result<Map> {
    let is = |kind| stat.kind == kind;
    let has = |bit| stat.mode & bit != 0;
    let mut details = map! {
        "path" => path, "mode" => format!("{:04o}", stat.mode), "uid" => stat.uid, "gid" => stat.gid,
        "size" => stat.size, "inode" => stat.inode, "dev" => stat.device, "nlink" => stat.links,
        "atime" => stat.accessed.as_float(), "mtime" => stat.modified.as_float(),
        "ctime" => stat.status_changed.as_float(), "blocks" => stat.blocks, "disk_usage_bytes" => stat.blocks * 512,
        "isdir" => stat.is_dir(), "isreg" => stat.is_file(), "islnk" => stat.is_link(),
        "ischr" => is(FileKind::CharDevice), "isblk" => is(FileKind::BlockDevice),
        "isfifo" => is(FileKind::Fifo), "issock" => is(FileKind::Socket),
        "rusr" => has(0o400), "wusr" => has(0o200), "xusr" => has(0o100),
        "rgrp" => has(0o40), "wgrp" => has(0o20), "xgrp" => has(0o10),
        "roth" => has(0o4), "woth" => has(0o2), "xoth" => has(0o1),
        "isuid" => has(0o4000), "isgid" => has(0o2000),
    };
    details.extend(
        host.user(&stat.uid.to_string())?
            .map(|user| ("pw_name".into(), user.name.into())),
    );
    details.extend(
        host.group(&stat.gid.to_string())?
            .map(|(name, _)| ("gr_name".into(), name.into())),
    );
    Ok(details)
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let host = cx.host;
    let path = args.path;
    let Some(stat) = (if args.follow {
        host.stat(path)
    } else {
        host.lstat(path)
    })?
    else {
        return Ok(Outcome::new().with("stat", map! { "exists" => false }));
    };
    let readable = host.can_access(path, libc::R_OK)?;
    let mut found = details(host, path, &stat)?;
    found.extend(map! {
        "exists" => true, "block_size" => stat.block_size, "device_type" => stat.rdev, "readable" => readable,
        "writeable" => host.can_access(path, libc::W_OK)?, "executable" => host.can_access(path, libc::X_OK)?,
    });
    if stat.is_link() {
        found.extend(
            map! { "lnk_source" => host.real_path(path).unwrap_or(path.into()), "lnk_target" => host.read_link(path)? },
        );
    }
    if stat.is_file() && readable && args.get_checksum {
        found.set("checksum", checksum(args.checksum_algorithm, host, path)?);
    }
    if stat.is_file() && readable && args.get_md5 {
        found.set("md5", host.hash(path, Algorithm::Md5)?);
    }
    if args.get_mime {
        let said = media_type(host, path, &stat).unwrap_or_default();
        let (kind, charset) = said
            .trim()
            .split_once("; charset=")
            .unwrap_or(("unknown", "unknown"));
        found.extend(map! { "mimetype" => kind, "charset" => charset });
    }
    if args.get_attributes {
        let (flags, version) = if stat.is_file() || stat.is_dir() {
            host.inode_flags(path)?
        } else {
            Default::default()
        };
        let (letters, names): (String, Vec<_>) = flags.into_iter().unzip();
        let version = version.map(|version| version.to_string());
        found.extend(map! { "version" => version, "attributes" => names, "attr_flags" => letters });
    }
    if args.get_selinux_context {
        let label = host.selinux_label(path)?;
        let part = |index| {
            label
                .as_ref()
                .and_then(|label| label.splitn(4, ':').nth(index))
        };
        found.set("selinux_context", (0..4).map(part).collect::<Value>());
    }
    Ok(Outcome::new().with("stat", found))
}

fn media_type(host: &Host, path: &Path, stat: &Stat) -> Option<String> {
    let program = host.which("file")?;
    let kind = match stat.kind {
        FileKind::Directory => "directory",
        FileKind::Link => "symlink",
        FileKind::File if stat.size == 0 => "x-empty",
        _ => {
            return Some(
                host.probe(
                    Command::new(program)
                        .args(["--brief", "--mime", "--"])
                        .arg(path),
                )
                .ok()?
                .out(),
            );
        }
    };
    Some(format!("inode/{kind}; charset=binary"))
}
