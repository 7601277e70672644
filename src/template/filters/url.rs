//! Filters on URLs. They split as Python does, and never normalise.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::map;
use crate::template::call::{Call, Plugin, plugins};
use crate::value::{Error, Result, Value};

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'_')
    .remove(b'.')
    .remove(b'-')
    .remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

pub const FILTERS: &[Plugin] = plugins! {
    Contents "urlencode" => |call| {
        let pairs = match (call.input.as_map(), call.input.as_list()) {
            (Some(map), _) => crate::template::methods::pairs(map),
            (_, Some(pairs)) => pairs.into(),
            _ => return Ok(utf8_percent_encode(&call.text(), IN_PATH).to_string()),
        };
        let field = |part: &Value| utf8_percent_encode(&part.text(), IN_QUERY).to_string().replace("%20", "+");
        Ok(pairs.iter().map(|pair| pair.one_or_many().iter().map(field).collect::<Vec<_>>().join("=")).collect::<Vec<_>>().join("&"))
    };
    Contents "urldecode" => |call| Ok(percent_decode_str(&call.text().replace('+', " ")).decode_utf8_lossy().into_owned());
    Contents "urlsplit" => components;
};

pub struct Parts<'u> {
    pub scheme: String,
    pub netloc: &'u str,
    path: &'u str,
    query: &'u str,
    fragment: &'u str,
}

pub fn split(url: &str) -> Parts<'_> {
    let url = url.trim_start_matches(|letter| letter <= ' ');
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || "+-.".contains(letter))
    };
    let (scheme, rest) = url
        .split_once(':')
        .filter(|(scheme, _)| is_scheme(scheme))
        .unwrap_or(("", url));
    let (rest, fragment) = rest.split_once('#').unwrap_or((rest, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (netloc, path) = rest.strip_prefix("//").map_or(("", rest), |rest| {
        rest.split_at(rest.find('/').unwrap_or(rest.len()))
    });
    Parts {
        scheme: scheme.to_lowercase(),
        netloc,
        path,
        query,
        fragment,
    }
}

fn components(call: &Call) -> Result<Value> {
    let url = call.string()?.replace(['\t', '\r', '\n'], "");
    let Parts {
        scheme,
        netloc,
        path,
        query,
        fragment,
    } = split(&url);
    let (login, address) = netloc
        .rsplit_once('@')
        .map_or((None, netloc), |(login, address)| (Some(login), address));
    let (host, port) = address
        .rsplit_once(':')
        .filter(|(_, port)| !port.contains(']'))
        .unwrap_or((address, ""));
    let port = Some(port)
        .filter(|port| !port.is_empty())
        .map(|port| port.parse::<u16>().map(u32::from));
    let all = map! {
        "fragment" => fragment,
        "hostname" => Some(host.trim_matches(['[', ']']).to_lowercase()).filter(|host| !host.is_empty()),
        "netloc" => netloc,
        "password" => login.and_then(|login| login.split_once(':')).map(|(_, password)| password),
        "path" => path,
        "port" => port.transpose().map_err(|_| Error::new("the port is not a number from 0 to 65535"))?,
        "query" => query,
        "scheme" => scheme,
        "username" => login.and_then(|login| login.split(':').next()),
    };
    match &*call.bind(["query"])?[0].text_or("") {
        "" => Ok(all.into()),
        name => all
            .get(name)
            .cloned()
            .ok_or_else(|| Error::new(format!("unknown URL component: {name}"))),
    }
}
