//! The user and password for an http or https address.

use super::Access;
use super::address::{Address, Login};
use crate::system::{Host, http};
use crate::value::Result;

/// From the URL, else `--credentials-file`, else `~/.git-credentials`, else `~/.netrc`.
pub fn find(address: &Address, access: &Access) -> Result<Option<Login>> {
    if address.login.is_some() || !address.is_http() {
        return Ok(address.login.clone());
    }
    let host = Host::local();
    if let Some(file) = &access.credentials_file
        && let Some(login) = in_lines(&String::from_utf8_lossy(&host.read(file)?), address)
    {
        return Ok(Some(login));
    }
    let at_home = |name: &str| {
        host.read_text(host.expand(name))
            .ok()
            .flatten()
            .unwrap_or_default()
    };
    Ok(in_lines(&at_home("~/.git-credentials"), address)
        .or_else(|| in_netrc(&at_home("~/.netrc"), address)))
}

/// A line is `https://user:password@host`, as git stores it; or `user:password` or a token, for the named host.
fn in_lines(text: &str, address: &Address) -> Option<Login> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .find_map(|line| match line.contains("://") {
            true => {
                Address::parse(line)
                    .ok()
                    .filter(|entry| entry.origin() == address.origin())?
                    .login
            }
            false if !address.is_named => None,
            false if line.contains(':') => Some(Login::parse(line)),
            // GitHub takes any user beside a token, and GitLab asks for this one.
            false => Some(Login::parse(&format!("oauth2:{line}"))),
        })
}

fn in_netrc(text: &str, address: &Address) -> Option<Login> {
    let url = url::Url::parse(address.url()).ok()?;
    // A `default` entry would go to any host that a repository names.
    let (user, password) = http::in_netrc(text, url.host_str()?, false)?;
    Some(Login::parse(&format!("{user}:{password}")))
}
