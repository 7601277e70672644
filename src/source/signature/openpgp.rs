//! OpenPGP signatures against files of public keys. Being in such a file is all the trust that a key needs.

use std::io::Read;

use pgp::armor::Dearmor;
use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Packet, PacketParser, Signature, SignatureType};
use pgp::types::{KeyDetails, Tag, Timestamp};

use super::Signed;
use crate::bail;
use crate::value::{Error, Result};

const ARMOUR: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const ARMOUR_END: &str = "-----END PGP PUBLIC KEY BLOCK-----";

/// Armoured, or binary: a packet starts with a byte that no text does.
pub fn is_key_file(file: &[u8]) -> bool {
    matches!(file.first(), Some(0x98..=0x9a | 0xc6)) && str::from_utf8(file).is_err()
        || memchr::memmem::find(file, ARMOUR.as_bytes()).is_some()
}

pub fn has_key(file: &[u8]) -> bool {
    is_key_file(file) && !keys_in(file).is_empty()
}

/// Each armoured block, and each run of binary packets around those.
fn blocks(mut file: &[u8]) -> Vec<&[u8]> {
    let mut blocks = Vec::new();
    while let Some(start) = memchr::memmem::find(file, ARMOUR.as_bytes()) {
        let (before, rest) = file.split_at(start);
        let end = memchr::memmem::find(rest, ARMOUR_END.as_bytes())
            .map_or(rest.len(), |at| at + ARMOUR_END.len());
        blocks.extend([before, &rest[..end]]);
        file = rest[end..].trim_ascii_start();
    }
    blocks.push(file);
    blocks
}

/// The comment of a revocation certificate may follow a binary key, so what is no packet is passed over.
fn packets(block: &[u8]) -> Vec<Packet> {
    let mut bytes = Vec::new();
    if !block.starts_with(ARMOUR.as_bytes()) || Dearmor::new(block).read_to_end(&mut bytes).is_err()
    {
        bytes = block.into();
    }
    PacketParser::new(&bytes[..]).flatten().collect()
}

fn keys_in(file: &[u8]) -> Vec<SignedPublicKey> {
    let mut keys = Vec::new();
    for block in blocks(file) {
        keys.extend(
            SignedPublicKey::from_packets(packets(block).into_iter().map(Ok).peekable()).flatten(),
        );
    }
    keys
}

/// A revocation certificate is a signature with no key before it, so it is part of none.
fn revocations_in(file: &[u8]) -> Vec<Signature> {
    let mut signatures = Vec::new();
    for packet in blocks(file).into_iter().flat_map(packets) {
        if let Packet::Signature(signature) = packet
            && signature.typ() == Some(SignatureType::KeyRevocation)
        {
            signatures.push(signature);
        }
    }
    signatures
}

fn has_passed(start: Timestamp, seconds: Option<u32>) -> bool {
    seconds.is_some_and(|seconds| {
        i64::from(start.as_secs()) + i64::from(seconds) <= jiff::Timestamp::now().as_second()
    })
}

/// A key's newest sound self-signature says how long it lives, and whether it may sign.
fn is_live<'s>(
    created: Timestamp,
    bindings: impl Iterator<Item = &'s Signature>,
    must_sign: bool,
) -> bool {
    bindings
        .max_by_key(|binding| binding.created().map(Timestamp::as_secs))
        .is_some_and(|newest| {
            !has_passed(
                created,
                newest.key_expiration_time().and_then(|life| life.as_secs()),
            ) && (!must_sign || newest.key_flags().sign())
        })
}

fn primary_is_live(key: &SignedPublicKey, must_sign: bool) -> bool {
    let primary = &key.primary_key;
    let details = &key.details;
    let certified = details.users.iter().flat_map(|user| {
        let is_sound = |signature: &&Signature| {
            signature
                .verify_certification(primary, Tag::UserId, &user.id)
                .is_ok()
        };
        user.signatures
            .iter()
            .filter(|signature| signature.typ() != Some(SignatureType::CertRevocation))
            .filter(is_sound)
    });
    let direct = details
        .direct_signatures
        .iter()
        .filter(|signature| signature.verify_key(primary).is_ok());
    details.revocation_signatures.is_empty()
        && is_live(primary.created_at(), certified.chain(direct), must_sign)
}

fn subkey_is_live(key: &SignedPublicKey, subkey: &SignedPublicSubKey) -> bool {
    let is_revoked = subkey
        .signatures
        .iter()
        .any(|signature| signature.typ() == Some(SignatureType::SubkeyRevocation));
    let bindings = subkey.signatures.iter().filter(|binding| {
        binding
            .verify_subkey_binding(&key.primary_key, &subkey.key)
            .is_ok()
    });
    !is_revoked && is_live(subkey.key.created_at(), bindings, true) && primary_is_live(key, false)
}

pub(super) fn check(signed: &Signed, files: &[Vec<u8>]) -> Result<()> {
    let parsed = DetachedSignature::from_armor_single(&signed.signature[..]);
    let signature = parsed
        .map_err(|_| Error::new("its signature is damaged"))?
        .0
        .signature;
    let life = signature
        .signature_expiration_time()
        .and_then(|life| life.as_secs());
    if matches!(
        signature.hash_alg(),
        None | Some(HashAlgorithm::Md5 | HashAlgorithm::Sha1 | HashAlgorithm::Ripemd160)
    ) {
        bail!("its signature rests on a weak hash");
    } else if !matches!(
        signature.typ(),
        Some(SignatureType::Binary | SignatureType::Text)
    ) {
        bail!("its signature is not one over a document");
    } else if signature
        .created()
        .is_none_or(|created| has_passed(created, life))
    {
        bail!("its signature has expired");
    }
    let payload = &signed.payload[..];
    let mut verdicts = Vec::new();
    let revocations: Vec<_> = files.iter().flat_map(|file| revocations_in(file)).collect();
    for mut key in files.iter().flat_map(|file| keys_in(file)) {
        let own = revocations
            .iter()
            .filter(|revocation| revocation.verify_key(&key.primary_key).is_ok());
        key.details.revocation_signatures.extend(own.cloned());
        verdicts.extend(
            signature
                .verify(&key.primary_key, payload)
                .is_ok()
                .then(|| primary_is_live(&key, true)),
        );
        let signing = key
            .public_subkeys
            .iter()
            .filter(|subkey| signature.verify(&subkey.key, payload).is_ok());
        verdicts.extend(signing.map(|subkey| subkey_is_live(&key, subkey)));
    }
    // A revoked copy of a key outweighs an older copy that is not.
    if verdicts.contains(&false) {
        bail!("it is signed by a key that has expired, is revoked or may not sign");
    } else if verdicts.is_empty() {
        let issuer = signature
            .issuer_fingerprint()
            .first()
            .map(|print| format!(" (it names {print:X})"))
            .unwrap_or_default();
        bail!("no allowed OpenPGP key made its signature{issuer}");
    }
    Ok(())
}
