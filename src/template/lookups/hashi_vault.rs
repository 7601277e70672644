//! Secrets from HashiCorp Vault, under the names of the community.hashi_vault collection.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Lookup, Query, url};
use crate::system::Host;
use crate::system::http::Request;
use crate::value::secrecy::{self, Naming};
use crate::value::{Error, ErrorKind, Map, Result, Value, json};
use crate::{bail, map};

pub const LOOKUPS: &[Lookup] = &[
    Lookup::reading("hashi_vault", |query| {
        query.each(|term| by_term(query, term))
    }),
    Lookup::reading("vault_kv2_get", |query| {
        query.each(|path| from_engine(query, path, true))
    }),
    Lookup::reading("vault_kv1_get", |query| {
        query.each(|path| from_engine(query, path, false))
    }),
    Lookup::reading("vault_read", |query| {
        query.each(|path| Ok(vec![Server::of(query)?.read(path)?]))
    }),
];

/// Each option, with Vault's own variable for it.
const OPTIONS: [(&str, &str); 17] = [
    ("url", "VAULT_ADDR"),
    ("token", "VAULT_TOKEN"),
    ("namespace", "VAULT_NAMESPACE"),
    ("ca_cert", "VAULT_CACERT"),
    ("auth_method", ""),
    ("token_path", ""),
    ("token_file", ""),
    ("token_validate", ""),
    ("role_id", ""),
    ("secret_id", ""),
    ("mount_point", ""),
    ("validate_certs", ""),
    ("timeout", ""),
    ("secret", ""),
    ("return_format", ""),
    ("engine_mount_point", ""),
    ("version", ""),
];

/// Any other option or login needs the collection's own lookup.
pub fn takes(options: &crate::value::Map) -> bool {
    let is_known = |name: &str| {
        ["wantlist", "errors"].contains(&name) || OPTIONS.iter().any(|(known, _)| *known == name)
    };
    let login = options
        .get("auth_method")
        .and_then(Value::as_str)
        .unwrap_or("token");
    options.keys().all(|name| is_known(&name.text()))
        && ["token", "approle", "none"].contains(&login)
}

struct Server<'q> {
    query: &'q Query<'q>,
    address: String,
}

