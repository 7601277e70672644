//! The public keys that repositories are signed with.

use pgp::composed::{Deserializable, SignedPublicKey};
use pgp::ser::Serialize;
use pgp::types::KeyDetails;

use crate::builtin::files::Fetched;
use crate::module::prelude::*;

pub struct PublicKey {
    /// In capitals: the primary key's, then those of its subkeys.
    pub fingerprints: Vec<String>,
    /// Without armor.
    pub bytes: Vec<u8>,
}

impl PublicKey {
    /// `id` is a fingerprint, or its end.
    pub fn is(&self, id: &str) -> bool {
        self.fingerprints
            .iter()
            .any(|fingerprint| fingerprint.ends_with(id))
    }

    pub fn fingerprint(&self) -> &str {
        self.fingerprints.first().map_or("", String::as_str)
    }
}

/// A key id or a fingerprint in capitals, without `0x` or spaces; `None` when the text is neither.
pub fn id(text: &str) -> Option<String> {
    let id = text
        .trim()
        .to_uppercase()
        .trim_start_matches("0X")
        .replace(' ', "");
    (id.len() >= 8 && id.chars().all(|digit| digit.is_ascii_hexdigit())).then_some(id)
}

/// The keys of a keyring, or of any number of armored blocks.
pub fn parse(bytes: &[u8]) -> Result<Vec<PublicKey>> {
    let invalid = |cause: pgp::errors::Error| {
        Error::new("that is not an OpenPGP public key").detail(cause.to_string())
    };
    let starts: Vec<usize> = memchr::memmem::find_iter(bytes, "-----BEGIN PGP").collect();
    let blocks = if starts.is_empty() {
        vec![bytes]
    } else {
        starts.iter().map(|&start| &bytes[start..]).collect()
    };
    let mut keys = Vec::new();
    for block in blocks.into_iter().filter(|block| !block.is_empty()) {
        for key in SignedPublicKey::from_reader_many(block).map_err(invalid)?.0 {
            let key = key.map_err(invalid)?;
            let fingerprints = [key.fingerprint()]
                .into_iter()
                .chain(key.public_subkeys.iter().map(|subkey| subkey.fingerprint()));
            let fingerprints = fingerprints
                .map(|fingerprint| hex::encode_upper(fingerprint.as_bytes()))
                .collect();
            keys.push(PublicKey {
                fingerprints,
                bytes: key.to_bytes().map_err(invalid)?,
            });
        }
    }
    Ok(keys)
}

/// The bytes at a path of the host or at a URL.
pub fn fetch(cx: &Context, place: &str, validate_certs: bool) -> Result<Vec<u8>> {
    cx.host.read(&Fetched::of(cx, place, validate_certs)?.path)
}

/// Asks a key server, and passes on only the key that was asked for.
pub fn receive(cx: &Context, server: &str, id: &str) -> Result<Vec<PublicKey>> {
    let (scheme, address) = server
        .trim_end_matches('/')
        .split_once("://")
        .unwrap_or(("hkp", server));
    let base = match scheme {
        "hkps" | "https" => format!("https://{address}"),
        "hkp" if !address.contains(':') => format!("http://{address}:11371"),
        _ => format!("http://{address}"),
    };
    let keys = parse(&fetch(
        cx,
        &format!("{base}/pks/lookup?op=get&options=mr&search=0x{id}"),
        true,
    )?)?;
    Ok(keys.into_iter().filter(|key| key.is(id)).collect())
}

/// Keys as one block of text.
pub fn armored(bytes: &[u8]) -> Result<Vec<u8>> {
    let armor = || {
        let keys = SignedPublicKey::from_bytes_many(bytes)?.collect::<Result<Vec<_>, _>>()?;
        let mut text = Vec::new();
        pgp::armor::write(
            &keys,
            pgp::armor::BlockType::PublicKey,
            &mut text,
            None,
            true,
        )
        .map(|()| text)
    };
    armor().map_err(|cause| Error::new("cannot write the keys").detail(cause.to_string()))
}
