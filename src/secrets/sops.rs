//! Files of sops whose data key is encrypted to age keys. Each value is sealed by itself, and a MAC covers them all.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use fancy_regex::Regex;
use openssl::symm::{Cipher, decrypt_aead};
use sha2::{Digest, Sha512};
use zeroize::Zeroizing;

use super::{Keyring, age, damaged, unreadable};
use crate::system::Host;
use crate::value::{Data, Error, ErrorKind, Map, Origin, Result, Value};

/// The endings of the files that the vars plugin reads.
pub const VARS_ENDINGS: [&str; 3] = [".sops.yml", ".sops.yaml", ".sops.json"];
pub const PLUGIN: &str = "community.sops.sops";
const RARER_FORMATS: [&str; 4] = [
    "key_groups",
    "mac_only_encrypted",
    "encrypted_comment_regex",
    "unencrypted_comment_regex",
];

/// Whether this is a file of sops as it is stored, with cipher text for values.
pub fn is_sealed(document: &Value) -> bool {
    let mac = document.get("sops").and_then(|about| about.get("mac"));
    mac.and_then(Value::as_str)
        .is_some_and(|mac| mac.starts_with("ENC["))
}

impl Keyring {
    /// The content, not yet marked as secret. `None` if it takes the sops program: another kind of key, or a rarer format.
    pub fn open_sops(&self, path: &Path) -> Result<Option<Value>> {
        let failed = |error: Error| {
            error
                .context(format_args!("cannot decrypt {}", path.display()))
                .with_kind(ErrorKind::Secret)
                .at(Origin::of(path))
        };
        let bytes = Host::local().read(path)?;
        // A merge key is part of each place that sops seals, and is gone once the file is parsed.
        if memchr::memmem::find(&bytes, b"!!merge <<:").is_some() {
            return Ok(None);
        }
        let mut document = self
            .parse(&bytes, path)?
            .untrusted()
            .into_map()
            .unwrap_or_default();
        let about = document
            .take("sops")
            .filter(|about| about.get("mac").is_some());
        let about = about.ok_or_else(|| failed(Error::new("sops has not encrypted it")))?;
        let has = |name: &&str| about.get(name).is_some_and(Value::is_truthy);
        if !has(&"age") || RARER_FORMATS.iter().any(has) {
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
            let key = match age::decrypt(sealed, &own) {
                Err(_) if own.is_empty() => self.decrypt(sealed),
                Err(error) => self.decrypt(sealed).or(Err(error)),
                key => key,
            };
            match key {
                Ok(key) => return Ok(key.into()),
                Err(error) => refusal = error.hint("give the node's key with --identity, and add it to the file with `sops updatekeys`"),
            }
        }
        Err(refusal)
    }
}

/// The age keys that sops itself would use. Its files may hold other kinds too, such as a hardware token's.
fn keys_of_sops() -> Result<Vec<age::Identity>> {
    let host = Host::local();
    let set = |name: &str| host.env(name).filter(|value| !value.is_empty());
    let named = ["ANSIBLE_SOPS_AGE_KEYFILE", "SOPS_AGE_KEY_FILE"]
        .into_iter()
        .filter_map(set)
        .map(PathBuf::from);
    let usual = PathBuf::from(host.expand(set("XDG_CONFIG_HOME").unwrap_or("~/.config")))
        .join("sops/age/keys.txt");
    let given = ["ANSIBLE_SOPS_AGE_KEY", "SOPS_AGE_KEY"]
        .into_iter()
        .filter_map(set);
    let mut texts: Zeroizing<Vec<Vec<u8>>> = Zeroizing::new(given.map(Vec::from).collect());
    for file in named.chain([usual]) {
        texts.extend(host.read_if_exists(&file)?);
    }
    let words = texts
        .iter()
        .flat_map(|text| text.split(u8::is_ascii_whitespace));
    Ok(words
        .filter_map(|word| age::identities(word).ok())
        .flatten()
        .collect())
}

