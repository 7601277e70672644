//! The Ansible Vault format, versions 1.1 and 1.2: AES-256 in counter mode, with an HMAC.

use aes::cipher::{KeyIvInit, StreamCipher};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use zeroize::Zeroizing;

use super::unreadable;
use crate::value::{Error, Result};

const MARKER: &str = "$ANSIBLE_VAULT;";

pub fn is_vault(bytes: &[u8]) -> bool {
    super::without_preamble(bytes).starts_with(MARKER.as_bytes())
}

pub struct Envelope {
    /// The vault id, which version 1.2 has.
    pub label: Option<String>,
    salt: Vec<u8>,
    signature: Vec<u8>,
    sealed: Vec<u8>,
}

struct Keys(Zeroizing<[u8; 80]>);

impl Keys {
    fn derive(password: &[u8], salt: &[u8]) -> Keys {
        let mut bytes = Zeroizing::new([0; 80]);
        pbkdf2::pbkdf2_hmac::<Sha256>(password, salt, 10_000, &mut *bytes);
        Keys(bytes)
    }

    fn signer(&self, sealed: &[u8]) -> Option<Hmac<Sha256>> {
        Some(
            Hmac::new_from_slice(&self.0[32..64])
                .ok()?
                .chain_update(sealed),
        )
    }

    /// Encrypts, or decrypts.
    fn apply(&self, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        ctr::Ctr128BE::<aes::Aes256>::new_from_slices(&self.0[..32], &self.0[64..])
            .ok()?
            .apply_keystream(&mut bytes);
        Some(bytes)
    }
}

/// The vault id in the header, without reading the rest.
pub fn label(text: &str) -> Option<&str> {
    text.trim_start()
        .lines()
        .next()?
        .trim_end()
        .split(';')
        .nth(3)
}

impl Envelope {
    pub fn parse(bytes: &[u8]) -> Result<Envelope> {
        let text = String::from_utf8_lossy(super::without_preamble(bytes));
        let (header, body) = text.split_once('\n').unwrap_or((&text, ""));
        if !matches!(
            header.trim_end().split(';').collect::<Vec<_>>()[..],
            ["$ANSIBLE_VAULT", "1.1" | "1.2", "AES256", ..]
        ) {
            return Err(unreadable(
                "its header is not that of Ansible Vault 1.1 or 1.2",
            ));
        }
        let fields = || {
            let inner = hex::decode(body.split_whitespace().collect::<String>()).ok()?;
            let fields: Vec<_> = inner
                .split(|&byte| byte == b'\n')
                .map(|field| hex::decode(field).ok())
                .collect::<Option<_>>()?;
            <[_; 3]>::try_from(fields)
                .ok()
                .filter(|[.., sealed]| !sealed.is_empty() && sealed.len().is_multiple_of(16))
        };
        let [salt, signature, sealed] = fields().ok_or_else(super::damaged)?;
        Ok(Envelope {
            label: label(&text).map(String::from),
            salt,
            signature,
            sealed,
        })
    }

    /// `None` when the password is wrong or the content was altered: the format cannot tell which.
    pub fn open(&self, password: &[u8]) -> Option<Vec<u8>> {
        let keys = Keys::derive(password, &self.salt);
        keys.signer(&self.sealed)?
            .verify_slice(&self.signature)
            .ok()?;
        let mut plain = keys.apply(self.sealed.clone())?;
        plain.truncate(plain.len().checked_sub(usize::from(*plain.last()?))?);
        Some(plain)
    }
}

/// With no `salt`, a random one is used.
pub fn encrypt(
    plain: &[u8],
    password: &[u8],
    label: Option<&str>,
    salt: Option<&[u8]>,
) -> Result<String> {
    let failed = || Error::new("cannot encrypt: the system's cipher or random numbers failed");
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|_| failed())?;
    let salt = salt.unwrap_or(&random);
    let padding = 16 - plain.len() % 16;
    let keys = Keys::derive(password, salt);
    let sealed = keys
        .apply([plain, &vec![padding as u8; padding]].concat())
        .ok_or_else(failed)?;
    let signature = keys
        .signer(&sealed)
        .ok_or_else(failed)?
        .finalize()
        .into_bytes();
    let inner = [salt, &signature, &sealed].map(hex::encode).join("\n");
    let header = match label.filter(|label| *label != "default") {
        Some(label) => format!("{MARKER}1.2;AES256;{label}\n"),
        None => format!("{MARKER}1.1;AES256\n"),
    };
    Ok(inner
        .as_bytes()
        .chunks(40)
        .fold(header, |text, line| text + &hex::encode(line) + "\n"))
}
