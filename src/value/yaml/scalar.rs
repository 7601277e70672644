//! What an unquoted scalar means in YAML 1.1, as Ansible reads it.

use jiff::civil::{Date, Time};
use jiff::tz::Offset;
use num_bigint::BigInt;

use crate::value::{Data, Value};

/// The typed reading of a plain scalar, or nothing when it is text.
pub fn resolve(text: &str) -> Option<Data> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Data::Null),
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Some(Data::Bool(true))
        }
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(Data::Bool(false))
        }
        ".nan" | ".NaN" | ".NAN" => Some(Data::Float(f64::NAN)),
        _ if text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => {
            let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
            let sign: i8 = if text.starts_with('-') { -1 } else { 1 };
            let float = || {
                float(unsigned, unsigned.len() < text.len())
                    .map(|number| Data::Float(number * f64::from(sign)))
            };
            integer(unsigned)
                .map(|number| Value::from(number * sign).data().clone())
                .or_else(float)
                .or_else(|| timestamp(text))
        }
        _ => None,
    }
}

fn digits(text: &str, radix: u32) -> Option<BigInt> {
    if !text
        .chars()
        .all(|letter| letter == '_' || letter.is_digit(radix))
    {
        return None;
    }
    Value::parse_integer(&text.replace('_', ""), radix)?.to_big_int()
}

fn integer(text: &str) -> Option<BigInt> {
    match text.as_bytes() {
        [b'0', b'b', ..] => digits(&text[2..], 2),
        [b'0', b'x', ..] => digits(&text[2..], 16),
        [b'0', ..] => digits(text, 8),
        [b'1'..=b'9', ..] => base_sixty(text),
        _ => None,
    }
}

/// `22:22`, or a plain decimal number.
fn base_sixty(text: &str) -> Option<BigInt> {
    let mut parts = text.split(':');
    let first = digits(parts.next()?, 10)?;
    parts.try_fold(first, |sum, part| {
        let part = digits(part, 10)
            .filter(|number| *number < 60.into() && part.len() <= 2 && !part.contains('_'))?;
        Some(sum * 60 + part)
    })
}

fn float(text: &str, signed: bool) -> Option<f64> {
    if matches!(text, ".inf" | ".Inf" | ".INF") {
        return Some(f64::INFINITY);
    }
    let (whole, rest) = text.split_once('.')?;
    let (fraction, power) = rest
        .split_once(['e', 'E'])
        .map_or((rest, None), |(fraction, power)| (fraction, Some(power)));
    let numeric = |part: &str| {
        part.bytes()
            .all(|byte| byte == b'_' || byte.is_ascii_digit())
    };
    let starts_well = if whole.is_empty() {
        !signed && fraction.starts_with(char::is_numeric)
    } else {
        whole.starts_with(char::is_numeric)
    };
    if !starts_well
        || !numeric(fraction)
        || power.is_some_and(|power| !power.starts_with(['+', '-']) || power.contains('_'))
    {
        return None;
    }
    if whole.contains(':') && power.is_none() {
        return Some(
            Value::from(base_sixty(whole)?).as_number()?
                + format!("0.{}", fraction.replace('_', ""))
                    .parse::<f64>()
                    .ok()?,
        );
    }
    numeric(whole).then(|| text.replace('_', "").parse().ok())?
}

/// Numbers joined by `separator`, each with a count of digits in its range.
fn numbers<const N: usize>(
    text: &str,
    separator: char,
    widths: [(usize, usize); N],
) -> Option<[i16; N]> {
    let parts: [&str; N] = text.split(separator).collect::<Vec<_>>().try_into().ok()?;
    let read = |(part, (least, most)): (&str, (usize, usize))| {
        ((least..=most).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit()))
            .then(|| part.parse().ok())?
    };
    parts
        .into_iter()
        .zip(widths)
        .map(read)
        .collect::<Option<Vec<_>>>()?
        .try_into()
        .ok()
}

fn timestamp(text: &str) -> Option<Data> {
    let date = |text, least| {
        let [year, month, day] = numbers(text, '-', [(4, 4), (least, 2), (least, 2)])?;
        Date::new(year, month as i8, day as i8).ok()
    };
    let Some((day, rest)) = text.split_once(['T', 't', ' ', '\t']) else {
        return date(text, 2).map(Data::Date);
    };
    let (clock, zone) = rest.split_at(rest.find(['Z', '+', '-']).unwrap_or(rest.len()));
    let (clock, fraction) = clock.trim().split_once('.').unwrap_or((clock.trim(), ""));
    let [hour, minute, second] = numbers(clock, ':', [(1, 2), (2, 2), (2, 2)])?;
    let microseconds: i32 = format!("{fraction:0<6.6}").parse().ok()?;
    let time = Time::new(hour as i8, minute as i8, second as i8, microseconds * 1000).ok()?;
    let zone = match zone.split_at_checked(1) {
        None => None,
        Some(("Z", "")) => Some(Offset::UTC),
        Some(("Z", _)) => return None,
        Some((sign, size)) => {
            let hours_only = || numbers(size, ':', [(1, 2)]).map(|[hours]| [hours, 0]);
            let [hours, minutes] = numbers(size, ':', [(1, 2), (2, 2)]).or_else(hours_only)?;
            Some(
                Offset::from_seconds(
                    i32::from(hours * 60 + minutes) * if sign == "-" { -60 } else { 60 },
                )
                .ok()?,
            )
        }
    };
    Some(Data::DateTime(date(day, 1)?.to_datetime(time), zone))
}