fn open(document: Value, about: &Value, key: &[u8]) -> Result<Value> {
    let mut opener = Opener {
        key,
        rule: Rule::of(about)?,
        mac: Sha512::new(),
    };
    let plain = opener.open(&document, "", false)?;
    let text = |name| about.get(name).and_then(Value::as_str).unwrap_or_default();
    let (stated, _) = unseal(text("mac"), text("lastmodified"), key)?.ok_or_else(damaged)?;
    if stated != hex::encode_upper(opener.mac.finalize()).as_bytes() {
        return Err(damaged());
    }
    Ok(plain.unwrap_or_default())
}

/// A file has at most one rule, which names either the keys to encrypt or those to spare.
struct Rule<'a> {
    encrypts: bool,
    pattern: Option<Regex>,
    suffix: Option<&'a str>,
}

impl Rule<'_> {
    fn of(about: &Value) -> Result<Rule<'_>> {
        let given = |name| about.get(name)?.as_str().filter(|rule| !rule.is_empty());
        let pattern = given("encrypted_regex").or(given("unencrypted_regex"));
        Ok(Rule {
            encrypts: given("encrypted_suffix")
                .or(given("encrypted_regex"))
                .is_some(),
            pattern: pattern.map(Regex::new).transpose().map_err(|_| damaged())?,
            suffix: given("encrypted_suffix").or(given("unencrypted_suffix")),
        })
    }

    fn names(&self, key: &str) -> Result<bool> {
        match &self.pattern {
            Some(pattern) => pattern.is_match(key).map_err(|_| damaged()),
            None => Ok(self.suffix.is_some_and(|suffix| key.ends_with(suffix))),
        }
    }
}

struct Opener<'a> {
    key: &'a [u8],
    rule: Rule<'a>,
    /// Over each value, in the order of the file.
    mac: Sha512,
}

impl Opener<'_> {
    /// `place` is the keys above the value, each with a colon after it. A comment gives `None`.
    /// `is_named`: the file's rule names one of those keys.
    fn open(&mut self, value: &Value, place: &str, is_named: bool) -> Result<Option<Value>> {
        let opened: Value = match value.data() {
            Data::Map(map) => {
                let mut opened = Map::new();
                for (name, item) in map.iter() {
                    let is_named = is_named || self.rule.names(&name.text())?;
                    opened.set(
                        name,
                        self.open(item, &format!("{place}{}:", name.text()), is_named)?,
                    );
                }
                opened.into()
            }
            Data::List(items) => items
                .iter()
                .filter_map(|item| self.open(item, place, is_named).transpose())
                .collect::<Result<_>>()?,
            Data::Null => Value::NULL,
            _ if is_named == self.rule.encrypts && value.as_str() != Some("") => {
                return self.unsealed(value, place);
            }
            _ => {
                self.mac.update(spelling(value));
                value.clone()
            }
        };
        Ok(Some(opened.at(value.origin())))
    }

    fn unsealed(&mut self, value: &Value, place: &str) -> Result<Option<Value>> {
        let (bytes, kind) =
            unseal(value.as_str().unwrap_or_default(), place, self.key)?.ok_or_else(damaged)?;
        let plain = Value::from_bytes(bytes.clone());
        let typed = match kind {
            "comment" => return Ok(None),
            "int" => Value::parse_integer(&plain.text(), 10),
            // Each number of a JSON file has this type, and sops writes a whole one with no point.
            "float" => Value::parse_integer(&plain.text(), 10)
                .or_else(|| plain.to_float().map(Value::from)),
            "bool" => plain.to_bool().map(Value::from),
            "time" => crate::value::yaml::parse(&plain.text()).ok(),
            _ => Some(plain),
        };
        let typed = typed.ok_or_else(damaged)?;
        // The type is not sealed, so it must not change how the value is spelt.
        match kind {
            "int" | "float" | "bool" => self.mac.update(spelling(&typed)),
            _ => self.mac.update(bytes),
        }
        Ok(Some(typed.at(value.origin())))
    }
}

/// As it goes into the MAC.
fn spelling(value: &Value) -> String {
    match value.data() {
        Data::Float(number) if number.is_infinite() => {
            if *number > 0.0 { "+Inf" } else { "-Inf" }.into()
        }
        Data::Float(number) => number.to_string(),
        Data::Date(date) => format!("{date}T00:00:00Z"),
        Data::DateTime(..) => value.iso_format('T').replace("+00:00", "Z"),
        _ => value.text().into(),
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
