use std::time::Instant;

use super::request;
use super::request::HttpParams;
use crate::builtin::files::without_login;
use crate::module::prelude::*;
use crate::system::http::{Redirects, Reply, Request, Trust};
use crate::value::json;

/// A reply that goes into the result, and not into a file, is held in memory.
const MAX_CONTENT: u64 = 256 << 20;

pub static MODULE: Module = module!("ansible.builtin.uri", "Sends an HTTP request.", Params, run)
    .rules(&[Rule::Exclusive(&["body", "src"])])
    .notes(request::NOTES)
    .networked();

choices! {
    pub(crate) enum BodyFormat {
        Raw = "raw",
        Json = "json",
        FormUrlencoded = "form-urlencoded",
        FormMultipart = "form-multipart",
    }
}

choices! {
    pub(crate) enum FollowRedirects {
        All = "all",
        None = "none",
        Safe = "safe",
        Urllib2 = "urllib2",
        Yes = "yes",
        No = "no",
        True = "True",
        False = "False",
    }
}

params! {
    struct Params<'a> {
        /// The method.
        method: &'a str = "GET",
        /// What to send.
        body: Option<&'a Value>,
        /// How `body` is written.
        body_format: BodyFormat = "raw",
        /// A file to send as the body.
        src: Option<&'a str> => kind(Kind::Path),
        /// That file is on the host, and not beside the playbook.
        remote_src: bool = "false",
        /// The statuses that mean success.
        status_code: Vec<i64> = "200",
        /// Return the body as `content`. JSON is always returned as `json`.
        return_content: bool = "false",
        /// A file for the body, or a folder to put it in.
        dest: Option<&'a Path>,
        /// Which redirects to follow; `safe` is those of GET and HEAD.
        follow_redirects: FollowRedirects = "safe",
        /// Seconds to wait for the server, each time.
        timeout: i64 = "30",
        /// The only authorities to trust, in PEM form.
        ca_path: Option<&'a Path>,
        /// A socket to send the request to.
        unix_socket: Option<&'a Path>,
        /// Do nothing if this exists.
        creates: Option<&'a Path>,
        /// Do nothing unless this exists.
        removes: Option<&'a Path>,
        ..http: HttpParams,
        ..file: FileParams,
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    for (path, must_exist, why) in [
        (args.creates, false, "exists"),
        (args.removes, true, "does not exist"),
    ] {
        if let Some(path) = path.filter(|path| cx.host.exists(path) != must_exist) {
            return Ok(Outcome::new().with(
                "stdout",
                format!("skipped, since '{}' {why}", path.display()),
            ));
        }
    }
    let start = Instant::now();
    let request = build(args, cx)?;
    let method = request.method.clone();
    let send = || Ok(cx.host.fetch(request));
    let sent = match method.as_str() {
        "GET" | "HEAD" | "OPTIONS" => cx.gate.observe(send)?,
        _ => cx.gate.perform(
            &format!("an HTTP {method} request"),
            Undo::Impossible,
            |_| send(),
        )?,
    };
    let Some(sent) = sent else {
        return Ok(Outcome::skipped("check mode sends no request").changed(false));
    };
    let mut fields =
        map! { "url" => without_login(args.http.url), "status" => -1, "redirected" => false };
    let mut changed = false;
    let complaint = match sent {
        Ok(reply) => {
            let complaint = if reply.head.status < 300 {
                "OK".into()
            } else {
                reply.head.complaint()
            };
            changed = read(args, cx, reply, &mut fields)?;
            complaint
        }
        Err(error) if error.is(crate::value::ErrorKind::Other) => {
            format!("Request failed: {error}")
        }
        Err(error) => return Err(error),
    };
    fields.set("elapsed", start.elapsed().as_secs());
    if fields["status"]
        .as_int()
        .is_some_and(|status| args.status_code.contains(&status))
    {
        let size = fields
            .get("content_length")
            .map_or("unknown".into(), Value::text)
            .into_owned();
        return Ok(Outcome::from(fields)
            .with(
                "msg",
                if complaint == "OK" {
                    format!("OK ({size} bytes)")
                } else {
                    complaint
                },
            )
            .changed(changed));
    }
    let mut error = Error::new(format!(
        "Status code was {} and not {}: {complaint}",
        fields["status"].text(),
        Value::from(args.status_code.to_vec()).repr()
    ));
    error.fields = fields.with("changed", false);
    Err(error)
}

