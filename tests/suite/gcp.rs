//! The Compute Engine inventory, against a server on loopback that follows the API's reference.

use std::io::BufReader;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use serde_json::{Value, json};

use crate::sandbox::{HALER, Ran, Sandbox};
use crate::servers::{Request, Server, respond};

const TOKEN: &str = "ya29.the-access-token";

fn instance(name: &str, zone: &str, role: &str, public: Option<&str>) -> Value {
    let project = "https://www.googleapis.com/compute/v1/projects/shop";
    let access: Vec<Value> = public
        .map(|address| json!({"type": "ONE_TO_ONE_NAT", "natIP": address}))
        .into_iter()
        .collect();
    json!({
        "kind": "compute#instance", "name": name, "status": "RUNNING", "labels": {"role": role, "alias": format!("my-{name}")},
        "zone": format!("{project}/zones/{zone}"), "machineType": format!("{project}/zones/{zone}/machineTypes/e2-small"),
        "networkInterfaces": [{"network": format!("{project}/global/networks/default"), "networkIP": format!("10.0.0.{}", name.len()), "accessConfigs": access}],
        "metadata": {"items": [{"key": "note", "value": "{{ 6 * 7 }}"}]},
    })
}

fn is_signed(assertion: &str, key: &PKey<Private>) -> bool {
    let (text, signature) = assertion.rsplit_once('.').unwrap();
    let claims: Value = serde_json::from_slice(
        &BASE64_URL_SAFE_NO_PAD
            .decode(text.split('.').nth(1).unwrap())
            .unwrap(),
    )
    .unwrap();
    let mut verifier = openssl::sign::Verifier::new(MessageDigest::sha256(), key).unwrap();
    verifier
        .verify_oneshot(
            &BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap(),
            text.as_bytes(),
        )
        .unwrap()
        && claims["iss"] == "bot@shop.example"
        && claims["scope"] == "https://www.googleapis.com/auth/compute"
}

fn answer(
    request: &Request,
    key: &PKey<Private>,
    was_limited: &AtomicBool,
) -> (&'static str, Value) {
    let (path, query) = request
        .target
        .split_once('?')
        .unwrap_or((&request.target, ""));
    let fields = if request.method == "POST" {
        &request.body[..]
    } else {
        query.as_bytes()
    };
    let field = |name| {
        url::form_urlencoded::parse(fields)
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
            .unwrap_or_default()
    };
    let token = json!({"access_token": TOKEN, "expires_in": 3599});
    let error = |message: &str| json!({"error": {"message": message}});
    let empty = json!({"warning": {"code": "NO_RESULTS_ON_PAGE"}});
    match path {
        "/token"
            if field("refresh_token") == "refresh"
                || field("grant_type").ends_with("jwt-bearer")
                    && is_signed(&field("assertion"), key) =>
        {
            ("200 OK", token)
        }
        "/token" => (
            "400 Bad Request",
            json!({"error": "invalid_grant", "error_description": "Token has been revoked."}),
        ),
        "/computeMetadata/v1/instance/service-accounts/default/token"
            if request.header("metadata-flavor") == "Google" =>
        {
            ("200 OK", token)
        }
        _ if request.header("authorization") != format!("Bearer {TOKEN}") => {
            ("401 Unauthorized", error("Invalid Credentials"))
        }
        "/compute/v1/projects/shop/aggregated/instances" => {
            match (field("filter").as_str(), field("pageToken").as_str()) {
                ("(status = RUNNING) (labels.role = db)", _) => (
                    "200 OK",
                    json!({"items": {"zones/b": {"instances": [instance("db-01", "b", "db", None)]}}}),
                ),
                ("", "") => {
                    let zone =
                        json!({"instances": [instance("web1", "a", "web", Some("192.0.2.1"))]});
                    (
                        "200 OK",
                        json!({"items": {"zones/a": zone, "zones/c": empty}, "nextPageToken": "a/b="}),
                    )
                }
                ("", "a/b=") if !was_limited.swap(true, Ordering::SeqCst) => (
                    "403 Forbidden",
                    json!({"error": {"errors": [{"reason": "rateLimitExceeded"}]}}),
                ),
                ("", "a/b=") => (
                    "200 OK",
                    json!({"items": {"zones/b": {"instances": [instance("db-01", "b", "db", None)]}}}),
                ),
                _ => ("400 Bad Request", error("Invalid list filter expression.")),
            }
        }
        _ => (
            "404 Not Found",
            error("The resource 'projects/other' was not found"),
        ),
    }
}

struct Cloud(Sandbox, String);

