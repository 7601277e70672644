use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};

use crate::builtin::files::{Document, joined};
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.known_hosts",
    "Adds or removes a host's SSH key.",
    Params,
    run
)
.rules(&[Rule::RequiredIf("state", "present", &["key"])]);

params! {
    struct Params<'a> {
        /// The host; with another port than 22, `[host]:port`.
        name: &'a str => aliases(&["host"]),
        /// The line for the file, host name first. Without it, `state: absent` removes all the
        /// host's keys.
        key: Option<&'a str>,
        /// The file.
        path: &'a Path = "~/.ssh/known_hosts",
        /// Write the name hashed.
        hash_host: bool = "false",
        /// Whether the key is there.
        state: Presence = "present",
    }
}

struct Entry<'l> {
    /// `@cert-authority` or `@revoked`.
    marker: Option<&'l str>,
    hosts: &'l str,
    kind: &'l str,
    key: &'l str,
}

impl Entry<'_> {
    fn parse(line: &str) -> Option<Entry<'_>> {
        let mut words = line.split_whitespace().peekable();
        let marker = words.next_if(|word| word.starts_with('@'));
        Some(Entry {
            marker,
            hosts: words.next().filter(|hosts| !hosts.starts_with('#'))?,
            kind: words.next()?,
            key: words.next()?,
        })
    }

    fn is_for(&self, name: &str) -> bool {
        let salt = self
            .hosts
            .strip_prefix("|1|")
            .and_then(|rest| BASE64_STANDARD.decode(rest.split('|').next()?).ok());
        match salt {
            Some(salt) => hashed(name, &salt) == self.hosts,
            None => self
                .hosts
                .split(',')
                .any(|host| host.eq_ignore_ascii_case(name)),
        }
    }
}

fn hashed(name: &str, salt: &[u8]) -> String {
    let digest = Hmac::<sha1::Sha1>::new_from_slice(salt)
        .map(|mac| mac.chain_update(name).finalize().into_bytes());
    format!(
        "|1|{}|{}",
        BASE64_STANDARD.encode(salt),
        BASE64_STANDARD.encode(digest.unwrap_or_default())
    )
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let name = args.name.to_lowercase();
    let file = Document::utf8(cx.host, args.path)?;
    if name.contains(',') {
        bail!(
            "Comma separated list of names is not supported. Please pass a single name to lookup in the known_hosts file."
        );
    }
    let keys: Vec<_> = args
        .key
        .unwrap_or_default()
        .lines()
        .filter_map(|line| Some((line.trim(), Entry::parse(line)?)))
        .collect();
    let is_covered = |entry: &Entry| entry.is_for(&name) || entry.hosts.contains(['*', '?']);
    if args.key.is_some_and(|key| !key.is_empty())
        && !keys.iter().any(|(_, entry)| is_covered(entry))
    {
        return Err(
            Error::new("Host parameter does not match hashed host field in supplied key")
                .with("rc", 1),
        );
    }
    let without = |text: &str, goes: &dyn Fn(&Entry) -> bool| -> String {
        text.split_inclusive('\n')
            .filter(|line| !Entry::parse(line).is_some_and(|entry| goes(&entry)))
            .collect()
    };
    let mut text = if keys.is_empty() {
        without(&file.text, &|entry| {
            entry.marker.is_none() && entry.is_for(&name)
        })
    } else {
        file.text.clone()
    };
    for (line, new) in &keys {
        let is_rival = |old: &Entry| {
            (old.is_for(&name) || old.hosts == new.hosts)
                && old.marker == new.marker
                && old.kind == new.kind
        };
        let is_hashed = args.hash_host && new.marker.is_none() || new.hosts.starts_with('|');
        let is_same = |old: &Entry| is_rival(old) && old.key == new.key;
        let is_right = |old: Entry| {
            is_same(&old)
                && if is_hashed {
                    old.hosts.starts_with('|')
                } else {
                    old.hosts == new.hosts
                }
        };
        if args.state == Presence::Absent {
            text = without(&text, &is_same);
        } else if !text.lines().filter_map(Entry::parse).any(is_right) {
            let mut salt = [0; 20];
            getrandom::fill(&mut salt).map_err(|cause| Error::new(cause.to_string()))?;
            let line = if is_hashed {
                line.replacen(new.hosts, &hashed(&name, &salt), 1)
            } else {
                (*line).into()
            };
            // A host has one key of each type, but may have many that are revoked or that sign for it.
            text = joined(
                &without(&text, &|old| {
                    if new.marker.is_some() {
                        is_same(old)
                    } else {
                        is_rival(old)
                    }
                }),
                &[&line, "\n"],
            );
        }
    }
    if text != file.text {
        cx.gate
            .write(&Write::edit(file.path, &file.bytes(text.clone())?))?;
    }
    let diff = map! { "before_header" => file.path, "after_header" => file.path, "before" => &file.text, "after" => text };
    Ok(Outcome::from(args.bound.values().clone()).with("diff", diff))
}
