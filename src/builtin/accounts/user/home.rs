//! The user's home folder and SSH key.

use super::Params;
use crate::builtin::accounts::keygen;
use crate::facts::accounts::login_default;
use crate::module::prelude::*;
use crate::system::{Account, LinkKind, Walk};

/// For a user who exists, but has none or half of one. What is there stays.
pub fn create(args: &Params, cx: &Context, user: &Account) -> Result<()> {
    let octal = |text: Option<String>| u32::from_str_radix(&text?, 8).ok();
    let umask = || {
        octal(
            args.umask
                .map(String::from)
                .or_else(|| login_default(cx.host, "UMASK")),
        )
        .unwrap_or(0o22)
    };
    let mode = octal(login_default(cx.host, "HOME_MODE")).unwrap_or_else(|| 0o777 & !umask());
    let owned = |mode| Attributes::with_mode(mode).owned_by(user.uid, user.gid);
    cx.gate.parents(&user.home)?;
    cx.gate.directory(&user.home, &owned(mode))?;
    let skeleton = Path::new(args.skeleton.unwrap_or("/etc/skel"));
    for entry in if cx.host.is_dir(skeleton) {
        cx.host.walk(skeleton, Walk::default())?
    } else {
        Vec::new()
    } {
        let source = skeleton.join(entry.path());
        let path = user.home.join(entry.path());
        let attributes = owned(entry.stat.mode);
        if cx
            .host
            .lstat(&path)?
            .is_some_and(|found| !found.is_link() || found.uid == user.uid)
        {
            continue;
        } else if entry.stat.is_dir() {
            cx.gate.directory(&path, &attributes)?;
        } else if entry.stat.is_link() {
            cx.gate
                .link(&path, &cx.host.read_link(&source)?, LinkKind::Symbolic)?;
            cx.gate.set_attributes(&path, &attributes, false)?;
        } else if entry.stat.is_file() {
            cx.gate.write(&Write {
                attributes,
                follow: false,
                ..Write::new(&path, Content::File(cx.host, &source))
            })?;
        }
    }
    Ok(())
}

/// Makes the key unless there is one, and gives its return values.
pub fn ssh_key(args: &Params, cx: &Context, user: &Account) -> Result<Map> {
    let kind = args.ssh_key_type;
    let path = user
        .home
        .join(args.ssh_key_file.unwrap_or(&format!(".ssh/id_{kind}")));
    let public_path = keygen::public_path(&path);
    let steps = cx.gate.steps(&format!("ssh key {}", path.display()));
    let is_half_made = steps.were_cut_short && cx.host.lstat(&public_path)?.is_none();
    if args.force
        || is_half_made
        || (cx.host.lstat(&path)?.is_none() && cx.host.lstat(&public_path)?.is_none())
    {
        if !cx.host.is_dir(&user.home) {
            cx.gate.fail_unless_check_mode(Error::new(format!(
                "User {} home directory does not exist",
                user.name
            )))?;
        }
        if let Some(folder) = path.parent().filter(|folder| !cx.host.exists(folder)) {
            cx.gate.directory(
                folder,
                &Attributes::with_mode(0o700).owned_by(user.uid, user.gid),
            )?;
        }
        let comment = format!("ansible-generated on {}", cx.host.node_name()?);
        let options = Command::of(["-t", kind, "-C", args.ssh_key_comment.unwrap_or(&comment)])
            .option(
                "-b",
                args.ssh_key_bits
                    .filter(|&bits| bits > 0)
                    .map(|bits| bits.to_string()),
            );
        let pair = keygen::generate(cx, options, args.ssh_key_passphrase.unwrap_or_default())?;
        steps.begin()?;
        pair.save(
            cx,
            &path,
            &Attributes::default().owned_by(user.uid, user.gid),
        )?;
    }
    steps.finish()?;
    // The user owns the folder, so only what parses as a public key is passed on.
    let line = cx.host.read_text(&public_path)?.unwrap_or_default();
    let described = keygen::summary(&line).map(|(size, fingerprint, kind)| {
        let comment = line.trim().splitn(3, ' ').nth(2).unwrap_or("no comment");
        (
            format!("{size} {fingerprint} {comment} ({})", kind.to_uppercase()),
            line.trim(),
        )
    });
    let (fingerprint, public) = described.unzip();
    Ok(
        map! { "ssh_key_file" => path, "ssh_fingerprint" => fingerprint, "ssh_public_key" => public },
    )
}
