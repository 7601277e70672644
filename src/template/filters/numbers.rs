//! Filters that read, round and print numbers.

use crate::bail;
use crate::template::call::{Call, Plugin, plugins};
use crate::template::{integers, operators};
use crate::value::{Error, Result, Value};

pub const FILTERS: &[Plugin] = plugins! {
    Contents "int" => |call| {
        let [default, base] = call.bind(["default", "base"])?;
        let base = base.int_or(10)?;
        let exact = call.input.to_big_int().map(Value::from).or_else(|| integer(call.input.as_str()?, base));
        Ok(exact.or_else(|| Value::truncated(float(&call.input)?)).unwrap_or_else(|| default.or(0)))
    };
    Contents "float" => |call| Ok(float(&call.input).map_or(call.bind(["default"])?[0].or(0.0), Value::from));
    Contents "abs" => |call| if number(&call.input)?.is_sign_negative() { operators::negate(&call.input) } else { Ok(call.input.clone()) };
    Contents "round" => round;
    Contents "log" => |call| Ok(match number(&call.bind(["base"])?[0].or(std::f64::consts::E))? {
        _ if number(&call.input)? <= 0.0 => bail!("math domain error"),
        10.0 => number(&call.input)?.log10(),
        base => number(&call.input)?.ln() / base.ln(),
    });
    Contents "pow" => |call| power(number(&call.input)?, number(call.bind(["y"])?[0].required()?)?);
    Contents "root" => |call| power(number(&call.input)?, 1.0 / number(&call.bind(["base"])?[0].or(2))?);
    Contents "filesizeformat" => file_size;
    Contents "human_readable" => human_readable;
    Contents "human_to_bytes" => human_to_bytes;
    Contents "to_milliseconds" => |call| duration(call, 0.001);
    Contents "to_seconds" => |call| duration(call, 1.0);
    Contents "to_minutes" => |call| duration(call, 60.0);
    Contents "to_hours" => |call| duration(call, 3600.0);
    Contents "to_days" => |call| duration(call, 86_400.0);
    Contents "to_weeks" => |call| duration(call, 604_800.0);
};

fn number(value: &Value) -> Result<f64> {
    value.as_number().ok_or_else(|| {
        Error::new(format!(
            "it can only be used on numbers, not on {}",
            value.type_name()
        ))
    })
}

fn float(value: &Value) -> Option<f64> {
    value
        .as_number()
        .or_else(|| value.as_str()?.trim().replace('_', "").parse().ok())
}

fn integer(text: &str, base: i64) -> Option<Value> {
    let text = text.trim().to_lowercase().replace('_', "");
    let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .filter(|&(_, own)| base == own || base == 0);
    let stripped = prefixed
        .filter_map(|(prefix, own)| Some((digits.strip_prefix(prefix)?, own)))
        .next();
    let (digits, base) = stripped.unwrap_or((digits, if base == 0 { 10 } else { base }));
    (2..=36)
        .contains(&base)
        .then(|| Value::parse_integer(&[sign, digits].concat(), base as u32))?
}

fn round(call: &Call) -> Result<Value> {
    let [precision, method] = call.bind(["precision", "method"])?;
    let number = number(&call.input)?;
    let places = precision.int_or(0)?.clamp(-308, 308);
    let scale = 10f64.powi(places as i32);
    Ok(match &*method.text_or("common") {
        "ceil" => ((number * scale).ceil() / scale).into(),
        "floor" => ((number * scale).floor() / scale).into(),
        "common" if let Some(whole) = call.input.to_big_int() => {
            integers::round(&whole, (-places).max(0) as u32).into()
        }
        "common" if places < 0 => ((number * scale).round_ties_even() / scale).into(),
        // Printing rounds the exact binary value, as Python does.
        "common" => format!("{number:.*}", places as usize)
            .parse()
            .unwrap_or(number)
            .into(),
        _ => bail!("method must be common, ceil or floor"),
    })
}

/// Each is 1024 times the one before.
const MAGNITUDES: &str = "BKMGTPEZY";

