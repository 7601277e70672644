//! The age format, binary or armored, with age's own keys or SSH keys.

use std::io::{Read, Write};

use age::armor::{ArmoredReader, ArmoredWriter, Format};
use age::secrecy::ExposeSecret;
use age::{DecryptError, Decryptor, Encryptor, IdentityFile};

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
    let invalid = |cause: &str| {
        Error::of(ErrorKind::Secret, cause).hint("make a key with `haler vault keygen -o FILE`")
    };
    let text = zeroize::Zeroizing::new(
        String::from_utf8_lossy(without_preamble(bytes)).replace('\r', "") + "\n",
    );
    if is_ssh_key(bytes) {
        return match age::ssh::Identity::from_buffer(text.as_bytes(), None) {
            Ok(key @ age::ssh::Identity::Unencrypted(_)) => Ok(vec![Box::new(key)]),
            _ => Err(invalid(
                "it is not an ed25519 or RSA key without a passphrase",
            )),
        };
    }
    let keys = IdentityFile::from_buffer(text.as_bytes())
        .ok()
        .and_then(|file| file.into_identities().ok());
    keys.filter(|keys| !keys.is_empty())
        .ok_or_else(|| invalid("it holds no age key"))
}

/// The text of a new identity file, as `age-keygen` writes it, and its public key.
#[expect(
    deprecated,
    reason = "the age program of today's distributions reads no newer kind"
)]
pub fn generate() -> (zeroize::Zeroizing<String>, String) {
    let key = age::x25519::Identity::generate();
    let public = key.to_public().to_string();
    let now = jiff::Timestamp::now();
    (
        format!(
            "# created: {now:.0}\n# public key: {public}\n{}\n",
            key.to_string().expose_secret()
        )
        .into(),
        public,
    )
}

/// A public key: age's own, or an SSH key.
#[expect(
    deprecated,
    reason = "these are the kinds that age-keygen and sshd make"
)]
pub fn recipient(key: &str) -> Result<Box<dyn age::Recipient>> {
    fn parsed<R: age::Recipient + std::str::FromStr + 'static>(
        key: &str,
    ) -> Option<Box<dyn age::Recipient>> {
        Some(Box::new(key.parse::<R>().ok()?))
    }
    let found = parsed::<age::x25519::Recipient>(key)
        .or_else(|| parsed::<age::ssh::Recipient>(key))
        .or_else(|| parsed::<age::pq::Recipient>(key));
    // It is not quoted: it may be the private key, pasted by mistake.
    found.ok_or_else(|| {
        Error::of(ErrorKind::Parse, "this is not a public key")
            .hint("it starts with age1, ssh-ed25519 or ssh-rsa")
    })
}

/// Armored, so that it comes through git and editors as text.
pub fn encrypt<'k>(plain: &[u8], keys: impl IntoIterator<Item = &'k String>) -> Result<Vec<u8>> {
    let recipients = keys
        .into_iter()
        .map(|key| recipient(key))
        .collect::<Result<Vec<_>>>()?;
    let encryptor = Encryptor::with_recipients(recipients.iter().map(|recipient| &**recipient));
    let encryptor = encryptor.map_err(|cause| Error::new(format!("cannot encrypt: {cause}")))?;
    let mut writer =
        encryptor.wrap_output(ArmoredWriter::wrap_output(Vec::new(), Format::AsciiArmor)?)?;
    writer.write_all(plain)?;
    Ok(writer.finish()?.finish()?)
}

pub fn decrypt(bytes: &[u8], identities: &[Identity]) -> Result<Vec<u8>> {
    let keys = identities.iter().map(|key| &**key as &dyn age::Identity);
    let opened = Decryptor::new_buffered(ArmoredReader::new(without_preamble(bytes)))
        .and_then(|file| file.decrypt(keys));
    let mut reader = opened.map_err(|cause| match cause {
        DecryptError::NoMatchingKeys => unreadable("it was not encrypted to this key")
            .hint("check --identity, --node-type and --env; after adding a key to secrets/recipients.yml, run `haler vault rekey`"),
        _ => damaged(),
    })?;
    let mut plain = Vec::new();
    reader.read_to_end(&mut plain).map_err(|_| damaged())?;
    Ok(plain)
}
