//! The one rule for what a request may take along to another server.

use url::Url;

use super::Request;
use crate::value::secrecy::{self, Naming};
use crate::value::{Error, ErrorKind, Result};

/// Whether a credential for one URL may go to the other. A server may move its own traffic to https.
pub fn is_same_server(from: &Url, to: &Url) -> bool {
    let is_upgrade =
        to.scheme() == "https" && from.host() == to.host() && from.port().or(to.port()).is_none();
    from.origin() == to.origin() || is_upgrade
}

pub fn prepare_redirect(request: &mut Request, status: u16, from: &Url, to: &Url) -> Result<()> {
    if request.stays_on_https && from.scheme() == "https" && to.scheme() != "https" {
        return Err(
            Error::of(ErrorKind::Fetch, "the server redirects from https to http")
                .hint("have the server redirect to an https URL"),
        );
    }
    let mut dropped = request.unredirected.clone();
    if !is_same_server(from, to) {
        let is_credential = |(name, value): &&(String, String)| {
            ["auth", "cookie", "session"]
                .iter()
                .any(|word| name.to_lowercase().contains(word))
                || Naming::of(name) >= Naming::AboutCredential
                || secrecy::may_hold_credential(value.as_bytes())
        };
        dropped.extend(
            request
                .headers
                .iter()
                .filter(is_credential)
                .map(|(name, _)| name.clone()),
        );
        if status >= 307
            && request
                .body
                .as_deref()
                .is_some_and(secrecy::may_hold_credential)
        {
            let error = Error::new(
                "the server redirects to another one, and the request's body holds a credential",
            );
            return Err(error.hint(format!(
                "if {} may have it, name that server",
                to.origin().ascii_serialization()
            )));
        }
    }
    if status < 307 && request.method != "HEAD" {
        (request.method, request.body) = ("GET".into(), None);
        dropped.extend(["content-type", "content-length"].map(String::from));
    }
    for name in &dropped {
        request.drop_header(name);
    }
    Ok(())
}
