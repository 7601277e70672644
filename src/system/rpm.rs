//! rpm's database, asked once for all packages.

use std::sync::Arc;

use crate::system::{Command, Host, Wildcard};
use crate::value::Result;

#[derive(PartialEq, Eq)]
pub struct Package {
    pub name: String,
    pub epoch: Option<i64>,
    pub version: String,
    pub release: String,
    pub arch: String,
}

/// `rpm`, for the system under `root`.
pub fn command(root: &str) -> Command {
    Command::new("rpm")
        .option("--root", Some(root).filter(|root| *root != "/"))
        .untranslated()
}

pub fn installed(host: &Host, root: &str) -> Result<Arc<Vec<Package>>> {
    host.cached(root, || {
        query(
            host,
            command(root).args(["--query", "--all", "--nodigest", "--nosignature"]),
        )
    })
}

/// The packages that a query finds.
pub fn query(host: &Host, query: Command) -> Result<Vec<Package>> {
    let listing = host
        .probe(query.arg("--queryformat=%{name} %{epoch} %{version} %{release} %{arch}\n"))?
        .checked()?
        .out();
    let packages = listing.lines().filter_map(|line| {
        let [name, epoch, version, release, arch] = line
            .split(' ')
            .map(String::from)
            .collect::<Vec<_>>()
            .try_into()
            .ok()?;
        Some(Package {
            name,
            epoch: epoch.parse().ok(),
            version,
            release,
            arch,
        })
    });
    Ok(packages.collect())
}

impl Package {
    pub fn full_name(&self) -> String {
        format!(
            "{}-{}-{}.{}",
            self.name, self.version, self.release, self.arch
        )
    }

    /// Whether the pattern fits its name, with or without its version, release and architecture.
    pub fn is_called(&self, pattern: &Wildcard) -> bool {
        let Package {
            name,
            version,
            release,
            arch,
            ..
        } = self;
        let versions = [
            version.clone(),
            format!("{}:{version}", self.epoch.unwrap_or(0)),
        ];
        let with_version = versions.iter().flat_map(|version| {
            [
                format!("{name}-{version}"),
                format!("{name}-{version}-{release}"),
            ]
        });
        [name.clone()]
            .into_iter()
            .chain(with_version)
            .any(|form| pattern.matches(&form) || pattern.matches(&format!("{form}.{arch}")))
    }
}
