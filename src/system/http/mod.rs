//! HTTP from a host: proxies, redirects and logins, on top of the primitive that sends one request.

mod login;
mod redirect;

use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tracing::field::Empty;
use url::Url;

pub use self::login::in_netrc;
use self::login::{basic, digest, take_login};
pub use self::redirect::is_same_server;
use self::redirect::prepare_redirect;
use super::Host;
use super::Primitives;
use crate::bail;
use crate::value::{Error, ErrorKind, Result};

const MAX_REDIRECTS: usize = 10;

/// Whose signature makes a server's certificate good.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trust {
    #[default]
    System,
    /// The system's authorities and those of a PEM file.
    SystemAnd(PathBuf),
    Only(PathBuf),
    Anyone,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Redirects {
    #[default]
    All,
    /// Only those of GET and HEAD.
    Safe,
    None,
}

/// Start from [`Request::get`] and name what differs. Paths are the host's.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<Vec<u8>>,
    /// For the connection, for the reply to start, and for each read after that.
    pub timeout: Duration,
    pub trust: Trust,
    /// A certificate and its key, in PEM files.
    pub client_certificate: Option<(PathBuf, PathBuf)>,
    pub unix_socket: Option<PathBuf>,
    /// A name and a password. They are sent when the server asks, and only to the URL's own server.
    pub login: Option<(String, String)>,
    /// Send the login with the first request.
    pub eager_login: bool,
    pub use_netrc: bool,
    /// Ignore `http_proxy` and its kin.
    pub direct: bool,
    /// [`Host::fetch`] takes it from the environment.
    pub proxy: Option<String>,
    pub redirects: Redirects,
    /// The reply is code to run or a secret, so a redirect from https to http is an error.
    pub stays_on_https: bool,
    /// Headers that a redirect drops. One to another server also drops those with a credential.
    pub unredirected: Vec<String>,
    /// Leave a gzip `Content-Encoding` as it is.
    pub keep_compressed: bool,
}

impl Request {
    pub fn get(url: &str) -> Request {
        Request {
            method: "GET".into(),
            url: url.into(),
            timeout: Duration::from_secs(30),
            ..Request::default()
        }
    }

    /// Sets a header, in place of any of that name.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Request {
        self.drop_header(name);
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn has_header(&self, name: &str) -> bool {
        self.headers
            .iter()
            .any(|(own, _)| own.eq_ignore_ascii_case(name))
    }

    fn drop_header(&mut self, name: &str) {
        self.headers
            .retain(|(own, _)| !own.eq_ignore_ascii_case(name));
    }
}

/// A reply's status, and its headers with their names in lower case.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Head {
    pub status: u16,
    pub headers: Vec<(String, String)>,
}

/// Read it for its body.
pub struct Reply<'a> {
    pub head: Head,
    /// Where the redirects led, with no login in it.
    pub url: String,
    pub redirected: bool,
    /// Those of every reply on the way.
    pub cookies: Vec<(String, String)>,
    body: Box<dyn Read + 'a>,
}

impl Head {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(own, _)| own == name)
            .map(|(_, value)| value.as_str())
    }

    /// `HTTP Error 404: Not Found`
    pub fn complaint(&self) -> String {
        let reason = ureq::http::StatusCode::from_u16(self.status)
            .ok()
            .and_then(|status| status.canonical_reason());
        format!(
            "HTTP Error {}: {}",
            self.status,
            reason.unwrap_or("Unknown")
        )
    }
}

impl<'a> Reply<'a> {
    /// Turns a status outside 200 to 299 into an error.
    pub fn checked(self) -> Result<Reply<'a>> {
        if (200..300).contains(&self.head.status) {
            Ok(self)
        } else {
            Err(Error::new(self.head.complaint()))
        }
    }

    /// The whole body, if it has at most `limit` bytes.
    pub fn bytes(&mut self, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.take(limit.saturating_add(1)).read_to_end(&mut bytes)? as u64 > limit {
            bail!("the reply is larger than {limit} bytes");
        }
        Ok(bytes)
    }
}

impl Read for Reply<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.body.read(buffer)
    }
}

/// What a peer sends. Dropping it ends the connection.
pub struct Stream<'a> {
    host: &'a Host,
    id: u64,
    piece: Cursor<Vec<u8>>,
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64 {
            let piece = self
                .host
                .within_time(Duration::MAX)
                .and_then(|_| self.host.system().receive(self.id));
            self.piece = Cursor::new(piece.map_err(io::Error::other)?.into_vec());
        }
        self.piece.read(buffer)
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        let _ = self.host.system().hang_up(self.id);
    }
}

impl Host {
    fn within_time(&self, timeout: Duration) -> Result<Duration> {
        match self.time_left() {
            Some(Duration::ZERO) => Err(Error::of(ErrorKind::TimedOut, "timed out")),
            left => Ok(left
                .unwrap_or(timeout)
                .min(timeout)
                .max(Duration::from_millis(1))),
        }
    }

