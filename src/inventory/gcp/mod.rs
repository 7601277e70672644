//! `google.cloud.gcp_compute`: the instances of Google Compute Engine projects.

mod auth;

use std::path::Path;
use std::time::Duration;

use super::{Inventory, Sources};
use crate::system::http::Request;
use crate::system::{Host, interrupt};
use crate::template::Templar;
use crate::value::{Error, Map, Result, Value, json};
use crate::vars::{Layers, Level};
use crate::{bail, map};

const API: &str = "https://www.googleapis.com/compute/v1/";
/// The variable with which `gcloud` too is pointed at a private endpoint.
const API_OVERRIDE: &str = "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE";
const OPTIONS: &[&str] = &[
    "access_token",
    "auth_kind",
    "compose",
    "filters",
    "groups",
    "hostnames",
    "keyed_groups",
    "leading_separator",
    "name_suffix",
    "plugin",
    "projects",
    "scopes",
    "service_account_contents",
    "service_account_email",
    "service_account_file",
    "strict",
    "use_extra_vars",
    "vars_prefix",
    "zones",
];
const RETRIES: u32 = 5;
const MAX_REPLY: u64 = 256 << 20;

impl Inventory {
    pub(super) fn read_gcp(
        &mut self,
        path: &Path,
        config: &Value,
        sources: &Sources,
        common: &Map,
    ) -> Result<()> {
        if !["gcp.yml", "gcp.yaml", "gcp_compute.yml", "gcp_compute.yaml"]
            .iter()
            .any(|ending| path.to_string_lossy().ends_with(ending))
        {
            bail!("the name of a gcp_compute inventory must end in gcp.yml or gcp.yaml");
        }
        // haler asks the service each time, which is right whatever the cache settings say.
        let is_known =
            |key: &Value| OPTIONS.contains(&&*key.text()) || key.text().starts_with("cache");
        if let Some((key, _)) = config
            .as_map()
            .into_iter()
            .flatten()
            .find(|(key, value)| !is_known(key) && value.is_truthy())
        {
            return Err(Error::parse(
                format!("haler's gcp_compute has no option '{}'", key.text()),
                key.origin(),
            )
            .suggest(&key.text(), OPTIONS.iter().copied()));
        }
        let no_variables = Layers::default();
        let option = |key: &str| {
            Templar::new(&sources.scope(&no_variables))
                .resolve(&config.get(key).cloned().unwrap_or_default())
        };
        let texts = |key| {
            Ok::<_, Error>(
                option(key)?
                    .one_or_many()
                    .iter()
                    .map(|item| item.text().into_owned())
                    .collect::<Vec<_>>(),
            )
        };
        let projects = texts("projects")?;
        let zones = texts("zones")?;
        let mut hostnames = texts("hostnames")?;
        if projects.is_empty() {
            bail!("a gcp_compute inventory needs `projects`");
        }
        if hostnames.is_empty() {
            hostnames = ["public_ip", "private_ip", "name"].map(String::from).into();
        }
        let token = auth::token(&option, sources.directory)?;
        let filter = conjunction(&texts("filters")?);
        let prefix = texts("vars_prefix")?.concat();
        let suffix = texts("name_suffix")?.concat();
        for project in &projects {
            for instance in instances(project, &filter, &token)? {
                let vars = host_variables(instance, project);
                if !zones.is_empty()
                    && !vars
                        .get("zone")
                        .is_some_and(|zone| zones.iter().any(|wanted| *wanted == zone.text()))
                {
                    continue;
                }
                let name = host_name(&vars, &hostnames, &suffix)?;
                self.add_hosts(
                    std::slice::from_ref(&name),
                    &vars
                        .iter()
                        .map(|(key, value)| (format!("{prefix}{}", key.text()), value))
                        .collect(),
                    "ungrouped",
                    common,
                );
                let host = self.add_host(&name, &Map::new());
                let mut layers = Layers::default();
                layers.add(Level::InventoryHost, self.own_vars(host));
                layers.add(Level::InventoryHost, &vars.into());
                self.construct(host, config, layers, sources)?;
            }
        }
        Ok(())
    }
}

fn conjunction(filters: &[String]) -> String {
    match filters {
        [only] => only.clone(),
        _ => filters
            .iter()
            .map(|filter| {
                if filter.starts_with('(') && filter.ends_with(')') {
                    filter.clone()
                } else {
                    format!("({filter})")
                }
            })
            .collect::<Vec<_>>()
            .join(" "),
    }
}