fn file_size(call: &Call) -> Result<String> {
    let size = float(&call.input).ok_or_else(|| Error::new("the size is not a number"))?;
    let is_binary = call.bind(["binary"])?[0].flag(false);
    let base: f64 = if is_binary { 1024.0 } else { 1000.0 };
    Ok(
        match (1..MAGNITUDES.len())
            .take_while(|&power| size >= base.powi(power as i32))
            .last()
        {
            None if size == 1.0 => "1 Byte".into(),
            None => format!("{} Bytes", size as i64),
            Some(power) => {
                let prefix = if power == 1 && !is_binary {
                    "k"
                } else {
                    &MAGNITUDES[power..=power]
                };
                format!(
                    "{:.1} {prefix}{}B",
                    size / base.powi(power as i32),
                    if is_binary { "i" } else { "" }
                )
            }
        },
    )
}

fn human_readable(call: &Call) -> Result<String> {
    let [is_bits, unit] = call.bind(["isbits", "unit"])?;
    let Some(size) = call.input.as_number() else {
        bail!("human_readable() failed on bad input: it is not a number")
    };
    let fitting = || {
        (1..MAGNITUDES.len())
            .take_while(|&power| size >= 1024f64.powi(power as i32))
            .last()
            .unwrap_or(0)
    };
    let power = unit.value().map_or_else(fitting, |unit| {
        MAGNITUDES
            .find(unit.text().to_uppercase().chars().next().unwrap_or('B'))
            .unwrap_or(0)
    });
    let name = if is_bits.flag(false) { "bits" } else { "Bytes" };
    let suffix = if power == 0 {
        name.into()
    } else {
        [&MAGNITUDES[power..=power], &name[..1]].concat()
    };
    Ok(format!("{:.2} {suffix}", size / 1024f64.powi(power as i32)))
}

/// `1.5 GB` as its number and its unit.
fn quantity(text: &str) -> Result<(f64, &str)> {
    let (number, unit) = text.split_at(
        text.find(|letter: char| !letter.is_ascii_digit() && !".-".contains(letter))
            .unwrap_or(text.len()),
    );
    number
        .parse()
        .map(|number| (number, unit.trim()))
        .map_err(|_| Error::new(format!("it can't interpret following string: {text}")))
}

fn human_to_bytes(call: &Call) -> Result<Value> {
    let [default_unit, is_bits] = call.bind(["default_unit", "isbits"])?;
    let text = call.text();
    let default_unit = default_unit.text_or("B");
    let (number, unit) = quantity(text.trim())?;
    let unit = if unit.is_empty() { &default_unit } else { unit };
    let (letter, name) = if is_bits.flag(false) {
        ("b", "bit")
    } else {
        ("B", "byte")
    };
    let is_valid =
        unit.len() == 1 || unit.get(1..) == Some(letter) || unit.to_lowercase().contains(name);
    match unit
        .to_uppercase()
        .get(..1)
        .and_then(|first| MAGNITUDES.find(first))
    {
        Some(power) if is_valid && number >= 0.0 => {
            Ok(Value::truncated((number * 1024f64.powi(power as i32)).round_ties_even()).into())
        }
        _ => bail!("it can't interpret following string: {text}"),
    }
}

/// Reads `1h 30m` as a count of units that are `unit` seconds long.
fn duration(call: &Call, unit: f64) -> Result<f64> {
    let [year, month] = call.options(["year", "month"])?;
    let mut seconds = 0.0;
    for part in call.text().split_whitespace() {
        let (number, name) = quantity(part)?;
        seconds += number
            * match name
                .strip_suffix('s')
                .filter(|name| name.len() > 1)
                .unwrap_or(name)
            {
                "ms" | "msec" | "millisecond" => 0.001,
                "s" | "sec" | "second" => 1.0,
                "m" | "min" | "minute" => 60.0,
                "h" | "hour" => 3600.0,
                "d" | "day" => 86_400.0,
                "w" | "week" => 604_800.0,
                "mo" | "month" => 86_400.0 * month.int_or(30)? as f64,
                "y" | "year" => 86_400.0 * year.int_or(365)? as f64,
                _ => bail!("it can't interpret following string: {part}"),
            };
    }
    Ok((seconds / unit * 1e12).round() / 1e12)
}

fn power(base: f64, exponent: f64) -> Result<Value> {
    crate::template::operators::binary(
        crate::template::tree::Operator::Power,
        &base.into(),
        &exponent.into(),
    )
}
