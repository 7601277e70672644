//! The filters and tests of ansible.utils on IP addresses and networks.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use crate::bail;
use crate::template::call::{Call, Plugin, plugins};
use crate::value::{Error, Result, Value};

pub const FILTERS: &[Plugin] = plugins! {
    Contents "ipaddr" => |call| filter(call, None);
    Contents "ipv4" => |call| filter(call, Some(4));
    Contents "ipv6" => |call| filter(call, Some(6));
    Contents "ipwrap" => |call| {
        let wrap = |value: &Value| Net::read(value).map_or_else(|| value.clone(), Net::wrapped);
        Ok(call.input.as_list().map_or_else(|| wrap(&call.input), |items| items.iter().map(wrap).collect()))
    };
    Contents "ipmath" => |call| {
        let net = Net::required(&call.input)?;
        let amount = call.bind(["amount"])?[0].wide_int()?;
        let moved = net.number().checked_add_signed(amount).and_then(|number| net.address(number));
        moved.map(|address| address.to_string()).ok_or_else(|| Error::new("the result is not an address"))
    };
    Contents "ipsubnet" => subnet;
    Contents "nthhost" => |call| {
        let found = Net::required(&call.input)?.nth(call.bind(["query"])?[0].wide_int()?);
        Ok(found.map_or(false.into(), |address| Value::from(address.to_string())))
    };
    Contents "next_nth_usable" => |call| Net::required(&call.input)?.usable_at(call.bind(["offset"])?[0].int()?);
    Contents "previous_nth_usable" => |call| Net::required(&call.input)?.usable_at(call.bind(["offset"])?[0].int()?.saturating_neg());
    Contents "network_in_network" => |call| Ok(is_within(call.bind(["test"])?[0].required()?, &call.input));
    Contents "reduce_on_network" => |call| {
        let network = call.bind(["network"])?[0].required()?;
        Ok(call.items()?.into_iter().filter(|item| is_within(item, network)).collect::<Value>())
    };
    Contents "cidr_merge" => |call| {
        let nets = call.items()?.iter().map(|item| Ok(Net::required(item)?.net.trunc())).collect::<Result<Vec<_>>>()?;
        let merged = IpNet::aggregate(&nets);
        if call.bind(["action"])?[0].text_or("merge") == "merge" {
            return Ok(merged.iter().map(IpNet::to_string).collect());
        }
        let mut wider = std::iter::successors(merged.first().copied(), IpNet::supernet);
        Ok(Value::from(wider.find(|span| merged.iter().all(|net| span.contains(net))).map(|span| span.to_string())))
    };
};

pub const TESTS: &[Plugin] = plugins! {
    Contents "ip" => |call| Ok(is(call, |_| true));
    Contents "ipv4" => |call| Ok(is(call, |net| net.version() == 4));
    Contents "ipv6" => |call| Ok(is(call, |net| net.version() == 6));
    Contents "ip_address" => |call| Ok(is(call, |net| !net.has_prefix));
    Contents "ipv4_address" => |call| Ok(is(call, |net| !net.has_prefix && net.version() == 4));
    Contents "ipv6_address" => |call| Ok(is(call, |net| !net.has_prefix && net.version() == 6));
    Contents "private" => |call| Ok(is(call, Net::is_private));
    Contents "public" => |call| Ok(is(call, Net::is_public));
    Contents "loopback" => |call| Ok(is(call, |net| net.net.addr().is_loopback()));
    Contents "multicast" => |call| Ok(is(call, |net| net.net.addr().is_multicast()));
    Contents "in_network subnet_of" => |call| Ok(is_within(&call.input, call.bind(["network"])?[0].required()?));
    Contents "supernet_of" => |call| Ok(is_within(call.bind(["network"])?[0].required()?, &call.input));
    Contents "in_any_network" => |call| {
        Ok(call.bind(["networks"])?[0].required()?.one_or_many().iter().any(|network| is_within(&call.input, network)))
    };
};

/// An address with the prefix of its network.
#[derive(Clone, Copy)]
struct Net {
    net: IpNet,
    has_prefix: bool,
}

