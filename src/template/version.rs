//! The orders of version numbers that the `version` test knows.

use std::cmp::Ordering;

use super::regex;
use crate::bail;
use crate::value::{Error, Result, Value};

/// Runs of digits as numbers, and the words between them as text: `1.2rc1` is `[1, 2, "rc", 1]`.
pub fn loose(version: &str) -> Value {
    let kind = |byte: &u8| {
        (
            byte.is_ascii_digit(),
            byte.is_ascii_lowercase(),
            *byte == b'.',
        )
    };
    let parts = version
        .as_bytes()
        .chunk_by(|a, b| kind(a) == kind(b))
        .map(String::from_utf8_lossy);
    let number = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_digit())
            .then(|| number_of(part))
    };
    parts
        .filter(|part| !part.starts_with('.'))
        .map(|part| number(&part).unwrap_or_else(|| part.into()))
        .collect()
}

fn number_of(digits: &str) -> Value {
    digits
        .parse::<i64>()
        .map_or_else(|_| digits.parse::<f64>().ok().into(), Value::from)
}

/// Compares by the rules of `kind`: `loose`, `strict`, `semver`, `semantic` or `pep440`.
pub fn compare(a: &str, b: &str, kind: &str) -> Result<Ordering> {
    let failed = |cause: &str| Error::new(format!("Version comparison failed: {cause}"));
    let key = match kind {
        "loose" => |version: &str| Ok(Some(loose(version))),
        "strict" => strict,
        "pep440" => pep440,
        "semver" | "semantic" => {
            let read = |version: &str| {
                semver::Version::parse(version)
                    .map_err(|_| failed(&format!("invalid semantic version '{version}'")))
            };
            return Ok(read(a)?.cmp_precedence(&read(b)?));
        }
        _ => bail!(
            "Invalid version type ({kind}). Must be one of loose, strict, semver, semantic, pep440"
        ),
    };
    let read = |version| {
        key(version)?.ok_or_else(|| failed(&format!("invalid version number '{version}'")))
    };
    read(a)?
        .partial_cmp(&read(b)?)
        .ok_or_else(|| failed("'<' not supported between instances of 'int' and 'str'"))
}

fn groups<const N: usize>(pattern: &str, version: &str) -> Result<Option<[Option<String>; N]>> {
    let found = regex(pattern)?.captures(version)?;
    Ok(found.map(|found| {
        std::array::from_fn(|index| found.get(index + 1).map(|group| group.as_str().into()))
    }))
}

fn number_or(digits: Option<String>, default: i64) -> Value {
    digits.map_or(default.into(), |digits| {
        if digits.is_empty() {
            0.into()
        } else {
            number_of(&digits)
        }
    })
}

fn strict(version: &str) -> Result<Option<Value>> {
    let found = groups(
        r"^([0-9]+)\.([0-9]+)(?:\.([0-9]+))?(?:([ab])([0-9]+))?$",
        version,
    )?;
    Ok(found.map(|[major, minor, patch, stage, serial]| {
        let stage = stage.unwrap_or_else(|| "final".into()).into();
        vec![
            number_or(major, 0),
            number_or(minor, 0),
            number_or(patch, 0),
            stage,
            number_or(serial, 0),
        ]
        .into()
    }))
}

fn pep440(version: &str) -> Result<Option<Value>> {
    const PATTERN: &str = concat!(
        r"^v?(?:([0-9]+)!)?([0-9]+(?:\.[0-9]+)*)(?:[-_.]?(alpha|a|beta|b|preview|pre|c|rc)[-_.]?([0-9]*))?",
        r"(?:-([0-9]+)|[-_.]?(?:post|rev|r)[-_.]?([0-9]*))?(?:[-_.]?dev[-_.]?([0-9]*))?(?:\+([a-z0-9._-]+))?$"
    );
    Ok(groups(PATTERN, &version.trim().to_lowercase())?.map(
        |[epoch, release, stage, serial, bare_post, post, dev, local]| {
            let mut release: Vec<Value> = release
                .unwrap_or_default()
                .split('.')
                .map(number_of)
                .collect();
            while release.pop_if(|part| !part.is_truthy()).is_some() {}
            let post = bare_post.or(post);
            let stage = match stage.as_deref() {
                None if post.is_none() && dev.is_some() => 0,
                Some("a" | "alpha") => 1,
                Some("b" | "beta") => 2,
                Some(_) => 3,
                None => 4,
            };
            let epoch = number_or(epoch, 0);
            let serial = number_or(serial, 0);
            let post = number_or(post, -1);
            let dev = number_or(dev, i64::MAX);
            vec![
                epoch,
                release.into(),
                stage.into(),
                serial,
                post,
                dev,
                loose(&local.unwrap_or_default()),
            ]
            .into()
        },
    ))
}
