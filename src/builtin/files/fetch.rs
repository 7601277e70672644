use crate::module::prelude::*;
use crate::system::Algorithm;

pub static MODULE: Module = module!(
    "ansible.builtin.fetch",
    "Copies a file from the host to the controller.",
    Params,
    run
)
.notes("`mode` and the other attributes apply to the copy; Ansible accepts and ignores them.");

params! {
    struct Params<'a> {
        /// The file on the host.
        src: Option<&'a Value>,
        /// The folder in which it becomes `HOST/PATH`.
        dest: Option<&'a str>,
        /// `dest` is the file itself, or its folder if it ends in `/`.
        flat: bool = "false",
        /// Fail when the file cannot be read.
        fail_on_missing: bool = "true",
        /// Fail when the copy differs from the file.
        validate_checksum: bool = "true",
        ..file: FileParams,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    if cx.gate.policy().check {
        return Ok(Outcome::skipped(
            "check mode not (yet) supported for this module",
        ));
    }
    let src = match args.dest.and(args.src).map(Value::as_str) {
        None => bail!("src and dest are required"),
        Some(None) => bail!("Invalid type supplied for source option, it must be a string"),
        Some(Some(src)) => PathBuf::from(cx.host.expand(src)),
    };
    let checksum = match cx.host.hash(&src, Algorithm::Sha1) {
        Ok(checksum) => checksum,
        Err(error) => {
            let error = match error.errno {
                Some(libc::ENOENT) => {
                    Error::new("the remote file does not exist, not transferring")
                }
                _ => super::slurp::unreadable(&src, error),
            };
            return if args.fail_on_missing {
                Err(error.with("file", src))
            } else {
                Ok(Outcome::new()
                    .with("msg", format!("{error}, ignored"))
                    .with("file", src))
            };
        }
    };
    let dest = destination(args, cx, &src)?;
    let controller = cx.gate.to(Host::local());
    controller.parents(&dest)?;
    let write = args.file.write(&dest, Content::File(cx.host, &src))?;
    controller.write(&Write {
        secret: cx.gate.holds_secret(&src),
        ..write
    })?;
    let copied = Host::local().hash(&dest, Algorithm::Sha1)?;
    if args.validate_checksum && copied != checksum {
        bail!(
            "checksum mismatch: {} changed while it was fetched",
            src.display()
        );
    }
    let md5 = Host::local().hash(&dest, Algorithm::Md5)?;
    Ok(map! { "file" => src, "dest" => dest, "checksum" => copied, "remote_checksum" => checksum, "md5sum" => md5 }
        .into())
}

fn destination(args: &Params, cx: &Context, src: &Path) -> Result<PathBuf> {
    let variable = |name| {
        Ok::<_, Error>(
            cx.templar
                .var(name)?
                .unwrap_or_default()
                .text()
                .into_owned(),
        )
    };
    let given = args.dest.unwrap_or_default();
    let mut dest = Path::new(&variable("playbook_dir")?)
        .join(Host::local().expand_home(given).as_deref().unwrap_or(given));
    if !args.flat {
        let inside =
            Path::new(&variable("inventory_hostname")?).join(src.strip_prefix("/").unwrap_or(src));
        // The host's answers must not choose a place outside `dest`.
        dest.extend(
            inside
                .components()
                .filter(|part| matches!(part, std::path::Component::Normal(_))),
        );
    } else if given.ends_with('/') {
        dest.extend(src.file_name());
    } else if Host::local().is_dir(&dest) {
        bail!(
            "dest is an existing directory, use a trailing slash if you want to fetch src into that directory"
        );
    }
    if Host::local().is_dir(&dest) {
        bail!(
            "calculated dest '{}' is an existing directory, use another path",
            dest.display()
        );
    }
    Ok(dest)
}
