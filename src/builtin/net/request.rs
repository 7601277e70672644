//! What `get_url` and `uri` have in common.

use std::time::Duration;

use percent_encoding::percent_decode_str;

use crate::module::prelude::*;
use crate::system::http::{Reply, Request, Trust};

pub const PARAMS: &[Param] = &[
    Param::str("url", "An `http`, `https` or `file` URL.").required(),
    Param::dict("headers", "More headers to send."),
    Param::str("url_username", "A name to log in with.").aliases(&["user", "username"]),
    Param::str("url_password", "Its password.").aliases(&["password"]).secret(),
    Param::bool("force_basic_auth", "Send the login before the server asks for it.").default("false"),
    Param::bool("use_netrc", "Look for a login in `~/.netrc`.").default("true"),
    Param::bool("use_proxy", "Use the proxy that the environment names.").default("true"),
    Param::bool("validate_certs", "Check the server's certificate.").default("true"),
    Param::path("client_cert", "A certificate to present, in PEM form."),
    Param::path("client_key", "Its key, unless that is in the same file."),
    Param::str("http_agent", "The `User-Agent`.").default("ansible-httpget"),
    Param::list("unredirected_headers", "Headers that a redirect drops."),
    Param::bool("decompress", "Undo a gzip `Content-Encoding`.").default("true"),
    Param::bool("force", "Ask for a fresh copy, even if the file at `dest` is newer.").default("false"),
    Param::list("ciphers", "Not supported."),
    Param::bool("use_gssapi", "Not supported, so it must be false.").default("false"),
];

pub const NOTES: &str = "FTP, GSSAPI and the choice of ciphers are not supported. A redirect to another server drops the login and the cookies.";

pub fn of_task(args: &Args) -> Result<Request> {
    if args.flag("use_gssapi") || !args.list("ciphers").is_empty() {
        bail!("use_gssapi and ciphers are not supported");
    }
    let key = |certificate: &Path| (certificate.into(), args.opt_path("client_key").unwrap_or(certificate).into());
    let request = Request {
        timeout: Duration::from_secs(args.int("timeout").unwrap_or(0).clamp(1, i32::MAX.into()) as u64),
        trust: if args.flag("validate_certs") { Trust::System } else { Trust::Anyone },
        client_certificate: args.opt_path("client_cert").map(key),
        login: args
            .opt_str("url_username")
            .filter(|name| !name.is_empty())
            .map(|name| (name.into(), args.str("url_password").into())),
        eager_login: args.flag("force_basic_auth"),
        use_netrc: args.flag("use_netrc"),
        direct: !args.flag("use_proxy"),
        unredirected: args.strs("unredirected_headers").into_iter().map(String::from).collect(),
        keep_compressed: !args.flag("decompress"),
        ..Request::get(args.str("url")).header("User-Agent", args.str("http_agent"))
    };
    let request = if args.flag("force") { request.header("Cache-Control", "no-cache") } else { request };
    Ok(args
        .map("headers")
        .into_iter()
        .flatten()
        .fold(request, |request, (name, value)| request.header(&name.text(), value.text())))
}

/// Asks for the body only if it is newer than the file.
pub fn unless_older(request: Request, host: &Host, path: &Path) -> Result<Request> {
    let changed = host
        .stat(path)?
        .filter(|stat| stat.is_file())
        .and_then(|stat| jiff::Timestamp::from_second(stat.modified.seconds).ok());
    Ok(changed.into_iter().fold(request, |request, time| {
        request.header("If-Modified-Since", time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string())
    }))
}

/// `dest`, or if that is a folder the file in it that the server names. The name cannot lead out of it.
pub fn destination(host: &Host, dest: &Path, reply: &Reply) -> PathBuf {
    let offered = reply
        .head
        .get("content-disposition")
        .and_then(|header| header.split(';').find_map(|part| part.trim().strip_prefix("filename=")));
    let in_url = reply.url.split(['?', '#']).next().and_then(|url| url.rsplit('/').next()).unwrap_or_default();
    let name =
        offered.map_or_else(|| percent_decode_str(in_url).decode_utf8_lossy(), |name| name.trim_matches('"').into());
    if host.is_dir(dest) {
        dest.join(Path::new(&*name).file_name().unwrap_or("index.html".as_ref()))
    } else {
        dest.into()
    }
}
