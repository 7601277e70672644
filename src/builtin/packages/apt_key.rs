use super::openpgp::{self, PublicKey};
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.apt_key",
    "Has apt trust a key, or stop trusting it.",
    Params,
    run
)
.rules(&[
    Rule::Exclusive(&["data", "file", "keyserver", "url"]),
    Rule::RequiredBy("keyserver", &["id"]),
])
.notes("haler edits the keyrings itself, so it needs neither `apt-key` nor `gpg`.");

params! {
    struct Params<'a> {
        /// The key's id or fingerprint. With it, a key that is there is not fetched again.
        id: Option<&'a str>,
        /// Whether it should be trusted.
        state: Presence = "present",
        /// The key itself.
        data: Option<&'a str>,
        /// The key's file on the host.
        file: Option<&'a str> => kind(Kind::Path),
        /// The key's URL.
        url: Option<&'a str>,
        /// The key server to ask for `id`.
        keyserver: Option<&'a str>,
        /// The keyring, in place of `/etc/apt/trusted.gpg`.
        keyring: Option<&'a Path>,
        /// Check the server's certificate.
        validate_certs: bool = "true",
    }
}

const DEFAULT: &str = "/etc/apt/trusted.gpg";

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let id = args
        .id
        .map(|id| openpgp::id(id).ok_or_else(|| Error::new("Invalid key_id").with("id", id)))
        .transpose()?;
    let target = args.keyring.unwrap_or(Path::new(DEFAULT));
    let others = if args.keyring.is_some() {
        Vec::new()
    } else {
        cx.host.glob("/etc/apt/trusted.gpg.d/*.[ga][ps][gc]")
    };
    let read = |path: &Path| {
        openpgp::parse(&cx.host.read_if_exists(path)?.unwrap_or_default())
            .map_err(|error| error.context(path.display()))
    };
    let mut rings = vec![(target.to_owned(), read(target)?)];
    rings.extend(
        others
            .into_iter()
            .filter_map(|path| Some((path.clone(), read(&path).ok()?))),
    );
    let trusted = || rings.iter().flat_map(|(_, keys)| keys);
    let is_trusted = |id: &str| trusted().any(|key| key.is(id));
    let present = args.state == Presence::Present;
    let offered = if id.as_ref().is_some_and(|id| !present || is_trusted(id)) {
        Vec::new()
    } else {
        offered(args, cx, id.as_deref())?
    };
    let id = match id {
        Some(id) if present && !is_trusted(&id) && !offered.iter().any(|key| key.is(&id)) => {
            bail!("the key that was fetched is not {id}")
        }
        Some(id) => id,
        None => offered
            .first()
            .map(|key| key.fingerprint().to_owned())
            .ok_or_else(|| Error::new("that is not an OpenPGP public key"))?,
    };
    let mut after: Vec<&PublicKey> = Vec::new();
    for (path, keys) in &rings {
        let added = offered
            .iter()
            .filter(|key| present && path == target && !is_trusted(key.fingerprint()));
        let wanted: Vec<&PublicKey> = keys
            .iter()
            .filter(|key| present || !key.is(&id))
            .chain(added)
            .collect();
        match wanted.len() {
            count if count == keys.len() => {}
            0 if path != target => drop(cx.gate.remove(path)?),
            _ => save(cx, path, &wanted)?,
        }
        after.extend(wanted);
    }
    let end = |id: &str, length: usize| id[id.len().saturating_sub(length)..].to_owned();
    let ids = |keys: Vec<&PublicKey>| {
        keys.iter()
            .flat_map(|key| &key.fingerprints)
            .map(|id| end(id, 16))
            .collect::<Value>()
    };
    let outcome = map! {
        "id" => &id, "key_id" => &id, "fp" => end(&id, 16), "short_id" => end(&id, 8),
        "before" => ids(trusted().collect()),
    };
    Ok(Outcome::from(outcome).with_some("after", cx.gate.changed().then(|| ids(after))))
}

fn save(cx: &Context, keyring: &Path, keys: &[&PublicKey]) -> Result<()> {
    let mut bytes: Vec<u8> = keys.iter().flat_map(|key| &key.bytes).copied().collect();
    if keyring
        .extension()
        .is_some_and(|extension| extension == "asc")
    {
        bytes = openpgp::armored(&bytes)?;
    }
    cx.gate
        .write(&Write {
            default_mode: Some(0o644),
            ..Write::bytes(keyring, &bytes)
        })
        .map(drop)
}

fn offered(args: &Params, cx: &Context, id: Option<&str>) -> Result<Vec<PublicKey>> {
    match (args.data, args.file.or(args.url), args.keyserver.zip(id)) {
        (Some(data), ..) => openpgp::parse(data.as_bytes()),
        (_, Some(place), _) => openpgp::parse(&openpgp::fetch(cx, place, args.validate_certs)?),
        (.., Some((server, id))) => openpgp::receive(cx, server, id),
        _ => bail!("No key to add: give one of data, file, keyserver or url"),
    }
}
