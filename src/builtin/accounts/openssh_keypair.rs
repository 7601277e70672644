use super::keygen;
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "community.crypto.openssh_keypair",
    "Makes an SSH key pair.",
    Params,
    run
)
.notes("A new `comment` is written to the public key alone.");

choices! {
    pub(crate) enum KeyType { Dsa = "dsa", Ecdsa = "ecdsa", Ed25519 = "ed25519", Rsa = "rsa" }
}

params! {
    struct Params<'a> {
        /// The private key; the public one gets `.pub` added.
        path: &'a Path,
        /// Whether the pair should exist.
        state: Presence = "present",
        /// The algorithm.
        r#type: KeyType = "rsa",
        /// The bits; by default 4096 for RSA and 256 for ECDSA.
        size: Option<i64>,
        /// The public key's comment.
        comment: Option<&'a str>,
        /// What the private key is encrypted with.
        passphrase: Option<&'a str> => secret(),
        /// How the private key is written.
        private_key_format: &'a str = "auto" => choices(&["auto", "pkcs1", "pkcs8", "ssh"]),
        /// When a key that exists may be replaced.
        regenerate: &'a str = "partial_idempotence"
            => choices(&["always", "fail", "full_idempotence", "never", "partial_idempotence"]),
        /// The same as `regenerate: always`.
        force: bool = "false",
        /// haler always uses `ssh-keygen`.
        _backend: &'a str = "auto" => choices(&["auto", "cryptography", "opensshbin"]),
        ..file: FileParams,
    }
}

/// A format's name, its `-m` for `ssh-keygen`, and how its files start.
type Format = (&'static str, Option<&'static str>, &'static [&'static str]);

const FORMATS: [Format; 3] = [
    ("ssh", None, &["OPENSSH"]),
    ("pkcs1", Some("PEM"), &["RSA", "DSA", "EC"]),
    ("pkcs8", Some("PKCS8"), &["PRIVATE", "ENCRYPTED"]),
];

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let path = args.path;
    let attributes = args.file.attributes()?;
    let public_path = keygen::public_path(path);
    if args.state == Presence::Absent {
        cx.gate
            .remove(path)
            .and_then(|_| cx.gate.remove(&public_path))?;
        return Ok(Outcome::new().with("filename", path));
    }
    let public = match kept_key(args, cx)? {
        Some(key) => {
            let old = cx.host.read_text(&public_path)?.unwrap_or_default();
            let old_comment = old.trim_end().strip_prefix(&key).map(str::trim);
            let comment = args.comment;
            let is_right = old_comment.is_some() && (comment.is_none() || comment == old_comment);
            let line = if is_right {
                old
            } else {
                format!("{key} {}", args.comment.unwrap_or_default())
                    .trim_end()
                    .to_owned()
                    + "\n"
            };
            cx.gate.set_attributes(path, &attributes, true)?;
            cx.gate.write(&Write {
                attributes,
                default_mode: Some(0o644),
                ..Write::bytes(&public_path, &line)
            })?;
            line
        }
        None => {
            let options = Command::of([
                "-t",
                args.r#type.as_str(),
                "-b",
                &size(args).to_string(),
                "-C",
                args.comment.unwrap_or_default(),
            ]);
            let options = options.option("-m", format(args).and_then(|(_, option, _)| option));
            let pair = keygen::generate(cx, options, args.passphrase.unwrap_or_default())?;
            pair.save(cx, path, &attributes)?;
            pair.public
        }
    };
    let (size, fingerprint, kind) = keygen::summary(&public).unwrap_or_default();
    Ok(Outcome::from(map! {
        "filename" => path, "size" => size, "type" => kind, "fingerprint" => fingerprint,
        "comment" => public.trim().splitn(3, ' ').nth(2).unwrap_or_default(), "public_key" => public.trim(),
    }))
}

fn size(args: &Params) -> i64 {
    match (args.r#type, args.size) {
        (KeyType::Ed25519, _) | (KeyType::Ecdsa, None) => 256,
        (KeyType::Dsa, None) => 1024,
        (_, size) => size.unwrap_or(4096),
    }
}

fn format(args: &Params) -> Option<Format> {
    FORMATS
        .into_iter()
        .find(|(name, ..)| *name == args.private_key_format)
}

/// The public half of the key that is there; `None` when a new one is due.
fn kept_key(args: &Params, cx: &Context) -> Result<Option<String>> {
    let regenerate = if args.force {
        "always"
    } else {
        args.regenerate
    };
    if regenerate == "always" {
        return Ok(None);
    }
    let Some(private) = cx.host.read_text(args.path)? else {
        return Ok(None);
    };
    let public = public_of(cx, &private, args.passphrase.unwrap_or_default())?;
    let has_format = format(args).is_none_or(|(.., starts)| {
        starts
            .iter()
            .any(|start| private.starts_with(&format!("-----BEGIN {start} ")))
    });
    let summary = public.as_deref().and_then(keygen::summary);
    let fits = summary.map(|(bits, _, kind)| {
        i64::from(bits) == size(args) && kind == args.r#type.as_str() && has_format
    });
    let hint = "set `regenerate: full_idempotence` to replace it";
    match (fits, regenerate) {
        (Some(true), _) | (Some(false), "never") => Ok(public),
        (_, "full_idempotence") | (Some(false), "partial_idempotence") => Ok(None),
        (Some(false), _) => {
            Err(Error::new("the key is of another type, size or format").hint(hint))
        }
        (None, _) => Err(Error::new("the key is broken, or has another passphrase").hint(hint)),
    }
}

/// The public key's type and blob; `None` when the private key is broken, or `passphrase` is not its own.
fn public_of(cx: &Context, private: &str, passphrase: &str) -> Result<Option<String>> {
    let parsed = ssh_key::PrivateKey::from_openssh(private).ok();
    let line = match parsed
        .as_ref()
        .map_or(private.contains("ENCRYPTED"), |key| key.is_encrypted())
    {
        is_encrypted if is_encrypted == passphrase.is_empty() => None,
        false if parsed.is_some() => parsed.and_then(|key| key.public_key().to_openssh().ok()),
        _ => {
            // ssh-keygen refuses a key that others may read.
            let scratch = cx.gate.scratch()?;
            let copy = scratch.file("key", Content::Bytes(private.as_bytes()), 0o600)?;
            keygen::ask(
                cx,
                Command::of(["ssh-keygen", "-y", "-f"]).arg(copy),
                passphrase,
            )?
            .checked()
            .ok()
            .map(|output| output.out())
        }
    };
    Ok(line.map(|line| {
        line.split_whitespace()
            .take(2)
            .collect::<Vec<_>>()
            .join(" ")
    }))
}
