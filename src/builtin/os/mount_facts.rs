use std::time::Duration;

use crate::facts::mounts::{Mount, Uuids, parse_table};
use crate::module::prelude::*;
use crate::system::Wildcard;

pub static MODULE: Module = module!(
    "ansible.builtin.mount_facts",
    "Sets `mount_points`, from all the tables of mounts.",
    Params,
    run
);

choices! {
    pub(crate) enum OnTimeout { Error = "error", Ignore = "ignore", Warn = "warn" }
}

params! {
    struct Params<'a> {
        /// Files in the format of fstab, or `static`, `dynamic`, `mount` or `all`.
        sources: Vec<&'a str> = "all",
        /// Only the devices that match one of these globs.
        devices: Vec<&'a str>,
        /// Only the types that match one of these globs.
        fstypes: Vec<&'a str>,
        /// Also set `aggregate_mounts`, which has each point's every mount.
        include_aggregate_mounts: Option<bool>,
        /// The program behind the source `mount`.
        mount_binary: &'a Value = "mount",
        /// The seconds to wait for a file system on the network.
        timeout: Option<f64>,
        /// What to do when they have passed.
        on_timeout: OnTimeout = "error",
    }
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let timeout = args.timeout.map(Duration::try_from_secs_f64).transpose();
    let timeout = timeout.map_err(|_| Error::new("timeout must be a number of seconds"))?;
    let sources = args
        .sources
        .iter()
        .copied()
        .flat_map(|source| match source {
            "all" => vec!["/etc/mtab", "/proc/mounts", "/etc/fstab"],
            "dynamic" => vec!["/etc/mtab", "/proc/mounts"],
            "static" => vec!["/etc/fstab"],
            source => vec![source],
        });
    let passes = |patterns: &[&str], text: &str| {
        patterns.is_empty()
            || patterns
                .iter()
                .any(|pattern| Wildcard::new(pattern).matches(text))
    };
    let uuids = Uuids::read(cx.host);
    let mut seen = Vec::new();
    let mut points = Map::new();
    let mut all = Vec::new();
    for source in sources {
        let real = cx.host.real_path(source)?;
        if seen.contains(&real) {
            continue;
        }
        seen.push(real);
        for mount in read(args, cx.host, source)?.iter().filter(|mount| {
            passes(&args.devices, &mount.device) && passes(&args.fstypes, &mount.kind)
        }) {
            let usage = mount.usage(cx.host, timeout.unwrap_or(Duration::MAX));
            match (usage.is_some(), args.on_timeout) {
                (false, OnTimeout::Error) => {
                    bail!("Timed out waiting for the file system at {}", mount.point)
                }
                (false, OnTimeout::Warn) => cx.warn(format!(
                    "Timed out waiting for the file system at {}",
                    mount.point
                )),
                _ => {}
            }
            let uuid = mount
                .device
                .strip_prefix("UUID=")
                .map(String::from)
                .or_else(|| uuids.of(cx.host, &mount.device));
            let mut facts = mount.describe().with("uuid", uuid).with(
                "ansible_context",
                map! { "source" => source, "source_data" => &mount.line },
            );
            facts.extend(usage.unwrap_or_default());
            all.push(Value::from(facts));
            points
                .entry((&mount.point).into())
                .or_insert(all.last().into());
        }
    }
    all.retain(|_| args.include_aggregate_mounts.unwrap_or(false));
    Ok(Outcome::facts(
        map! { "mount_points" => points, "aggregate_mounts" => all },
    ))
}

fn read(args: &Params, host: &Host, source: &str) -> Result<Vec<Mount>> {
    if source != "mount" {
        return Ok(parse_table(&host.read_text(source)?.unwrap_or_default()));
    }
    let listing = host
        .probe(Command::new(args.mount_binary.as_str().unwrap_or_default()).untranslated())?
        .checked()?
        .out();
    let parse = |line: &str| {
        let (device, rest) = line.split_once(" on ")?;
        let (point, rest) = rest.rsplit_once(" type ")?;
        let (kind, options) = rest.strip_suffix(')')?.split_once(" (")?;
        let [device, point, kind, options, line] =
            [device, point, kind, options, line].map(String::from);
        Some(Mount {
            device,
            point,
            kind,
            options,
            dump: 0,
            pass: 0,
            line,
        })
    };
    Ok(listing.lines().filter_map(parse).collect())
}
