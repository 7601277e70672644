//! A Galaxy server, written from its published API: roles by v1, collections by v3, one version on each page.

use std::io::BufReader;
use std::path::Path;

use haler::internals::Algorithm;
use haler::internals::own::list;
use serde_json::{Value, json};

use crate::origin::Fleet;
use crate::servers::{Request, Server, respond};

pub const TOKEN: &str = "galaxy-t0ken-value";

/// It serves the archives in the fleet's `galaxy` folder. Under `/private` it asks for [`TOKEN`].
pub struct Galaxy {
    pub server: Server,
    pub url: String,
}

/// A task file that appends `text` to `out/log`.
pub fn logging(text: &str) -> String {
    format!("- lineinfile: {{path: '{{{{ out }}}}/log', line: '{text}', create: true}}\n")
}

pub fn publish_role(fleet: &Fleet, name: &str, version: &str, dependencies: &str) {
    let folder = format!("build/{name}-{version}");
    fleet.write(
        &format!("{folder}/tasks/main.yml"),
        logging(&format!("{name} {version}")),
    );
    fleet.write(
        &format!("{folder}/meta/main.yml"),
        format!("dependencies: {dependencies}"),
    );
    fleet.sh(&format!(
        "mkdir -p galaxy/{name}; tar -C build -czf galaxy/{name}/{version}.tar.gz {name}-{version}"
    ));
}

/// It has the role `main`.
pub fn publish_collection(fleet: &Fleet, name: &str, version: &str, dependencies: Value) {
    let folder = format!("build/{name}-{version}");
    let tasks = logging(&format!("{name} {version}"));
    let file = |name: &str, text: &str| json!({"name": name, "ftype": "file", "chksum_type": "sha256", "chksum_sha256": Algorithm::Sha256.of(text.as_bytes()), "format": 1});
    let files =
        json!({"files": [file("roles/main/tasks/main.yml", &tasks)], "format": 1}).to_string();
    let (namespace, short) = name.split_once('.').unwrap();
    let info = json!({"namespace": namespace, "name": short, "version": version, "dependencies": dependencies});
    let manifest =
        json!({"collection_info": info, "file_manifest_file": file("FILES.json", &files), "format": 1}).to_string();
    for (name, text) in [
        ("roles/main/tasks/main.yml", tasks),
        ("FILES.json", files),
        ("MANIFEST.json", manifest),
    ] {
        fleet.write(&format!("{folder}/{name}"), text);
    }
    fleet.sh(&format!(
        "mkdir -p galaxy/{name}; tar -C {folder} -czf galaxy/{name}/{version}.tar.gz MANIFEST.json FILES.json roles"
    ));
    let sha256 = Algorithm::Sha256
        .of(&std::fs::read(fleet.path(&format!("galaxy/{name}/{version}.tar.gz"))).unwrap());
    fleet.write(
        &format!("galaxy/{name}/{version}.json"),
        json!({"sha256": sha256, "dependencies": dependencies}).to_string(),
    );
}

