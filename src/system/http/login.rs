//! Finding a name and a password, and answering a server that asks for them.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use url::Url;

use super::Head;
use crate::system::Algorithm;

/// The login that a netrc file has for a machine. Its `default` entry counts only with `takes_default`.
pub fn in_netrc(text: &str, machine: &str, takes_default: bool) -> Option<(String, String)> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let start = match words
        .windows(2)
        .position(|pair| pair == ["machine", machine])
    {
        Some(at) => at + 2,
        None if takes_default => words.iter().position(|&word| word == "default")? + 1,
        None => return None,
    };
    let field = |name| {
        let mut entry = words[start..]
            .chunks_exact(2)
            .take_while(|pair| !matches!(pair[0], "machine" | "default"));
        entry
            .find(|pair| pair[0] == name)
            .map(|pair| pair[1].to_owned())
    };
    field("login").zip(field("password"))
}

pub fn take_login(url: &mut Url) -> Option<(String, String)> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = (
        decoded(url.username()),
        decoded(url.password().unwrap_or_default()),
    );
    url.set_username("")
        .and_then(|()| url.set_password(None))
        .ok()?;
    Some(login).filter(|(name, password)| !name.is_empty() || !password.is_empty())
}

pub fn basic((name, password): &(String, String)) -> String {
    format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("{name}:{password}"))
    )
}

/// The answer to a Digest challenge, if the reply has one.
pub fn digest(
    head: &Head,
    (name, password): &(String, String),
    method: &str,
    url: &Url,
) -> Option<String> {
    let challenge = head.get("www-authenticate")?.strip_prefix("Digest ")?;
    let field = |wanted: &str| {
        let (at, _) = challenge
            .match_indices(&format!("{wanted}="))
            .find(|(at, _)| *at == 0 || challenge[..*at].ends_with([' ', ',']))?;
        let rest = &challenge[at + wanted.len() + 1..];
        rest.strip_prefix('"')
            .map_or_else(|| rest.split(',').next(), |quoted| quoted.split('"').next())
    };
    let realm = field("realm")?;
    let nonce = field("nonce")?;
    let algorithm = field("algorithm").unwrap_or("MD5");
    let hash = Algorithm::named(&algorithm.to_lowercase().replace('-', ""))?;
    let path = &url[url::Position::BeforePath..url::Position::AfterQuery];
    let hashed = |parts: &[&str]| hash.of(parts.join(":").as_bytes());
    let who = hashed(&[name, realm, password]);
    let what = hashed(&[method, path]);
    let own_nonce = format!("{:016x}", getrandom::u64().ok()?);
    let (response, protection) = match field("qop") {
        Some(_) => (
            hashed(&[&who, nonce, "00000001", &own_nonce, "auth", &what]),
            format!(", qop=auth, nc=00000001, cnonce=\"{own_nonce}\""),
        ),
        None => (hashed(&[&who, nonce, &what]), String::new()),
    };
    let opaque = field("opaque")
        .map(|opaque| format!(", opaque=\"{opaque}\""))
        .unwrap_or_default();
    Some(format!(
        "Digest username={name:?}, realm=\"{realm}\", nonce=\"{nonce}\", uri=\"{path}\", response=\"{response}\", algorithm={algorithm}{protection}{opaque}"
    ))
}
