use std::collections::BTreeSet;

use crate::builtin::files::{Document, Encoding, Fetched, joined};
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.posix.authorized_key",
    "Lets SSH keys log in as a user, or bars them.",
    Params,
    run
);

params! {
    struct Params<'a> {
        /// The user.
        user: &'a str,
        /// The public keys, one a line; or an `https://` or `file://` URL of them.
        key: &'a str,
        /// Whether they should be there.
        state: Presence = "present",
        /// Remove all other keys.
        exclusive: bool = "false",
        /// The options to put before each key.
        key_options: Option<&'a str>,
        /// The comment to put after each key.
        comment: Option<&'a str>,
        /// The file, in place of `~/.ssh/authorized_keys`.
        path: Option<&'a Path>,
        /// Make the file's folder, and give it to the user alone.
        manage_dir: bool = "true",
        /// Write through a link; else replace the link.
        follow: bool = "false",
        /// Check the server's certificate.
        validate_certs: bool = "true",
    }
}

struct Key<'a> {
    options: &'a str,
    kind: &'a str,
    blob: &'a str,
    comment: &'a str,
}

/// Splits at each `separator` that is not between double quotes.
fn split_unquoted(text: &str, separator: fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    let mut previous = ' ';
    let pieces = text.split(move |letter| {
        quoted ^= letter == '"' && previous != '\\';
        previous = letter;
        !quoted && separator(letter)
    });
    pieces.filter(|piece| !piece.is_empty())
}

impl<'a> Key<'a> {
    fn parse(line: &'a str) -> Option<Key<'a>> {
        let is_kind = |word: &str| {
            ["ssh-", "ecdsa-", "sk-", "rsa-sha2-", "webauthn-sk-"]
                .iter()
                .any(|start| word.starts_with(start))
        };
        let line = Some(line.trim()).filter(|line| !line.starts_with('#'))?;
        let options = split_unquoted(line, char::is_whitespace)
            .next()
            .filter(|first| !is_kind(first))
            .unwrap_or_default();
        let (kind, rest) = line[options.len()..]
            .trim_start()
            .split_once(char::is_whitespace)?;
        let (blob, comment) = rest
            .trim_start()
            .split_once(char::is_whitespace)
            .unwrap_or((rest.trim_start(), ""));
        is_kind(kind).then_some(Key {
            options,
            kind,
            blob,
            comment: comment.trim(),
        })
    }

    fn is_same(&self, other: &Key) -> bool {
        let options = |key: &Key| {
            split_unquoted(key.options, |letter| letter == ',')
                .map(String::from)
                .collect::<BTreeSet<_>>()
        };
        (self.kind, self.blob, self.comment) == (other.kind, other.blob, other.comment)
            && options(self) == options(other)
    }

    fn line(&self) -> String {
        format!(
            "{} {} {} {}\n",
            self.options, self.kind, self.blob, self.comment
        )
        .trim_start()
        .into()
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    for (name, text) in [("key_options", args.key_options), ("comment", args.comment)] {
        if text.is_some_and(|text| text.trim().contains(['\r', '\n'])) {
            bail!("{name} has a line break, which would add a line to the file");
        }
    }
    let given = match args.key.trim() {
        url if url.starts_with("http") || url.starts_with("file://") => {
            let fetched = Fetched::of(cx, url.trim_start_matches("file://"), args.validate_certs)?;
            String::from_utf8_lossy(&cx.host.read(&fetched.path)?).into_owned()
        }
        keys => keys.into(),
    };
    let keys = given
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| {
            let key = Key::parse(line).ok_or_else(|| {
                Error::new("invalid key specified").hint("give the content of a .pub file")
            })?;
            let options = args.key_options.map_or(key.options, str::trim);
            Ok(Key {
                options,
                comment: args.comment.map_or(key.comment, str::trim),
                ..key
            })
        });
    let keys = keys.collect::<Result<Vec<Key>>>()?;
    let present = args.state == Presence::Present;
    let outcome = args.bound.values().clone();
    let Some(user) = cx.host.user(args.user)? else {
        cx.gate
            .fail_unless_check_mode(Error::new(format!("Failed to lookup user {}", args.user)))?;
        return Ok(Outcome::from(outcome).changed(present));
    };
    let path = args
        .path
        .map_or_else(|| user.home.join(".ssh/authorized_keys"), PathBuf::from);
    // The user must not get to read another's file by linking to it.
    let source = cx.gate.follow(&path)?;
    let file = Document::read(cx.host, &source, Encoding::default())?;
    let mut text = String::new();
    let mut kept = BTreeSet::new();
    for line in file.text.split_inclusive('\n') {
        let stays = Key::parse(line).is_none_or(|old| {
            match keys.iter().rfind(|key| key.blob == old.blob) {
                Some(key) => {
                    present && key.is_same(&old) && (kept.insert(key.blob) || !args.exclusive)
                }
                None => !(present && args.exclusive),
            }
        });
        text.push_str(if stays { line } else { "" });
    }
    for key in keys.iter().filter(|key| present && kept.insert(key.blob)) {
        text = joined(&text, &[&key.line()]);
    }
    if text != file.text {
        let owned = |mode| Attributes::with_mode(mode).owned_by(user.uid, user.gid);
        if let Some(folder) = path.parent()
            && args.manage_dir
        {
            cx.gate.parents(folder)?;
            cx.gate.directory(folder, &owned(0o700))?;
        }
        let bytes = file.bytes(text)?;
        cx.gate.write(&Write {
            attributes: owned(0o600),
            follow: args.follow,
            ..Write::edit(&path, &bytes)
        })?;
    }
    Ok(outcome.with("keyfile", path).into())
}
