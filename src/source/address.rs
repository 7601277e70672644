//! A repository's URL, kept apart from any credentials that it came with.

use std::path::Path;

use percent_encoding::percent_decode_str;

use crate::value::secrecy::register;
use crate::value::{Error, ErrorKind, Result};

#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    pub user: String,
    pub password: String,
}

/// A lone word may be a token, or only a user's name.
fn register_login(user: &str, password: &str) {
    const SHORTEST_TOKEN: usize = 8;
    register(if password.is_empty() && user.len() >= SHORTEST_TOKEN {
        user
    } else {
        password
    });
}

impl Login {
    /// From `user:password`, or a lone token, which hosting services take as the user.
    pub fn parse(text: &str) -> Login {
        let (user, password) = text.split_once(':').unwrap_or((text, ""));
        register_login(user, password);
        Login {
            user: user.into(),
            password: password.into(),
        }
    }

    fn from_url(userinfo: &str) -> Login {
        let Login { user, password } = Login::parse(userinfo);
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = Login {
            user: decoded(&user),
            password: decoded(&password),
        };
        register(&login.password);
        login
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    url: String,
    pub(super) login: Option<Login>,
    /// The operator named this host, so a credential that names no host is meant for it.
    pub(super) is_named: bool,
}

/// What ssh needs to know of an address.
pub struct SshTarget {
    pub user: Option<String>,
    pub host: String,
    pub port: Option<u16>,
    pub path: String,
}

/// Keeps the credentials in `text` out of all output, if it holds a URL with any.
pub fn conceal_credentials(text: &str) {
    if let Some(start) = text.find("http")
        && text.contains('@')
    {
        let _ = Address::parse(&text[start..]);
    }
}

/// A URL without its credentials; anything else as it is.
pub(super) fn public(text: &str) -> String {
    match Address::parse(text) {
        Ok(address) if text.contains("://") => address.url,
        _ => text.into(),
    }
}

impl Address {
    pub fn parse(text: &str) -> Result<Address> {
        let text = text.trim();
        let wrong = |why: &str| {
            Error::of(ErrorKind::Usage, format!("the URL {why}"))
                .hint("give a path, or an https://, ssh://, git://, file:// or user@host:path URL")
        };
        let (url, login) = match text.split_once("://") {
            _ if text.is_empty() || text.starts_with('-') || text.contains(char::is_control) => {
                return Err(wrong(
                    "is empty, starts with '-' or holds a control character",
                ));
            }
            Some((scheme @ ("http" | "https"), rest)) => {
                // A password may hold a bare '/', as keys in base64 do; a port never reads like one.
                let authority = rest.split('/').next().unwrap_or(rest);
                let is_host = !authority.contains('@')
                    && url::Url::parse(&format!("http://{authority}")).is_ok();
                let end = if is_host {
                    None
                } else {
                    authority.rfind('@').or(rest.find('@'))
                };
                let login = end.map(|end| Login::from_url(&rest[..end]));
                (
                    format!("{scheme}://{}", &rest[end.map_or(0, |end| end + 1)..]),
                    login,
                )
            }
            Some(("ssh" | "git+ssh" | "ssh+git", rest)) => match rest.split_once('@') {
                Some((userinfo, place)) if userinfo.contains(':') && !userinfo.contains('/') => (
                    format!("ssh://{}@{place}", Login::from_url(userinfo).user),
                    None,
                ),
                _ => (format!("ssh://{rest}"), None),
            },
            Some(("git" | "file", _)) => (text.into(), None),
            Some((scheme, _)) => {
                return Err(wrong(&format!(
                    "has the scheme '{scheme}', which haler does not speak"
                )));
            }
            None if is_scp_like(text) => (text.into(), None),
            None => (
                std::path::absolute(text)?.to_string_lossy().into_owned(),
                None,
            ),
        };
        let address = Address {
            url: url.trim_end_matches('/').into(),
            login,
            is_named: true,
        };
        match address.ssh() {
            Some(SshTarget {
                user, host, path, ..
            }) if host.is_empty()
                || user
                    .iter()
                    .chain([&host, &path])
                    .any(|part| part.starts_with('-')) =>
            {
                Err(wrong(
                    "has no host, or a part that ssh would take for an option",
                ))
            }
            _ => Ok(address),
        }
    }

    /// For an address that a file names, and not the operator.
    pub(super) fn unnamed(self) -> Address {
        Address {
            is_named: false,
            ..self
        }
    }

    /// With the final slash of `text`, which means nothing to git and much to a web server.
    pub(super) fn exactly(self, text: &str) -> Address {
        Address {
            url: if text.ends_with('/') {
                format!("{}/", self.url)
            } else {
                self.url
            },
            ..self
        }
    }

    /// Without credentials: safe to print and to store.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn is_local(&self) -> bool {
        self.local_path().is_some()
    }

    pub fn local_path(&self) -> Option<&Path> {
        Some(Path::new(
            self.url.strip_prefix("file://").unwrap_or(&self.url),
        ))
        .filter(|path| path.is_absolute())
    }

