//! Python's operators on plain values.

use std::cmp::Ordering;

use super::filters::markup;
use super::tree::Operator;
use super::{file, format, integers, limits, time};
use crate::bail;
use crate::value::{Data, Error, Result, Shape, Value};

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
        return match integers::binary(operator, left, right)? {
            Some(exact) => Ok(exact),
            None => float(operator, a, b).map(Value::from),
        };
    }
    match (operator, left.data(), right.data()) {
        (Add, Data::Str(_), Data::Str(_))
            if left.shape() == Shape::Markup || right.shape() == Shape::Markup =>
        {
            Ok(join(&markup::escaped(left), &markup::escaped(right))?.shaped(Shape::Markup))
        }
        (Join, ..) | (Add, Data::Str(_) | Data::Bytes(_), Data::Str(_) | Data::Bytes(_)) => {
            join(left, right)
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
            Ok(same_sequence(left, text.repeat(count(right)).into()))
        }
        (Multiply, Data::List(items), Data::Int(_) | Data::Bool(_)) => {
            let length = limits::list_length(items.len().saturating_mul(count(right)))?;
            limits::bulk(same_sequence(
                left,
                items.iter().cycle().take(length).collect(),
            ))
        }
        (Remainder, Data::Str(text), _) if left.shape() == Shape::Markup => Ok(same_sequence(
            left,
            format::percent(text, &markup::escaped_fields(right))?.into(),
        )),
        (Remainder, Data::Str(text), _) => format::percent(text, right).map(Value::from),
        _ => time::arithmetic(operator, left, right).ok_or_else(|| {
            let symbol = ["+", "-", "*", "/", "//", "%", "**", "~"][operator as usize];
            let a = left.type_name();
            let b = right.type_name();
            Error::new(if operator == Add && matches!(a, "str" | "list") {
                format!("can only concatenate {a} (not \"{b}\") to {a}")
            } else {
                format!("unsupported operand type(s) for {symbol}: '{a}' and '{b}'")
            })
        }),
    }
}

/// A part or a repetition of a tuple is a tuple, and one of marked text is marked.
pub fn same_sequence(original: &Value, made: Value) -> Value {
    match original.shape() {
        shape @ (Shape::Tuple | Shape::Markup) => made.shaped(shape),
        _ => made,
    }
}

fn count(value: &Value) -> usize {
    whole(value)
        .and_then(|count| count.try_into().ok())
        .unwrap_or(0)
}

/// Whether a path that has come this far names the folder above what was meant, once `next` has been added.
pub fn cuts_path_short(so_far: &str, is_cut_short: bool, next: &Value) -> bool {
    match next.as_str() {
        Some("") => so_far.ends_with('/'),
        Some(text) => {
            next.shape() == Shape::CutShort || is_cut_short && text.bytes().all(|byte| byte == b'/')
        }
        None => next.is_null() && so_far.ends_with('/'),
    }
}

fn join(left: &Value, right: &Value) -> Result<Value> {
    let parts = [file::text_of(left), file::text_of(right)];
    limits::text_length(parts[0].len() + parts[1].len())?;
    let is_cut_short =
        !right.is_null() && cuts_path_short(&parts[0], left.shape() == Shape::CutShort, right);
    Ok(Value::from(parts.concat()).shaped(if is_cut_short {
        Shape::CutShort
    } else {
        Shape::Plain
    }))
}

fn float(operator: Operator, a: f64, b: f64) -> Result<f64> {
    Ok(match operator {
        Operator::Add | Operator::Join => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Power if a == 0.0 && b < 0.0 => bail!("0 cannot be raised to a negative power"),
        Operator::Power if !a.powf(b).is_finite() && a.is_finite() && b.is_finite() => {
            bail!("the power is out of range, or is no real number")
        }
        Operator::Power => a.powf(b),
        _ if b == 0.0 => bail!("Error rendering template: division by zero"),
        Operator::Divide => a / b,
        Operator::FloorDivide => {
            // The quotient is whole but for rounding, and a tie goes down.
            let quotient = (a - a % b) / b - f64::from(a % b != 0.0 && (a < 0.0) != (b < 0.0));
            let below = quotient.floor();
            (below + f64::from(quotient - below > 0.5)).copysign(a / b)
        }
        Operator::Remainder => match a % b {
            0.0 => 0f64.copysign(b),
            rest if (a < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        },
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
        (Data::List(pair), Some("grouper")) if container.shape() == Shape::Group => {
            pair.first().cloned()
        }
        (Data::List(pair), Some("list")) if container.shape() == Shape::Group => {
            pair.get(1).cloned()
        }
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
    let part = match sequence.data() {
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
    };
    part.map(|part| same_sequence(sequence, part))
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