fn number_of(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn count(number: u128) -> Value {
    num_bigint::BigInt::from(number).into()
}

impl Net {
    fn read(value: &Value) -> Option<Net> {
        let text = Some(value)
            .filter(|value| value.is_truthy() && value.as_bool().is_none())?
            .text();
        let (address, prefix) = text
            .split_once('/')
            .map_or((&*text, None), |(address, prefix)| (address, Some(prefix)));
        let numbered = || {
            Some(
                address
                    .parse()
                    .map(|number| Ipv4Addr::from_bits(number).into())
                    .unwrap_or(Ipv6Addr::from_bits(address.parse().ok()?).into()),
            )
        };
        let address: IpAddr = address.parse().ok().or_else(numbered)?;
        let length = |prefix: &str| {
            prefix
                .parse()
                .ok()
                .or_else(|| ipnet::ip_mask_to_prefix(prefix.parse().ok()?).ok())
        };
        let net = prefix.map_or(Some(address.into()), |prefix| {
            IpNet::new(address, length(prefix)?).ok()
        })?;
        Some(Net {
            net,
            has_prefix: prefix.is_some(),
        })
    }

    fn required(value: &Value) -> Result<Net> {
        Net::read(value).ok_or_else(|| Error::new("You must pass a valid IP address"))
    }

    fn version(self) -> i32 {
        if self.net.addr().is_ipv4() { 4 } else { 6 }
    }

    fn number(self) -> u128 {
        number_of(self.net.addr())
    }

    /// An address of the same family.
    fn address(self, number: u128) -> Option<IpAddr> {
        Some(if self.version() == 4 {
            Ipv4Addr::from_bits(number.try_into().ok()?).into()
        } else {
            Ipv6Addr::from_bits(number).into()
        })
    }

    fn bounds(self) -> (u128, u128) {
        (
            number_of(self.net.network()),
            number_of(self.net.broadcast()),
        )
    }

    fn size(self) -> u128 {
        number_of(self.net.hostmask()).saturating_add(1)
    }

    fn nth(self, index: impl Into<i128>) -> Option<IpAddr> {
        let index = index.into();
        let (first, last) = self.bounds();
        let number = if index < 0 {
            last.checked_add_signed(index + 1)
        } else {
            first.checked_add(index as u128)
        };
        self.address(number.filter(|number| (first..=last).contains(number))?)
    }

    fn usable(self) -> Result<(u128, u128)> {
        match (self.size(), self.bounds()) {
            (1, _) => bail!("Not a network address"),
            (2, bounds) => Ok(bounds),
            (_, (first, last)) => Ok((first + 1, last - 1)),
        }
    }

    fn usable_at(self, offset: i64) -> Result<Value> {
        let (first, last) = self.usable()?;
        let number = self
            .number()
            .checked_add_signed(offset.into())
            .filter(|number| (first..=last).contains(number));
        Ok(number.map(|number| self.text_of(number)).into())
    }

    fn text_of(self, number: u128) -> String {
        self.address(number)
            .map(|address| address.to_string())
            .unwrap_or_default()
    }

    fn is_network(self) -> bool {
        self.size() > 2 && self.net.addr() == self.net.network()
    }

    fn is_in(self, networks: &str) -> bool {
        networks
            .split(' ')
            .filter_map(|net| net.parse::<IpNet>().ok())
            .any(|net| net.contains(&self.net.addr()))
    }

    fn is_private(self) -> bool {
        self.is_in("10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.168.0.0/16")
            || self.is_in("0.0.0.0/8 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 ::/127 2001:db8::/32 fc00::/7 fe80::/10")
    }

    fn is_public(self) -> bool {
        !self.is_private() && !self.net.addr().is_multicast()
    }

    /// As it was given: with a prefix only if it had one.
    fn written(self) -> String {
        if self.has_prefix {
            self.net.to_string()
        } else {
            self.net.addr().to_string()
        }
    }

    fn wrapped(self) -> Value {
        let address = self.net.addr().to_string();
        let written = self.written();
        if self.version() == 6 {
            written.replacen(&address, &format!("[{address}]"), 1)
        } else {
            written
        }
        .into()
    }

    fn reverse_name(self) -> String {
        match self.net.addr() {
            IpAddr::V4(address) => format!(
                "{}.in-addr.arpa.",
                Ipv4Addr::from_bits(address.to_bits().swap_bytes())
            ),
            IpAddr::V6(address) => hex::encode(address.octets())
                .chars()
                .rev()
                .flat_map(|digit| [digit, '.'])
                .chain("ip6.arpa.".chars())
                .collect(),
        }
    }

    fn query(self, query: &str) -> Result<Value> {
        let net = self.net;
        let address = self.net.addr();
        let when = |holds: bool, text: String| Value::from(holds.then_some(text));
        Ok(match query {
            "" => self.written().into(),
            "bool" => true.into(),
            "address" | "ip" => when(!self.is_network(), address.to_string()),
            "host" => when(!self.is_network(), net.to_string()),
            "address/prefix" | "host/prefix" | "ip/prefix" | "gateway" | "gw" | "hostnet"
            | "router" => {
                if self.is_network() {
                    false.into()
                } else {
                    net.to_string().into()
                }
            }
            "net" => when(self.size() > 1 && address == net.network(), net.to_string()),
            "cidr" => net.to_string().into(),
            "subnet" | "network/prefix" => net.trunc().to_string().into(),
            "network" | "network_id" => net.network().to_string().into(),
            "broadcast" => when(self.size() > 2, net.broadcast().to_string()),
            "netmask" => net.netmask().to_string().into(),
            "hostmask" | "wildcard" => net.hostmask().to_string().into(),
            "ip_netmask" => when(
                self.size() > 1 && !self.is_network(),
                format!("{address} {}", net.netmask()),
            ),
            "network_netmask" => format!("{} {}", net.network(), net.netmask()).into(),
            "network_wildcard" => format!("{} {}", net.network(), net.hostmask()).into(),
            "prefix" => u32::from(net.prefix_len()).into(),
            "size" => count(self.size()),
            "size_usable" => count(self.usable().map_or(0, |(first, last)| last - first + 1)),
            "first_usable" => self.text_of(self.usable()?.0).into(),
            "last_usable" => self.text_of(self.usable()?.1).into(),
            "range_usable" => format!(
                "{}-{}",
                self.text_of(self.usable()?.0),
                self.text_of(self.usable()?.1)
            )
            .into(),
            "next_usable" => self.usable_at(1)?,
            "previous_usable" => self.usable_at(-1)?,
            "peer" if self.size() == 2 || self.size() == 4 => {
                self.text_of(self.number() ^ (self.size() - 1)).into()
            }
            "peer" => bail!("Not a point-to-point network"),
            "int" if self.size() == 1 => count(self.number()),
            "int" => format!("{}/{}", self.number(), net.prefix_len()).into(),
            "revdns" => self.reverse_name().into(),
            "type" => if self.size() > 1 && address == net.network() {
                "network"
            } else {
                "address"
            }
            .into(),
            "version" => self.version().into(),
            "private" => when(self.is_private(), self.written()),
            "public" => when(self.is_public(), self.written()),
            "unicast" => when(!address.is_multicast(), self.written()),
            "multicast" => when(address.is_multicast(), self.written()),
            "loopback" | "lo" => when(address.is_loopback(), self.written()),
            "link-local" => when(self.is_in("169.254.0.0/16 fe80::/10"), self.written()),
            "ipv4" | "v4" if self.version() == 4 => self.written().into(),
            "ipv4" | "v4" => when(
                address.to_canonical().is_ipv4(),
                format!("{}/32", address.to_canonical()),
            ),
            "ipv6" | "v6" if self.version() == 6 => self.written().into(),
            "ipv6" | "v6" => format!("::ffff:{address}/{}", net.prefix_len() + 96).into(),
            "wrap" => self.wrapped(),
            _ => match (query.parse::<i128>(), Net::read(&query.into())) {
                (Ok(_), _) if self.size() == 1 => self.written().into(),
                (Ok(index), _) => self.nth(index).map_or(false.into(), |nth| {
                    format!("{nth}/{}", net.prefix_len()).into()
                }),
                (_, Some(outer)) => when(outer.net.contains(&net), self.written()),
                _ => bail!("unknown filter type: {query}"),
            },
        })
    }
}

fn is(call: &Call, test: fn(Net) -> bool) -> bool {
    Net::read(&call.input).is_some_and(test)
}

fn is_within(inner: &Value, outer: &Value) -> bool {
    Net::read(inner)
        .zip(Net::read(outer))
        .is_some_and(|(inner, outer)| outer.net.contains(&inner.net))
}

fn filter(call: &Call, version: Option<i32>) -> Result<Value> {
    let query = call.bind(["query"])?[0].text_or("");
    let answer = |value: &Value| match Net::read(value)
        .filter(|net| version.is_none_or(|version| version == net.version()))
    {
        Some(net) => net.query(&query),
        None => Ok(false.into()),
    };
    let Some(items) = call.input.as_list() else {
        return answer(&call.input);
    };
    items
        .iter()
        .map(answer)
        .filter(|answer| answer.as_ref().map_or(true, Value::is_truthy))
        .collect()
}

fn subnet(call: &Call) -> Result<Value> {
    let [prefix, index] = call.bind(["query", "index"])?;
    let Some(whole) = Net::read(&call.input) else {
        return Ok(false.into());
    };
    let Some(prefix) = prefix.optional_int()? else {
        return Ok(whole.net.to_string().into());
    };
    let part = |address| {
        u8::try_from(prefix)
            .ok()
            .and_then(|prefix| IpNet::new(address, prefix).ok())
            .map(|net| net.trunc())
    };
    let Some(first) = part(whole.net.addr()) else {
        bail!("the prefix is not valid for this address")
    };
    let size = Net {
        net: first,
        ..whole
    }
    .size();
    let found = match index.optional_int()? {
        _ if whole.size() == 1 => Some(first),
        _ if size > whole.size() => bail!("Requested subnet size of {prefix} is invalid"),
        None => return Ok((whole.size() / size).to_string().into()),
        Some(index) => {
            let nth = match (whole.size() / size).checked_add_signed(index.into()) {
                Some(from_end) if index < 0 => from_end,
                _ => index as u128,
            };
            (nth < whole.size() / size)
                .then(|| part(whole.address(whole.bounds().0 + nth * size)?))
                .flatten()
        }
    };
    Ok(found.map_or(false.into(), |net| net.to_string().into()))
}
