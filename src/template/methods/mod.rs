//! Python's methods of lists and maps, and the way to those of other types.

pub mod text;

use super::call::{Call, Plugin, plugins};
use super::object::{Object, object};
use super::render::inert;
use super::tree::Comparison;
use super::{limits, operators, time};
use crate::bail;
use crate::value::{Data, Error, Map, Result, Value};

const NUMBER: &[Plugin] = plugins! {
    Contents "is_integer" => |call| Ok(call.input.as_number().is_some_and(|number| number.fract() == 0.0));
    Contents "bit_length" => |call| Ok(call.input.to_big_int().map(|number| number.bits()));
};

pub fn find(owner: &Value, name: &str) -> Option<&'static Plugin> {
    let table = match (owner.data(), object(owner)) {
        (Data::Str(_) | Data::Bytes(_), _) | (_, Some(Object::Blank)) => text::METHODS,
        (Data::List(_), _) | (_, Some(Object::Range(..))) => LIST,
        (Data::Map(_), _) | (_, Some(Object::Hosts | Object::Variables(_))) => MAP,
        (Data::Date(_) | Data::DateTime(..), _) => time::DATE_METHODS,
        (Data::Duration(_), _) => time::DURATION_METHODS,
        (Data::Int(_) | Data::BigInt(_) | Data::Float(_), _) => NUMBER,
        _ => return None,
    };
    table
        .iter()
        .find(|method| method.names.split(' ').any(|known| known == name))
}

const LIST: &[Plugin] = plugins! {
    Nothing "append" => |call| extend(call, vec![call.bind(["object"])?[0].required()?.clone()]);
    Nothing "extend" => |call| extend(call, call.render.items(call.bind(["iterable"])?[0].required()?)?);
    Nothing "insert" => |call| {
        let [index, item] = call.bind(["index", "object"])?;
        let index = index.int()?;
        let item = item.required()?.clone();
        edit_list(call, |items| {
            items.insert(operators::position(index, items.len()).unwrap_or(if index < 0 { 0 } else { items.len() }), item);
            Ok(None)
        })
    };
    Nothing "pop" => |call| {
        let index = call.bind(["index"])?[0].int_or(-1)?;
        edit_list(call, |items| match operators::position(index, items.len()) {
            Some(index) => Ok(Some(items.remove(index))),
            None => bail!("pop index out of range"),
        })
    };
    Nothing "remove" => |call| {
        let index = index_of(call)?;
        edit_list(call, |items| {
            items.remove(index);
            Ok(None)
        })
    };
    Nothing "reverse" => |call| replace(call, call.items()?.into_iter().rev().collect());
    Nothing "clear" => |call| replace(call, Vec::<Value>::new().into());
    Nothing "sort" => |call| {
        let keyed = call.items()?.into_iter().map(|item| Ok((call.render.consume(&item)?, item))).collect::<Result<_>>()?;
        let sorted = operators::sorted(keyed, call.options(["reverse"])?[0].flag(false))?;
        replace(call, sorted.into_iter().map(|(_, item)| item).collect())
    };
    Shape "index" => index_of;
    Shape "count" => |call| Ok(equal_places(call)?.len());
    Shape "copy" => |call| call.items();
};

