//! `ssh-keygen`, with the passphrase kept out of its arguments.

use crate::module::prelude::*;
use crate::system::Output;

pub struct KeyPair {
    pub private: Vec<u8>,
    pub public: String,
}

/// Runs `ssh-keygen`, and answers its questions with `passphrase`.
pub fn ask(cx: &Context, command: Command, passphrase: &str) -> Result<Output> {
    cx.host.require("ssh-keygen")?;
    let scratch = cx.gate.scratch_for_programs()?;
    scratch.file(
        "answer.txt",
        Content::Bytes(format!("{passphrase}\n").as_bytes()),
        0o600,
    )?;
    let answer = scratch.file(
        "answer",
        Content::Bytes(b"#!/bin/sh\nexec cat \"$0.txt\"\n"),
        0o700,
    )?;
    // Before OpenSSH 8.4, it takes a display to have the program asked.
    let command = command
        .env("SSH_ASKPASS", answer.to_string_lossy())
        .env("SSH_ASKPASS_REQUIRE", "force")
        .env("DISPLAY", "none");
    cx.host.probe(command.untranslated())
}

/// A new pair, which is not yet anywhere on the host. `options` go to `ssh-keygen`.
pub fn generate(cx: &Context, options: Command, passphrase: &str) -> Result<KeyPair> {
    let scratch = cx.gate.scratch()?;
    let path = scratch.path().join("key");
    ask(
        cx,
        Command::of(["ssh-keygen", "-q", "-f"])
            .arg(&path)
            .args(options.argv),
        passphrase,
    )?
    .checked()?;
    Ok(KeyPair {
        private: cx.host.read(&path)?,
        public: cx.host.read_text(public_path(&path))?.unwrap_or_default(),
    })
}

pub fn public_path(private: &Path) -> PathBuf {
    private.with_added_extension("pub")
}

impl KeyPair {
    /// Links at the two paths are replaced, not followed.
    pub fn save(&self, cx: &Context, path: &Path, attributes: &Attributes) -> Result<()> {
        let write = |path: &Path, bytes: &[u8], mode, secret| {
            let attributes = attributes.clone();
            let default_mode = Some(mode);
            cx.gate.write(&Write {
                attributes,
                default_mode,
                secret,
                follow: false,
                ..Write::bytes(path, bytes)
            })
        };
        write(path, &self.private, 0o600, true)?;
        write(&public_path(path), self.public.as_bytes(), 0o644, false).map(drop)
    }
}

/// The size, the fingerprint and the type of a public key's line, as `ssh-keygen -l` gives them.
pub fn summary(public: &str) -> Option<(u32, String, String)> {
    use ssh_key::public::KeyData;
    let key = ssh_key::PublicKey::from_openssh(public.trim()).ok()?;
    let (size, kind) = match key.key_data() {
        KeyData::Rsa(key) => (key.key_size(), "rsa"),
        KeyData::Dsa(_) => (1024, "dsa"),
        KeyData::Ecdsa(key) => (
            key.curve()
                .as_str()
                .trim_start_matches("nistp")
                .parse()
                .ok()?,
            "ecdsa",
        ),
        _ => (256, "ed25519"),
    };
    Some((
        size,
        key.fingerprint(ssh_key::HashAlg::Sha256).to_string(),
        kind.into(),
    ))
}
