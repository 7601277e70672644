//! Interfaces, addresses, default routes and name servers.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{names, text};
use crate::map;
use crate::system::{Address, Host};
use crate::value::{Map, Value};

pub fn facts(host: &Host) -> Map {
    let addresses = host.addresses().unwrap_or_default();
    let interfaces = names(host, "/sys/class/net");
    let interfaces: Vec<_> = interfaces
        .into_iter()
        .filter(|name| name != "bonding_masters")
        .collect();
    let mut facts = Map::new();
    let mut reachable = Map::new();
    for (family, is_v4, route) in [
        ("ipv4", true, route_v4(host)),
        ("ipv6", false, route_v6(host)),
    ] {
        let own = || {
            addresses
                .iter()
                .filter(|entry| entry.address.is_ipv4() == is_v4)
        };
        let outward = own()
            .filter(|entry| !entry.address.is_loopback())
            .map(|entry| entry.address.to_string());
        facts.set(
            format!("all_{family}_addresses"),
            outward.collect::<Value>(),
        );
        let local = is_v4
            .then(|| "127.0.0.0/8".to_owned())
            .into_iter()
            .chain(own().map(|entry| entry.address.to_string()));
        reachable.set(family, local.collect::<Value>());
        let default = route.and_then(|(name, gateway)| {
            let mut default =
                describe(own().find(|entry| entry.interface == name && scope(entry) != "link")?);
            let link = interface(host, &name, &[]);
            default.extend(
                link.into_iter()
                    .filter(|(key, _)| ["macaddress", "mtu", "type"].contains(&&*key.text())),
            );
            default.extend(
                (!gateway.is_unspecified()).then(|| ("gateway".into(), gateway.to_string().into())),
            );
            default.extend(is_v4.then(|| ("alias".into(), (&name).into())));
            Some(default.with("interface", name))
        });
        facts.set(format!("default_{family}"), default.unwrap_or_default());
    }
    facts.extend(interfaces.iter().map(|name| {
        (
            name.replace(['-', ':'], "_").into(),
            interface(host, name, &addresses).into(),
        )
    }));
    facts
        .with("interfaces", interfaces)
        .with("locally_reachable_ips", reachable)
}

fn interface(host: &Host, name: &str, addresses: &[Address]) -> Map {
    let path = |file: &str| format!("/sys/class/net/{name}/{file}");
    let read = |file| text(host, path(file));
    let number = |file| read(file).and_then(|number| number.parse::<i64>().ok());
    let flags = read("flags")
        .and_then(|flags| i32::from_str_radix(flags.trim_start_matches("0x"), 16).ok())
        .unwrap_or(0);
    let kind = match number("type") {
        Some(772) => "loopback",
        Some(1) if host.exists(path("bridge")) => "bridge",
        Some(1) if host.exists(path("bonding")) => "bonding",
        Some(1) => "ether",
        Some(32) => "infiniband",
        Some(512) => "ppp",
        Some(65534) => "tunnel",
        _ => "unknown",
    };
    let mut facts = map! {
        "device" => name, "type" => kind, "mtu" => number("mtu"), "promisc" => flags & libc::IFF_PROMISC != 0,
        "active" => read("operstate").as_deref() != Some("down"),
    };
    let linked = |file| {
        Some(Value::from(
            host.read_link(path(file))
                .ok()?
                .file_name()?
                .to_string_lossy(),
        ))
    };
    let own = |is_v4| {
        addresses
            .iter()
            .filter(move |entry| entry.interface == name && entry.address.is_ipv4() == is_v4)
            .map(describe)
    };
    let some = |items: Vec<Map>| (!items.is_empty()).then(|| Value::from(items));
    let optional = [
        (
            "macaddress",
            read("address")
                .filter(|address| address != "00:00:00:00:00:00")
                .map(Value::from),
        ),
        ("speed", number("speed").map(Value::from)),
        ("module", linked("device/driver/module")),
        ("pciid", linked("device")),
        (
            "interfaces",
            (kind == "bridge").then(|| names(host, path("brif")).into()),
        ),
        (
            "slaves",
            read("bonding/slaves").map(|members| members.split(' ').collect()),
        ),
        ("ipv4", own(true).next().map(Value::from)),
        ("ipv4_secondaries", some(own(true).skip(1).collect())),
        ("ipv6", some(own(false).collect())),
    ];
    facts.extend(
        optional
            .into_iter()
            .filter_map(|(name, value)| Some((name.into(), value?))),
    );
    facts
}

fn scope(entry: &Address) -> &'static str {
    match entry.address {
        address if address.is_loopback() => "host",
        IpAddr::V6(address) if address.is_unicast_link_local() => "link",
        _ => "global",
    }
}

fn describe(entry: &Address) -> Map {
    let net =
        ipnet::IpNet::with_netmask(entry.address, entry.netmask).unwrap_or(entry.address.into());
    let facts =
        map! { "address" => entry.address.to_string(), "prefix" => net.prefix_len().to_string() };
    if entry.address.is_ipv6() {
        return facts.with("scope", scope(entry));
    }
    let broadcast = entry
        .broadcast
        .filter(|broadcast| *broadcast != entry.address && !broadcast.is_unspecified());
    facts
        .with("netmask", entry.netmask.to_string())
        .with("network", net.network().to_string())
        .with(
            "broadcast",
            broadcast
                .map(|broadcast| broadcast.to_string())
                .unwrap_or_default(),
        )
}

/// The interface and the gateway of the default route with the lowest metric.
fn route_v4(host: &Host) -> Option<(String, IpAddr)> {
    let table = text(host, "/proc/net/route")?;
    let defaults =
        table.lines().filter_map(
            |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                [name, "00000000", gateway, _, _, _, metric, "00000000", ..] => Some((
                    metric.parse::<u32>().ok()?,
                    name,
                    Ipv4Addr::from(u32::from_str_radix(gateway, 16).ok()?.to_ne_bytes()),
                )),
                _ => None,
            },
        );
    defaults
        .min()
        .map(|(_, name, gateway)| (name.into(), gateway.into()))
}

fn route_v6(host: &Host) -> Option<(String, IpAddr)> {
    let table = text(host, "/proc/net/ipv6_route")?;
    let defaults =
        table.lines().filter_map(
            |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                [_, "00", _, _, gateway, metric, _, _, _, name] if name != "lo" => Some((
                    metric,
                    name,
                    Ipv6Addr::from(u128::from_str_radix(gateway, 16).ok()?),
                )),
                _ => None,
            },
        );
    defaults
        .min()
        .map(|(_, name, gateway)| (name.into(), gateway.into()))
}

pub fn dns(host: &Host) -> Map {
    let file = text(host, "/etc/resolv.conf").unwrap_or_default();
    let mut dns = Map::new();
    for mut words in file.lines().map(str::split_whitespace) {
        match words.next() {
            Some("nameserver") => {
                let earlier = dns
                    .get("nameservers")
                    .map_or(&[][..], Value::one_or_many)
                    .to_vec();
                dns.set(
                    "nameservers",
                    earlier
                        .into_iter()
                        .chain(words.map(Value::from))
                        .collect::<Value>(),
                );
            }
            Some("domain") => dns.set("domain", words.next()),
            Some(list @ ("search" | "sortlist")) => dns.set(list, words.collect::<Value>()),
            Some("options") => {
                let options = words.map(|word| {
                    word.split_once(':')
                        .map_or((word, Value::from(true)), |(name, value)| {
                            (name, value.into())
                        })
                });
                dns.set("options", options.collect::<Map>());
            }
            _ => {}
        }
    }
    map! { "dns" => dns }
}
