use std::collections::BTreeMap;

use crate::builtin::files::{Document, Encoding, joined};
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.yum_repository",
    "Keeps a repository in a `.repo` file.",
    Params,
    run
)
.rules(&[Rule::RequiredIf("state", "present", &["description"])])
.notes("The file's other sections, and its comments, are left as they are.");

params! {
    struct Params<'a> {
        /// The repository's id.
        name: &'a str,
        /// Whether it should be there.
        state: Presence = "present",
        /// The file's name without `.repo`; by default `name`.
        file: Option<&'a str>,
        /// The file's folder.
        reposdir: &'a Path = "/etc/yum.repos.d",
        ..attributes: FileParams,
        + SETTINGS,
    }
}

/// dnf.conf(5) describes each.
const SETTINGS: &[Param] = &[
    Param::str("description", "The repository's name for people."),
    Param::list("baseurl", "Its URLs."),
    Param::str("metalink", "The URL of a metalink file."),
    Param::str("mirrorlist", "The URL of a list of mirrors."),
    Param::bool("enabled", "Whether it is used."),
    Param::bool("gpgcheck", "Check the packages' signatures."),
    Param::bool("repo_gpgcheck", "Check the metadata's signature."),
    Param::list("gpgkey", "The URLs of its keys."),
    Param::list("exclude", "The packages to pass over.").aliases(&["excludepkgs"]),
    Param::list("includepkgs", "The only packages to take."),
    Param::str("include", "Another file to read at this place."),
    Param::str("priority", "Its rank; the lowest wins."),
    Param::str("cost", "Its cost among repositories of one rank."),
    Param::bool(
        "module_hotfixes",
        "Show the packages that modules would hide.",
    ),
    Param::bool("enablegroups", "Use its groups."),
    Param::bool("countme", "Let the mirrors count this host."),
    Param::bool("skip_if_unavailable", "Go on when it cannot be reached."),
    Param::bool("s3_enabled", "It is in S3, for the plugin."),
    Param::str("metadata_expire", "How long its metadata stay fresh."),
    Param::str("failovermethod", "How to choose among its URLs.")
        .choices(&["priority", "roundrobin"]),
    Param::str("ip_resolve", "The address family to use.")
        .choices(&["4", "6", "IPv4", "IPv6", "whatever"]),
    Param::str(
        "bandwidth",
        "The bytes a second that `throttle` is a share of.",
    ),
    Param::str("throttle", "The most to download a second."),
    Param::str("deltarpm_percentage", "The largest delta worth taking."),
    Param::str("retries", "How often to try a download."),
    Param::str("timeout", "The seconds to wait for a connection."),
    Param::str("username", "The user to log in as."),
    Param::str("password", "That user's password.").secret(),
    Param::str("proxy", "The proxy's URL."),
    Param::str("proxy_username", "The user to log in to the proxy as."),
    Param::str("proxy_password", "That user's password.").secret(),
    Param::bool("sslverify", "Check its certificate.").aliases(&["validate_certs"]),
    Param::str("sslcacert", "The authorities to trust.").aliases(&["ca_cert"]),
    Param::str("sslclientcert", "The client's certificate.").aliases(&["client_cert"]),
    Param::str("sslclientkey", "The client's key.").aliases(&["client_key"]),
];

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let name = args.name;
    let present = args.state == Presence::Present;
    if present
        && !["baseurl", "metalink", "mirrorlist"]
            .iter()
            .any(|source| args.bound.is_given(source))
    {
        bail!(
            "state is present but any of the following are missing: baseurl, mirrorlist, metalink"
        );
    } else if name.contains(['\n', '[', ']']) {
        bail!("a repository's id cannot have a bracket or a line break");
    }
    let path = args
        .reposdir
        .join(format!("{}.repo", args.file.unwrap_or(name)));
    let file = Document::read(cx.host, &path, Encoding::default())?;
    let header = format!("[{name}]");
    let lines: Vec<&str> = file.text.split_inclusive('\n').collect();
    let start = lines
        .iter()
        .position(|line| line.trim_end() == header)
        .unwrap_or(lines.len());
    let end = (start + 1..lines.len())
        .find(|&at| lines[at].starts_with('['))
        .unwrap_or(lines.len());
    let before = lines[..start].concat();
    let section = if present {
        format!("{header}\n{}\n", settings(args))
    } else {
        String::new()
    };
    match joined(&before, &[&section, &lines[end..].concat()]) {
        _ if !present && start == lines.len() => {}
        text if text.trim().is_empty() => drop(cx.gate.remove(&path)?),
        text => drop(
            cx.gate.write(&Write {
                is_edit: true,
                ..args
                    .attributes
                    .write(&path, Content::Bytes(&file.bytes(text)?))?
            })?,
        ),
    }
    Ok(Outcome::new().with("repo", name).with("state", args.state))
}

fn settings(args: &Params) -> String {
    let given = SETTINGS.iter().filter_map(|param| {
        let name = param.name;
        let value = args.bound.get(param.name)?;
        let text = match value.as_bool() {
            Some(flag) => u8::from(flag).to_string(),
            None => value
                .one_or_many()
                .iter()
                .map(Value::text)
                .collect::<Vec<_>>()
                .join(if matches!(name, "baseurl" | "gpgkey") {
                    "\n"
                } else {
                    " "
                }),
        };
        let key = match name {
            "description" => "name",
            "exclude" if args.bound.given().contains_key("excludepkgs") => "excludepkgs",
            name => name,
        };
        Some((key, text))
    });
    // An indented line continues a value, so none can start another setting.
    given
        .collect::<BTreeMap<_, _>>()
        .iter()
        .map(|(key, text)| format!("{key} = {}\n", text.replace('\n', "\n\t")))
        .collect()
}