    pub fn is_http(&self) -> bool {
        self.url.starts_with("https://") || self.url.starts_with("http://")
    }

    /// The scheme, host and port of an http or https URL.
    pub(super) fn origin(&self) -> Option<url::Origin> {
        if !self.is_http() {
            return None;
        }
        Some(url::Url::parse(&self.url).ok()?.origin())
    }

    pub(super) fn shares_login_with(&self, other: &Address) -> bool {
        let urls = url::Url::parse(&self.url)
            .ok()
            .zip(url::Url::parse(&other.url).ok());
        urls.is_some_and(|(from, to)| crate::system::http::is_same_server(&from, &to))
    }

    pub fn ssh(&self) -> Option<SshTarget> {
        let (authority, path, has_port) = match self.url.strip_prefix("ssh://") {
            Some(rest) => {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                let path = path
                    .strip_prefix('/')
                    .filter(|path| path.starts_with('~'))
                    .unwrap_or(path);
                (
                    authority,
                    percent_decode_str(path).decode_utf8_lossy().into_owned(),
                    true,
                )
            }
            None if is_scp_like(&self.url) => {
                let (authority, path) = self.url.split_once("]:").or(self.url.split_once(':'))?;
                (authority, path.into(), false)
            }
            None => return None,
        };
        let (user, place) = authority
            .rsplit_once('@')
            .map_or((None, authority), |(user, place)| (Some(user), place));
        let with_port = place
            .rsplit_once(':')
            .and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
        let (host, port) = match with_port {
            Some(parts) if has_port => parts,
            _ => (place, None),
        };
        Some(SshTarget {
            user: user.map(Into::into),
            host: host.trim_matches(['[', ']']).into(),
            port,
            path,
        })
    }

    /// Whether both name one repository, however they are spelt.
    pub fn is_same_repository(&self, other: &Address) -> bool {
        let plain = |address: &Address| {
            let url = address.url.trim_start_matches("file://");
            url.strip_suffix(".git")
                .unwrap_or(url)
                .trim_end_matches('/')
                .to_owned()
        };
        plain(self) == plain(other)
    }

    /// A URL that this repository names. `./` and `../` are relative to it, and its credentials stay on its host.
    pub fn join(&self, text: &str) -> Result<Address> {
        let mut base = self.url.clone();
        let mut rest = text;
        while let Some((step @ ("." | ".."), after)) = rest.split_once('/') {
            if step == ".." {
                base.truncate(
                    base.rfind(['/', ':'])
                        .map_or(0, |at| at + usize::from(base[at..].starts_with(':'))),
                );
            }
            rest = after;
        }
        let separator = if base.ends_with(':') { "" } else { "/" };
        let mut other = Address::parse(&if rest == text {
            text.into()
        } else {
            format!("{base}{separator}{rest}")
        })?;
        let same_host = other.origin().is_some() && other.origin() == self.origin();
        other.is_named = same_host && self.is_named;
        if same_host && other.login.is_none() {
            other.login = self.login.clone();
        }
        Ok(other)
    }
}

fn is_scp_like(text: &str) -> bool {
    !text.contains("://")
        && text
            .split_once(':')
            .is_some_and(|(host, _)| !host.contains('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_leave_the_url() {
        for (text, user, password) in [
            ("https://me:to%2Fken@host/r.git", "me", "to/ken"),
            ("https://me:to/k+en@host/r.git", "me", "to/k+en"),
            ("https://me:p@ss@host/r.git/", "me", "p@ss"),
            ("https://token@host/r.git", "token", ""),
        ] {
            let Address { url, login, .. } = Address::parse(text).unwrap();
            let login = login.unwrap();
            assert_eq!(
                (url.as_str(), login.user.as_str(), login.password.as_str()),
                ("https://host/r.git", user, password)
            );
        }
        assert_eq!(
            Address::parse("https://host:8443/@me/r").unwrap().url,
            "https://host:8443/@me/r"
        );
    }

    #[test]
    fn relative_urls_keep_the_login_and_other_hosts_do_not_get_it() {
        let parent = Address::parse("https://me:secret@host/team/r.git").unwrap();
        let near = parent.join("../sub.git").unwrap();
        assert_eq!(
            (near.url(), near.login.is_some()),
            ("https://host/team/sub.git", true)
        );
        let far = parent.join("https://other/sub.git").unwrap();
        assert!(far.login.is_none() && !far.is_named);
        assert_eq!(
            Address::parse("git@host:r.git")
                .unwrap()
                .join("../sub.git")
                .unwrap()
                .url(),
            "git@host:sub.git"
        );
    }

    #[test]
    fn no_part_can_become_an_option() {
        for text in [
            "-oProxyCommand=x",
            "ssh://-oProxyCommand=x/r",
            "ssh://-u@host/r",
            "host:-r",
            "ext://sh",
        ] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }
}