/// All pages of `instances.aggregatedList`. A zone with no instances has a warning in their place.
fn instances(project: &str, filter: &str, token: &str) -> Result<Vec<Map>> {
    let mut url = url::Url::parse(Host::local().env(API_OVERRIDE).unwrap_or(API))
        .map_err(|cause| Error::new(format!("{API_OVERRIDE} is no URL: {cause}")))?;
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty()
            .extend(["projects", project, "aggregated", "instances"]);
    }
    let mut found = Vec::new();
    let mut pages = vec![String::new()];
    loop {
        let query = [
            ("filter", filter),
            ("pageToken", pages.last().map_or("", String::as_str)),
        ];
        url.query_pairs_mut()
            .clear()
            .extend_pairs(query.iter().filter(|(_, value)| !value.is_empty()));
        let request = Request::get(url.as_str()).header("Authorization", format!("Bearer {token}"));
        let page = ask(&request).map_err(|error| {
            error.context(format_args!("cannot list the instances of {project}"))
        })?;
        let zones = page
            .get("items")
            .and_then(Value::as_map)
            .into_iter()
            .flat_map(|zones| zones.values());
        found.extend(
            zones
                .filter_map(|zone| zone.get("instances"))
                .flat_map(Value::one_or_many)
                .filter_map(|instance| instance.as_map().cloned()),
        );
        match page
            .get("nextPageToken")
            .and_then(Value::as_str)
            .filter(|token| !token.is_empty())
        {
            Some(next) if pages.iter().any(|seen| seen == next) => {
                bail!("the list of instances of {project} goes round in a circle")
            }
            Some(next) => pages.push(next.into()),
            None => return Ok(found),
        }
    }
}

/// A request whose reply is JSON. Rate limits and passing faults are waited out, with back-off.
fn ask(request: &Request) -> Result<Value> {
    let mut attempt = 0;
    loop {
        let mut reply = Host::local().fetch(request.clone())?;
        let body = String::from_utf8_lossy(&reply.bytes(MAX_REPLY)?).into_owned();
        let is_passing = matches!(reply.head.status, 429 | 500 | 502..=504)
            || (reply.head.status == 403 && body.to_lowercase().contains("ratelimitexceeded"));
        if reply.head.status == 200 {
            return json::parse(&body);
        } else if !is_passing || attempt == RETRIES {
            let body = json::parse(&body).unwrap_or_default();
            let said = body
                .get("error")
                .and_then(|error| error.get("message"))
                .or(body.get("error_description"))
                .or(body.get("error"));
            return Err(Error::new(reply.head.complaint())
                .detail(said.map(Value::text).unwrap_or_default()));
        }
        let asked = reply
            .head
            .get("retry-after")
            .and_then(|seconds| seconds.parse().ok())
            .map(|seconds: u64| Duration::from_secs(seconds.min(60)));
        interrupt::sleep(asked.unwrap_or(Duration::from_millis(250 << attempt)))?;
        attempt += 1;
    }
}

/// The instance as the service describes it, with its links shortened to names and its metadata as a mapping.
fn host_variables(mut instance: Map, project: &str) -> Map {
    let last_part = |link: &Value| Value::from(link.text().rsplit('/').next());
    for key in ["zone", "machineType"] {
        if let Some(link) = instance.get(key).cloned() {
            instance.extend(map! { format!("{key}_selflink") => &link, key => last_part(&link) });
        }
    }
    let described = |link: &Value| {
        let text = link.text();
        let region = text
            .split_once("/regions/")
            .and_then(|(_, rest)| rest.split('/').next());
        map! { "selfLink" => link, "name" => last_part(link) }
            .into_iter()
            .chain(region.map(|region| ("region".into(), region.into())))
            .collect::<Map>()
    };
    let interface = |interface: &Value| {
        let entries = interface.as_map().into_iter().flatten();
        entries
            .map(|(key, value)| {
                (
                    key,
                    if ["network", "subnetwork"].contains(&&*key.text()) {
                        described(value).into()
                    } else {
                        value.clone()
                    },
                )
            })
            .collect::<Map>()
    };
    instance
        .entry("networkInterfaces".into())
        .and_modify(|all| *all = all.one_or_many().iter().map(interface).collect());
    instance.entry("metadata".into()).and_modify(|metadata| {
        let items = metadata
            .get("items")
            .into_iter()
            .flat_map(Value::one_or_many);
        *metadata = items
            .filter_map(|item| Some((item.get("key")?, item.get("value"))))
            .collect::<Map>()
            .into();
    });
    instance.with("project", project)
}

fn host_name(instance: &Map, preferences: &[String], suffix: &str) -> Result<String> {
    let interfaces = || {
        instance
            .get("networkInterfaces")
            .into_iter()
            .flat_map(Value::one_or_many)
    };
    for preference in preferences {
        let name = match preference.as_str() {
            "public_ip" => interfaces()
                .filter_map(|interface| interface.get("accessConfigs"))
                .flat_map(Value::one_or_many)
                .find_map(|access| access.get("natIP")),
            "private_ip" => interfaces().find_map(|interface| interface.get("networkIP")),
            "hostname" => instance.get("hostname").or(instance.get("name")),
            "name" => instance.get("name"),
            other => match other.strip_prefix("labels.") {
                Some(label) => instance.get("labels").and_then(|labels| labels.get(label)),
                None => bail!(
                    "'{other}' is not a kind of host name; there are public_ip, private_ip, name, hostname and labels.NAME"
                ),
            },
        };
        if let Some(name) = name.filter(|name| name.is_truthy()) {
            return Ok(format!(
                "{}{}",
                name.text(),
                if preference == "name" { suffix } else { "" }
            ));
        }
    }
    bail!(
        "the instance {} has none of {}",
        instance.get("name").map(Value::text).unwrap_or_default(),
        preferences.join(", ")
    )
}
