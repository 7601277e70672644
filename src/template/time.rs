//! Dates and times, as Python's `datetime` has them.

use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::{self, BrokenDownTime, Config, PosixCustom};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::call::{Plugin, plugins};
use super::tree::Operator;
use crate::value::{Data, Error, Result, Value};

impl From<jiff::Error> for Error {
    fn from(cause: jiff::Error) -> Error {
        Error::new("invalid date or time").detail(cause.to_string())
    }
}

fn zone(utc: bool) -> TimeZone {
    if utc {
        TimeZone::UTC
    } else {
        TimeZone::system()
    }
}

fn instant(seconds: f64) -> Result<Timestamp> {
    Ok(Timestamp::from_microsecond((seconds * 1e6).round() as i64)?)
}

pub fn now(utc: bool) -> Value {
    let now = Timestamp::now();
    Data::DateTime(
        zone(utc).to_datetime(Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now)),
        None,
    )
    .into()
}

pub fn local(seconds: f64) -> Result<Value> {
    Ok(Data::DateTime(zone(false).to_datetime(instant(seconds)?), None).into())
}

fn parts(value: &Value) -> Option<(DateTime, Option<Offset>)> {
    match value.data() {
        Data::Date(date) => Some((date.to_datetime(Time::MIN), None)),
        Data::DateTime(time, offset) => Some((*time, *offset)),
        _ => None,
    }
}

fn clock(value: &Value) -> Result<DateTime> {
    parts(value)
        .map(|(time, _)| time)
        .ok_or_else(|| Error::new(format!("a '{}' is not a date", value.type_name())))
}

fn write(time: BrokenDownTime, format: &str) -> Result<String> {
    let mut out = String::new();
    let format = format
        .split("%%")
        .map(|part| part.replace("%f", "%6f"))
        .collect::<Vec<_>>()
        .join("%%");
    time.format_with_config(
        &Config::new().custom(PosixCustom::new()).lenient(true),
        format,
        &mut out,
    )?;
    Ok(out)
}

/// `strftime`. What is not a date is now.
pub fn format(value: &Value, format: &str) -> Result<String> {
    match parts(value)
        .or_else(|| parts(&now(false)))
        .unwrap_or_default()
    {
        (time, Some(offset)) => write(
            (&offset.to_time_zone().to_zoned_datetime(time)?).into(),
            format,
        ),
        (time, None) => write(
            (&zone(false).to_zoned_datetime(time)?).into(),
            &format.replace("%z", "").replace("%Z", ""),
        ),
    }
}

fn parse(text: &str, format: &str) -> Result<Value> {
    let format = format.replace("%Z", if text.contains("GMT") { "GMT" } else { "UTC" });
    // Python's `%z` also takes `Z` and `+01:00`.
    let text = if format.ends_with("%z") {
        text.replace('Z', "+0000")
    } else {
        text.into()
    };
    let format = format.replace(".%f", "%.f");
    let read = strtime::parse(&format, &text)
        .or_else(|cause| strtime::parse(format.replace("%z", "%:z"), &text).map_err(|_| cause))?;
    let date = read.to_date().or_else(|_| {
        jiff::civil::Date::new(
            read.year().unwrap_or(1900),
            read.month().unwrap_or(1),
            read.day().unwrap_or(1),
        )
    })?;
    Ok(Data::DateTime(
        date.to_datetime(read.to_time().unwrap_or_default()),
        read.offset(),
    )
    .into())
}

pub fn field(value: &Value, name: &str) -> Option<Value> {
    const DAY: i128 = 86_400_000_000;
    if let Data::Duration(span) = value.data() {
        let days = span.as_micros().div_euclid(DAY);
        let rest = span.as_micros().rem_euclid(DAY);
        let fields = [
            ("days", days),
            ("seconds", rest / 1_000_000),
            ("microseconds", rest % 1_000_000),
        ];
        return fields
            .iter()
            .find(|field| field.0 == name)
            .map(|field| (field.1 as i64).into());
    }
    let (time, _) = parts(value)?;
    Some(Value::from(match name {
        "year" => i32::from(time.year()),
        "month" => time.month().into(),
        "day" => time.day().into(),
        "hour" => time.hour().into(),
        "minute" => time.minute().into(),
        "second" => time.second().into(),
        "microsecond" => time.subsec_nanosecond() / 1000,
        _ => return None,
    }))
}

