//! The functions that every template can call.

use std::sync::atomic::AtomicUsize;

use super::call::{Call, Plugin, plugins};
use super::object::{Object, undefined};
use super::{limits, lookups, methods, operators, time};
use crate::bail;
use crate::value::{Map, Result, Value};

pub fn find(name: &str) -> Option<Value> {
    let function = FUNCTIONS
        .iter()
        .find(|function| function.names.split(' ').any(|known| known == name))?;
    Some(Object::Function(function).into())
}

const FUNCTIONS: &[Plugin] = plugins! {
    Nothing "lookup" => |call| lookups::call(call, false);
    Nothing "query q" => |call| lookups::call(call, true);
    Nothing "dict namespace" => |call| methods::updated(call, Map::new());
    Contents "range" => range;
    Contents "now" => |call| {
        let [utc, format] = call.bind(["utc", "fmt"])?;
        let now = time::now(utc.flag(false));
        format.value().map_or(Ok(now.clone()), |format| time::format(&now, &format.text()).map(Value::from))
    };
    Contents "undef" => |call| {
        let [hint] = call.bind(["hint"])?;
        let hint = if call.render.is_tainted() { None } else { hint.value() };
        Ok(undefined(hint.map_or("Mandatory variable has not been overridden".into(), Value::text)))
    };
    Entries "cycler" => |call| Ok(Object::Cycler(call.positional.clone(), AtomicUsize::new(0)));
    Contents "joiner" => |call| Ok(Object::Joiner(call.bind(["sep"])?[0].or(", "), AtomicUsize::new(0)));
};

fn range(call: &Call) -> Result<Vec<i64>> {
    let bounds: Option<Vec<i64>> = call.positional.iter().map(operators::whole).collect();
    let (start, stop, step) = match bounds.as_deref() {
        Some(&[stop]) => (0, stop, 1),
        Some(&[start, stop]) => (start, stop, 1),
        Some(&[start, stop, step]) if step != 0 => (start, stop, step),
        _ => bail!("it takes one to three integers, and no step of 0"),
    };
    let numbers: Vec<i64> = operators::steps(start, stop, step)
        .take(limits::MAX_ITEMS + 1)
        .collect();
    limits::list_length(numbers.len())?;
    Ok(numbers)
}
