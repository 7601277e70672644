//! Whether a revision was signed by someone that the node trusts.

mod configured;
mod openpgp;
mod openssh;

use std::path::PathBuf;

use git2::ErrorCode;
use serde::{Deserialize, Serialize};

use super::store::{Fault, Store};
use super::{Revision, Source};
use crate::bail;
use crate::system::Host;
use crate::value::{Error, ErrorKind, Result};

const HINT: &str = "sign the release with an allowed key; --allow-unsigned stops requiring that";
const SSH: &str = "-----BEGIN SSH SIGNATURE-----";
const PGP: &str = "-----BEGIN PGP SIGNATURE-----";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Signers {
    /// Each holds OpenSSH's allowed signers, or OpenPGP public keys.
    pub files: Vec<PathBuf>,
    /// Where there is no file: the keys that git is configured to trust.
    pub as_git_does: bool,
}

/// A signature, and the bytes that it is over.
struct Signed {
    signature: Vec<u8>,
    payload: Vec<u8>,
    /// When the signer says that it signed.
    time: i64,
}

impl Signers {
    pub fn are_required(&self) -> bool {
        self.as_git_does || !self.files.is_empty()
    }

    /// Fails if a file is gone, or if no key is trusted at all.
    pub fn check_files(&self) -> Result<()> {
        let mut has_key = self.files.is_empty() && (!self.as_git_does || configured::has_keys());
        for file in &self.files {
            let bytes = Host::local().read(file)?;
            has_key |=
                openpgp::has_key(&bytes) || openssh::has_signer(&String::from_utf8_lossy(&bytes));
        }
        if !has_key {
            bail!("the allowed signers list no key");
        }
        Ok(())
    }

    fn check(&self, signed: &Signed) -> Result<()> {
        let is_ssh = signed.signature.starts_with(SSH.as_bytes());
        if !is_ssh && !signed.signature.starts_with(PGP.as_bytes()) {
            bail!("its signature is neither OpenSSH's nor OpenPGP's");
        } else if self.files.is_empty() {
            return if is_ssh {
                configured::check_ssh(signed)
            } else {
                configured::check_pgp(signed)
            };
        }
        let files = self
            .files
            .iter()
            .map(|file| Host::local().read(file))
            .collect::<Result<Vec<_>>>();
        let files = files.map_err(|error| {
            error.hint("put the signers' keys there, or correct --allowed-signers")
        })?;
        let (keys, lists): (Vec<_>, Vec<_>) = files
            .into_iter()
            .partition(|file| openpgp::is_key_file(file));
        if is_ssh {
            openssh::check(signed, &String::from_utf8_lossy(&lists.join(&b'\n')))
        } else {
            openpgp::check(signed, &keys)
        }
    }
}

impl Source {
    /// The signature is the tag object's, for an annotated tag, and else the commit's. Submodules are covered by
    /// the commits that the tree records; those that are tracked need signatures of their own.
    pub fn verify(&self, revision: &Revision, signers: &Signers) -> Result<()> {
        if !signers.are_required() {
            return Ok(());
        }
        self.verify_object(
            &revision.object,
            revision.name.as_deref(),
            signers,
            &revision.to_string(),
        )?;
        if revision.submodules.is_empty() {
            return Ok(());
        }
        let parts = super::submodules::parts(self, revision, false)?;
        parts
            .iter()
            .filter(|part| part.is_tracked)
            .try_for_each(|part| {
                part.source.verify_object(
                    &part.commit,
                    None,
                    signers,
                    &format!("the submodule {}", part.path),
                )
            })
    }

    fn verify_object(
        &self,
        id: &str,
        name: Option<&str>,
        signers: &Signers,
        what: &str,
    ) -> Result<()> {
        let signed = self.mended(|store| extract(store, id, name))?;
        signed
            .and_then(|signed| signers.check(&signed))
            .map_err(|error| {
                let hint = error.hint.clone().unwrap_or(HINT.into());
                error
                    .with_kind(ErrorKind::Refused)
                    .context(format_args!("{what} is refused"))
                    .hint(hint)
            })
    }
}

fn extract(store: &Store, id: &str, name: Option<&str>) -> Result<Result<Signed>, Fault> {
    let object = store.object(id)?;
    let unsigned = || Error::new("it is not signed");
    let Some(tag) = object.as_tag() else {
        let time = object.peel_to_commit()?.time().seconds();
        return match store.repository.extract_signature(&object.id(), None) {
            Ok((signature, payload)) => Ok(Ok(Signed {
                signature: signature.to_vec(),
                payload: payload.to_vec(),
                time,
            })),
            Err(cause) if cause.code() == ErrorCode::NotFound => Ok(Err(unsigned())),
            Err(cause) => Err(cause.into()),
        };
    };
    let raw = store.repository.odb()?.read(object.id())?.data().to_vec();
    let starts =
        [SSH, PGP].map(|header| memchr::memmem::rfind(&raw, format!("\n{header}").as_bytes()));
    let Some(start) = starts.into_iter().flatten().max() else {
        return Ok(Err(unsigned()));
    };
    let (payload, signature) = raw.split_at(start + 1);
    // Anyone who can push can give an old signed tag a new name, but not change the name inside it.
    let signed_name = String::from_utf8_lossy(tag.name_bytes());
    if name.is_some_and(|name| name.strip_prefix("refs/tags/") != Some(&signed_name)) {
        let error = Error::new(format!("it was signed under the name {signed_name}"));
        return Ok(Err(error.hint(
            "someone may be replaying an old release; sign a new tag of this name",
        )));
    }
    let time = tag.tagger().map_or(0, |tagger| tagger.when().seconds());
    Ok(Ok(Signed {
        signature: signature.into(),
        payload: payload.into(),
        time,
    }))
}