pub fn arithmetic(operator: Operator, left: &Value, right: &Value) -> Option<Value> {
    let span = |seconds: f64| {
        SignedDuration::try_from_secs_f64(seconds)
            .ok()
            .map(Data::Duration)
    };
    let result = match (operator, left.data(), right.data()) {
        (Operator::Subtract, _, Data::Duration(by)) => {
            return arithmetic(Operator::Add, left, &Data::Duration(-*by).into());
        }
        (Operator::Subtract, ..) => {
            let (a, zone_a) = parts(left)?;
            let (b, zone_b) = parts(right)?;
            let shift = zone_b
                .zip(zone_a)
                .map_or(SignedDuration::ZERO, |(b, a)| b.duration_since(a));
            Data::Duration(a.duration_since(b) + shift)
        }
        (Operator::Add, Data::Duration(a), Data::Duration(b)) => Data::Duration(a.checked_add(*b)?),
        (Operator::Add, Data::Duration(_), _) => {
            return parts(right).and_then(|_| arithmetic(operator, right, left));
        }
        (Operator::Add, Data::Date(date), Data::Duration(by)) => {
            Data::Date(date.checked_add(*by).ok()?)
        }
        (Operator::Add, Data::DateTime(time, zone), Data::Duration(by)) => {
            Data::DateTime(time.checked_add(*by).ok()?, *zone)
        }
        (Operator::Divide, Data::Duration(a), Data::Duration(b)) if !b.is_zero() => {
            Data::Float(a.div_duration_f64(*b))
        }
        (Operator::Divide, Data::Duration(a), _) => span(a.as_secs_f64() / right.as_number()?)?,
        (Operator::Multiply, Data::Duration(a), _) => span(a.as_secs_f64() * right.as_number()?)?,
        _ => return None,
    };
    Some(result.into())
}

pub const FILTERS: &[Plugin] = plugins! {
    Contents "to_datetime" => |call| parse(call.string()?, &call.bind(["format"])?[0].text_or("%Y-%m-%d %H:%M:%S"));
    Contents "strftime" => |call| {
        let [second, utc] = call.bind(["second", "utc"])?;
        let seconds = |value: &Value| value.to_float().ok_or_else(|| Error::new("Invalid value for epoch value"));
        let moment = second.value().map_or_else(|| Ok(Timestamp::now()), |value| instant(seconds(value)?))?;
        write((&moment.to_zoned_datetime(zone(utc.flag(false)))).into(), &call.text())
    };
};

pub const DATE_METHODS: &[Plugin] = plugins! {
    Contents "strftime" => |call| format(&call.input, &call.bind(["format"])?[0].text()?);
    Contents "isoformat" => |call| {
        let [separator, detail] = call.bind(["sep", "timespec"])?;
        let time = clock(&call.input)?;
        let zone = parts(&call.input).and_then(|parts| parts.1);
        let whole = Data::DateTime(time.with().subsec_nanosecond(0).build()?, zone).into();
        let time = if detail.text_or("auto") == "seconds" { &whole } else { &call.input };
        Ok(time.iso_format(separator.text_or("T").chars().next().unwrap_or('T')))
    };
    Contents "timestamp" => |call| {
        let zone = parts(&call.input).and_then(|parts| parts.1).map_or_else(|| zone(false), Offset::to_time_zone);
        Ok(zone.to_timestamp(clock(&call.input)?)?.as_microsecond() as f64 / 1e6)
    };
    Contents "date" => |call| Ok(Data::Date(clock(&call.input)?.date()));
    Contents "weekday" => |call| Ok(i32::from(clock(&call.input)?.weekday().to_monday_zero_offset()));
    Contents "isoweekday" => |call| Ok(i32::from(clock(&call.input)?.weekday().to_monday_one_offset()));
    Contents "isocalendar" => |call| {
        let week = clock(&call.input)?.iso_week_date();
        Ok(vec![i32::from(week.year()), week.week().into(), week.weekday().to_monday_one_offset().into()])
    };
    Contents "fromtimestamp" => |call| local(call.bind(["timestamp"])?[0].required()?.to_float().unwrap_or(f64::MAX));
    Contents "replace" => |call| {
        let names = ["year", "month", "day", "hour", "minute", "second", "microsecond"];
        let given = call.bind(names)?;
        let mut new = [0; 7];
        for index in 0..names.len() {
            let old = field(&call.input, names[index]).and_then(|old| old.as_int()).unwrap_or(0);
            new[index] = given[index].int_or(old)?.clamp(-1, 1_000_000) as i32;
        }
        let small = |index: usize| new[index].min(127) as i8;
        let time = DateTime::new(new[0].min(32_000) as i16, small(1), small(2), small(3), small(4), small(5), new[6] * 1000)?;
        Ok(if let Data::DateTime(_, zone) = call.input.data() { Data::DateTime(time, *zone) } else { Data::Date(time.date()) })
    };
};

pub const DURATION_METHODS: &[Plugin] = plugins! {
    Contents "total_seconds" => |call| Ok(if let Data::Duration(span) = call.input.data() { span.as_secs_f64() } else { 0.0 });
};
