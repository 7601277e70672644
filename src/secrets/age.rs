//! The age format, binary or armored, with age's own keys or SSH keys.

use std::io::Read;

use age::armor::ArmoredReader;
use age::{DecryptError, Decryptor, IdentityFile};

use super::{damaged, unreadable, without_preamble};
use crate::value::{Error, ErrorKind, Result};

pub type Identity = Box<dyn age::Identity + Send + Sync>;

pub fn is_age(bytes: &[u8]) -> bool {
    bytes.starts_with(b"age-encryption.org/")
        || without_preamble(bytes).starts_with(b"-----BEGIN AGE ENCRYPTED FILE-----")
}

pub fn is_ssh_key(bytes: &[u8]) -> bool {
    without_preamble(bytes).starts_with(b"-----BEGIN")
}

/// The keys in the text of an identity file. Errors never quote it.
pub fn identities(bytes: &[u8]) -> Result<Vec<Identity>> {
    let invalid =
        |cause: &str| Error::of(ErrorKind::Secret, cause).hint("make a key with `haler vault keygen -o FILE`");
    let text = zeroize::Zeroizing::new(String::from_utf8_lossy(without_preamble(bytes)).replace('\r', "") + "\n");
    if is_ssh_key(bytes) {
        return match age::ssh::Identity::from_buffer(text.as_bytes(), None) {
            Ok(key @ age::ssh::Identity::Unencrypted(_)) => Ok(vec![Box::new(key)]),
            _ => Err(invalid("it is not an ed25519 or RSA key without a passphrase")),
        };
    }
    let keys = IdentityFile::from_buffer(text.as_bytes()).ok().and_then(|file| file.into_identities().ok());
    keys.filter(|keys| !keys.is_empty()).ok_or_else(|| invalid("it holds no age key"))
}

pub fn decrypt(bytes: &[u8], identities: &[Identity]) -> Result<Vec<u8>> {
    let keys = identities.iter().map(|key| &**key as &dyn age::Identity);
    let opened =
        Decryptor::new_buffered(ArmoredReader::new(without_preamble(bytes))).and_then(|file| file.decrypt(keys));
    let mut reader = opened.map_err(|cause| match cause {
        DecryptError::NoMatchingKeys => unreadable("it was not encrypted to this key")
            .hint("check --identity, --node-type and --env; after adding a key to secrets/recipients.yml, run `haler vault rekey`"),
        _ => damaged(),
    })?;
    let mut plain = Vec::new();
    reader.read_to_end(&mut plain).map_err(|_| damaged())?;
    Ok(plain)
}
