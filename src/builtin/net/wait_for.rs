use std::io::Read;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use crate::module::prelude::*;
use crate::template::regex;

/// The kernel's states, numbered from 1.
const TCP_STATES: [&str; 11] = [
    "ESTABLISHED",
    "SYN_SENT",
    "SYN_RECV",
    "FIN_WAIT1",
    "FIN_WAIT2",
    "TIME_WAIT",
    "CLOSE",
    "CLOSE_WAIT",
    "LAST_ACK",
    "LISTEN",
    "CLOSING",
];

pub static MODULE: Module = module!(
    "ansible.builtin.wait_for",
    "Waits for a port, a file or a text, or for a while.",
    Params,
    run
)
.rules(&[
    Rule::Exclusive(&["port", "path"]),
    Rule::RequiredIf("state", "drained", &["port"]),
])
.notes("Check mode skips it.");

choices! {
    pub(crate) enum State {
        Started = "started",
        Present = "present",
        Stopped = "stopped",
        Absent = "absent",
        Drained = "drained",
    }
}

params! {
    struct Params<'a> {
        /// The host to connect to.
        host: &'a str = "127.0.0.1",
        /// The port to wait for.
        port: Option<i64>,
        /// The file to wait for.
        path: Option<&'a Path>,
        /// What the file, or the port's greeting, must hold.
        search_regex: Option<&'a str>,
        /// Wait until it is there, until it is gone, or until a port has no connections.
        state: State = "started",
        /// The states that count for `drained`.
        active_connection_states: Vec<&'a str> = "ESTABLISHED,FIN_WAIT1,FIN_WAIT2,SYN_RECV,SYN_SENT,TIME_WAIT",
        /// Peers that do not count for `drained`.
        exclude_hosts: Vec<&'a str>,
        /// Seconds to wait in all. With no port or path, it waits just so long.
        timeout: i64 = "300",
        /// The message when the time runs out.
        msg: Option<&'a str>,
        ..pace: Pace,
    }
}

params! {
    struct Pace<'a> {
        /// Seconds to wait before the first look.
        delay: i64 = "0",
        /// Seconds between looks.
        sleep: i64 = "1",
        /// Seconds to wait for one connection.
        connect_timeout: i64 = "5",
    }
}

fn seconds(count: i64) -> Duration {
    Duration::from_secs(count.clamp(0, i32::MAX.into()) as u64)
}

/// Calls `look` until it gives return values. It is told how long it may take.
pub(super) fn poll(
    pace: &Pace,
    timeout: i64,
    cx: &Context,
    complaint: &str,
    look: impl Fn(Duration) -> Result<Option<Map>>,
) -> Result<Outcome> {
    let start = Instant::now();
    let found = cx.gate.observe(|| {
        cx.host.sleep(seconds(pace.delay))?;
        let left = || (seconds(pace.delay) + seconds(timeout)).saturating_sub(start.elapsed());
        loop {
            if let Some(found) = look(left().min(seconds(pace.connect_timeout)))? {
                return Ok(found);
            }
            cx.host
                .sleep(left().min(seconds(pace.sleep).max(Duration::from_millis(50))))?;
            if left().is_zero() {
                return Err(Error::new(complaint).with("elapsed", start.elapsed().as_secs()));
            }
        }
    });
    Ok(found?.map_or_else(
        || Outcome::skipped("check mode does not wait"),
        |found| Outcome::from(found).with("elapsed", start.elapsed().as_secs()),
    ))
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let state = args.state;
    let name = args.host;
    let path = args.path;
    let port = args
        .port
        .map(u16::try_from)
        .transpose()
        .map_err(|_| Error::new("the port must be from 0 to 65535"))?;
    let pattern = args
        .search_regex
        .map(|pattern| regex(&format!("(?m){pattern}")))
        .transpose()?;
    let wants_gone = matches!(state, State::Stopped | State::Absent);
    let subject = path.map_or_else(
        || format!("{name}:{}", port.unwrap_or(0)),
        |path| format!("file {}", path.display()),
    );
    let sought = args
        .search_regex
        .map(|pattern| format!("search string {pattern} in "))
        .unwrap_or_default();
    let goal = if state == State::Drained {
        " to drain"
    } else if !wants_gone {
        ""
    } else if path.is_some() {
        " to be absent."
    } else {
        " to stop."
    };
    let complaint = args.msg.map_or_else(
        || format!("Timeout when waiting for {sought}{subject}{goal}"),
        String::from,
    );
    let search = |bytes: &[u8]| -> Result<Option<Map>> {
        let (Some(pattern), text) = (&pattern, String::from_utf8_lossy(bytes)) else {
            return Ok(Some(Map::new()));
        };
        Ok(pattern.captures(&*text)?.map(|found| {
            let group = |index| Value::from(found.get(index).map(|group| group.as_str()));
            let named: Map =
                pattern.capture_names().enumerate().filter_map(|(index, name)| Some((name?, group(index)))).collect();
            map! { "match_groups" => (1..found.len()).map(group).collect::<Value>(), "match_groupdict" => named }
        }))
    };
    let outcome = poll(&args.pace, args.timeout, cx, &complaint, |patience| {
        let found = match (path, port) {
            (Some(path), _) if !cx.host.exists(path) => None,
            (Some(path), _) => search(
                &pattern
                    .as_ref()
                    .and_then(|_| cx.host.read(path).ok())
                    .unwrap_or_default(),
            )?,
            (_, Some(port)) if state == State::Drained => {
                (!has_connections(args, cx.host, port)?).then(Map::new)
            }
            (_, Some(port)) => greeting(cx.host, name, port, patience, search)?,
            (None, None) => {
                return cx
                    .host
                    .sleep(seconds(args.timeout))
                    .map(|()| Some(Map::new()));
            }
        };
        Ok(if wants_gone {
            found.is_none().then(Map::new)
        } else {
            found
        })
    })?;
    let mut fields = map! { "state" => state, "port" => args.port, "path" => path, "search_regex" => args.search_regex };
    fields.extend(
        map! { "match_groups" => Vec::<Value>::new(), "match_groupdict" => Map::new() }
            .into_iter()
            .chain(outcome.fields),
    );
    Ok(Outcome { fields, ..outcome })
}