    /// Opens a TCP connection, to read from. `timeout` also holds for each read.
    pub fn connect(&self, name: &str, port: u16, timeout: Duration) -> Result<Stream<'_>> {
        Ok(Stream {
            host: self,
            id: self
                .system()
                .connect(name, port, self.within_time(timeout)?)?,
            piece: Cursor::default(),
        })
    }

    /// Sends a request, to an `http`, `https` or `file` URL. No status is an error, and no error quotes the URL.
    pub fn fetch(&self, mut request: Request) -> Result<Reply<'_>> {
        let mut url = Url::parse(request.url.trim())
            .map_err(|cause| Error::new(format!("the URL is not valid: {cause}")))?;
        if url.scheme() == "file" {
            return self.fetch_file(&url);
        }
        let own_login = take_login(&mut url);
        let netrc = || {
            request
                .use_netrc
                .then(|| self.netrc_login(url.host_str()?))
                .flatten()
                .inspect(|_| request.eager_login = true)
        };
        let mut login = request.login.take().or(own_login).or_else(netrc);
        if request.has_header("authorization") {
            login = None;
        }
        if let Some(login) = login.take_if(|_| request.eager_login) {
            request = request.header("Authorization", basic(&login));
        }
        if let Some(file) = self.env("SSL_CERT_FILE")
            && request.trust == Trust::System
        {
            request.trust = Trust::Only(file.into());
        }
        let mut cookies = Vec::new();
        let mut redirected = false;
        for _ in 0..=MAX_REDIRECTS {
            let (head, stream) = self.send(&request, &url)?;
            let set = head.headers.iter().filter(|(name, _)| name == "set-cookie");
            cookies.extend(
                set.filter_map(|(_, cookie)| cookie.split(';').next()?.split_once('='))
                    .map(|(name, value)| (name.trim().into(), value.into())),
            );
            let follows = request.redirects == Redirects::All
                || request.redirects == Redirects::Safe
                    && matches!(&*request.method, "GET" | "HEAD");
            let next = match head.status {
                301..=303 | 307 | 308 if follows => head.get("location"),
                _ => None,
            };
            if let Some(login) = login.take_if(|_| head.status == 401) {
                let answer =
                    digest(&head, &login, &request.method, &url).unwrap_or_else(|| basic(&login));
                request = request.header("Authorization", answer);
            } else if let Some(next) = next.and_then(|next| url.join(next).ok()) {
                if !is_same_server(&url, &next) {
                    login = None;
                }
                prepare_redirect(&mut request, head.status, &url, &next)?;
                (url, redirected) = (next, true);
            } else {
                let is_gzip = head.get("content-encoding") == Some("gzip")
                    && !request.keep_compressed
                    && request.method != "HEAD";
                let body: Box<dyn Read> = if is_gzip {
                    Box::new(flate2::read::MultiGzDecoder::new(stream))
                } else {
                    Box::new(stream)
                };
                return Ok(Reply {
                    head,
                    url: url.into(),
                    redirected,
                    cookies,
                    body,
                });
            }
        }
        bail!("the server redirects more than {MAX_REDIRECTS} times")
    }

    fn send(&self, request: &Request, url: &Url) -> Result<(Head, Stream<'_>)> {
        if !matches!(url.scheme(), "http" | "https") {
            bail!(
                "cannot fetch over '{}': only http, https and file are supported",
                url.scheme()
            );
        }
        let proxy = if request.direct || request.unix_socket.is_some() {
            None
        } else {
            self.proxy_for(url)
        };
        let sent = Request {
            url: url.as_str().into(),
            proxy,
            timeout: self.within_time(request.timeout)?,
            ..request.clone()
        };
        // A query may be a signed link.
        let span = tracing::debug_span!("request", url = %&url[..url::Position::AfterPath], status = Empty).entered();
        let (head, id) = self.system().request(sent)?;
        span.record("status", head.status);
        Ok((
            head,
            Stream {
                host: self,
                id,
                piece: Cursor::default(),
            },
        ))
    }

    fn fetch_file(&self, url: &Url) -> Result<Reply<'_>> {
        let path = url
            .to_file_path()
            .map_err(|()| Error::new("a file URL needs an absolute path: file:///PATH"))?;
        let body = Box::new(self.open(path)?);
        Ok(Reply {
            head: Head {
                status: 200,
                headers: Vec::new(),
            },
            url: url.to_string(),
            redirected: false,
            cookies: Vec::new(),
            body,
        })
    }

    fn proxy_for(&self, url: &Url) -> Option<String> {
        let variable = |name: &str| {
            self.env(name)
                .or_else(|| self.env(&name.to_uppercase()))
                .filter(|value| !value.is_empty())
        };
        let name = url.host_str()?;
        let port = url.port_or_known_default()?;
        let is_exempt = |entry: &str| {
            let suffix = entry.trim().trim_start_matches(['*', '.']);
            let suffix = suffix.strip_suffix(&format!(":{port}")).unwrap_or(suffix);
            let in_network = || {
                Some(
                    suffix
                        .parse::<ipnet::IpNet>()
                        .ok()?
                        .contains(&name.parse::<std::net::IpAddr>().ok()?),
                )
            };
            entry.trim() == "*"
                || name == suffix
                || name.ends_with(&format!(".{suffix}"))
                || in_network() == Some(true)
        };
        let proxy = variable(&format!("{}_proxy", url.scheme()))?;
        (!variable("no_proxy").is_some_and(|list| list.split(',').any(is_exempt)))
            .then(|| proxy.into())
    }

    fn netrc_login(&self, machine: &str) -> Option<(String, String)> {
        let text = self
            .read_text(
                self.env("NETRC")
                    .map(String::from)
                    .or_else(|| self.expand_home("~/.netrc"))?,
            )
            .ok()??;
        in_netrc(&text, machine, true)
    }
}
