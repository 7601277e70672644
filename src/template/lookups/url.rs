//! The `url` lookup.

use std::time::Duration;

use super::{Lookup, Query};
use crate::bail;
use crate::system::http::{Redirects, Request, Trust};
use crate::template::limits;
use crate::template::methods::text::lines;
use crate::value::{Result, Value};

pub const LOOKUPS: &[Lookup] = &[Lookup::reading("url", |query| {
    query.each(|url| fetch(query, url))
})];

fn fetch(query: &Query, url: &str) -> Result<Vec<Value>> {
    let flag = |name, default| query.option(name).flag(default);
    let text = |name| {
        query
            .option(name)
            .value()
            .map(|value| value.text().into_owned())
    };
    if flag("use_gssapi", false) || flag("ciphers", false) {
        bail!("use_gssapi and ciphers are not supported");
    }
    let request = Request {
        timeout: Duration::from_secs(query.option("timeout").int_or(10)?.clamp(1, 86_400) as u64),
        trust: trust(flag("validate_certs", true), text("ca_path")),
        unix_socket: text("unix_socket").map(Into::into),
        login: text("username").map(|name| (name, text("password").unwrap_or_default())),
        eager_login: flag("force_basic_auth", false),
        use_netrc: flag("use_netrc", true),
        direct: !flag("use_proxy", true),
        redirects: if text("follow_redirects").as_deref() == Some("none") {
            Redirects::None
        } else {
            Redirects::All
        },
        unredirected: query
            .option("unredirected_headers")
            .or(Value::NULL)
            .one_or_many()
            .iter()
            .map(|name| name.text().into())
            .collect(),
        ..Request::get(url).header(
            "User-Agent",
            query.option("http_agent").text_or("ansible-httpget"),
        )
    };
    let request = if flag("force", false) {
        request.header("Cache-Control", "no-cache")
    } else {
        request
    };
    let headers = query
        .option("headers")
        .value()
        .and_then(Value::as_map)
        .into_iter()
        .flatten();
    let request = headers.fold(request, |request, (name, value)| {
        request.header(&name.text(), value.text())
    });
    let body = Value::from_bytes(
        query
            .render
            .templar
            .scope
            .controller()
            .fetch(request)?
            .checked()?
            .bytes(limits::MAX_TEXT as u64)?,
    );
    Ok(if flag("split_lines", true) {
        lines(&body.text()).map(|(line, _)| line.into()).collect()
    } else {
        vec![body]
    })
}

pub fn trust(validates: bool, authorities: Option<String>) -> Trust {
    if validates {
        authorities.map_or(Trust::System, |path| Trust::Only(path.into()))
    } else {
        Trust::Anyone
    }
}
