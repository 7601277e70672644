//! Filters that pick from, order and regroup a list.

use indexmap::{IndexMap, IndexSet};

use crate::bail;
use crate::python::Kind;
use crate::template::call::{Arg, Arguments, Call, Plugin, plugins};
use crate::template::methods::text;
use crate::template::object::{is_undefined, undefined};
use crate::template::python::Chosen;
use crate::template::random::Random;
use crate::template::render::{Render, Settle};
use crate::template::tree::Operator;
use crate::template::{limits, operators, version};
use crate::value::Shape;
use crate::value::{Data, Result, Value};

pub const FILTERS: &[Plugin] = plugins! {
    Shape "length count" => |call| match call.input.data() {
        Data::Str(text) => Ok(text.chars().count()),
        Data::Bytes(bytes) => Ok(bytes.len()),
        Data::List(items) => Ok(items.len()),
        Data::Map(map) => Ok(map.len()),
        _ => bail!("object of type '{}' has no len()", call.input.type_name()),
    };
    Shape "list" => |call| call.items();
    Shape "first" => |call| end(call, <[_]>::first, "first");
    Shape "last" => |call| end(call, <[_]>::last, "last");
    Shape "reverse" => |call| match call.input.as_str() {
        Some(text) => Ok(text.chars().rev().collect::<String>().into()),
        None => Ok(call.items()?.into_iter().rev().collect::<Value>()),
    };
    Shape "map" => map;
    Shape "select" => |call| select(call, false, true);
    Shape "reject" => |call| select(call, false, false);
    Shape "selectattr" => |call| select(call, true, true);
    Shape "rejectattr" => |call| select(call, true, false);
    Entries "join" => |call| {
        let [separator, attribute] = call.bind(["d", "attribute"])?;
        text::join(&attributes(call, attribute)?, &separator.text_or(""))
    };
    Entries "sum" => |call| {
        let [attribute, start] = call.bind(["attribute", "start"])?;
        attributes(call, attribute)?.iter().try_fold(start.or(0), |sum, item| operators::binary(Operator::Add, &sum, item))
    };
    Entries "sort" => |call| {
        let [reverse, case_sensitive, attribute] = call.bind(["reverse", "case_sensitive", "attribute"])?;
        Ok(without_keys(operators::sorted(keyed(call, case_sensitive, attribute)?, reverse.flag(false))?))
    };
    Contents "version_sort" => |call| {
        let keyed = call.items()?.into_iter().map(|item| (version::loose(&item.text()), item)).collect();
        Ok(without_keys(operators::sorted(keyed, call.bind(["reverse"])?[0].flag(false))?))
    };
    Entries "min" => |call| extreme(call, false);
    Entries "max" => |call| extreme(call, true);
    Entries "unique" => |call| {
        let [case_sensitive, attribute] = call.bind(["case_sensitive", "attribute"])?;
        let mut seen = IndexSet::new();
        // Among lists and maps, Ansible compares the items as they are.
        let is_exact = Value::from(true);
        let has_containers = case_sensitive.given.is_none() && attribute.given.is_none() && call.items()?.iter().any(|item| item.as_map().is_some() || item.is_list() && !item.is_tuple());
        let keyed = keyed(call, if has_containers { Arg::new("case_sensitive", Some(&is_exact)) } else { case_sensitive }, attribute)?;
        let has_options = !case_sensitive.flag(true) || attribute.value().is_some();
        if has_options && keyed.iter().any(|(key, _)| key.as_map().is_some() || key.is_list() && !key.is_tuple()) {
            bail!("lists and dictionaries are compared whole, and it cannot fall back to that with case_sensitive or attribute");
        }
        Ok(without_keys(keyed.into_iter().filter(|(key, _)| seen.insert(key.clone()))))
    };
    Entries "groupby" => group;
    Entries "flatten" => |call| {
        let [levels, skip_nulls] = call.bind(["levels", "skip_nulls"])?;
        flatten(&call.items()?, levels.int_or(i64::MAX)?, skip_nulls.flag(true))
    };
    Entries "batch" => |call| {
        let [size, fill] = call.bind(["linecount", "fill_with"])?;
        let size = limits::list_length(limits::width(size.int()?)?)?.max(1);
        let filled = |row: &[Value]| row.iter().chain(fill.value().into_iter().cycle()).take(size).collect::<Value>();
        Ok(call.items()?.chunks(size).map(filled).collect::<Value>())
    };
    Entries "slice" => |call| {
        let [count, fill] = call.bind(["slices", "fill_with"])?;
        let count = limits::list_length(limits::width(count.int()?)?)?.max(1);
        let mut items = call.items()?.into_iter();
        let size = items.len() / count;
        let longer = items.len() % count;
        let column = |index: usize| {
            let own = items.by_ref().take(size + usize::from(index < longer));
            let filling = if index >= longer { fill.value().cloned() } else { None };
            own.chain(filling).collect::<Value>()
        };
        Ok((0..count).map(column).collect::<Value>())
    };
    Entries "random" => random;
    Entries "shuffle" => |call| {
        let Ok(mut items) = call.items() else { return Ok(call.input.clone()) };
        Random::new(call.bind(["seed"])?[0].value()).shuffle(&mut items)?;
        Ok(items.into())
    };
};

