//! Processors, memory and the firmware's tables.

use std::collections::HashSet;

use super::{pairs, text, value_of};
use crate::map;
use crate::system::Host;
use crate::value::{Map, Value};

/// SMBIOS chassis types, from 1 on.
const FORM_FACTORS: &str = "Other,Unknown,Desktop,Low Profile Desktop,Pizza Box,Mini Tower,Tower,Portable,Laptop,\
    Notebook,Hand Held,Docking Station,All In One,Sub Notebook,Space-saving,Lunch Box,Main Server Chassis,\
    Expansion Chassis,Sub Chassis,Bus Expansion Chassis,Peripheral Chassis,RAID Chassis,Rack Mount Chassis,\
    Sealed-case PC,Multi-system,CompactPCI,AdvancedTCA,Blade,Blade Enclosure,Tablet,Convertible,Detachable,\
    IoT Gateway,Embedded PC,Mini PC,Stick PC";
const FIRMWARE: &str = "bios_date bios_vendor bios_version board_asset_tag board_name board_serial board_vendor \
    board_version chassis_asset_tag chassis_serial chassis_vendor chassis_version product_name product_serial \
    product_uuid product_version";

pub fn firmware(host: &Host, name: &str) -> Option<String> {
    text(host, format!("/sys/devices/virtual/dmi/id/{name}"))
}

pub fn facts(host: &Host) -> Map {
    let or_na = |value: Option<String>| value.unwrap_or("NA".into());
    let mut facts: Map = FIRMWARE
        .split(' ')
        .map(|name| (name, or_na(firmware(host, name))))
        .collect();
    let form = firmware(host, "chassis_type").and_then(|kind| {
        FORM_FACTORS
            .split(',')
            .nth(kind.parse::<usize>().ok()?.checked_sub(1)?)
    });
    let uptime =
        text(host, "/proc/uptime").and_then(|text| text.split('.').next()?.parse::<i64>().ok());
    facts.extend(map! {
        "system_vendor" => or_na(firmware(host, "sys_vendor")), "form_factor" => form.unwrap_or("NA"),
        "uptime_seconds" => uptime,
    });
    facts.extend(processors(host).into_iter().chain(memory(host)));
    facts
}

fn processors(host: &Host) -> Map {
    let info = text(host, "/proc/cpuinfo").unwrap_or_default();
    let values = |name: &'static str| {
        pairs(&info, ':')
            .filter(move |(key, _)| *key == name)
            .map(|(_, value)| value)
    };
    let number = |name| {
        values(name)
            .next()
            .and_then(|number| number.parse::<usize>().ok())
            .filter(|&number| number > 0)
    };
    let logical = values("processor").count();
    let sockets = values("physical id").collect::<HashSet<_>>().len();
    let count = if sockets > 0 { sockets } else { logical };
    let cores = number("cpu cores").unwrap_or(1);
    let described = pairs(&info, ':')
        .filter(|(key, _)| ["processor", "vendor_id", "model name", "cpu"].contains(key));
    let flags = values("flags")
        .chain(values("Features"))
        .next()
        .unwrap_or_default();
    let status = text(host, "/proc/self/status").unwrap_or_default();
    let allowed = value_of(&status, ':', "Cpus_allowed")
        .unwrap_or_default()
        .chars()
        .filter_map(|digit| digit.to_digit(16));
    map! {
        "processor" => described.map(|(_, value)| value).collect::<Value>(),
        "processor_count" => count, "processor_cores" => cores, "processor_vcpus" => logical,
        "processor_threads_per_core" => (number("siblings").unwrap_or(1) / cores).max(1),
        "processor_nproc" => (allowed.map(u32::count_ones).sum::<u32>() as usize).min(logical),
        "flags" => flags.split_whitespace().collect::<Value>(),
    }
}

fn memory(host: &Host) -> Map {
    let info = text(host, "/proc/meminfo").unwrap_or_default();
    let megabytes = |name| {
        value_of(&info, ':', name)
            .and_then(|size| size.trim_end_matches(" kB").parse::<i64>().ok())
            .unwrap_or(0)
            / 1024
    };
    let [total, free, swap, swap_free, cached] =
        ["MemTotal", "MemFree", "SwapTotal", "SwapFree", "SwapCached"].map(megabytes);
    let reclaimable = free + megabytes("Cached") + megabytes("Buffers");
    map! {
        "memtotal_mb" => total, "memfree_mb" => free, "swaptotal_mb" => swap, "swapfree_mb" => swap_free,
        "memory_mb" => map! {
            "real" => map! { "total" => total, "used" => total - free, "free" => free },
            "nocache" => map! { "free" => reclaimable, "used" => total - reclaimable },
            "swap" => map! { "total" => swap, "free" => swap_free, "used" => swap - swap_free, "cached" => cached },
        },
    }
}

pub fn load(host: &Host) -> Map {
    let line = text(host, "/proc/loadavg").unwrap_or_default();
    let loads = line.split(' ').map_while(|load| load.parse::<f64>().ok());
    map! { "loadavg" => ["1m", "5m", "15m"].into_iter().zip(loads).collect::<Map>() }
}