fn answer(store: &Path, base: &str, prefix: &str, path: &str, query: &str) -> Option<Value> {
    let parameter = |name: &str| {
        query
            .split('&')
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    };
    let versions = |name: &str| -> Vec<String> {
        list(&store.join(name))
            .iter()
            .filter_map(|file| Some(file.file_name()?.to_str()?.strip_suffix(".tar.gz")?.into()))
            .collect()
    };
    let names: Vec<_> = list(store)
        .iter()
        .map(|folder| folder.file_name().unwrap().to_string_lossy().into_owned())
        .collect();
    let archive = |name: &str, version: &str| format!("{base}/download/{name}/{version}.tar.gz");
    Some(
        match path.trim_matches('/').split('/').collect::<Vec<_>>()[..] {
            ["api"] => json!({"available_versions": {"v1": "v1/", "v3": "v3/"}}),
            ["api", "v1", "roles"] => {
                let owner = parameter("owner__username")?;
                let name = parameter("name")?;
                let id = names
                    .iter()
                    .position(|known| *known == format!("{owner}.{name}"));
                let results = Vec::from_iter(id.map(
                    |id| json!({"id": id, "name": name, "github_user": owner, "github_repo": name}),
                ));
                json!({"count": results.len(), "next": null, "results": results})
            }
            ["api", "v1", "roles", id, "versions"] => {
                let name = names.get(id.parse::<usize>().ok()?)?;
                let page = parameter("page").map_or(1, |page| page.parse().unwrap());
                let all = versions(name);
                let next = (page < all.len()).then(|| format!("{prefix}{path}?page={}", page + 1));
                let results =
                    [json!({"name": all[page - 1], "download_url": archive(name, &all[page - 1])})];
                json!({"count": all.len(), "next": next.as_ref().map(|next| format!("{}{next}", base.trim_end_matches(prefix))), "next_link": next, "results": results})
            }
            ["api", "v3", "collections", namespace, name, ref rest @ ..] => {
                let full = format!("{namespace}.{name}");
                let href = format!("{prefix}{path}");
                let all = Some(versions(&full)).filter(|all| !all.is_empty())?;
                match rest {
                    [] => {
                        json!({"namespace": namespace, "name": name, "href": href, "created_at": "2024-01-01T00:00:00Z", "updated_at": format!("2024-01-01T00:00:{:02}Z", all.len())})
                    }
                    ["versions"] => {
                        let offset =
                            parameter("offset").map_or(0, |offset| offset.parse().unwrap());
                        let next = (offset + 1 < all.len())
                            .then(|| format!("{href}?limit=1&offset={}", offset + 1));
                        json!({"meta": {"count": all.len()}, "links": {"next": next}, "data": [{"version": all[offset], "href": format!("{href}{}/", all[offset])}]})
                    }
                    ["versions", version] => {
                        let facts: Value = serde_json::from_slice(
                            &std::fs::read(store.join(format!("{full}/{version}.json"))).ok()?,
                        )
                        .ok()?;
                        json!({
                            "version": version, "href": href, "namespace": {"name": namespace}, "collection": {"name": name},
                            "download_url": archive(&full, version), "artifact": {"sha256": facts["sha256"]},
                            "metadata": {"dependencies": facts["dependencies"]}, "requires_ansible": ">=2.9", "signatures": [],
                        })
                    }
                    _ => return None,
                }
            }
            _ => return None,
        },
    )
}

impl Galaxy {
    pub fn start(fleet: &Fleet) -> Galaxy {
        let store = fleet.path("galaxy");
        let server = Server::start(move |stream| {
            let mut stream = BufReader::new(stream);
            let Some(request) = Request::read(&mut stream) else {
                return;
            };
            let (path, query) = request
                .target
                .split_once('?')
                .unwrap_or((&request.target, ""));
            let (prefix, path) = path
                .strip_prefix("/private")
                .map_or(("", path), |path| ("/private", path));
            let body = match path.strip_prefix("/download/") {
                Some(file) => std::fs::read(store.join(file)).ok(),
                None => answer(
                    &store,
                    &format!("http://{}{prefix}", request.header("host")),
                    prefix,
                    path,
                    query,
                )
                .map(|json| json.to_string().into()),
            };
            let error = |status: &str| {
                json!({"errors": [{"status": &status[..3], "title": &status[4..]}]})
                    .to_string()
                    .into_bytes()
            };
            let (status, body) = match body {
                _ if !prefix.is_empty()
                    && request.header("authorization") != format!("Token {TOKEN}") =>
                {
                    ("401 Unauthorized", None)
                }
                Some(body) => ("200 OK", Some(body)),
                None => ("404 Not Found", None),
            };
            respond(
                stream.get_mut(),
                status,
                "Content-Type: application/json\r\nConnection: close\r\n",
                &body.unwrap_or_else(|| error(status)),
            );
        });
        Galaxy {
            url: format!("http://127.0.0.1:{}", server.port),
            server,
        }
    }
}