impl Cloud {
    fn start() -> Cloud {
        let key = PKey::from_rsa(openssl::rsa::Rsa::generate(2048).unwrap()).unwrap();
        let pem = String::from_utf8(key.private_key_to_pem_pkcs8().unwrap()).unwrap();
        let was_limited = AtomicBool::new(false);
        let server = Server::start(move |stream| {
            let mut requests = BufReader::new(&stream);
            while let Some(request) = Request::read(&mut requests) {
                let (status, body) = answer(&request, &key, &was_limited);
                respond(
                    &mut &stream,
                    status,
                    "Content-Type: application/json\r\n",
                    body.to_string().as_bytes(),
                );
            }
        });
        let sandbox = Sandbox::new();
        let address = format!("127.0.0.1:{}", server.port);
        let token_uri = format!("http://{address}/token");
        sandbox.write("account.json", json!({"type": "service_account", "client_email": "bot@shop.example", "private_key": pem, "token_uri": token_uri}).to_string());
        for name in ["refresh", "revoked"] {
            let user = json!({"type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": name, "token_uri": token_uri});
            sandbox.write(
                &format!("{name}/application_default_credentials.json"),
                user.to_string(),
            );
        }
        Cloud(sandbox, address)
    }

    /// `user` is the folder with gcloud's credentials.
    fn list(&self, options: &str, user: &str) -> Ran {
        let mut command = self
            .0
            .write(
                "shop.gcp.yml",
                format!("plugin: google.cloud.gcp_compute\nprojects: [shop]\n{options}"),
            )
            .command(HALER);
        command
            .env(
                "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE",
                format!("http://{}/compute/v1/", self.1),
            )
            .env("GCE_METADATA_HOST", &self.1);
        Ran::of(command.env("CLOUDSDK_CONFIG", user).args([
            "inventory",
            "-i",
            "shop.gcp.yml",
            "--list",
        ]))
        .never_says(TOKEN)
    }

    fn listing(&self, options: &str) -> Value {
        self.list(options, "none").ok().stdout.parse().unwrap()
    }
}

#[test]
fn instances_become_hosts_across_pages_and_a_rate_limit() {
    let cloud = Cloud::start();
    assert_eq!(
        cloud.listing("auth_kind: application")["ungrouped"]["hosts"],
        json!(["192.0.2.1", "10.0.0.5"])
    );
    let listing = cloud.listing(
        "auth_kind: application
hostnames: [labels.missing, labels.alias]
keyed_groups: [{key: labels, prefix: label}, {key: zone}]
groups: {small: \"machineType == 'e2-small'\"}
compose: {ansible_host: 'networkInterfaces[0].networkIP', net: 'networkInterfaces[0].network.name', note: metadata.note}",
    );
    let web = &listing["_meta"]["hostvars"]["my-web1"];
    assert_eq!(
        ["ansible_host", "net", "project", "note"].map(|name| &web[name]["__ansible_unsafe"]),
        ["10.0.0.4", "default", "shop", "{{ 6 * 7 }}"]
    );
    assert_eq!(
        [&listing["label_role_db"]["hosts"], &listing["_a"]["hosts"]],
        [&json!(["my-db-01"]), &json!(["my-web1"])]
    );
    assert_eq!(listing["small"]["hosts"], json!(["my-web1", "my-db-01"]));
    for narrowing in [
        "zones: [b, c]",
        "filters: [status = RUNNING, labels.role = db]",
    ] {
        assert_eq!(
            cloud.listing(&format!(
                "auth_kind: application\nhostnames: [name]\n{narrowing}"
            ))["ungrouped"]["hosts"],
            json!(["db-01"])
        );
    }
}

#[test]
fn each_kind_of_credentials_gets_a_token() {
    let cloud = Cloud::start();
    cloud
        .list(
            "auth_kind: serviceaccount\nservice_account_file: account.json",
            "none",
        )
        .ok()
        .says("web1");
    cloud
        .list(
            &format!("auth_kind: accesstoken\naccess_token: {TOKEN}"),
            "none",
        )
        .ok()
        .says("web1");
    cloud
        .list("auth_kind: application", "refresh")
        .ok()
        .says("web1");
}

#[test]
fn a_refusal_is_an_error_in_the_services_words() {
    let cloud = Cloud::start();
    cloud
        .list("auth_kind: application", "revoked")
        .exits(1)
        .says("Token has been revoked.")
        .says("shop.gcp.yml");
    cloud
        .list("auth_kind: accesstoken\naccess_token: stale", "none")
        .exits(1)
        .says("401")
        .says("Invalid Credentials");
    cloud
        .list("auth_kind: application\nfilters: [nonsense]", "none")
        .exits(1)
        .says("Invalid list filter");
    cloud
        .list("auth_kind: application\nzone: [a]", "none")
        .exits(4)
        .says("did you mean 'zones'?");
}