impl<'q> Server<'q> {
    fn of(query: &'q Query<'q>) -> Result<Server<'q>> {
        let names = OPTIONS.map(|(name, _)| name);
        if let Some(stray) = query
            .options
            .keys()
            .map(Value::text)
            .find(|name| !names.contains(&&**name))
        {
            return Err(
                Error::new(format!("the option '{stray}' is not supported")).suggest(&stray, names)
            );
        }
        let server = Server {
            query,
            address: String::new(),
        };
        let address = server.setting("url")?.or(server.setting("addr")?);
        let address = address.ok_or_else(|| {
            refusal("no address was given")
                .hint("give url=, or set ansible_hashi_vault_url or VAULT_ADDR")
        })?;
        Ok(Server { address, ..server })
    }

    /// From the call, else a variable, else the environment.
    fn setting(&self, name: &str) -> Result<Option<String>> {
        let render = self.query.render;
        let long = format!("ansible_hashi_vault_{name}");
        let given = self
            .query
            .options
            .get(name)
            .cloned()
            .map_or_else(|| render.global(None, &long), |value| Ok(Some(value)))?;
        let given = given
            .map(|value| render.consume(&value))
            .transpose()?
            .filter(|value| !value.is_null());
        let native = OPTIONS
            .iter()
            .find(|option| option.0 == name)
            .map_or("", |option| option.1);
        let inherited = || {
            Host::local()
                .env(&long.to_uppercase())
                .or(Host::local().env(native))
                .map(String::from)
        };
        Ok(given.map(|value| value.text().into()).or_else(inherited))
    }

    fn token(&self) -> Result<Option<String>> {
        let token = match self.setting("auth_method")?.as_deref().unwrap_or("token") {
            "none" => return Ok(None),
            "token" => self
                .setting("token")?
                .map_or_else(|| self.token_file(), Ok)?,
            "approle" => {
                let Some(role) = self.setting("role_id")? else {
                    return Err(refusal("approle needs a role_id"));
                };
                let login = map! { "role_id" => role, "secret_id" => self.setting("secret_id")?.unwrap_or_default() };
                secrecy::register(&login["secret_id"].text());
                let path = format!(
                    "auth/{}/login",
                    self.setting("mount_point")?.as_deref().unwrap_or("approle")
                );
                let reply = self.ask(&path, None, Some(login))?;
                reply
                    .get("auth")
                    .and_then(|auth| auth.get("client_token"))
                    .ok_or_else(|| refusal("the login gave no token"))?
                    .text()
                    .into()
            }
            other => {
                bail!("the auth_method '{other}' is not supported: use token, approle or none")
            }
        };
        secrecy::register(&token);
        Ok(Some(token))
    }

    fn token_file(&self) -> Result<String> {
        let folder = self.setting("token_path")?.unwrap_or("~".into());
        let name = self.setting("token_file")?.unwrap_or(".vault-token".into());
        let text = self
            .query
            .render
            .templar
            .scope
            .controller()
            .read_text(std::path::Path::new(&Host::local().expand(&folder)).join(name))?;
        let missing = || {
            refusal("there is no token").hint(
                "give token=, set VAULT_TOKEN, write ~/.vault-token, or use auth_method=approle",
            )
        };
        text.map(|text| text.trim_start_matches('\u{feff}').trim().into())
            .ok_or_else(missing)
    }

    fn read(&self, path: &str) -> Result<Value> {
        let reply = self.ask(path, self.token()?, None)?;
        // The envelope of the reply is no secret, and its names would else be masked everywhere.
        let mut reply = reply.into_map().unwrap_or_default();
        for part in ["data", "auth", "wrap_info"] {
            if let Some(secret) = reply.get_mut(part) {
                *secret = graded(std::mem::take(secret));
            }
        }
        Ok(reply.into())
    }

    /// A variable is looked up anew each time that it is used, so each question is put once for the run.
    fn ask(&self, path: &str, token: Option<String>, body: Option<Map>) -> Result<Value> {
        static ANSWERS: LazyLock<Mutex<HashMap<String, Value>>> = LazyLock::new(Mutex::default);
        let validates = self
            .setting("validate_certs")?
            .is_none_or(|flag| Value::from(flag).to_bool() != Some(false));
        let request = Request {
            method: if body.is_some() { "POST" } else { "GET" }.into(),
            body: body.map(|body| json::Style::default().write(&body.into()).into()),
            headers: [
                ("X-Vault-Token", token),
                ("X-Vault-Namespace", self.setting("namespace")?),
            ]
            .into_iter()
            .filter_map(|(name, value)| Some((name.into(), value?)))
            .collect(),
            stays_on_https: true,
            trust: url::trust(validates, self.setting("ca_cert")?),
            timeout: Duration::from_secs(
                self.setting("timeout")?
                    .and_then(|seconds| seconds.parse::<u16>().ok())
                    .unwrap_or(30)
                    .into(),
            ),
            ..Request::get(&format!(
                "{}/v1/{}",
                self.address.trim_end_matches('/'),
                path.trim_start_matches('/')
            ))
        };
        let key = format!("{:?}", (&request.url, &request.headers, &request.body));
        let mut answers = ANSWERS.lock();
        if let Some(answer) = answers.get(&key) {
            return Ok(answer.clone());
        }
        let unreached = |error: Error| {
            if error.is(ErrorKind::Other) {
                error
                    .context("HashiCorp Vault cannot be reached")
                    .with_kind(ErrorKind::Secret)
            } else {
                error
            }
        };
        let mut reply = self
            .query
            .render
            .templar
            .scope
            .controller()
            .fetch(request)
            .map_err(unreached)?;
        let answer = json::parse(&String::from_utf8_lossy(
            &reply.bytes(32 << 20).map_err(unreached)?,
        ))
        .unwrap_or_default();
        let path = if self.query.terms.iter().any(Value::is_secret) {
            "the path".into()
        } else {
            format!("'{path}'")
        };
        match reply.head.status {
            200 if answer.as_map().is_some() => Ok(answers.entry(key).or_insert(answer).clone()),
            403 => Err(refusal(&format!("Permission Denied to {path}"))
                .hint("check that the token is still valid, and that its policy allows this path")),
            404 => Err(
                refusal(&format!("the secret at {path} does not seem to exist"))
                    .hint("in a KV 2 engine, the path for hashi_vault is MOUNT/data/NAME"),
            ),
            503 => Err(refusal("the server is sealed, or not ready")
                .hint("unseal it with `vault operator unseal`")),
            _ => Err(refusal(&format!("{} for {path}", reply.head.complaint()))
                .detail(answer.get("errors").map(Value::repr).unwrap_or_default())),
        }
    }
}

