use std::collections::BTreeSet;

use crate::builtin::files::{Document, Encoding, Fetched, joined};
use crate::module::prelude::*;

pub static MODULE: Module =
    Module::new("ansible.posix.authorized_key", "Lets SSH keys log in as a user, or bars them.", run).params(&[
        Param::str("user", "The user.").required(),
        Param::str("key", "The public keys, one a line; or an `https://` or `file://` URL of them.").required(),
        Param::str("state", "Whether they should be there.").choices(&["absent", "present"]).default("present"),
        Param::bool("exclusive", "Remove all other keys.").default("false"),
        Param::str("key_options", "The options to put before each key."),
        Param::str("comment", "The comment to put after each key."),
        Param::path("path", "The file, in place of `~/.ssh/authorized_keys`."),
        Param::bool("manage_dir", "Make the file's folder, and give it to the user alone.").default("true"),
        Param::bool("follow", "Write through a link; else replace the link.").default("false"),
        Param::bool("validate_certs", "Check the server's certificate.").default("true"),
    ]);

struct Key<'a> {
    options: &'a str,
    kind: &'a str,
    blob: &'a str,
    comment: &'a str,
}

/// Splits at each `separator` that is not between double quotes.
fn split_unquoted(text: &str, separator: fn(char) -> bool) -> impl Iterator<Item = &str> {
    let (mut quoted, mut previous) = (false, ' ');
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
            ["ssh-", "ecdsa-", "sk-", "rsa-sha2-", "webauthn-sk-"].iter().any(|start| word.starts_with(start))
        };
        let line = Some(line.trim()).filter(|line| !line.starts_with('#'))?;
        let options =
            split_unquoted(line, char::is_whitespace).next().filter(|first| !is_kind(first)).unwrap_or_default();
        let (kind, rest) = line[options.len()..].trim_start().split_once(char::is_whitespace)?;
        let (blob, comment) = rest.trim_start().split_once(char::is_whitespace).unwrap_or((rest.trim_start(), ""));
        is_kind(kind).then_some(Key { options, kind, blob, comment: comment.trim() })
    }

    fn is_same(&self, other: &Key) -> bool {
        let options =
            |key: &Key| split_unquoted(key.options, |letter| letter == ',').map(String::from).collect::<BTreeSet<_>>();
        (self.kind, self.blob, self.comment) == (other.kind, other.blob, other.comment)
            && options(self) == options(other)
    }

    fn line(&self) -> String {
        format!("{} {} {} {}\n", self.options, self.kind, self.blob, self.comment).trim_start().into()
    }
}

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    if let Some(name) = ["key_options", "comment"].iter().find(|name| args.str(name).trim().contains(['\r', '\n'])) {
        bail!("{name} has a line break, which would add a line to the file");
    }
    let given = match args.str("key").trim() {
        url if url.starts_with("http") || url.starts_with("file://") => {
            let fetched = Fetched::of(cx, url.trim_start_matches("file://"), args.flag("validate_certs"))?;
            String::from_utf8_lossy(&cx.host.read(&fetched.path)?).into_owned()
        }
        keys => keys.into(),
    };
    let keys = given.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        let key = Key::parse(line)
            .ok_or_else(|| Error::new("invalid key specified").hint("give the content of a .pub file"))?;
        let chosen = |name, own| args.opt_str(name).map_or(own, str::trim);
        Ok(Key { options: chosen("key_options", key.options), comment: chosen("comment", key.comment), ..key })
    });
    let (keys, present) = (keys.collect::<Result<Vec<Key>>>()?, args.str("state") == "present");
    let outcome = args.values().clone();
    let Some(user) = cx.host.user(args.str("user"))? else {
        cx.gate.presume(Error::new(format!("Failed to lookup user {}", args.str("user"))))?;
        return Ok(Outcome::from(outcome).changed(present));
    };
    let path = args.opt_path("path").map_or_else(|| user.home.join(".ssh/authorized_keys"), PathBuf::from);
    // The user must not get to read another's file by linking to it.
    let source = cx.gate.follow(&path)?;
    let file = Document::read(cx.host, &source, Encoding::default())?;
    let (mut text, mut kept) = (String::new(), BTreeSet::new());
    for line in file.text.split_inclusive('\n') {
        let stays = Key::parse(line).is_none_or(|old| match keys.iter().rfind(|key| key.blob == old.blob) {
            Some(key) => present && key.is_same(&old) && (kept.insert(key.blob) || !args.flag("exclusive")),
            None => !(present && args.flag("exclusive")),
        });
        text.push_str(if stays { line } else { "" });
    }
    for key in keys.iter().filter(|key| present && kept.insert(key.blob)) {
        text = joined(&text, &[&key.line()]);
    }
    if text != file.text {
        let owned = |mode| Attributes::with_mode(mode).owned_by(user.uid, user.gid);
        if let Some(folder) = path.parent().filter(|_| args.flag("manage_dir")) {
            cx.gate.parents(folder)?;
            cx.gate.directory(folder, &owned(0o700))?;
        }
        let bytes = file.bytes(text)?;
        cx.gate.write(&Write {
            attributes: owned(0o600),
            follow: args.flag("follow"),
            ..Write::edit(&path, &bytes)
        })?;
    }
    Ok(outcome.with("keyfile", path).into())
}