const MAP: &[Plugin] = plugins! {
    Shape "keys" => |call| call.items();
    Shape "values" => |call| Ok(map_of(&call.input)?.values().collect::<Value>());
    Shape "items iteritems" => |call| Ok(pairs(map_of(&call.input)?));
    Shape "copy" => |call| Ok(map_of(&call.input)?.clone());
    Shape "has_key" => |call| call.render.compare(Comparison::In, call.bind(["key"])?[0].required()?, &call.input);
    Shape "get" => |call| {
        let [key, default] = call.bind(["key", "default"])?;
        let key = call.render.consume(key.required()?)?;
        map_of(&call.input)?.get(&key).map_or_else(|| Ok(default.or(Value::NULL)), |found| call.render.force(found))
    };
    Nothing "update" => |call| {
        let more = updated(call, Map::new())?;
        call.render.mutate(&call.input, |now| Ok((now.updated(more), Value::NULL)))
    };
    Nothing "__setitem__" => |call| {
        let [key, value] = call.bind(["key", "value"])?;
        let key = call.render.key(key.required()?)?;
        let value = value.required()?;
        edit_map(call, |map| {
            map.set(key, value);
            Ok(Value::NULL)
        })
    };
    Nothing "setdefault" => |call| {
        let [key, default] = call.bind(["key", "default"])?;
        let key = call.render.key(key.required()?)?;
        edit_map(call, |map| Ok(map.entry(key).or_insert_with(|| default.or(Value::NULL)).clone()))
    };
    Nothing "pop" => |call| {
        let [key, default] = call.bind(["key", "default"])?;
        let key = call.render.consume(key.required()?)?;
        edit_map(call, |map| map.shift_remove(&key).or(default.given.cloned()).ok_or_else(|| Error::new(format!("no key {}", key.repr()))))
    };
    Nothing "clear" => |call| replace(call, Map::new().into());
};

pub fn map_of(value: &Value) -> Result<&Map> {
    value.as_map().ok_or_else(|| {
        Error::new(format!(
            "it requires a dictionary, got {} instead",
            value.type_name()
        ))
    })
}

pub fn pairs(map: &Map) -> Vec<Value> {
    map.iter()
        .map(|(key, value)| Value::tuple([inert(key), value.clone()]))
        .collect()
}

/// `map` with the entries that the arguments give, as for Python's `dict()`.
pub fn updated(call: &Call, mut map: Map) -> Result<Map> {
    for source in &call.positional {
        if let Some(other) = call.render.view(source.clone())?.as_map() {
            map.update(other);
            continue;
        }
        for pair in call.render.items(source)? {
            let [key, value] = &call.render.items(&pair)?[..] else {
                bail!("each item must be a key and a value")
            };
            map.set(call.render.key(key)?, value);
        }
    }
    map.update(&call.named);
    Ok(map)
}

fn equal_places(call: &Call) -> Result<Vec<usize>> {
    let wanted = call.bind(["value"])?[0].required()?;
    let place = |(index, item)| {
        call.render
            .compare(Comparison::Equal, &item, wanted)
            .map(|equal| equal.then_some(index))
            .transpose()
    };
    call.items()?
        .into_iter()
        .enumerate()
        .filter_map(place)
        .collect()
}

fn index_of(call: &Call) -> Result<usize> {
    equal_places(call)?
        .first()
        .copied()
        .ok_or_else(|| Error::new("the value is not in the list"))
}

fn replace(call: &Call, with: Value) -> Result<Value> {
    call.render.mutate(&call.input, |_| Ok((with, Value::NULL)))
}

fn extend(call: &Call, more: Vec<Value>) -> Result<Value> {
    call.render.mutate(&call.input, |now| {
        limits::list_length(now.one_or_many().len() + more.len())?;
        Ok((now.extended(more), Value::NULL))
    })
}

fn edit_list(
    call: &Call,
    edit: impl FnOnce(&mut Vec<Value>) -> Result<Option<Value>>,
) -> Result<Value> {
    let result = call.render.mutate(&call.input, |now| {
        let mut items = now.into_list().unwrap_or_default();
        let result = edit(&mut items)?;
        limits::list_length(items.len())?;
        Ok((items.into(), result.into()))
    });
    call.render.force(&result?)
}

fn edit_map(call: &Call, edit: impl FnOnce(&mut Map) -> Result<Value>) -> Result<Value> {
    let result = call.render.mutate(&call.input, |now| {
        let mut map = now.into_map().unwrap_or_default();
        let result = edit(&mut map)?;
        Ok((map.into(), result))
    });
    call.render.force(&result?)
}
