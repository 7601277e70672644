use std::io::Read;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use crate::module::prelude::*;
use crate::template::regex;

pub const DELAY: Param = Param::int("delay", "Seconds to wait before the first look.").default("0");
pub const SLEEP: Param = Param::int("sleep", "Seconds between looks.").default("1");
pub const CONNECT_TIMEOUT: Param = Param::int("connect_timeout", "Seconds to wait for one connection.").default("5");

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

pub static MODULE: Module =
    Module::new("ansible.builtin.wait_for", "Waits for a port, a file or a text, or for a while.", run)
        .params(&[
            Param::str("host", "The host to connect to.").default("127.0.0.1"),
            Param::int("port", "The port to wait for."),
            Param::path("path", "The file to wait for."),
            Param::str("search_regex", "What the file, or the port's greeting, must hold."),
            Param::str("state", "Wait until it is there, until it is gone, or until a port has no connections.")
                .choices(&["started", "present", "stopped", "absent", "drained"])
                .default("started"),
            Param::list("active_connection_states", "The states that count for `drained`.")
                .default("ESTABLISHED,FIN_WAIT1,FIN_WAIT2,SYN_RECV,SYN_SENT,TIME_WAIT"),
            Param::list("exclude_hosts", "Peers that do not count for `drained`."),
            Param::int("timeout", "Seconds to wait in all. With no port or path, it waits just so long.")
                .default("300"),
            DELAY,
            SLEEP,
            CONNECT_TIMEOUT,
            Param::str("msg", "The message when the time runs out."),
        ])
        .rules(&[Rule::Exclusive(&["port", "path"]), Rule::RequiredIf("state", "drained", &["port"])])
        .notes("Check mode skips it.");

pub fn seconds(args: &Args, name: &str) -> Duration {
    Duration::from_secs(args.int(name).unwrap_or(0).clamp(0, i32::MAX.into()) as u64)
}

/// Calls `look` until it gives return values. It is told how long it may take.
pub fn poll(
    args: &Args,
    cx: &Context,
    complaint: &str,
    look: impl Fn(Duration) -> Result<Option<Map>>,
) -> Result<Outcome> {
    let start = Instant::now();
    let found = cx.gate.observe(|| {
        cx.host.sleep(seconds(args, "delay"))?;
        let left = || (seconds(args, "delay") + seconds(args, "timeout")).saturating_sub(start.elapsed());
        loop {
            if let Some(found) = look(left().min(seconds(args, "connect_timeout")))? {
                return Ok(found);
            }
            cx.host.sleep(left().min(seconds(args, "sleep").max(Duration::from_millis(50))))?;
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

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let (state, name, path) = (args.str("state"), args.str("host"), args.opt_path("path"));
    let port =
        args.int("port").map(u16::try_from).transpose().map_err(|_| Error::new("the port must be from 0 to 65535"))?;
    let pattern = args.opt_str("search_regex").map(|pattern| regex(&format!("(?m){pattern}"))).transpose()?;
    let wants_gone = matches!(state, "stopped" | "absent");
    let subject =
        path.map_or_else(|| format!("{name}:{}", port.unwrap_or(0)), |path| format!("file {}", path.display()));
    let sought = args.opt_str("search_regex").map(|pattern| format!("search string {pattern} in ")).unwrap_or_default();
    let goal = if state == "drained" {
        " to drain"
    } else if !wants_gone {
        ""
    } else if path.is_some() {
        " to be absent."
    } else {
        " to stop."
    };
    let complaint =
        args.opt_str("msg").map_or_else(|| format!("Timeout when waiting for {sought}{subject}{goal}"), String::from);
    let search = |bytes: &[u8]| -> Result<Option<Map>> {
        let (Some(pattern), text) = (&pattern, String::from_utf8_lossy(bytes)) else { return Ok(Some(Map::new())) };
        Ok(pattern.captures(&*text)?.map(|found| {
            let group = |index| Value::from(found.get(index).map(|group| group.as_str()));
            let named: Map =
                pattern.capture_names().enumerate().filter_map(|(index, name)| Some((name?, group(index)))).collect();
            map! { "match_groups" => (1..found.len()).map(group).collect::<Value>(), "match_groupdict" => named }
        }))
    };
    let outcome = poll(args, cx, &complaint, |patience| {
        let found = match (path, port) {
            (Some(path), _) if !cx.host.exists(path) => None,
            (Some(path), _) => search(&pattern.as_ref().and_then(|_| cx.host.read(path).ok()).unwrap_or_default())?,
            (_, Some(port)) if state == "drained" => (!has_connections(args, cx.host, port)?).then(Map::new),
            (_, Some(port)) => greeting(cx.host, name, port, patience, search)?,
            (None, None) => return cx.host.sleep(seconds(args, "timeout")).map(|()| Some(Map::new())),
        };
        Ok(if wants_gone { found.is_none().then(Map::new) } else { found })
    })?;
    let mut fields = map! { "state" => state, "port" => args.get("port"), "path" => path, "search_regex" => args.get("search_regex") };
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
    let Ok(mut stream) = host.connect(name, port, patience) else { return Ok(None) };
    let (mut said, mut piece, start) = (Vec::new(), [0; 4096], Instant::now());
    loop {
        let found = search(&said)?;
        let wants_more = found.is_none() && start.elapsed() < patience && said.len() < 1 << 20;
        let Some(Ok(length @ 1..)) = wants_more.then(|| stream.read(&mut piece)) else { return Ok(found) };
        said.extend(&piece[..length]);
    }
}

fn has_connections(args: &Args, host: &Host, port: u16) -> Result<bool> {
    let own = addresses(host, args.str("host"))?;
    let excluded =
        args.strs("exclude_hosts").into_iter().map(|name| addresses(host, name)).collect::<Result<Vec<_>>>()?.concat();
    let is_active = |line: &str| {
        let [_, local, remote, state, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let ((address, own_port), (peer, _)) = (endpoint(local)?, endpoint(remote)?);
        let state = TCP_STATES.get(usize::from_str_radix(state, 16).ok()?.checked_sub(1)?)?;
        let is_ours = own_port == port && own.iter().any(|own| own.is_unspecified() || *own == address);
        Some(is_ours && !excluded.contains(&peer) && args.strs("active_connection_states").contains(state))
    };
    let tables = [host.read_text("/proc/net/tcp")?, host.read_text("/proc/net/tcp6")?];
    Ok(tables.iter().flatten().flat_map(|table| table.lines()).any(|line| is_active(line) == Some(true)))
}

fn addresses(host: &Host, name: &str) -> Result<Vec<IpAddr>> {
    let text = if name.parse::<IpAddr>().is_ok() {
        name.into()
    } else {
        host.probe(Command::of(["getent", "ahosts", name]))?.checked()?.out()
    };
    Ok(text.split_whitespace().filter_map(|word| word.parse().ok()).collect())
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