/// Its kind keeps the cause in the message, where the secret token that is in play does not withhold it.
fn refusal(cause: &str) -> Error {
    Error::of(ErrorKind::Secret, format!("HashiCorp Vault: {cause}"))
}

/// `secret/data/app:password`, and then options.
fn by_term(query: &Query, term: &str) -> Result<Vec<Value>> {
    let (bare, query) = query.inline(term, &OPTIONS.map(|(name, _)| name))?;
    let secret = query.option("secret").text_or(&bare);
    let (path, field) = secret
        .rsplit_once(':')
        .filter(|(_, field)| !field.is_empty())
        .map_or((secret.trim_end_matches(':'), None), |(path, field)| {
            (path, Some(field))
        });
    let reply = Server::of(&query)?.read(path)?;
    let data = reply.get("data").unwrap_or(&reply);
    let data = data.get("metadata").and(data.get("data")).unwrap_or(data);
    match (&*query.option("return_format").text_or("dict"), field) {
        ("raw", _) => Ok(vec![reply.clone()]),
        (_, Some(field)) => Ok(vec![data.get(field).cloned().ok_or_else(|| {
            Error::new(format!("the secret does not contain the field '{field}'"))
        })?]),
        ("values", None) => Ok(data
            .as_map()
            .into_iter()
            .flat_map(|data| data.values().cloned())
            .collect()),
        _ => Ok(vec![data.clone()]),
    }
}

fn from_engine(query: &Query, path: &str, is_versioned: bool) -> Result<Vec<Value>> {
    let server = Server::of(query)?;
    let mount = server
        .setting("engine_mount_point")?
        .unwrap_or(if is_versioned { "secret" } else { "kv" }.into());
    let version = query
        .option("version")
        .optional_int()?
        .map(|number| format!("?version={number}"))
        .unwrap_or_default();
    let raw = server.read(&if is_versioned {
        format!("{mount}/data/{path}{version}")
    } else {
        format!("{mount}/{path}")
    })?;
    let data = Value::from(raw.get("data"));
    let (secret, metadata) = if is_versioned {
        (data.get("data").into(), data.get("metadata").into())
    } else {
        (
            data.clone(),
            Value::from(
                raw.as_map()
                    .into_iter()
                    .flatten()
                    .filter(|(name, _)| name.as_str() != Some("data"))
                    .collect::<Map>(),
            ),
        )
    };
    Ok(vec![
        map! { "secret" => secret, "metadata" => metadata, "data" => data, "raw" => raw }.into(),
    ])
}

/// The fields of a secret are graded as variables are. The `metadata` beside a versioned secret's `data` is plain.
fn graded(secret: Value) -> Value {
    match (secret.get("data"), secret.get("metadata")) {
        (Some(data), Some(metadata)) if secret.as_map().is_some_and(|fields| fields.len() == 2) => {
            map! { "data" => graded(data.clone()), "metadata" => metadata.clone() }.into()
        }
        _ => secrecy::grade_decrypted(secret, Naming::Unknown, true),
    }
}
