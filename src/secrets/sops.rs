//! Files of sops whose data key is encrypted to age keys. Each value is sealed by itself, and a MAC covers them all.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use openssl::symm::{Cipher, decrypt_aead};
use sha2::{Digest, Sha512};
use zeroize::Zeroizing;

use super::{Keyring, age, damaged, unreadable};
use crate::system::Host;
use crate::value::{Data, Error, ErrorKind, Map, Origin, Result, Value};

/// The endings of the files that the vars plugin reads.
pub const VARS_ENDINGS: [&str; 3] = [".sops.yml", ".sops.yaml", ".sops.json"];
pub const PLUGIN: &str = "community.sops.sops";

impl Keyring {
    /// The content, not yet marked as secret. `None` if it takes the sops program: another kind of key, or a rarer format.
    pub fn open_sops(&self, path: &Path) -> Result<Option<Value>> {
        let failed = |error: Error| {
            error
                .context(format_args!("cannot decrypt {}", path.display()))
                .with_kind(ErrorKind::Secret)
                .at(Origin::of(path))
        };
        let mut document = self
            .parse(&Host::local().read(path)?, path)?
            .untrusted()
            .into_map()
            .unwrap_or_default();
        let about = document
            .take("sops")
            .filter(|about| about.get("mac").is_some());
        let about = about.ok_or_else(|| failed(Error::new("sops has not encrypted it")))?;
        let has = |name: &&str| about.get(name).is_some_and(Value::is_truthy);
        if !has(&"age") || ["key_groups", "mac_only_encrypted"].iter().any(has) {
            return Ok(None);
        }
        match self.data_key(&about) {
            Err(_)
                if ["kms", "gcp_kms", "azure_kv", "hc_vault", "pgp"]
                    .iter()
                    .any(has) =>
            {
                Ok(None)
            }
            key => key
                .and_then(|key| open(document.into(), &about, &key))
                .map(Some)
                .map_err(failed),
        }
    }

    fn data_key(&self, about: &Value) -> Result<Zeroizing<Vec<u8>>> {
        let own = keys_of_sops()?;
        let mut refusal = unreadable("it names no age key");
        for entry in about.get("age").into_iter().flat_map(Value::one_or_many) {
            let sealed = entry
                .get("enc")
                .and_then(Value::as_bytes)
                .unwrap_or_default();
            match age::decrypt(sealed, &own).or_else(|_| self.decrypt(sealed)) {
                Ok(key) => return Ok(key.into()),
                Err(error) => refusal = error.hint("give the node's key with --identity, and add it to the file with `sops updatekeys`"),
            }
        }
        Err(refusal)
    }
}

/// Those that sops itself would use.
fn keys_of_sops() -> Result<Vec<age::Identity>> {
    let host = Host::local();
    let named = ["ANSIBLE_SOPS_AGE_KEYFILE", "SOPS_AGE_KEY_FILE"]
        .iter()
        .filter_map(|name| host.env(name))
        .map(PathBuf::from);
    let usual = PathBuf::from(host.expand(host.env("XDG_CONFIG_HOME").unwrap_or("~/.config")))
        .join("sops/age/keys.txt");
    let mut keys = Vec::new();
    for file in named.chain([usual]) {
        if let Some(text) = host.read_if_exists(&file)?.map(Zeroizing::new) {
            keys.extend(age::identities(&text).map_err(|error| error.context(file.display()))?);
        }
    }
    for text in ["ANSIBLE_SOPS_AGE_KEY", "SOPS_AGE_KEY"]
        .iter()
        .filter_map(|name| host.env(name))
    {
        keys.extend(age::identities(text.as_bytes())?);
    }
    Ok(keys)
}

fn open(document: Value, about: &Value, key: &[u8]) -> Result<Value> {
    let mut opener = Opener {
        key,
        mac: Sha512::new(),
    };
    let plain = opener.open(&document, "")?;
    let text = |name| about.get(name).and_then(Value::as_str).unwrap_or_default();
    let (stated, _) = unseal(text("mac"), text("lastmodified"), key)?.ok_or_else(damaged)?;
    if stated != hex::encode_upper(opener.mac.finalize()).as_bytes() {
        return Err(damaged());
    }
    Ok(plain.unwrap_or_default())
}

struct Opener<'a> {
    key: &'a [u8],
    /// Over each value, in the order of the file.
    mac: Sha512,
}

impl Opener<'_> {
    /// `place` is the keys above the value, each with a colon after it. A comment gives `None`.
    fn open(&mut self, value: &Value, place: &str) -> Result<Option<Value>> {
        let opened: Value = match value.data() {
            Data::Map(map) => {
                let mut opened = Map::new();
                for (name, item) in map.iter() {
                    opened.set(name, self.open(item, &format!("{place}{}:", name.text()))?);
                }
                opened.into()
            }
            Data::List(items) => items
                .iter()
                .filter_map(|item| self.open(item, place).transpose())
                .collect::<Result<_>>()?,
            Data::Null => Value::NULL,
            _ => return self.leaf(value, place),
        };
        Ok(Some(opened.at(value.origin())))
    }

    fn leaf(&mut self, value: &Value, place: &str) -> Result<Option<Value>> {
        let Some((bytes, kind)) = unseal(value.as_str().unwrap_or_default(), place, self.key)?
        else {
            match value.data() {
                Data::Float(number) => self.mac.update(number.to_string()),
                Data::Date(date) => self.mac.update(format!("{date}T00:00:00Z")),
                Data::DateTime(..) => self
                    .mac
                    .update(value.iso_format('T').replace("+00:00", "Z")),
                _ => self.mac.update(&*value.text()),
            }
            return Ok(Some(value.clone()));
        };
        if kind == "comment" {
            return Ok(None);
        }
        self.mac.update(&bytes);
        let plain = Value::from_bytes(bytes);
        let typed = match kind {
            "int" => Value::parse_integer(&plain.text(), 10),
            "float" => plain.to_float().map(Value::from),
            "bool" => plain.to_bool().map(Value::from),
            "time" => crate::value::yaml::parse(&plain.text()).ok(),
            _ => Some(plain),
        };
        typed
            .map(|typed| Some(typed.at(value.origin())))
            .ok_or_else(damaged)
    }
}

/// The bytes and the type of `ENC[AES256_GCM,data:…,iv:…,tag:…,type:…]`. `None` for any other text.
fn unseal<'t>(text: &'t str, place: &str, key: &[u8]) -> Result<Option<(Vec<u8>, &'t str)>> {
    let Some(fields) = text
        .strip_prefix("ENC[AES256_GCM,")
        .and_then(|rest| rest.strip_suffix(']'))
    else {
        return Ok(None);
    };
    let field = |name: &str| {
        fields
            .split(',')
            .find_map(|field| field.strip_prefix(name))
            .ok_or_else(damaged)
    };
    let bytes = |name| BASE64_STANDARD.decode(field(name)?).map_err(|_| damaged());
    let nonce = bytes("iv:")?;
    let tag = bytes("tag:")?;
    // A short tag would be easy to forge.
    if key.len() != 32 || tag.len() != 16 || nonce.is_empty() {
        return Err(damaged());
    }
    let plain = decrypt_aead(
        Cipher::aes_256_gcm(),
        key,
        Some(&nonce),
        place.as_bytes(),
        &bytes("data:")?,
        &tag,
    )
    .map_err(|_| damaged())?;
    Ok(Some((plain, field("type:")?)))
}
