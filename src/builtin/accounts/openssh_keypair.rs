use super::keygen;
use crate::module::prelude::*;

pub static MODULE: Module = Module::new("community.crypto.openssh_keypair", "Makes an SSH key pair.", run)
    .params(&[
        Param::path("path", "The private key; the public one gets `.pub` added.").required(),
        Param::str("state", "Whether the pair should exist.").choices(&["absent", "present"]).default("present"),
        Param::str("type", "The algorithm.").choices(&["dsa", "ecdsa", "ed25519", "rsa"]).default("rsa"),
        Param::int("size", "The bits; by default 4096 for RSA and 256 for ECDSA."),
        Param::str("comment", "The public key's comment."),
        Param::str("passphrase", "What the private key is encrypted with.").secret(),
        Param::str("private_key_format", "How the private key is written.")
            .choices(&["auto", "pkcs1", "pkcs8", "ssh"])
            .default("auto"),
        Param::str("regenerate", "When a key that exists may be replaced.")
            .choices(&["always", "fail", "full_idempotence", "never", "partial_idempotence"])
            .default("partial_idempotence"),
        Param::bool("force", "The same as `regenerate: always`.").default("false"),
        Param::str("backend", "haler always uses `ssh-keygen`.")
            .choices(&["auto", "cryptography", "opensshbin"])
            .default("auto"),
    ])
    .shared(&[file_params::ATTRIBUTES])
    .notes("A new `comment` is written to the public key alone.");

/// Each format's name, its `-m` for `ssh-keygen`, and how its files start.
const FORMATS: [(&str, Option<&str>, &[&str]); 3] = [
    ("ssh", None, &["OPENSSH"]),
    ("pkcs1", Some("PEM"), &["RSA", "DSA", "EC"]),
    ("pkcs8", Some("PKCS8"), &["PRIVATE", "ENCRYPTED"]),
];

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let (path, kind) = (args.path("path"), args.str("type"));
    let public_path = keygen::public_path(path);
    if args.str("state") == "absent" {
        cx.gate.remove(path).and_then(|_| cx.gate.remove(&public_path))?;
        return Ok(Outcome::new().with("filename", path));
    }
    let size = match (kind, args.int("size")) {
        ("ed25519", _) | ("ecdsa", None) => 256,
        ("dsa", None) => 1024,
        (_, size) => size.unwrap_or(4096),
    };
    let format = FORMATS.iter().find(|format| format.0 == args.str("private_key_format"));
    let (private, regenerate) =
        (cx.host.read_text(path)?, if args.flag("force") { "always" } else { args.str("regenerate") });
    let mut derived = None;
    if let Some(private) = private.filter(|_| regenerate != "always") {
        let public = public_of(cx, &private, args.str("passphrase"))?;
        let has_format = format
            .is_none_or(|(.., starts)| starts.iter().any(|start| private.starts_with(&format!("-----BEGIN {start} "))));
        let fits = public
            .as_deref()
            .and_then(keygen::summary)
            .map(|(bits, _, found)| i64::from(bits) == size && found == kind && has_format);
        derived = match (fits, regenerate) {
            (Some(true), _) | (Some(false), "never") => public,
            (_, "full_idempotence") | (Some(false), "partial_idempotence") => None,
            (Some(false), _) => {
                return Err(
                    Error::new("Key has wrong type and/or size").hint("set `regenerate` or `force` to replace it")
                );
            }
            (None, _) => {
                let error = Error::new("Unable to read the key. The key is protected with a passphrase or broken");
                return Err(error.hint("set `regenerate: full_idempotence` to replace it"));
            }
        };
    }
    let attributes = args.attributes()?;
    let public = match derived {
        Some(derived) => {
            let old = cx.host.read_text(&public_path)?.unwrap_or_default();
            let old_comment = old.trim_end().strip_prefix(&derived).map(str::trim);
            let line = match args.opt_str("comment") {
                comment if old_comment.is_some() && comment.is_none_or(|comment| Some(comment) == old_comment) => {
                    old.clone()
                }
                comment => format!("{}\n", format!("{derived} {}", comment.unwrap_or_default()).trim_end()),
            };
            cx.gate.set_attributes(path, &attributes, true)?;
            cx.gate.write(&Write { attributes, default_mode: Some(0o644), ..Write::bytes(&public_path, &line) })?;
            line
        }
        None => {
            let options = Command::of(["-t", kind, "-b", &size.to_string(), "-C", args.str("comment")]);
            let pair =
                keygen::generate(cx, options.option("-m", format.and_then(|format| format.1)), args.str("passphrase"))?;
            pair.save(cx, path, &attributes)?;
            pair.public
        }
    };
    let (size, fingerprint, kind) = keygen::summary(&public).unwrap_or_default();
    let comment = public.trim().splitn(3, ' ').nth(2).unwrap_or_default();
    Ok(map! { "filename" => path, "size" => size, "type" => kind, "fingerprint" => fingerprint, "comment" => comment, "public_key" => public.trim() }.into())
}

/// The public key's type and blob; nothing when the private key is broken, or `passphrase` is not its own.
fn public_of(cx: &Context, private: &str, passphrase: &str) -> Result<Option<String>> {
    let parsed = ssh_key::PrivateKey::from_openssh(private).ok();
    let line = match parsed.as_ref().map_or(private.contains("ENCRYPTED"), |key| key.is_encrypted()) {
        is_encrypted if is_encrypted == passphrase.is_empty() => None,
        false if parsed.is_some() => parsed.and_then(|key| key.public_key().to_openssh().ok()),
        _ => {
            // ssh-keygen refuses a key that others may read.
            let scratch = cx.gate.scratch()?;
            let copy = scratch.file("key", Content::Bytes(private.as_bytes()), 0o600)?;
            keygen::ask(cx, Command::of(["ssh-keygen", "-y", "-f"]).arg(copy), passphrase)?
                .checked()
                .ok()
                .map(|output| output.out())
        }
    };
    Ok(line.map(|line| line.split_whitespace().take(2).collect::<Vec<_>>().join(" ")))
}
