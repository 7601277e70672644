//! Lookups that make the items of a loop.

use super::{Lookup, Query};
use crate::bail;
use crate::template::filters::lists::flatten;
use crate::template::filters::{maps, sets};
use crate::template::random::Random;
use crate::template::{format, limits, operators};
use crate::value::{Error, Result, Value};

pub const LOOKUPS: &[Lookup] = &[
    Lookup::rearranging("list", |query| Ok(query.terms.into())),
    Lookup::rearranging("items", |query| flatten(query.terms, 1, false)),
    Lookup::rearranging("flattened", |query| flatten(query.terms, i64::MAX, true)),
    Lookup::rearranging("indexed_items", |query| {
        Ok(flatten(query.terms, 1, false)?
            .into_iter()
            .enumerate()
            .map(|(index, item)| vec![index.into(), item].into())
            .collect())
    }),
    Lookup::rearranging("dict", |query| {
        let entries = |term: &Value| term.as_map().map(|map| maps::entries(map, "key", "value"));
        let entries = query.terms.iter().map(|term| {
            entries(term).ok_or_else(|| {
                Error::new(format!(
                    "the 'dict' lookup expects a dictionary, got '{}'",
                    term.type_name()
                ))
            })
        });
        Ok(entries.collect::<Result<Vec<_>>>()?.concat())
    }),
    Lookup::rearranging("nested cartesian", |query| {
        flat_rows(sets::product(&lists(query, "nested")?)?)
    }),
    Lookup::rearranging("together", |query| {
        let lists = lists(query, "together")?;
        flat_rows(sets::zip(
            &lists,
            lists.iter().map(Vec::len).max(),
            &Value::NULL,
        ))
    }),
    Lookup::rearranging("subelements", subelements),
    Lookup::rearranging("random_choice", |query| match query.terms {
        [] => Ok(Vec::new()),
        terms => Ok(vec![Random::System.choose(terms)?.clone()]),
    }),
    Lookup::reading("sequence", |query| {
        if query.terms.is_empty() && !query.options.is_empty() {
            return sequence(query);
        }
        Ok(query
            .terms
            .iter()
            .map(|term| sequence(&sequence_options(query, &term.text())?))
            .collect::<Result<Vec<_>>>()?
            .concat())
    }),
];

fn lists(query: &Query, name: &str) -> Result<Vec<Vec<Value>>> {
    if query.terms.is_empty() {
        bail!("with_{name} requires at least one element in each list");
    }
    Ok(query
        .terms
        .iter()
        .map(|term| {
            term.as_list()
                .map_or_else(|| vec![term.clone()], Into::into)
        })
        .collect())
}

fn flat_rows(rows: Vec<Value>) -> Result<Vec<Value>> {
    rows.iter()
        .map(|row| flatten(row.one_or_many(), 1, false).map(Value::from))
        .collect()
}

fn subelements(query: &Query) -> Result<Vec<Value>> {
    let ([owners, path] | [owners, path, _]) = query.terms else {
        bail!("subelements lookup expects a list of two or three items")
    };
    let flags = query.terms.get(2);
    let is_wanted = |owner: &&Value| !owner.get("skipped").is_some_and(Value::is_truthy);
    let (owners, path): (Vec<&Value>, _) = match (owners.as_map(), owners.as_list(), path.as_str())
    {
        (Some(_), _, Some(path)) if !is_wanted(&owners) => (Vec::new(), path),
        (Some(map), _, Some(path)) => (map.values().filter(is_wanted).collect(), path),
        (_, Some(items), Some(path)) => (items.iter().filter(is_wanted).collect(), path),
        _ => bail!(
            "subelements lookup expects first a dict or a list, second a string pointing to the subkey"
        ),
    };
    if flags.is_some_and(|flags| flags.as_map().is_none()) {
        bail!("the optional third item must be a dict with the flag skip_missing");
    }
    let skip_missing = flags
        .and_then(|flags| flags.get("skip_missing")?.to_bool())
        .unwrap_or(query.option("skip_missing").flag(false));
    let keys: Vec<Value> = path.split('.').map(Value::from).collect();
    // The owner in each pair no longer has the list.
    let pair = |pair: Value| match pair.one_or_many() {
        [owner, item] => vec![without(owner, &keys), item.clone()].into(),
        _ => pair,
    };
    Ok(maps::with_subelements(owners, &keys, skip_missing)?
        .into_iter()
        .map(pair)
        .collect())
}

fn without(owner: &Value, keys: &[Value]) -> Value {
    let (Some(mut map), Some((key, deeper))) = (owner.as_map().cloned(), keys.split_first()) else {
        return owner.clone();
    };
    match map.get_mut(key) {
        Some(inner) if !deeper.is_empty() => *inner = without(inner, deeper),
        _ => drop(map.shift_remove(key)),
    }
    map.into()
}

/// Reads `start=1 end=9`, or the short form `[START-]END[/STRIDE][:FORMAT]`.
fn sequence_options<'q>(query: &Query<'q>, term: &str) -> Result<Query<'q>> {
    if term
        .split(':')
        .next()
        .is_some_and(|numbers| numbers.contains('='))
    {
        let read = query.inline(term, &["start", "end", "count", "stride", "format"]);
        return read
            .map(|(_, query)| query)
            .map_err(|error| error.context("unrecognized arguments to with_sequence"));
    }
    let mut query = query.clone();
    let mut rest = term;
    for (name, separator) in [("format", ':'), ("stride", '/')] {
        if let Some((before, value)) = rest.split_once(separator) {
            query.options.set(name, value);
            rest = before;
        }
    }
    if let Some((start, end)) = rest.split_once('-') {
        query.options.set("start", start);
        rest = end;
    }
    query.options.set("end", rest);
    Ok(query)
}

fn sequence(query: &Query) -> Result<Vec<Value>> {
    let number = |name| match query.option(name).text_or("").strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16)
            .map(Some)
            .map_err(|_| Error::new(format!("{name} has an invalid value"))),
        None => query.option(name).optional_int(),
    };
    let start = number("start")?.unwrap_or(1);
    let stride = number("stride")?.unwrap_or(1);
    let end = match (number("end")?, number("count")?) {
        (None, None) => bail!("must specify count or end in with_sequence"),
        (Some(_), Some(_)) => bail!("can't specify both count and end in with_sequence"),
        (_, Some(0)) => return Ok(Vec::new()),
        (_, Some(count)) => start
            .saturating_add(count.saturating_mul(stride))
            .saturating_sub(1),
        (Some(end), _) => end,
    };
    let format = query.option("format").text_or("%d");
    match stride {
        0 => return Ok(Vec::new()),
        1.. if end < start => bail!("to count backwards make stride negative"),
        ..0 if end > start => bail!("to count forward don't make stride negative"),
        _ if format.matches('%').count() != 1 => bail!("bad formatting string: {format}"),
        _ => {}
    }
    let numbers: Vec<_> = operators::steps(start, end.saturating_add(stride.signum()), stride)
        .take(limits::MAX_ITEMS + 1)
        .collect();
    limits::list_length(numbers.len())?;
    numbers
        .into_iter()
        .map(|number| format::percent(&format, &number.into()).map(Value::from))
        .collect()
}
