//! `password_hash`: the formats of crypt(3).

use std::collections::HashMap;
use std::sync::LazyLock;

use md5::{Digest, Md5};
use parking_lot::Mutex;

use crate::bail;
use crate::template::call::{Plugin, plugins};
use crate::template::random::Random;
use crate::value::{Error, Result};

pub const FILTERS: &[Plugin] = plugins! {
    Contents "password_hash" => |call| {
        let [scheme, salt, salt_size, rounds, ident] = call.bind(["hashtype", "salt", "salt_size", "rounds", "ident"])?;
        let scheme = Scheme::named(&scheme.text_or("sha512"))?;
        let size = salt_size.optional_int()?.map(|size| size.clamp(0, 64) as usize);
        let salt = salt.value().map_or_else(|| scheme.new_salt(size), |salt| Ok(salt.text().into()))?;
        scheme.hash(call.string()?, &salt, rounds.optional_int()?, &ident.text_or("2b"))
    };
};

const ALPHABET: &str = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheme {
    Md5,
    Sha256,
    Sha512,
    Bcrypt,
}

impl Scheme {
    pub fn named(name: &str) -> Result<Scheme> {
        Ok(match name.strip_suffix("_crypt").unwrap_or(name) {
            "md5" => Scheme::Md5,
            "sha256" => Scheme::Sha256,
            "sha512" => Scheme::Sha512,
            "bcrypt" | "blowfish" => Scheme::Bcrypt,
            _ => bail!(
                "{name} is not in the list of supported passlib algorithms: md5, blowfish, sha256, sha512"
            ),
        })
    }

    fn salt_size(self) -> usize {
        match self {
            Scheme::Md5 => 8,
            Scheme::Bcrypt => 22,
            _ => 16,
        }
    }

    pub fn new_salt(self, size: Option<usize>) -> Result<String> {
        Random::System.text(ALPHABET, size.unwrap_or(self.salt_size()))
    }

    /// The default rounds take a good part of a second, so each hash is worked out once.
    pub fn hash(
        self,
        password: &str,
        salt: &str,
        rounds: Option<i64>,
        ident: &str,
    ) -> Result<String> {
        static KNOWN: LazyLock<Mutex<HashMap<String, String>>> = LazyLock::new(Mutex::default);
        if !salt.chars().all(|letter| ALPHABET.contains(letter)) {
            bail!("invalid characters in salt");
        }
        let size = salt.len();
        let most = self.salt_size();
        match self {
            Scheme::Bcrypt if size != most => {
                bail!("invalid salt size supplied ({size}), expected {most}")
            }
            _ if !(3..=most).contains(&size) => {
                bail!(
                    "invalid salt size supplied ({size}), expected at most {most}, and at least 3"
                )
            }
            _ => {}
        }
        let key = format!("{:?}", (self, password, salt, rounds, ident));
        let mut known = KNOWN.lock();
        if let Some(hash) = known.get(&key) {
            return Ok(hash.clone());
        }
        let hash = self.compute(password.as_bytes(), salt.as_bytes(), rounds, ident)?;
        Ok(known.entry(key).or_insert(hash).clone())
    }

    /// As in Ansible, the salt is not used as it is: it is the random input of libxcrypt's `crypt_gensalt`.
    fn compute(
        self,
        password: &[u8],
        seed: &[u8],
        rounds: Option<i64>,
        ident: &str,
    ) -> Result<String> {
        let invalid = |cause: &dyn std::fmt::Display| Error::new(cause.to_string());
        let salt = encode(&seed[..((seed.len() - 1) / 3 * 3).min(12)]);
        let sha = |id: u8, default: i64, digest: &dyn Fn(sha_crypt::Params) -> String| {
            let rounds = rounds.unwrap_or(default).clamp(1000, 999_999_999) as u32;
            let setting = if rounds == 5000 {
                String::new()
            } else {
                format!("rounds={rounds}$")
            };
            Ok(format!(
                "${id}${setting}{salt}${}",
                digest(sha_crypt::Params::new(rounds).map_err(|cause| invalid(&cause))?)
            ))
        };
        match self {
            Scheme::Md5 => Ok(format!(
                "$1${salt}${}",
                md5_crypt(password, salt.as_bytes())
            )),
            Scheme::Sha256 => sha(5, 535_000, &|cost| {
                interleaved(&sha_crypt::sha256_crypt(password, salt.as_bytes(), cost), 2)
            }),
            Scheme::Sha512 => sha(6, 656_000, &|cost| {
                interleaved(&sha_crypt::sha512_crypt(password, salt.as_bytes(), cost), 1)
            }),
            Scheme::Bcrypt => {
                let version = match ident {
                    "2a" => bcrypt::Version::TwoA,
                    "2y" => bcrypt::Version::TwoY,
                    "2b" => bcrypt::Version::TwoB,
                    _ => bail!("ident must be one of 2a, 2b, 2y"),
                };
                let parts = bcrypt::hash_with_salt(
                    password,
                    rounds.unwrap_or(12) as u32,
                    std::array::from_fn(|index| seed[index]),
                );
                Ok(parts
                    .map_err(|cause| invalid(&cause))?
                    .format_for_version(version))
            }
        }
    }
}

/// crypt's base 64: the lowest bits first.
fn encode(bytes: &[u8]) -> String {
    let group = |bytes: &[u8]| {
        let number = bytes
            .iter()
            .rev()
            .fold(0, |number, &byte| number << 8 | usize::from(byte));
        (0..=bytes.len())
            .map(move |place| char::from(ALPHABET.as_bytes()[number >> (6 * place) & 63]))
    };
    bytes.chunks(3).flat_map(group).collect()
}

/// SHA-crypt writes a byte from each third of the digest at a time, turning their order by `turn` as it goes.
fn interleaved(digest: &[u8], turn: usize) -> String {
    let third = digest.len() / 3;
    let triples = (0..third).flat_map(|index| {
        [2, 1, 0].map(|place| digest[index + third * ((place + index * turn) % 3)])
    });
    encode(
        &triples
            .chain(digest[third * 3..].iter().copied())
            .collect::<Vec<_>>(),
    )
}

fn md5_crypt(password: &[u8], salt: &[u8]) -> String {
    let alternate = Md5::digest([password, salt, password].concat());
    let mut input = [password, b"$1$", salt].concat();
    input.extend(alternate.iter().cycle().take(password.len()));
    let bits = std::iter::successors(Some(password.len()), |bits| Some(bits >> 1))
        .take_while(|&bits| bits > 0);
    input.extend(bits.map(|bits| if bits & 1 == 1 { 0 } else { password[0] }));
    let digest = (0..1000).fold(Md5::digest(input), |digest, round| {
        let (first, last) = if round % 2 == 1 {
            (password, &digest[..])
        } else {
            (&digest[..], password)
        };
        Md5::digest(
            [
                first,
                if round % 3 == 0 { b"" } else { salt },
                if round % 7 == 0 { b"" } else { password },
                last,
            ]
            .concat(),
        )
    });
    encode(&[12, 6, 0, 13, 7, 1, 14, 8, 2, 15, 9, 3, 5, 10, 4, 11].map(|index| digest[index]))
}
