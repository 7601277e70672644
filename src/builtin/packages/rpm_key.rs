use super::openpgp;
use crate::module::prelude::*;
use crate::system::rpm;

pub static MODULE: Module = module!(
    "ansible.builtin.rpm_key",
    "Has rpm trust a key, or stop trusting it.",
    Params,
    run
);

params! {
    struct Params<'a> {
        /// The key's file on the host, or its URL; or the id of one that rpm has.
        key: &'a str,
        /// Whether it should be trusted.
        state: Presence = "present",
        /// The key must have one of these.
        fingerprint: Vec<&'a str>,
        /// Check the server's certificate.
        validate_certs: bool = "true",
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let place = args.key;
    let installed = rpm::installed(cx.host, "/")?;
    // rpm names a key by the end of its fingerprint, or from version 6 on by all of it.
    let known = |id: &str| {
        let versions = installed
            .iter()
            .filter(|package| package.name == "gpg-pubkey")
            .map(|package| &package.version);
        versions.into_iter().find(|version| {
            id.ends_with(&version.to_uppercase()) || version.to_uppercase().ends_with(id)
        })
    };
    let erase = |version: &str| {
        rpm::command("/")
            .args(["--erase", "--allmatches"])
            .arg(format!("gpg-pubkey-{}", version.to_lowercase()))
    };
    let keys = match openpgp::id(place) {
        Some(id) => vec![openpgp::PublicKey {
            fingerprints: vec![id],
            bytes: Vec::new(),
        }],
        None => openpgp::parse(&openpgp::fetch(cx, place, args.validate_certs)?)?,
    };
    let expected: Vec<String> = args
        .fingerprint
        .iter()
        .copied()
        .filter(|text| !text.is_empty())
        .map(|text| openpgp::id(text).unwrap_or(text.into()))
        .collect();
    if keys.is_empty() {
        bail!("Not a public key: {place}");
    }
    for key in keys {
        match (args.state, known(key.fingerprint())) {
            (Presence::Absent, Some(version)) => {
                drop(cx.gate.run(erase(version), Undo::Impossible)?)
            }
            (Presence::Present, None) if key.bytes.is_empty() => {
                bail!("rpm does not have that key; to import it, give its file or URL")
            }
            (Presence::Present, None)
                if !expected.is_empty()
                    && !key.fingerprints.iter().any(|own| expected.contains(own)) =>
            {
                bail!(
                    "`fingerprint` does not match the key's, which is {}",
                    key.fingerprint()
                )
            }
            (Presence::Present, None) => {
                let scratch = cx.gate.scratch()?;
                let fingerprint = key.fingerprint();
                let file = scratch.file(
                    "key.asc",
                    Content::Bytes(&openpgp::armored(&key.bytes)?),
                    0o600,
                )?;
                let id = fingerprint[fingerprint.len().saturating_sub(8)..].to_lowercase();
                let is_known = Probe::success(
                    rpm::command("/")
                        .arg("--query")
                        .arg(format!("gpg-pubkey-{id}")),
                );
                let undo = Reversal::setting(format!("rpm's key {id}"), is_known, erase(&id));
                cx.gate
                    .run(rpm::command("/").arg("--import").arg(file), undo)?;
            }
            _ => {}
        }
    }
    Ok(Outcome::new())
}
