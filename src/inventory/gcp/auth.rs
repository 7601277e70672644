//! An access token for Google's APIs.

use std::path::PathBuf;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;

use super::ask;
use crate::system::Host;
use crate::system::http::Request;
use crate::value::{Error, Map, Result, Value, json};
use crate::{bail, map};

const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const METADATA_HOST: &str = "metadata.google.internal";
const DEFAULT_SCOPE: &str = "https://www.googleapis.com/auth/compute";

/// `option` gives the inventory's options; each may also be a `GCP_*` variable.
pub fn token(
    option: &dyn Fn(&str) -> Result<Value>,
    directory: &std::path::Path,
) -> Result<String> {
    let host = &Host::local_in(directory);
    let text = |key: &str| {
        let written = option(key)?
            .one_or_many()
            .iter()
            .map(Value::text)
            .collect::<Vec<_>>()
            .join(",");
        let text = Some(written).filter(|text| !text.is_empty());
        Ok::<_, Error>(
            text.or(host
                .env(&format!("GCP_{}", key.to_uppercase()))
                .map(String::from)),
        )
    };
    let scopes = text("scopes")?
        .unwrap_or(DEFAULT_SCOPE.into())
        .replace(',', " ");
    let from_file = |path: PathBuf| exchange(&String::from_utf8_lossy(&host.read(path)?), &scopes);
    let token = match text("auth_kind")?.as_deref() {
        Some("accesstoken") => text("access_token")?
            .ok_or_else(|| Error::new("auth_kind accesstoken needs `access_token`")),
        Some("serviceaccount") => match (
            text("service_account_contents")?,
            text("service_account_file")?,
        ) {
            (Some(contents), _) => exchange(&contents, &scopes),
            (_, Some(file)) => from_file(host.expand(&file).into()),
            _ => bail!(
                "auth_kind serviceaccount needs `service_account_file` or `service_account_contents`"
            ),
        },
        Some("machineaccount") => from_machine(text("service_account_email")?.as_deref()),
        Some("application") => {
            let folder = host
                .env("CLOUDSDK_CONFIG")
                .map_or_else(|| host.expand("~/.config/gcloud"), String::from);
            let users_own =
                Some(PathBuf::from(folder).join("application_default_credentials.json"))
                    .filter(|path| host.exists(path));
            host.env("GOOGLE_APPLICATION_CREDENTIALS")
                .map(PathBuf::from)
                .or(users_own)
                .map_or_else(|| from_machine(None), from_file)
        }
        _ => bail!("auth_kind must be application, serviceaccount, machineaccount or accesstoken"),
    };
    token
        .inspect(|token| crate::value::secrecy::register(token))
        .map_err(|error| error.context("cannot get a token from Google"))
}

fn from_machine(account: Option<&str>) -> Result<String> {
    let server = Host::local()
        .env("GCE_METADATA_HOST")
        .unwrap_or(METADATA_HOST);
    let url = format!(
        "http://{server}/computeMetadata/v1/instance/service-accounts/{}/token",
        account.unwrap_or("default")
    );
    access_token(&Request {
        direct: true,
        ..Request::get(&url).header("Metadata-Flavor", "Google")
    })
}

/// Trades a service account's key, or a user's refresh token, for an access token.
fn exchange(credentials: &str, scopes: &str) -> Result<String> {
    let credentials = json::parse(credentials)?;
    let field = |name| {
        credentials
            .get(name)
            .and_then(Value::as_str)
            .ok_or_else(|| Error::new(format!("the credentials have no `{name}`")))
    };
    let url = field("token_uri").unwrap_or(TOKEN_URL);
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    match field("type")? {
        "service_account" => {
            let now = jiff::Timestamp::now().as_second();
            let claims = map! { "iss" => field("client_email")?, "scope" => scopes, "aud" => url, "iat" => now, "exp" => now + 3600 };
            form.append_pair("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer")
                .append_pair("assertion", &signed(claims, field("private_key")?)?);
        }
        "authorized_user" => {
            form.append_pair("grant_type", "refresh_token");
            for name in ["client_id", "client_secret", "refresh_token"] {
                form.append_pair(name, field(name)?);
            }
        }
        other => bail!(
            "haler cannot use credentials of the type {other}; give it a token with auth_kind accesstoken"
        ),
    }
    let request = Request::get(url).header("Content-Type", "application/x-www-form-urlencoded");
    access_token(&Request {
        method: "POST".into(),
        body: Some(form.finish().into()),
        ..request
    })
}

/// A JSON Web Token, signed with RS256.
fn signed(claims: Map, key: &str) -> Result<String> {
    let part = |map: Map| BASE64_URL_SAFE_NO_PAD.encode(json::Style::default().write(&map.into()));
    let text = format!(
        "{}.{}",
        part(map! { "alg" => "RS256", "typ" => "JWT" }),
        part(claims)
    );
    let signature = PKey::private_key_from_pem(key.as_bytes()).and_then(|key| {
        Signer::new(MessageDigest::sha256(), &key)?.sign_oneshot_to_vec(text.as_bytes())
    });
    Ok(format!(
        "{text}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(
            signature.map_err(|_| Error::new("the credentials' `private_key` is not a key"))?
        )
    ))
}

fn access_token(request: &Request) -> Result<String> {
    ask(request)?
        .get("access_token")
        .and_then(Value::as_str)
        .map(String::from)
        .ok_or_else(|| Error::new("the reply has no access_token"))
}