fn build(args: &Params, cx: &Context) -> Result<Request> {
    let mut request = Request {
        method: args.method.to_uppercase(),
        unix_socket: args.unix_socket.map(Into::into),
        redirects: match args.follow_redirects {
            FollowRedirects::Safe => Redirects::Safe,
            FollowRedirects::None | FollowRedirects::No | FollowRedirects::False => Redirects::None,
            _ => Redirects::All,
        },
        ..request::of_task(&args.http, args.timeout)?
    };
    if let Some(path) = args.ca_path
        && request.trust == Trust::System
    {
        request.trust = Trust::Only(path.into());
    }
    if let Some(dest) = args.dest
        && !args.http.force
    {
        request = request::unless_older(request, cx.host, dest)?;
    }
    let (kind, body) = match (args.body, args.body_format) {
        (None, BodyFormat::Json) => (
            Some("application/json".into()),
            args.src.map(|name| file(args, cx, name)).transpose()?,
        ),
        (None, _) => (None, args.src.map(|name| file(args, cx, name)).transpose()?),
        (Some(body), BodyFormat::Json) => (
            Some("application/json".into()),
            Some(
                body.as_bytes()
                    .map_or_else(|| json::Style::default().write(body).into(), Into::into),
            ),
        ),
        (Some(body), BodyFormat::FormUrlencoded) => (
            Some("application/x-www-form-urlencoded".into()),
            Some(
                body.as_bytes()
                    .map_or_else(|| form(body).into(), Into::into),
            ),
        ),
        (Some(body), BodyFormat::FormMultipart) => {
            multipart(args, cx, body).map(|(kind, body)| (Some(kind), Some(body)))?
        }
        (Some(body), _) => (
            None,
            Some(
                body.as_bytes()
                    .map_or_else(|| body.text().as_bytes().into(), Into::into),
            ),
        ),
    };
    request.body = body;
    let kind =
        kind.filter(|kind| !request.has_header("content-type") || kind.starts_with("multipart"));
    Ok(kind.into_iter().fold(request, |request, kind| {
        request.header("Content-Type", kind)
    }))
}

fn file(args: &Params, cx: &Context, name: &str) -> Result<Vec<u8>> {
    if args.remote_src {
        cx.host.read(name)
    } else {
        Ok(cx
            .templar
            .scope()
            .keyring()
            .read(&cx.templar.find_file("files", name)?)?
            .bytes)
    }
}

/// A map, or a list of pairs.
fn fields_of(body: &Value) -> Vec<(&Value, &Value)> {
    let pairs = body
        .as_list()
        .into_iter()
        .flatten()
        .filter_map(|pair| pair.one_or_many().first().zip(pair.one_or_many().get(1)));
    body.as_map().into_iter().flatten().chain(pairs).collect()
}

fn form(body: &Value) -> String {
    let pairs = fields_of(body).into_iter().flat_map(|(name, values)| {
        values
            .one_or_many()
            .iter()
            .map(move |value| (name.text(), value.text()))
    });
    url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs)
        .finish()
}

