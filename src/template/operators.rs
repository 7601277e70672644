//! Python's operators on plain values.

use std::cmp::Ordering;

use super::tree::Operator;
use super::{file, format, limits, time};
use crate::bail;
use crate::value::{Data, Error, Result, Value};

/// An integer or a boolean.
pub fn whole(value: &Value) -> Option<i64> {
    value.as_int().or_else(|| value.as_bool().map(i64::from))
}

pub fn negate(value: &Value) -> Result<Value> {
    match value.data() {
        Data::Float(number) => Ok((-number).into()),
        Data::Duration(span) => Ok(Data::Duration(-*span).into()),
        _ => binary(Operator::Subtract, &0.into(), value),
    }
}

pub fn binary(operator: Operator, left: &Value, right: &Value) -> Result<Value> {
    use Operator::{Add, Join, Multiply, Remainder};
    if let (Some(a), Some(b), false) = (left.as_number(), right.as_number(), operator == Join) {
        let exact = whole(left)
            .zip(whole(right))
            .and_then(|(a, b)| integer(operator, a, b));
        return exact.map_or_else(
            || float(operator, a, b).map(Value::from),
            |number| Ok(number.into()),
        );
    }
    match (operator, left.data(), right.data()) {
        (Join, ..) | (Add, Data::Str(_) | Data::Bytes(_), Data::Str(_) | Data::Bytes(_)) => {
            let parts = [file::text_of(left), file::text_of(right)];
            limits::text_length(parts[0].len() + parts[1].len())?;
            Ok(parts.concat().into())
        }
        (Add, Data::List(a), Data::List(b)) => {
            limits::list_length(a.len() + b.len())?;
            Ok(if left.is_tuple() {
                Value::tuple(a.iter().chain(b.iter()).cloned())
            } else {
                left.joined(b)
            })
        }
        (Multiply, Data::Int(_) | Data::Bool(_), Data::Str(_) | Data::List(_)) => {
            binary(operator, right, left)
        }
        (Multiply, Data::Str(text), Data::Int(_) | Data::Bool(_)) => {
            limits::text_length(text.len().saturating_mul(count(right)))?;
            Ok(text.repeat(count(right)).into())
        }
        (Multiply, Data::List(items), Data::Int(_) | Data::Bool(_)) => {
            let length = limits::list_length(items.len().saturating_mul(count(right)))?;
            limits::bulk(items.iter().cycle().take(length).collect())
        }
        (Remainder, Data::Str(text), _) => format::percent(text, right).map(Value::from),
        _ => time::arithmetic(operator, left, right).ok_or_else(|| {
            let (symbol, a, b) = (
                ["+", "-", "*", "/", "//", "%", "**", "~"][operator as usize],
                left.type_name(),
                right.type_name(),
            );
            Error::new(if operator == Add && matches!(a, "str" | "list") {
                format!("can only concatenate {a} (not \"{b}\") to {a}")
            } else {
                format!("unsupported operand type(s) for {symbol}: '{a}' and '{b}'")
            })
        }),
    }
}

fn count(value: &Value) -> usize {
    whole(value)
        .and_then(|count| count.try_into().ok())
        .unwrap_or(0)
}

/// `None` when the result is no 64-bit integer.
fn integer(operator: Operator, a: i64, b: i64) -> Option<i64> {
    let rounds_down = || Some(a.checked_rem(b)? != 0 && (a < 0) != (b < 0));
    match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::FloorDivide => Some(a.checked_div(b)? - i64::from(rounds_down()?)),
        Operator::Remainder => Some(a.checked_rem(b)? + if rounds_down()? { b } else { 0 }),
        Operator::Power => a.checked_pow(b.try_into().ok()?),
        Operator::Divide | Operator::Join => None,
    }
}

fn float(operator: Operator, a: f64, b: f64) -> Result<f64> {
    Ok(match operator {
        Operator::Add | Operator::Join => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Power => a.powf(b),
        _ if b == 0.0 => bail!("Error rendering template: division by zero"),
        Operator::Divide => a / b,
        Operator::FloorDivide => (a / b).floor(),
        Operator::Remainder => {
            a % b
                + if a % b != 0.0 && (a < 0.0) != (b < 0.0) {
                    b
                } else {
                    0.0
                }
        }
    })
}

