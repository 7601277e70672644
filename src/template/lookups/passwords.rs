//! Lookups that make up passwords.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;

use super::{Lookup, Query};
use crate::system::{Host, forget_cached_state, own};
use crate::template::filters::password::Scheme;
use crate::template::limits;
use crate::template::random::Random;
use crate::value::{Result, Value, secrecy};

pub const LOOKUPS: &[Lookup] = &[
    Lookup::reading("password", |query| query.each(|term| password(query, term))),
    Lookup::reading("random_string", random_string),
];

/// The passwords that a check has made up and not stored, by their files. The lock also has hosts that ask for one
/// file take turns.
static PREVIEWED: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());

const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";
const UPPER: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const DIGITS: &str = "0123456789";
const PUNCTUATION: &str = r##"!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~"##;

/// Sets of characters by the names of Python's `string` module; any other text stands for itself.
fn alphabet(query: &Query) -> String {
    let given = query.option("chars").or(Value::NULL);
    let names: Vec<String> = match (query.option("chars").value(), given.as_list()) {
        (None, _) => ["ascii_letters", "digits", ".,:-_"]
            .map(String::from)
            .into(),
        (_, Some(names)) => names.iter().map(|name| name.text().into()).collect(),
        // A doubled comma stands for a comma.
        _ => given
            .text()
            .contains(",,")
            .then_some(",")
            .into_iter()
            .chain(given.text().split(','))
            .map(String::from)
            .collect(),
    };
    let letters = names.iter().map(|name| match name.as_str() {
        "ascii_letters" | "letters" => [LOWER, UPPER].concat(),
        "ascii_lowercase" => LOWER.into(),
        "ascii_uppercase" => UPPER.into(),
        "digits" => DIGITS.into(),
        "hexdigits" => [DIGITS, &LOWER[..6], &UPPER[..6]].concat(),
        "octdigits" => DIGITS[..8].into(),
        "punctuation" => PUNCTUATION.into(),
        _ => name.clone(),
    });
    letters.collect()
}

fn password(query: &Query, term: &str) -> Result<Vec<Value>> {
    let (name, query) = query.inline(term, &["length", "encrypt", "chars", "ident", "seed"])?;
    let host = Host::local();
    let scope = query.render.templar.scope;
    let path = scope
        .search_path()
        .pop()
        .unwrap_or_default()
        .join(host.expand_home(&name).unwrap_or(name));
    let is_kept = path != Path::new("/dev/null");
    let mut previewed = PREVIEWED.lock();
    let stored = match previewed.get(&path) {
        Some(line) => Some(line.clone()),
        None if is_kept => host.read_text(&path)?,
        None => None,
    };
    let mut line = match &stored {
        Some(text) => text.trim_end().to_owned(),
        None => Random::new(query.option("seed").value()).text(
            &alphabet(&query),
            limits::width(query.option("length").int_or(20)?)?,
        )?,
    };
    let scheme = Some(query.option("encrypt").text_or(""))
        .filter(|name| !name.is_empty())
        .map(|name| Scheme::named(&name))
        .transpose()?;
    if let Some(scheme) = scheme
        && !line.contains(" salt=")
    {
        line = format!("{line} salt={}", scheme.new_salt(None)?);
    }
    if scheme == Some(Scheme::Bcrypt) && !line.contains(" ident=") {
        line = format!("{line} ident={}", query.option("ident").text_or("2b"));
    }
    let is_new = is_kept && stored.as_deref().map(str::trim_end) != Some(&line);
    if is_new && scope.is_check() {
        previewed.insert(path, line.clone());
    } else if is_new {
        let folder = path.parent().unwrap_or(&path);
        own::make_folder(folder)?;
        own::write(&path, format!("{line}\n").as_bytes(), 0o600)?;
        forget_cached_state();
    }
    let (password, rest) = line.rsplit_once(" salt=").unwrap_or((&line, ""));
    let (salt, ident) = rest.rsplit_once(" ident=").unwrap_or((rest, "2b"));
    secrecy::register(password);
    let given = scheme.map_or(Ok(password.into()), |scheme| {
        scheme.hash(password, salt, None, ident)
    })?;
    Ok(vec![Value::from(given).secret()])
}

fn random_string(query: &Query) -> Result<Vec<Value>> {
    let flag = |name, default| query.option(name).flag(default);
    let text = |name, default| query.option(name).text_or(default);
    let similar = if flag("ignore_similar_chars", false) {
        text("similar_chars", "il1LoO0")
    } else {
        "".into()
    };
    let distinct = |letters: &str| letters.replace(|letter| similar.contains(letter), "");
    let special = text("override_special", PUNCTUATION);
    let mut random = Random::new(query.option("seed").value());
    let mut letters = String::new();
    let mut pool = text("override_all", "").into_owned();
    if pool.is_empty() {
        let sets = [
            ("upper", UPPER),
            ("lower", LOWER),
            ("numbers", DIGITS),
            ("special", &*special),
        ];
        pool = sets
            .iter()
            .filter(|(name, _)| flag(name, true))
            .map(|(_, set)| distinct(set))
            .collect();
        for (name, set) in [
            ("min_numeric", DIGITS),
            ("min_lower", LOWER),
            ("min_upper", UPPER),
            ("min_special", &special),
        ] {
            letters += &random.text(
                &distinct(set),
                limits::width(query.option(name).int_or(0)?)?,
            )?;
        }
    }
    letters += &random.text(
        &pool,
        limits::width(query.option("length").int_or(8)?)?.saturating_sub(letters.chars().count()),
    )?;
    let mut letters: Vec<char> = letters.chars().collect();
    if query.option("seed").value().is_none() {
        random.shuffle(&mut letters)?;
    }
    let letters = String::from_iter(letters);
    Ok(vec![
        Value::from(if flag("base64", false) {
            BASE64_STANDARD.encode(letters)
        } else {
            letters
        })
        .secret(),
    ])
}
