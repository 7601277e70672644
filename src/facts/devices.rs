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
    let (folder, mut links) = (format!("/dev/disk/by-{kind}"), Links::new());
    for name in names(host, &folder) {
        let target = host.read_link(Path::new(&folder).join(&name)).unwrap_or_default();
        links.entry(target.file_name().unwrap_or_default().to_string_lossy().into()).or_default().push(name);
    }
    links
}

pub fn facts(host: &Host) -> Map {
    let (disks, mut masters) = (names(host, "/sys/block"), Links::new());
    for disk in disks.iter().filter(|disk| disk.starts_with("dm-") || disk.starts_with("md")) {
        for member in names(host, format!("/sys/block/{disk}/slaves")) {
            masters.entry(member).or_default().push(disk.clone());
        }
    }
    let by = |kind| links(host, kind);
    let all_links = [
        ("ids", by("id")),
        ("uuids", by("uuid")),
        ("labels", by("label")),
        ("paths", by("path")),
        ("masters", masters),
    ];
    let links_of = |name: &str| {
        all_links.iter().map(|(kind, links)| (*kind, links.get(name).cloned().unwrap_or_default())).collect::<Map>()
    };
    // What disks and partitions have in common. The kernel counts sectors of 512 bytes, whatever their real size.
    let volume = |folder: &str, name: &str| {
        let sectors = text(host, format!("{folder}/size")).and_then(|size| size.parse::<u64>().ok()).unwrap_or(0);
        let holders = all_links[4].1.get(name).into_iter().flatten();
        let holders =
            holders.map(|holder| text(host, format!("/sys/block/{holder}/dm/name")).unwrap_or(holder.clone()));
        map! { "sectors" => sectors, "size" => human_size(sectors * 512), "links" => links_of(name), "holders" => holders.collect::<Value>() }
    };
    let disk = |name: &String| {
        let folder = format!("/sys/block/{name}");
        let read = |file: &str| text(host, format!("{folder}/{file}"));
        let sector_size = read("queue/logical_block_size").unwrap_or("512".into());
        let (mut facts, has_hardware) = (volume(&folder, name), host.exists(format!("{folder}/device")));
        let is_empty = facts.get("sectors").and_then(Value::as_int) == Some(0);
        let inside = if is_empty { Vec::new() } else { names(host, &folder) };
        let partitions = inside.iter().filter(|part| part.starts_with(name.as_str())).map(|part| {
            let facts = volume(&format!("{folder}/{part}"), part).with("start", read(&format!("{part}/start")));
            let uuid = all_links[1].1.get(part).and_then(|uuids| uuids.first());
            (part, facts.with("sectorsize", sector_size.parse::<i64>().ok()).with("uuid", uuid))
        });
        let scheduler =
            read("queue/scheduler").and_then(|all| Some(all.split_once('[')?.1.split_once(']')?.0.to_owned()));
        facts.extend(map! {
            "partitions" => partitions.collect::<Map>(), "sectorsize" => &sector_size, "removable" => read("removable"),
            "rotational" => read("queue/rotational"), "support_discard" => read("queue/discard_granularity"),
            "scheduler_mode" => scheduler.unwrap_or_default(), "host" => "", "virtual" => 1,
        });
        for file in ["vendor", "model", "sas_address", "sas_device_handle"] {
            facts.set(file, has_hardware.then(|| read(&format!("device/{file}"))).flatten());
        }
        facts.extend(
            has_hardware.then(|| read("device/serial")).flatten().map(|serial| ("serial".into(), serial.into())),
        );
        facts
    };
    map! {
        "devices" => disks.iter().map(|name| (name, disk(name))).collect::<Map>(),
        "device_links" => all_links.iter().map(|(kind, links)| (*kind, links.clone().into_iter().collect::<Map>())).collect::<Map>(),
    }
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
    let ports =
        ports.filter_map(|port| Some(text(host, format!("/sys/class/fc_host/{port}/port_name"))?.replace("0x", "")));
    map! {
        "iscsi_iqn" => value_of(&initiator, '=', "InitiatorName").unwrap_or_default(),
        "hostnqn" => text(host, "/etc/nvme/hostnqn").unwrap_or_default(),
        "fibre_channel_wwn" => ports.collect::<Value>(),
    }
}
