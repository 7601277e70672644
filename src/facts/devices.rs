//! Block devices.

use std::collections::BTreeMap;
use std::path::Path;

use super::{names, text, value_of};
use crate::map;
use crate::system::Host;
use crate::value::{Map, Value};

/// For each device, the names that lead to it.
pub type Links = BTreeMap<String, Vec<String>>;

/// `kind` is `uuid`, `label`, `id` or `path`.
pub fn links(host: &Host, kind: &str) -> Links {
    let folder = format!("/dev/disk/by-{kind}");
    let mut links = Links::new();
    for name in names(host, &folder) {
        let target = host
            .read_link(Path::new(&folder).join(&name))
            .unwrap_or_default();
        links
            .entry(
                target
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into(),
            )
            .or_default()
            .push(name);
    }
    links
}

/// For each kind of name that a device can have, its links.
struct Names([(&'static str, Links); 5]);

impl Names {
    fn read(host: &Host, disks: &[String]) -> Names {
        let mut masters = Links::new();
        for disk in disks
            .iter()
            .filter(|disk| disk.starts_with("dm-") || disk.starts_with("md"))
        {
            for member in names(host, format!("/sys/block/{disk}/slaves")) {
                masters.entry(member).or_default().push(disk.clone());
            }
        }
        let [ids, uuids, labels, paths] =
            ["id", "uuid", "label", "path"].map(|kind| links(host, kind));
        Names([
            ("ids", ids),
            ("uuids", uuids),
            ("labels", labels),
            ("paths", paths),
            ("masters", masters),
        ])
    }

    fn of(&self, device: &str, kind: &str) -> &[String] {
        let links = self.0.iter().find(|(known, _)| *known == kind);
        links
            .and_then(|(_, links)| links.get(device))
            .map_or(&[], Vec::as_slice)
    }
}

pub fn facts(host: &Host) -> Map {
    let disks = names(host, "/sys/block");
    let known = Names::read(host, &disks);
    let devices: Map = disks
        .iter()
        .map(|name| (name, disk(host, &known, name)))
        .collect();
    let links: Map = known
        .0
        .into_iter()
        .map(|(kind, links)| (kind, links.into_iter().collect::<Map>()))
        .collect();
    map! { "devices" => devices, "device_links" => links }
}

/// What disks and partitions have in common. The kernel counts sectors of 512 bytes, whatever their real size.
fn volume(host: &Host, known: &Names, folder: &str, name: &str) -> Map {
    let sectors = text(host, format!("{folder}/size"))
        .and_then(|size| size.parse::<u64>().ok())
        .unwrap_or(0);
    let mapped_name = |holder: &String| {
        text(host, format!("/sys/block/{holder}/dm/name")).unwrap_or(holder.clone())
    };
    map! {
        "sectors" => sectors,
        "size" => human_size(sectors * 512),
        "links" => known.0.iter().map(|(kind, _)| (*kind, known.of(name, kind).to_vec())).collect::<Map>(),
        "holders" => known.of(name, "masters").iter().map(mapped_name).collect::<Value>(),
    }
}

fn disk(host: &Host, known: &Names, name: &str) -> Map {
    let folder = format!("/sys/block/{name}");
    let read = |file: &str| text(host, format!("{folder}/{file}"));
    let sector_size = read("queue/logical_block_size").unwrap_or("512".into());
    let mut facts = volume(host, known, &folder, name);
    let is_empty = facts.get("sectors").and_then(Value::as_int) == Some(0);
    let inside = if is_empty {
        Vec::new()
    } else {
        names(host, &folder)
    };
    let partitions = inside
        .iter()
        .filter(|part| part.starts_with(name))
        .map(|part| {
            let facts = volume(host, known, &format!("{folder}/{part}"), part)
                .with("start", read(&format!("{part}/start")));
            (
                part,
                facts
                    .with("sectorsize", sector_size.parse::<i64>().ok())
                    .with("uuid", known.of(part, "uuids").first()),
            )
        });
    let scheduler = read("queue/scheduler")
        .and_then(|all| Some(all.split_once('[')?.1.split_once(']')?.0.to_owned()));
    facts.extend(map! {
        "partitions" => partitions.collect::<Map>(), "sectorsize" => &sector_size, "removable" => read("removable"),
        "rotational" => read("queue/rotational"), "support_discard" => read("queue/discard_granularity"),
        "scheduler_mode" => scheduler.unwrap_or_default(), "host" => "", "virtual" => 1,
    });
    let has_hardware = host.exists(format!("{folder}/device"));
    let hardware = |file: &str| {
        has_hardware
            .then(|| read(&format!("device/{file}")))
            .flatten()
    };
    for file in ["vendor", "model", "sas_address", "sas_device_handle"] {
        facts.set(file, hardware(file));
    }
    facts.extend(hardware("serial").map(|serial| ("serial".into(), serial.into())));
    facts
}

fn human_size(bytes: u64) -> String {
    let power = bytes.checked_ilog(1024).unwrap_or(0);
    let unit = ["Bytes", "KB", "MB", "GB", "TB", "PB", "EB"][power as usize];
    format!("{:.2} {unit}", bytes as f64 / 1024f64.powi(power as i32))
}

/// The names by which storage networks know the node.
pub fn storage_names(host: &Host) -> Map {
    let initiator = text(host, "/etc/iscsi/initiatorname.iscsi").unwrap_or_default();
    let ports = names(host, "/sys/class/fc_host").into_iter();
    let ports = ports.filter_map(|port| {
        Some(text(host, format!("/sys/class/fc_host/{port}/port_name"))?.replace("0x", ""))
    });
    map! {
        "iscsi_iqn" => value_of(&initiator, '=', "InitiatorName").unwrap_or_default(),
        "hostnqn" => text(host, "/etc/nvme/hostnqn").unwrap_or_default(),
        "fibre_channel_wwn" => ports.collect::<Value>(),
    }
}