fn end(call: &Call, pick: fn(&[Value]) -> Option<&Value>, which: &str) -> Result<Value> {
    let item = match call.input.as_list() {
        Some(items) => pick(items)
            .map(|item| call.render.force(item))
            .transpose()?,
        None => pick(&call.items()?).cloned(),
    };
    Ok(item.unwrap_or_else(|| undefined(format!("No {which} item, sequence was empty."))))
}

/// Jinja takes any false value as an empty list here.
fn items_if_any(call: &Call) -> Result<Vec<Value>> {
    if call.input.is_truthy() {
        call.items()
    } else {
        Ok(Vec::new())
    }
}

fn map(call: &Call) -> Result<Value> {
    let render = call.render;
    let items = items_if_any(call)?.into_iter();
    let Some((name, positional)) = call.positional.split_first() else {
        let [attribute, default] = call.options(["attribute", "default"])?;
        let attribute = attribute.required()?;
        let or_default = |value| match default.given {
            Some(default) if is_undefined(&value) => default.clone(),
            _ => value,
        };
        return items
            .map(|item| render.attribute(&item, attribute).map(or_default))
            .collect();
    };
    let name = render.consume(name)?.text().into_owned();
    let filter = Chosen::named(render.templar.scope, Kind::Filter, &name)?;
    let arguments = Arguments {
        positional: positional.into(),
        named: call.named.clone(),
    };
    items
        .map(|item| filter.apply(render, item, arguments.clone()))
        .collect()
}

fn select(call: &Call, by_attribute: bool, wanted: bool) -> Result<Vec<Value>> {
    let render = call.render;
    let mut given = call.positional.iter();
    let attribute = by_attribute
        .then(|| Arg::new("attribute", given.next()).required())
        .transpose()?;
    let name = given.next().map(|name| render.consume(name)).transpose()?;
    let test = name
        .as_ref()
        .map(|name| {
            Chosen::named(
                render.templar.scope,
                Kind::Test,
                name.as_str().unwrap_or_default(),
            )
        })
        .transpose()?;
    let arguments = Arguments {
        positional: given.cloned().collect(),
        named: call.named.clone(),
    };
    let mut kept = Vec::new();
    for item in items_if_any(call)? {
        let mut subject = attribute.map_or_else(
            || Ok(item.clone()),
            |attribute| render.attribute(&item, attribute),
        )?;
        if let Some(test) = &test {
            subject = test.apply(render, subject, arguments.clone())?;
        }
        if render.truth(&subject)? == wanted {
            kept.push(item);
        }
    }
    Ok(kept)
}

fn attribute_of(render: &Render, item: &Value, attribute: Arg) -> Result<Value> {
    attribute.value().map_or_else(
        || Ok(item.clone()),
        |attribute| render.attribute(item, attribute),
    )
}

