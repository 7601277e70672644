use std::time::Duration;

use crate::facts::mounts::{Mount, Uuids, parse_table};
use crate::module::prelude::*;
use crate::system::Wildcard;

pub static MODULE: Module =
    Module::new("ansible.builtin.mount_facts", "Sets `mount_points`, from all the tables of mounts.", run).params(&[
        Param::list("sources", "Files in the format of fstab, or `static`, `dynamic`, `mount` or `all`.")
            .default("all"),
        Param::list("devices", "Only the devices that match one of these globs."),
        Param::list("fstypes", "Only the types that match one of these globs."),
        Param::bool("include_aggregate_mounts", "Also set `aggregate_mounts`, which has each point's every mount."),
        Param::raw("mount_binary", "The program behind the source `mount`.").default("mount"),
        Param::float("timeout", "The seconds to wait for a file system on the network."),
        Param::str("on_timeout", "What to do when they have passed.")
            .choices(&["error", "ignore", "warn"])
            .default("error"),
    ]);

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let timeout = args.float("timeout").map(Duration::try_from_secs_f64).transpose();
    let timeout = timeout.map_err(|_| Error::new("timeout must be a number of seconds"))?;
    let sources = args.strs("sources").into_iter().flat_map(|source| match source {
        "all" => vec!["/etc/mtab", "/proc/mounts", "/etc/fstab"],
        "dynamic" => vec!["/etc/mtab", "/proc/mounts"],
        "static" => vec!["/etc/fstab"],
        source => vec![source],
    });
    let passes = |name, text: &str| {
        args.list(name).is_empty() || args.strs(name).iter().any(|pattern| Wildcard::new(pattern).matches(text))
    };
    let (uuids, mut seen, mut points, mut all) = (Uuids::read(cx.host), Vec::new(), Map::new(), Vec::new());
    for source in sources {
        let real = cx.host.real_path(source)?;
        if seen.contains(&real) {
            continue;
        }
        seen.push(real);
        for mount in read(args, cx.host, source)?
            .iter()
            .filter(|mount| passes("devices", &mount.device) && passes("fstypes", &mount.kind))
        {
            let usage = mount.usage(cx.host, timeout.unwrap_or(Duration::MAX));
            match (usage.is_some(), args.str("on_timeout")) {
                (false, "error") => bail!("Timed out waiting for the file system at {}", mount.point),
                (false, "warn") => cx.warn(format!("Timed out waiting for the file system at {}", mount.point)),
                _ => {}
            }
            let uuid =
                mount.device.strip_prefix("UUID=").map(String::from).or_else(|| uuids.of(cx.host, &mount.device));
            let mut facts = mount
                .describe()
                .with("uuid", uuid)
                .with("ansible_context", map! { "source" => source, "source_data" => &mount.line });
            facts.extend(usage.unwrap_or_default());
            all.push(Value::from(facts));
            points.entry((&mount.point).into()).or_insert(all.last().into());
        }
    }
    all.retain(|_| args.flag("include_aggregate_mounts"));
    Ok(Outcome::facts(map! { "mount_points" => points, "aggregate_mounts" => all }))
}

fn read(args: &Args, host: &Host, source: &str) -> Result<Vec<Mount>> {
    if source != "mount" {
        return Ok(parse_table(&host.read_text(source)?.unwrap_or_default()));
    }
    let listing = host.probe(Command::new(args.str("mount_binary")).untranslated())?.checked()?.out();
    let parse = |line: &str| {
        let (device, rest) = line.split_once(" on ")?;
        let (point, rest) = rest.rsplit_once(" type ")?;
        let (kind, options) = rest.strip_suffix(')')?.split_once(" (")?;
        let [device, point, kind, options, line] = [device, point, kind, options, line].map(String::from);
        Some(Mount { device, point, kind, options, dump: 0, pass: 0, line })
    };
    Ok(listing.lines().filter_map(parse).collect())
}