/// Connects, and reads until `search` is content.
fn greeting(
    host: &Host,
    name: &str,
    port: u16,
    patience: Duration,
    search: impl Fn(&[u8]) -> Result<Option<Map>>,
) -> Result<Option<Map>> {
    let Ok(mut stream) = host.connect(name, port, patience) else {
        return Ok(None);
    };
    let mut said = Vec::new();
    let mut piece = [0; 4096];
    let start = Instant::now();
    loop {
        let found = search(&said)?;
        let wants_more = found.is_none() && start.elapsed() < patience && said.len() < 1 << 20;
        let Some(Ok(length @ 1..)) = wants_more.then(|| stream.read(&mut piece)) else {
            return Ok(found);
        };
        said.extend(&piece[..length]);
    }
}

fn has_connections(args: &Params, host: &Host, port: u16) -> Result<bool> {
    let own = addresses(host, args.host)?;
    let excluded = args
        .exclude_hosts
        .iter()
        .copied()
        .map(|name| addresses(host, name))
        .collect::<Result<Vec<_>>>()?
        .concat();
    let is_active = |line: &str| {
        let [_, local, remote, state, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let (address, own_port) = endpoint(local)?;
        let (peer, _) = endpoint(remote)?;
        let state = TCP_STATES.get(usize::from_str_radix(state, 16).ok()?.checked_sub(1)?)?;
        let is_ours = own_port == port
            && own
                .iter()
                .any(|own| own.is_unspecified() || *own == address);
        Some(is_ours && !excluded.contains(&peer) && args.active_connection_states.contains(state))
    };
    let tables = [
        host.read_text("/proc/net/tcp")?,
        host.read_text("/proc/net/tcp6")?,
    ];
    Ok(tables
        .iter()
        .flatten()
        .flat_map(|table| table.lines())
        .any(|line| is_active(line) == Some(true)))
}

fn addresses(host: &Host, name: &str) -> Result<Vec<IpAddr>> {
    let text = if name.parse::<IpAddr>().is_ok() {
        name.into()
    } else {
        host.probe(Command::of(["getent", "ahosts", name]))?
            .checked()?
            .out()
    };
    Ok(text
        .split_whitespace()
        .filter_map(|word| word.parse().ok())
        .collect())
}

/// `/proc/net/tcp` writes an address as words of the machine's own byte order.
fn endpoint(text: &str) -> Option<(IpAddr, u16)> {
    let (address, port) = text.split_once(':')?;
    let bytes: Vec<u8> = hex::decode(address)
        .ok()?
        .as_chunks()
        .0
        .iter()
        .flat_map(|word| u32::from_be_bytes(*word).to_ne_bytes())
        .collect();
    let address = <[u8; 4]>::try_from(&bytes[..])
        .map(IpAddr::from)
        .or(<[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from))
        .ok()?;
    Some((address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}
