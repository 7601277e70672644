//! `json_query`.

use jmespath::ast::Ast;
use jmespath::{Expression, Rcvar, ToJmespath, Variable};

use crate::bail;
use crate::template::call::Call;
use crate::template::limits;
use crate::value::{Error, Map, Result, Value, json};

/// The library reads a query by recursion.
const LONGEST_QUERY: usize = 5_000;

pub fn json_query(call: &Call) -> Result<Value> {
    let text = call.bind(["expr"])?[0].text()?;
    if text.len() > LONGEST_QUERY {
        bail!("the query is longer than {LONGEST_QUERY} bytes");
    }
    let query = jmespath::compile(&text).map_err(failure)?;
    let found = search(
        &text,
        query.as_ast(),
        (&call.input).to_jmespath().map_err(failure)?,
    )?;
    Ok(in_order_of(
        json::parse(&found.to_string())?,
        &call.input,
        &text,
    ))
}

fn failure(cause: jmespath::JmespathError) -> Error {
    Error::new(cause.to_string())
}

/// Goes through a pipe one step at a time, so that a result which keeps doubling meets the limit.
fn search(text: &str, query: &Ast, data: Rcvar) -> Result<Rcvar> {
    if let Ast::Subexpr { lhs, rhs, .. } = query {
        return search(text, rhs, search(text, lhs, data)?);
    }
    let found = Expression::new(text, query.clone(), &jmespath::DEFAULT_RUNTIME)
        .search(data)
        .map_err(failure)?;
    left_after(&found, limits::MAX_BULK).ok_or_else(limits::too_bulky)?;
    Ok(found)
}

fn left_after(found: &Variable, room: usize) -> Option<usize> {
    let room = room.checked_sub(limits::BULK_OF_ONE + found.as_string().map_or(0, String::len))?;
    let items = found.as_array().into_iter().flatten();
    let mut inner = items.chain(found.as_object().into_iter().flat_map(|map| map.values()));
    inner.try_fold(room, |room, item| left_after(item, room))
}

/// The query library sorts the keys of maps. This gives back, in its own order, each map that `source` has,
/// and any other in the order in which `query` names its keys.
fn in_order_of(found: Value, source: &Value, query: &str) -> Value {
    fn collect<'v>(value: &'v Value, maps: &mut indexmap::IndexSet<&'v Value>) {
        for item in value.as_list().into_iter().flatten() {
            collect(item, maps);
        }
        if let Some(map) = value.as_map() {
            maps.insert(value);
            for item in map.values() {
                collect(item, maps);
            }
        }
    }
    fn restore(value: &Value, maps: &indexmap::IndexSet<&Value>, query: &str) -> Value {
        match (value.as_list(), value.as_map()) {
            (Some(items), _) => items
                .iter()
                .map(|item| restore(item, maps, query))
                .collect(),
            (_, Some(map)) => match maps.get(&value) {
                Some(original) => (*original).clone(),
                None => {
                    let mut map: Map = map
                        .iter()
                        .map(|(key, item)| (key, restore(item, maps, query)))
                        .collect();
                    map.sort_by_cached_key(|key, _| {
                        ["{", ","]
                            .map(|mark| query.find(&format!("{mark}{}:", key.text())))
                            .into_iter()
                            .flatten()
                            .min()
                    });
                    map.into()
                }
            },
            _ => value.clone(),
        }
    }
    let mut maps = indexmap::IndexSet::new();
    collect(source, &mut maps);
    restore(&found, &maps, &query.replace([' ', '"', '\n'], ""))
}
