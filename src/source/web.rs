//! Fetching one file, from a folder or over http: an archive, a mirror's index, an answer of Galaxy's.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use super::remote::{CERTIFICATE_HINT, Setback, persist, within};
use super::{Access, Address, credentials};
use crate::system::Host;
use crate::system::http::{Request, Trust};
use crate::value::{Error, ErrorKind, Result};

const LARGEST: u64 = 4 << 30;

/// The content, in a file without a name in `scratch`; `None` when there is none at the address.
pub fn download(
    address: &Address,
    access: &Access,
    token: Option<&str>,
    scratch: &Path,
) -> Result<Option<File>> {
    let fetch = || {
        if let Some(path) = address.local_path() {
            return File::open(path)
                .map(Some)
                .or_else(|cause| match Error::from(cause) {
                    error if error.is_not_found() => Ok(None),
                    error => Err(error),
                });
        } else if access.offline {
            return Err(Error::new("it is not on this node").hint("run `haler pull` first"));
        }
        let trust = access
            .ca_file
            .clone()
            .map_or(Trust::System, Trust::SystemAnd);
        let mut request = Request {
            trust,
            stays_on_https: true,
            ..Request::get(address.url())
        };
        request.login =
            credentials::find(address, access)?.map(|login| (login.user, login.password));
        // A bucket answers a request without a login with 403 or 404, and never asks for one.
        request.eager_login = true;
        if let Some(token) = token {
            request = request.header("Authorization", format!("Token {token}"));
        }
        Ok(persist(access.timeout, |time| {
            let request = Request {
                timeout: time,
                ..request.clone()
            };
            let file = tempfile::tempfile_in(scratch).map_err(Error::io("write in", scratch))?;
            within(time, move |received| receive(request, file, received))
        })?)
    };
    fetch().map_err(|error| not_fetched(address, error))
}

pub fn not_fetched(address: &Address, error: Error) -> Error {
    match error.kind {
        ErrorKind::Interrupted | ErrorKind::Refused | ErrorKind::Fetch => error,
        // A query may be a signed link, which is as good as a password.
        _ => error.with_kind(ErrorKind::Fetch).context(format_args!(
            "cannot fetch {}",
            address.url().split('?').next().unwrap_or_default()
        )),
    }
}

/// For a file that must be there.
pub fn require(address: &Address, access: &Access, scratch: &Path) -> Result<File> {
    download(address, access, None, scratch)?
        .ok_or_else(|| not_fetched(address, Error::new("there is no such file")))
}

fn receive(
    request: Request,
    mut file: File,
    received: &AtomicU64,
) -> Result<Option<File>, Setback> {
    let setback = |error: Error| match error.to_string().contains("certificate") {
        true => error.hint(CERTIFICATE_HINT).into(),
        false if error.is(ErrorKind::Fetch) => error.with_kind(ErrorKind::Other).into(),
        false => Setback::Passing(error.hint("check the URL, the network and the server")),
    };
    let mut reply = Host::local().fetch(request).map_err(setback)?;
    let complaint = Error::new(reply.head.complaint());
    match reply.head.status {
        200 => {}
        404 | 410 => return Ok(None),
        408 | 429 | 500.. => return Err(setback(complaint)),
        _ => {
            return Err(complaint
                .hint("check the URL, and the credentials in it or in --credentials-file")
                .into());
        }
    }
    while let length @ 1.. = io::copy(&mut reply.by_ref().take(1 << 16), &mut file)
        .map_err(|cause| setback(cause.into()))?
    {
        if received.fetch_add(length, Ordering::Relaxed) > LARGEST {
            return Err(Error::new("it is larger than 4 GiB").into());
        }
    }
    file.rewind().map_err(Error::from)?;
    Ok(Some(file))
}
