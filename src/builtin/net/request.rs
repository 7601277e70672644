//! What `get_url` and `uri` have in common.

use std::time::Duration;

use percent_encoding::percent_decode_str;

use crate::module::prelude::*;
use crate::system::http::{Reply, Request, Trust};

params! {
    struct HttpParams<'a> {
        /// An `http`, `https` or `file` URL.
        url: &'a str,
        /// More headers to send.
        headers: Option<&'a Map>,
        /// A name to log in with.
        url_username: Option<&'a str> => aliases(&["user", "username"]),
        /// Its password.
        url_password: Option<&'a str> => aliases(&["password"]).secret(),
        /// Send the login before the server asks for it.
        force_basic_auth: bool = "false",
        /// Look for a login in `~/.netrc`.
        use_netrc: bool = "true",
        /// Use the proxy that the environment names.
        use_proxy: bool = "true",
        /// Check the server's certificate.
        validate_certs: bool = "true",
        /// A certificate to present, in PEM form.
        client_cert: Option<&'a Path>,
        /// Its key, unless that is in the same file.
        client_key: Option<&'a Path>,
        /// The `User-Agent`.
        http_agent: &'a str = "ansible-httpget",
        /// Headers that a redirect drops.
        unredirected_headers: Vec<&'a str>,
        /// Undo a gzip `Content-Encoding`.
        decompress: bool = "true",
        /// Ask for a fresh copy, even if the file at `dest` is newer.
        force: bool = "false",
        /// Not supported.
        ciphers: Vec<&'a str>,
        /// Not supported, so it must be false.
        use_gssapi: bool = "false",
    }
}

pub const NOTES: &str = "FTP, GSSAPI and the choice of ciphers are not supported. A redirect to another server drops the login and the cookies.";

pub(super) fn of_task(args: &HttpParams, timeout: i64) -> Result<Request> {
    if args.use_gssapi || !args.ciphers.is_empty() {
        bail!("use_gssapi and ciphers are not supported");
    }
    let key = |certificate: &Path| {
        (
            certificate.into(),
            args.client_key.unwrap_or(certificate).into(),
        )
    };
    let request = Request {
        timeout: Duration::from_secs(timeout.clamp(1, i32::MAX.into()) as u64),
        trust: if args.validate_certs {
            Trust::System
        } else {
            Trust::Anyone
        },
        client_certificate: args.client_cert.map(key),
        login: args
            .url_username
            .filter(|name| !name.is_empty())
            .map(|name| (name.into(), args.url_password.unwrap_or_default().into())),
        eager_login: args.force_basic_auth,
        use_netrc: args.use_netrc,
        direct: !args.use_proxy,
        unredirected: args
            .unredirected_headers
            .iter()
            .map(|name| name.to_string())
            .collect(),
        keep_compressed: !args.decompress,
        ..Request::get(args.url).header("User-Agent", args.http_agent)
    };
    let request = if args.force {
        request.header("Cache-Control", "no-cache")
    } else {
        request
    };
    Ok(args
        .headers
        .into_iter()
        .flatten()
        .fold(request, |request, (name, value)| {
            request.header(&name.text(), value.text())
        }))
}

/// Asks for the body only if it is newer than the file.
pub fn unless_older(request: Request, host: &Host, path: &Path) -> Result<Request> {
    let changed = host
        .stat(path)?
        .filter(|stat| stat.is_file())
        .and_then(|stat| jiff::Timestamp::from_second(stat.modified.seconds).ok());
    Ok(changed.into_iter().fold(request, |request, time| {
        request.header(
            "If-Modified-Since",
            time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string(),
        )
    }))
}

/// `dest`, or if that is a folder the file in it that the server names. The name cannot lead out of it.
pub fn destination(host: &Host, dest: &Path, reply: &Reply) -> PathBuf {
    let offered = reply.head.get("content-disposition").and_then(|header| {
        header
            .split(';')
            .find_map(|part| part.trim().strip_prefix("filename="))
    });
    let in_url = reply
        .url
        .split(['?', '#'])
        .next()
        .and_then(|url| url.rsplit('/').next())
        .unwrap_or_default();
    let name = offered.map_or_else(
        || percent_decode_str(in_url).decode_utf8_lossy(),
        |name| name.trim_matches('"').into(),
    );
    if host.is_dir(dest) {
        dest.join(
            Path::new(&*name)
                .file_name()
                .unwrap_or("index.html".as_ref()),
        )
    } else {
        dest.into()
    }
}
