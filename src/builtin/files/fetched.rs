//! A file of the host that a task names by its path or by a URL.

use crate::change::Scratch;
use crate::module::prelude::*;
use crate::system::http::{Request, Trust};

pub struct Fetched<'a> {
    pub path: PathBuf,
    /// Holds a download for as long as it is needed.
    _scratch: Option<Scratch<'a>>,
}

impl<'a> Fetched<'a> {
    pub fn of(cx: &Context<'a>, place: &str, validate_certs: bool) -> Result<Fetched<'a>> {
        if !place.contains("://") {
            return Ok(Fetched {
                path: place.into(),
                _scratch: None,
            });
        }
        cx.gate.need_network()?;
        // Package managers go by the name's ending.
        let name = place
            .split(['?', '#'])
            .next()
            .and_then(|url| url.rsplit('/').next())
            .unwrap_or_default();
        let scratch = cx.gate.scratch_for_large_files()?;
        let trust = if validate_certs {
            Trust::System
        } else {
            Trust::Anyone
        };
        let download = || {
            scratch.spool(
                &format!("download-{name}"),
                cx.host
                    .fetch(Request {
                        trust,
                        use_netrc: true,
                        ..Request::get(place)
                    })?
                    .checked()?,
            )
        };
        let path = download().map_err(|error| {
            error.context(format_args!("Failure downloading {}", without_login(place)))
        })?;
        Ok(Fetched {
            path,
            _scratch: Some(scratch),
        })
    }
}

/// A path or a URL, fit to be shown.
pub fn without_login(place: &str) -> String {
    match url::Url::parse(place) {
        Ok(mut url) if url.password().is_some() || !url.username().is_empty() => url
            .set_password(None)
            .and(url.set_username("****"))
            .map_or(String::new(), |()| url.into()),
        _ => place.into(),
    }
}