pub fn order(left: &Value, right: &Value) -> Result<Ordering> {
    left.partial_cmp(right).ok_or_else(|| {
        Error::new(format!(
            "'<' not supported between instances of '{}' and '{}'",
            left.type_name(),
            right.type_name()
        ))
        .hint("a number in text needs '| int' before it is compared")
    })
}

/// Sorts by key and keeps the order of equal keys. Keys that cannot be compared are an error.
pub fn sorted<T>(mut pairs: Vec<(Value, T)>, reverse: bool) -> Result<Vec<(Value, T)>> {
    // A merge sort of our own, since the standard one may panic on keys with no total order.
    if pairs.len() < 2 {
        return Ok(pairs);
    }
    let mut upper = sorted(pairs.split_off(pairs.len() / 2), reverse)?
        .into_iter()
        .peekable();
    let mut merged = Vec::with_capacity(pairs.len() + upper.len());
    let before = if reverse {
        Ordering::Greater
    } else {
        Ordering::Less
    };
    for pair in sorted(pairs, reverse)? {
        while upper
            .peek()
            .map(|other| order(&other.0, &pair.0))
            .transpose()?
            == Some(before)
        {
            merged.extend(upper.next());
        }
        merged.push(pair);
    }
    merged.extend(upper);
    Ok(merged)
}

/// An index that may count from the end.
pub fn position(index: i64, length: usize) -> Option<usize> {
    usize::try_from(if index < 0 {
        index + length as i64
    } else {
        index
    })
    .ok()
    .filter(|&index| index < length)
}

pub fn entry(container: &Value, key: &Value) -> Option<Value> {
    match (container.data(), key.as_str()) {
        (Data::Map(map), _) => map.get(key).cloned(),
        // The pairs that `groupby` makes.
        (Data::List(pair), Some("grouper")) if container.is_tuple() => pair.first().cloned(),
        (Data::List(pair), Some("list")) if container.is_tuple() => pair.get(1).cloned(),
        (Data::List(items), _) => Some(items[position(whole(key)?, items.len())?].clone()),
        (Data::Str(text), _) => Some(
            text.chars()
                .nth(position(whole(key)?, text.chars().count())?)?
                .to_string()
                .into(),
        ),
        (_, name) => time::field(container, name?),
    }
}

pub fn slice(sequence: &Value, start: Option<i64>, stop: Option<i64>, step: i64) -> Result<Value> {
    if step == 0 {
        bail!("slice step cannot be zero");
    }
    let indices = |length: usize| {
        let length = length as i64;
        let (least, most) = if step > 0 {
            (0, length)
        } else {
            (-1, length - 1)
        };
        let clamp = |bound: i64| if bound < 0 { bound + length } else { bound }.clamp(least, most);
        let (from, to) = if step > 0 {
            (least, most)
        } else {
            (most, least)
        };
        steps(start.map_or(from, clamp), stop.map_or(to, clamp), step).map(|index| index as usize)
    };
    match sequence.data() {
        Data::List(items) => Ok(indices(items.len()).map(|index| &items[index]).collect()),
        Data::Str(text) => {
            let letters: Vec<char> = text.chars().collect();
            Ok(indices(letters.len())
                .map(|index| letters[index])
                .collect::<String>()
                .into())
        }
        Data::Bytes(bytes) => Ok(Value::from_bytes(
            indices(bytes.len()).map(|index| bytes[index]).collect(),
        )),
        _ => bail!("'{}' object is not subscriptable", sequence.type_name()),
    }
}

/// Python's `range`, for a step other than 0.
pub fn steps(start: i64, stop: i64, step: i64) -> impl Iterator<Item = i64> {
    std::iter::successors(Some(start), move |number| number.checked_add(step)).take_while(
        move |&number| {
            if step > 0 {
                number < stop
            } else {
                number > stop
            }
        },
    )
}