fn attributes(call: &Call, attribute: Arg) -> Result<Vec<Value>> {
    call.items()?
        .iter()
        .map(|item| {
            call.render
                .consume(&attribute_of(call.render, item, attribute)?)
        })
        .collect()
}

pub fn folded(key: Value, case_sensitive: Arg) -> Value {
    match key.as_str() {
        Some(text) if !case_sensitive.flag(false) => text.to_lowercase().into(),
        _ => key,
    }
}

/// Each item after what it is compared by. `attribute` may name several, with commas.
fn keyed(call: &Call, case_sensitive: Arg, attribute: Arg) -> Result<Vec<(Value, Value)>> {
    let key = |value: Result<Value>| {
        Ok(folded(
            call.render.settle(&value?, Settle::Strict)?,
            case_sensitive,
        ))
    };
    let pair = |item: Value| match attribute.value().filter(|paths| paths.text().contains(',')) {
        Some(paths) => {
            let keys = paths
                .text()
                .split(',')
                .map(|path| key(call.render.attribute(&item, &paths.excerpt(path))))
                .collect::<Result<_>>();
            Ok((keys?, item))
        }
        None => Ok((key(attribute_of(call.render, &item, attribute))?, item)),
    };
    call.items()?.into_iter().map(pair).collect()
}

pub fn without_keys(pairs: impl IntoIterator<Item = (Value, Value)>) -> Value {
    pairs.into_iter().map(|(_, item)| item).collect()
}

fn extreme(call: &Call, greatest: bool) -> Result<Value> {
    let [case_sensitive, attribute] = call.bind(["case_sensitive", "attribute"])?;
    let first = operators::sorted(keyed(call, case_sensitive, attribute)?, greatest)?
        .into_iter()
        .next();
    Ok(first.map_or_else(
        || undefined("No aggregated item, sequence was empty."),
        |(_, item)| item,
    ))
}

fn group(call: &Call) -> Result<Value> {
    let [attribute, default, case_sensitive] =
        call.bind(["attribute", "default", "case_sensitive"])?;
    let mut groups: IndexMap<Value, (Value, Vec<Value>)> = IndexMap::new();
    for item in call.items()? {
        let found = call.render.attribute(&item, attribute.required()?)?;
        let key = call.render.settle(
            match default.value() {
                Some(default) if is_undefined(&found) => default,
                _ => &found,
            },
            Settle::Strict,
        )?;
        groups
            .entry(folded(key.clone(), case_sensitive))
            .or_insert((key, Vec::new()))
            .1
            .push(item);
    }
    let sorted = operators::sorted(groups.into_iter().collect(), false)?;
    Ok(sorted
        .into_iter()
        .map(|(_, (key, items))| Value::tuple([key, items.into()]).shaped(Shape::Group))
        .collect())
}

pub fn flatten(items: &[Value], levels: i64, skip_nulls: bool) -> Result<Vec<Value>> {
    let mut flat = Vec::new();
    for item in items {
        match item.as_list() {
            Some(inner) if levels > 0 => flat.extend(flatten(inner, levels - 1, skip_nulls)?),
            _ if skip_nulls
                && (item.is_null() || matches!(item.as_str(), Some("None" | "null"))) => {}
            _ => flat.push(item.clone()),
        }
        limits::list_length(flat.len())?;
    }
    Ok(flat)
}

fn random(call: &Call) -> Result<Value> {
    let [start, step, seed] = call.bind(["start", "step", "seed"])?;
    let mut random = Random::new(seed.value());
    if let Some(end) = call.input.to_big_int() {
        let start = start.int_or(0)?;
        let step = match step.int_or(1)? {
            0 => 1,
            step => step,
        };
        let count = num_integer::Integer::div_ceil(&(end - start), &step.into())
            .to_biguint()
            .unwrap_or_default();
        return Ok((num_bigint::BigInt::from(random.below_big(&count)?) * step + start).into());
    }
    let Ok(items) = call.items() else {
        bail!("random can only be used on sequences and integers")
    };
    if start.flag(false) || step.flag(false) {
        bail!("start and step can only be used with integer values");
    }
    random.choose(&items).cloned()
}
