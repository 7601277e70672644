//! SSH signatures against an allowed signers file, as ssh-keygen(1) describes it.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use ssh_key::public::KeyData;
use ssh_key::{HashAlg, PublicKey, SshSig};

use super::Signed;
use crate::bail;
use crate::source::known_hosts::matches_patterns;
use crate::value::{Error, Result};

const NAMESPACE: &str = "git";

struct Signer<'a> {
    principals: &'a str,
    options: Vec<(String, &'a str)>,
    key: PublicKey,
}

/// Splits at each `separator` that stands outside double quotes.
fn fields(text: &str, is_separator: fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    let ends = move |letter| {
        quoted ^= letter == '"';
        !quoted && is_separator(letter)
    };
    text.split(ends).filter(|field| !field.is_empty())
}

fn timestamp(text: &str) -> Option<i64> {
    let (digits, zone) = text
        .strip_suffix(['Z', 'z'])
        .map_or((text, TimeZone::system()), |digits| (digits, TimeZone::UTC));
    if ![8, 12, 14].contains(&digits.len()) {
        return None;
    }
    let time = DateTime::strptime("%Y%m%d%H%M%S", format!("{digits:0<14}")).ok()?;
    Some(zone.to_timestamp(time).ok()?.as_second())
}

impl<'a> Signer<'a> {
    fn parse(line: &'a str) -> Option<Signer<'a>> {
        let fields: Vec<_> = fields(line, char::is_whitespace).collect();
        let key_at =
            |index: usize| PublicKey::from_openssh(&fields.get(index..index + 2)?.join(" ")).ok();
        let (options, key) = key_at(1)
            .map(|key| ("", key))
            .or_else(|| Some((*fields.get(1)?, key_at(2)?)))?;
        let option = |option: &'a str| {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            (name.to_lowercase(), value.trim_matches('"'))
        };
        let options = self::fields(options, |letter| letter == ',')
            .map(option)
            .collect();
        Some(Signer {
            principals: fields[0].trim_matches('"'),
            options,
            key,
        })
    }

    /// Whether the line is about this key, or about the authority that certified it.
    fn covers(&self, key: &KeyData, time: i64) -> bool {
        let is_authority = self
            .options
            .iter()
            .any(|(name, _)| name == "cert-authority");
        match key.certificate() {
            Some(certificate) if is_authority => {
                let is_named =
                    |principal: &String| matches_patterns(self.principals.split(','), principal);
                certificate.cert_type().is_user()
                    && certificate.valid_principals().iter().any(is_named)
                    && certificate
                        .validate_at(time.max(0) as u64, [&self.key.fingerprint(HashAlg::Sha256)])
                        .is_ok()
            }
            _ => !is_authority && self.key.key_data() == key,
        }
    }

    /// As in git, the dates are held against the time of signing. An option that is not understood allows nothing.
    fn allows(&self, time: i64) -> Result<()> {
        for (name, value) in &self.options {
            let holds = match name.as_str() {
                "cert-authority" => true,
                "namespaces" => matches_patterns(value.split(','), NAMESPACE),
                "valid-after" => timestamp(value).is_some_and(|start| time >= start),
                "valid-before" => timestamp(value).is_some_and(|end| time <= end),
                _ => false,
            };
            if !holds {
                bail!(
                    "it is signed by {}, whose {name}=\"{value}\" does not allow that",
                    self.principals
                );
            }
        }
        Ok(())
    }
}

/// The key that made a signature, if the signature is sound.
pub(super) fn has_signer(allowed_signers: &str) -> bool {
    let mut lines = allowed_signers
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    lines.any(|line| Signer::parse(line).is_some())
}

pub(super) fn signing_key(signed: &Signed) -> Result<KeyData> {
    let unsound = |_| Error::new("its signature does not match its content");
    let signature = SshSig::from_pem(signed.signature.trim_ascii_end()).map_err(unsound)?;
    let key = signature.public_key().clone();
    let bare = key
        .certificate()
        .map_or(&key, |certificate| certificate.public_key())
        .clone();
    let plain = SshSig::new(
        bare.clone(),
        signature.namespace(),
        signature.hash_alg(),
        signature.signature().clone(),
    );
    plain
        .and_then(|plain| PublicKey::from(bare).verify(NAMESPACE, &signed.payload, &plain))
        .map_err(unsound)?;
    Ok(key)
}

pub(super) fn check(signed: &Signed, allowed_signers: &str) -> Result<()> {
    let key = signing_key(signed)?;
    let lines = allowed_signers
        .lines()
        .map(|line| line.trim_start_matches('\u{feff}').trim());
    let signers = lines
        .filter(|line| !line.starts_with('#'))
        .filter_map(Signer::parse);
    let verdicts = signers
        .filter(|signer| signer.covers(&key, signed.time))
        .map(|signer| signer.allows(signed.time));
    verdicts.reduce(Result::or).unwrap_or_else(|| {
        bail!(
            "it is signed by the key {}, which is not an allowed signer",
            key.fingerprint(HashAlg::Sha256)
        )
    })
}
