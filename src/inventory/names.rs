//! Host names as inventories write them: with a port, or as a range.

use crate::bail;
use crate::value::{Map, Result};

const MAX_RANGE: usize = 100_000;

/// `db:2222` and `[::1]:2222`. A bare IPv6 address has no port.
pub fn split_port(text: &str) -> (&str, Option<i64>) {
    let split = text
        .rsplit_once(':')
        .and_then(|(host, port)| Some((host, port.parse::<u16>().ok()?)));
    let outside_ranges = |host: &str| {
        host.split('[')
            .map(|part| part.split_once(']').map_or(part, |(_, after)| after))
            .any(|part| part.contains(':'))
    };
    match split {
        Some((host, port)) if !outside_ranges(host) => {
            let bare = host
                .strip_prefix('[')
                .and_then(|host| host.strip_suffix(']'));
            (
                bare.filter(|address| address.parse::<std::net::IpAddr>().is_ok())
                    .unwrap_or(host),
                Some(port.into()),
            )
        }
        _ => (text, None),
    }
}

/// The hosts that `web[01:20].example.com:2222` stands for, and the variable for the port.
pub fn expand(text: &str) -> Result<(Vec<String>, Map)> {
    let (pattern, port) = split_port(text);
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((before, (range, after))) = rest
        .split_once('[')
        .and_then(|(before, tail)| Some((before, tail.split_once(']')?)))
    {
        let items = items(range)?;
        if names.len() * items.len() > MAX_RANGE {
            bail!("{text} stands for more than {MAX_RANGE} hosts");
        }
        names = names
            .iter()
            .flat_map(|name| {
                items
                    .iter()
                    .map(move |item| format!("{name}{before}{item}"))
            })
            .collect();
        rest = after;
    }
    Ok((
        names.into_iter().map(|name| name + rest).collect(),
        port.map(|port| ("ansible_port", port))
            .into_iter()
            .collect(),
    ))
}

fn items(range: &str) -> Result<Vec<String>> {
    let (first, last, step) = match range.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, Some(1)),
        [first, last, step] => (
            first,
            last,
            step.parse::<usize>().ok().filter(|&step| step > 0),
        ),
        _ => ("", "", None),
    };
    let width = if first.starts_with('0') {
        first.len()
    } else {
        0
    };
    let numbers = (if first.is_empty() { "0" } else { first })
        .parse::<u64>()
        .ok()
        .zip(last.parse::<u64>().ok());
    let letter = |text: &str| text.parse::<char>().ok().filter(char::is_ascii_alphabetic);
    match (numbers, letter(first).zip(letter(last)), step) {
        (Some((first, last)), _, Some(step)) => Ok((first..=last)
            .step_by(step)
            .take(MAX_RANGE + 1)
            .map(|number| format!("{number:0width$}"))
            .collect()),
        (_, Some((first, last)), Some(step)) if first <= last => {
            Ok((first..=last).step_by(step).map(String::from).collect())
        }
        _ => bail!(
            "[{range}] is not a range of hosts, which reads [first:last] or [first:last:step]"
        ),
    }
}
