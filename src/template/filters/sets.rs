//! Filters that combine lists: as sets, side by side, or in every way.

use indexmap::IndexSet;

use super::hash_order::IntegerSet;
use crate::template::call::{Call, Plugin, plugins};
use crate::template::limits;
use crate::template::render::Settle;
use crate::value::{Result, Value};

type Set = IndexSet<Value>;

pub const FILTERS: &[Plugin] = plugins! {
    Entries "union" => |call| in_hash_order(call, IntegerSet::union)?.map_or_else(|| fold(call, |a, b| a | b), Ok);
    Entries "lists_union" => |call| fold(call, |a, b| a | b);
    Entries "intersect" => |call| in_hash_order(call, IntegerSet::intersection)?.map_or_else(|| fold(call, |a, b| a & b), Ok);
    Entries "lists_intersect" => |call| fold(call, |a, b| a & b);
    Entries "difference" => |call| in_hash_order(call, IntegerSet::difference)?.map_or_else(|| fold(call, |a, b| a - b), Ok);
    Entries "lists_difference" => |call| fold(call, |a, b| a - b);
    Entries "symmetric_difference" => |call| in_hash_order(call, IntegerSet::symmetric_difference)?.map_or_else(|| fold(call, |a, b| a ^ b), Ok);
    Entries "lists_symmetric_difference" => |call| fold(call, |a, b| a ^ b);
    Entries "zip" => |call| {
        let lists = lists(call)?;
        let [strict] = call.options(["strict"])?;
        if strict.flag(false) && lists.iter().any(|list| list.len() != lists[0].len()) {
            crate::bail!("the lists are not of the same length");
        }
        Ok(zip(&lists, lists.iter().map(Vec::len).min(), &Value::NULL))
    };
    Entries "zip_longest" => |call| {
        let lists = lists(call)?;
        Ok(zip(&lists, lists.iter().map(Vec::len).max(), &call.options(["fillvalue"])?[0].or(Value::NULL)))
    };
    Entries "product" => |call| {
        let lists = lists(call)?;
        let repeat = call.options(["repeat"])?[0].int_or(1)?.clamp(0, 64) as usize;
        product(&lists.iter().cycle().take(lists.len() * repeat).cloned().collect::<Vec<_>>())
    };
    Entries "permutations" => |call| arrangements(call, |chosen, next| !chosen.contains(&next));
    Entries "combinations" => |call| arrangements(call, |chosen, next| chosen.last().is_none_or(|&last| next > last));
};

fn lists(call: &Call) -> Result<Vec<Vec<Value>>> {
    [&call.input]
        .into_iter()
        .chain(&call.positional)
        .map(|list| call.render.items(list))
        .collect()
}

/// `None` unless both lists hold only integers.
fn in_hash_order(
    call: &Call,
    combine: fn(&IntegerSet, &IntegerSet) -> IntegerSet,
) -> Result<Option<Value>> {
    let set = |list: &Vec<Value>| {
        Some(IntegerSet::of(
            list.iter().map(Value::as_int).collect::<Option<Vec<_>>>()?,
        ))
    };
    let lists = lists(call)?;
    let sets: Option<Vec<_>> = lists.iter().map(set).collect();
    let Some([a, b]) = sets.as_deref() else {
        return Ok(None);
    };
    // The items themselves are given back, with their marks.
    let items: Set = lists.into_iter().flatten().collect();
    Ok(Some(
        combine(a, b)
            .iter()
            .filter_map(|number| items.get(&Value::from(number)))
            .collect(),
    ))
}

/// Items keep the order in which they were first seen.
fn fold(call: &Call, combine: fn(&Set, &Set) -> Set) -> Result<Value> {
    let mut lists = lists(call)?;
    if call.options(["flatten"])?[0].flag(false) {
        lists = lists
            .concat()
            .iter()
            .map(|list| call.render.items(list))
            .collect::<Result<_>>()?;
    }
    let sets = lists.iter().map(|list| {
        list.iter()
            .map(|item| call.render.settle(item, Settle::Strict))
            .collect()
    });
    let sets: Vec<Set> = sets.collect::<Result<_>>()?;
    Ok(sets
        .into_iter()
        .reduce(|a, b| combine(&a, &b))
        .into_iter()
        .flatten()
        .collect())
}

/// Each choice of `r` items in which every one `may_follow` those before it.
fn arrangements(call: &Call, may_follow: fn(&[usize], usize) -> bool) -> Result<Value> {
    let items = call.items()?;
    let mut choices: Vec<Vec<usize>> = vec![Vec::new()];
    for _ in 0..call.bind(["r"])?[0]
        .int_or(items.len() as i64)?
        .min(items.len() as i64 + 1)
    {
        let longer = choices.iter().flat_map(|chosen| {
            (0..items.len())
                .filter(|&next| may_follow(chosen, next))
                .map(|next| [&chosen[..], &[next]].concat())
        });
        choices = longer.take(limits::MAX_ITEMS + 1).collect();
        limits::list_length(choices.len())?;
    }
    Ok(choices
        .iter()
        .map(|chosen| Value::tuple(chosen.iter().map(|&index| items[index].clone())))
        .collect())
}

pub fn zip(lists: &[Vec<Value>], length: Option<usize>, fill: &Value) -> Vec<Value> {
    let row = |index| {
        Value::tuple(
            lists
                .iter()
                .map(|list: &Vec<Value>| list.get(index).unwrap_or(fill).clone()),
        )
    };
    (0..length.unwrap_or(0)).map(row).collect()
}

pub fn product(lists: &[Vec<Value>]) -> Result<Vec<Value>> {
    limits::list_length(lists.iter().fold(1, |count: usize, list| {
        count.saturating_mul(list.len().max(1))
    }))?;
    let rows = lists.iter().fold(vec![Vec::new()], |rows, list| {
        rows.iter()
            .flat_map(|row| {
                list.iter()
                    .map(|item| [&row[..], std::slice::from_ref(item)].concat())
            })
            .collect()
    });
    Ok(rows.into_iter().map(Value::tuple).collect())
}
