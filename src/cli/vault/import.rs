//! `haler vault import`.

use std::collections::BTreeMap;
use std::path::Path;

use zeroize::Zeroizing;

use super::sealer::Sealer;
use super::shown;
use crate::bail;
use crate::secrets::{self, Keyring};
use crate::system::own;
use crate::value::{Data, Error, Result, Value, has_template_syntax, json};

pub fn import(file: &Path, destination: &Path, sealer: &Sealer, keyring: &Keyring) -> Result<()> {
    if destination.exists() {
        return Err(Error::new(format!("{} exists already", shown(destination)))
            .hint("give another name, or remove it first"));
    }
    let read = keyring.read(file)?;
    let plain = Zeroizing::new(read.bytes);
    let mut inline = BTreeMap::new();
    secrets::parse(&plain, file)
        .unwrap_or_default()
        .each_leaf(&mut |leaf| {
            if matches!(leaf.data(), Data::Sealed(_)) {
                inline.insert(leaf.origin().line as usize, leaf.clone());
            }
        });
    if inline.is_empty() && !read.secret {
        bail!(
            "{} holds nothing that is encrypted: use `haler vault encrypt`",
            shown(file)
        );
    }
    sealer.write(
        destination,
        &if inline.is_empty() {
            plain
        } else {
            opened_in_place(&plain, &inline, keyring)?.into()
        },
    )?;
    own::remove(file)
}

/// The text with each `!vault` block, by the line that it starts on, as a quoted string. Comments stay.
fn opened_in_place(
    text: &[u8],
    inline: &BTreeMap<usize, Value>,
    keyring: &Keyring,
) -> Result<Vec<u8>> {
    let text = String::from_utf8_lossy(text);
    let mut out = String::new();
    let mut lines = (1..).zip(text.split_inclusive('\n'));
    while let Some((number, line)) = lines.next() {
        let Some(sealed) = inline.get(&number) else {
            out.push_str(line);
            continue;
        };
        let opened = keyring.open(sealed)?;
        let (Some((before, _)), Some(secret)) = (
            line.split_once("!vault")
                .filter(|(_, rest)| rest.contains('|')),
            opened.as_str(),
        ) else {
            return Err(Error::parse(
                "only text in a `!vault |` block can be imported",
                sealed.origin(),
            ));
        };
        // An inline value is never a template, and a value in a file is.
        let tag = if has_template_syntax(secret) {
            "!unsafe "
        } else {
            ""
        };
        out.extend([
            before,
            tag,
            &json::Style {
                unicode: true,
                ..json::Style::default()
            }
            .write(&opened),
            "\n",
        ]);
        lines.nth(sealed.text().trim_end().lines().count().saturating_sub(1));
    }
    Ok(out.into())
}