/// The content type, and the body.
fn multipart(args: &Params, cx: &Context, body: &Value) -> Result<(String, Vec<u8>)> {
    let boundary = format!(
        "haler-{:016x}",
        getrandom::u64().map_err(|cause| Error::new(cause.to_string()))?
    );
    let quoted = |text: &str| {
        text.replace('"', "%22")
            .replace('\r', "%0D")
            .replace('\n', "%0A")
    };
    let mut out = Vec::new();
    for (name, part) in fields_of(body) {
        let text = |key| part.get(key).map(Value::text);
        let content = match (part.as_map(), part.get("content"), text("filename")) {
            (None, ..) => part.text().as_bytes().into(),
            (_, Some(content), _) => content
                .as_bytes()
                .map_or_else(|| content.text().as_bytes().into(), Into::into),
            (_, None, Some(path)) => file(args, cx, &path)?,
            _ => bail!(
                "at least one of filename or content must be provided for the field {}",
                name.repr()
            ),
        };
        let file_name = text("filename").map(|path| {
            format!(
                "; filename=\"{}\"",
                quoted(path.rsplit('/').next().unwrap_or_default())
            )
        });
        let kind = text("mime_type").unwrap_or(
            if file_name.is_some() {
                "application/octet-stream"
            } else {
                "text/plain"
            }
            .into(),
        );
        let disposition = format!(
            "form-data; name=\"{}\"{}",
            quoted(&name.text()),
            file_name.unwrap_or_default()
        );
        out.extend(
            format!(
                "--{boundary}\r\nContent-Disposition: {disposition}\r\nContent-Type: {}\r\n\r\n",
                quoted(&kind)
            )
            .bytes(),
        );
        out.extend(content.into_iter().chain(*b"\r\n"));
    }
    out.extend(format!("--{boundary}--\r\n").bytes());
    Ok((format!("multipart/form-data; boundary={boundary}"), out))
}

/// Puts the reply into `fields`, and into `dest`. It says whether that changed the file.
fn read(args: &Params, cx: &Context, mut reply: Reply, fields: &mut Map) -> Result<bool> {
    let mut headers = Map::new();
    for (name, value) in &reply.head.headers {
        let key = name.replace('-', "_");
        headers.set(
            &key,
            headers.get(&*key).map_or_else(
                || value.clone(),
                |earlier| format!("{}, {value}", earlier.text()),
            ),
        );
    }
    // A server does not get to say how the task went.
    headers.retain(|name, _| {
        ![
            "failed",
            "changed",
            "skipped",
            "unreachable",
            "rc",
            "ansible_facts",
        ]
        .contains(&&*name.text())
    });
    let status = Value::from(u32::from(reply.head.status));
    let cookies = reply
        .cookies
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    fields.extend(
        headers
            .with("status", &status)
            .with("url", &reply.url)
            .with("redirected", reply.redirected),
    );
    fields.extend(map! { "cookies_string" => cookies.collect::<Vec<_>>().join("; "), "cookies" => Map::from_iter(reply.cookies.clone()) });
    let is_json = reply
        .head
        .get("content-type")
        .and_then(|kind| kind.split(';').next())
        .is_some_and(|kind| kind.trim().to_lowercase().ends_with("json"));
    let is_good = args.status_code.contains(&reply.head.status.into()) && reply.head.status != 304;
    let dest = args
        .dest
        .map(|dest| request::destination(cx.host, dest, &reply));
    let bytes = (is_json || args.return_content)
        .then(|| reply.bytes(MAX_CONTENT))
        .transpose()?;
    if let Some(text) = bytes.as_deref().map(String::from_utf8_lossy) {
        fields.extend(
            is_json
                .then(|| json::parse(&text).ok())
                .flatten()
                .map(|parsed| ("json".into(), parsed)),
        );
        fields.extend(args.return_content.then(|| ("content".into(), text.into())));
    }
    if !is_good {
        return Ok(false);
    }
    let Some(dest) = dest else {
        return Ok(false);
    };
    let scratch = cx.gate.scratch_for_large_files()?;
    let body = scratch.spool(
        "body",
        std::io::Read::chain(bytes.as_deref().unwrap_or_default(), reply),
    )?;
    let changed = cx
        .gate
        .write(&args.file.write(&dest, Content::File(cx.host, &body))?)?
        .changed;
    fields.extend(file_params::describe(cx.host, &dest)?.with("path", dest));
    Ok(changed)
}
