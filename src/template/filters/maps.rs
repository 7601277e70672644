//! Filters that make, merge and query maps.

use super::lists::{folded, without_keys};
use crate::template::call::{Call, Plugin, plugins};
use crate::template::methods::{self, map_of, pairs};
use crate::template::object::{defined, is_undefined};
use crate::template::render::{Settle, inert};
use crate::template::{operators, regex_matches};
use crate::value::{Error, Map, Result, Value};
use crate::{bail, map};

pub const FILTERS: &[Plugin] = plugins! {
    Shape "items" => |call| Ok(pairs(map_of(&call.input)?));
    Entries "dictsort" => |call| {
        let [case_sensitive, by, reverse] = call.bind(["case_sensitive", "by", "reverse"])?;
        let Some(side) = ["key", "value"].iter().position(|side| *side == by.text_or("key")) else {
            bail!("You can only sort by either \"key\" or \"value\"")
        };
        let keyed = pairs(map_of(&call.input)?).into_iter().map(|pair| (folded(pair.one_or_many()[side].clone(), case_sensitive), pair));
        Ok(without_keys(operators::sorted(keyed.collect(), reverse.flag(false))?))
    };
    Shape "dict2items" => |call| {
        let [key_name, value_name] = call.bind(["key_name", "value_name"])?;
        let Some(map) = call.input.as_map() else { bail!("dict2items requires a dictionary, got {} instead.", call.input.type_name()) };
        Ok(entries(map, &key_name.text_or("key"), &value_name.text_or("value")))
    };
    Entries "items2dict" => items_to_map;
    Entries "combine" => combine;
    Nothing "extract" => |call| {
        let [container, more] = call.bind(["container", "morekeys"])?;
        let mut keys = [&call.input].into_iter().chain(more.value().map_or(&[][..], Value::one_or_many));
        keys.try_fold(container.required()?.clone(), |value, key| call.render.item(&value, key))
    };
    Entries "subelements" => subelements;
    Entries "rekey_on_member" => rekey;
    Entries "groupby_as_dict" => rekey;
    Contents "json_query" => super::query::json_query;
    Entries "dict" => |call| methods::updated(&Call { input: Value::NULL, positional: vec![call.input.clone()], named: Map::new(), ..*call }, Map::new());
    Entries "dict_kv" => |call| Ok(map! { call.render.key(call.bind(["key"])?[0].required()?)? => &call.input });
    Contents "counter" => |call| {
        let mut counts = Map::new();
        for item in call.items()? {
            counts.set(call.render.key(&item)?, counts.get(&item).and_then(Value::as_int).unwrap_or(0) + 1);
        }
        Ok(counts)
    };
    Entries "lists_mergeby" => merge_by;
    Entries "keep_keys" => |call| with_keys(call, true);
    Entries "remove_keys" => |call| with_keys(call, false);
};

pub fn entries(map: &Map, key_name: &str, value_name: &str) -> Vec<Value> {
    map.iter()
        .map(|(key, value)| map! { key_name => inert(key), value_name => value }.into())
        .collect()
}

fn items_to_map(call: &Call) -> Result<Map> {
    let [key_name, value_name] = call.bind(["key_name", "value_name"])?;
    let key_name = key_name.text_or("key");
    let value_name = value_name.text_or("value");
    let Some(items) = call.input.as_list() else {
        bail!(
            "items2dict requires a list, got {} instead.",
            call.input.type_name()
        )
    };
    let entry = |item: &Value| match (item.get(&key_name), item.get(&value_name)) {
        (Some(key), Some(value)) => Ok((call.render.key(key)?, value.clone())),
        _ if defined(item.clone())?.as_map().is_none() => {
            bail!(
                "items2dict requires a list of dictionaries, got a {} in it.",
                item.type_name()
            )
        }
        _ => bail!(
            "items2dict requires each dictionary in the list to contain the keys '{key_name}' and '{value_name}'."
        ),
    };
    items.iter().map(entry).collect()
}

/// How `combine` treats a key that both sides have.
pub struct Merging<'m> {
    pub recursive: bool,
    pub lists: &'m str,
}

impl Merging<'_> {
    pub fn merge(&self, lower: &mut Map, upper: &Map) -> Result<()> {
        // As in Ansible, nothing is merged then, so lists are not doubled.
        if lower == upper {
            lower.clone_from(upper);
            return Ok(());
        }
        for (key, new) in upper {
            let merged = lower
                .get(key)
                .map_or_else(|| Ok(new.clone()), |old| self.values(old, new))?;
            lower.set(key, merged);
        }
        Ok(())
    }

    pub fn values(&self, old: &Value, new: &Value) -> Result<Value> {
        if let (Some(old), Some(new), true) = (old.as_map(), new.as_map(), self.recursive) {
            let mut merged = old.clone();
            self.merge(&mut merged, new)?;
            return Ok(merged.into());
        }
        let (Some(old_items), Some(new_items)) = (old.as_list(), new.as_list()) else {
            return Ok(new.clone());
        };
        let kept = old_items
            .iter()
            .filter(|item| !self.lists.ends_with("_rp") || !new_items.contains(item));
        Ok(match self.lists {
            "replace" => new.clone(),
            "keep" => old.clone(),
            "append" | "append_rp" => kept.chain(new_items).collect(),
            "prepend" | "prepend_rp" => new_items.iter().chain(kept).collect(),
            _ => bail!(
                "'list_merge' can only be 'replace', 'keep', 'append', 'prepend', 'append_rp' or 'prepend_rp'"
            ),
        })
    }
}

fn combine(call: &Call) -> Result<Value> {
    let Ok([recursive, lists]) = call.options(["recursive", "list_merge"]) else {
        bail!("'recursive' and 'list_merge' are the only valid keyword arguments")
    };
    let merging = Merging {
        recursive: recursive.flag(false),
        lists: &lists.text_or("replace"),
    };
    // The usual case leaves the input unread, however large it has grown. Equal maps are for the general one.
    if let (Some(lower), [upper], true) = (
        call.input.as_map(),
        &call.positional[..],
        call.named.is_empty(),
    ) && let Some(upper) = upper
        .as_map()
        .filter(|upper| upper.len() <= 1 || lower.is_layered() || *upper != lower)
    {
        return Ok(call.input.clone().updated(upper.clone()));
    }
    let mut merged = Map::new();
    for term in [&call.input]
        .into_iter()
        .chain(&call.positional)
        .flat_map(Value::one_or_many)
        .filter(|term| !term.is_null())
    {
        let term = call
            .render
            .settle(&call.render.view(term.clone())?, Settle::Tolerant)?;
        let Some(map) = term.as_map() else {
            bail!(
                "failed to combine variables, expected dicts but got a '{}'",
                term.type_name()
            )
        };
        merging.merge(&mut merged, map)?;
    }
    Ok(merged.into())
}

fn merge_by(call: &Call) -> Result<Value> {
    let [index, recursive, lists] = call.options(["index", "recursive", "list_merge"])?;
    let (index, others) = match (index.value(), call.positional.split_last()) {
        (Some(index), _) => (index, &call.positional[..]),
        (None, Some(split)) => split,
        (None, None) => bail!("it needs the name of the key to merge by"),
    };
    let merging = Merging {
        recursive: recursive.flag(false),
        lists: &lists.text_or("replace"),
    };
    let mut merged = indexmap::IndexMap::new();
    for item in super::lists::flatten(
        &[std::slice::from_ref(&call.input), others].concat(),
        2,
        true,
    )? {
        if let Some(key) = map_of(&item)?.get(index) {
            merging.merge(
                merged.entry(key.clone()).or_insert_with(Map::new),
                map_of(&item)?,
            )?;
        }
    }
    Ok(operators::sorted(merged.into_iter().collect(), false)?
        .into_iter()
        .map(|(_, item)| item)
        .collect())
}

fn subelements(call: &Call) -> Result<Vec<Value>> {
    let [path, skip_missing] = call.bind(["subelements", "skip_missing"])?;
    let owners: Vec<&Value> = match (call.input.as_map(), call.input.as_list()) {
        (Some(map), _) => map.values().collect(),
        (_, Some(items)) => items.iter().collect(),
        _ => bail!("obj must be a list of dicts or a nested dict"),
    };
    let keys: Vec<Value> = match (path.required()?.as_list(), path.required()?.as_str()) {
        (Some([]), _) => bail!("subelements is empty"),
        (Some(keys), _) => keys.into(),
        (_, Some(dotted)) => dotted.split('.').map(Value::from).collect(),
        _ => bail!("subelements must be a list or a string"),
    };
    with_subelements(owners, &keys, skip_missing.flag(false))
}

/// Each owner paired with each item of the list that `keys` lead to in it.
pub fn with_subelements(
    owners: Vec<&Value>,
    keys: &[Value],
    skip_missing: bool,
) -> Result<Vec<Value>> {
    let mut pairs = Vec::new();
    'owners: for owner in owners {
        let mut inner = defined(owner.clone())?;
        for key in keys {
            inner = match inner.as_map().map(|map| map.get(key)) {
                Some(Some(found)) => defined(found.clone())?,
                None | Some(None) if skip_missing => continue 'owners,
                Some(None) => bail!("could not find {} key in iterated item", key.repr()),
                None => bail!(
                    "the key {} should point to a dictionary, got a {}",
                    key.text(),
                    inner.type_name()
                ),
            };
        }
        let Some(items) = inner.as_list() else {
            bail!(
                "the key {} should point to a list, got a {}",
                Value::from(keys.last()).repr(),
                inner.type_name()
            )
        };
        pairs.extend(
            items
                .iter()
                .map(|item| Value::tuple([owner.clone(), item.clone()])),
        );
    }
    Ok(pairs)
}

fn rekey(call: &Call) -> Result<Map> {
    let [member, duplicates] = call.bind(["key", "duplicates"])?;
    let member = member.required()?;
    let duplicates = duplicates.text_or("error");
    let mut map = Map::new();
    if !matches!(&*duplicates, "error" | "overwrite") {
        bail!("duplicates parameter to rekey_on_member has unknown value '{duplicates}'");
    }
    let items = call
        .input
        .as_map()
        .map(|map| map.values().cloned().collect())
        .or_else(|| call.input.clone().into_list());
    for item in items.ok_or_else(|| Error::new("Type is not a valid list, set, or dict"))? {
        if call.render.view(item.clone())?.as_map().is_none() {
            bail!("List item is not a valid dict");
        }
        let key = Some(call.render.item(&item, member)?).filter(|key| !is_undefined(key));
        let key = call.render.key(
            &key.ok_or_else(|| Error::new(format!("Key {} was not found.", member.repr())))?,
        )?;
        if map.insert(key.clone(), item).is_some() && duplicates == "error" {
            bail!("Key {} is not unique, cannot convert to dict.", key.repr());
        }
    }
    Ok(map)
}

fn with_keys(call: &Call, keep: bool) -> Result<Value> {
    let [targets, how] = call.bind(["target", "matching_parameter"])?;
    let targets = targets.required()?.one_or_many();
    let how = how.text_or("equal");
    let matches = |key: &str, target: &str| match &*how {
        "equal" => Ok(key == target),
        "starts_with" => Ok(key.starts_with(target)),
        "ends_with" => Ok(key.ends_with(target)),
        "regex" => regex_matches(&format!(r"\A(?:{target})"), key),
        _ => bail!("matching_parameter must be one of equal, starts_with, ends_with, regex"),
    };
    let filtered = |item: &Value| -> Result<Value> {
        let mut kept = Map::new();
        for (key, value) in map_of(item)? {
            if targets.iter().try_fold(false, |found, target| {
                matches(&key.text(), &target.text()).map(|is| is || found)
            })? == keep
            {
                kept.set(key, value);
            }
        }
        Ok(kept.into())
    };
    call.input.as_list().map_or_else(
        || filtered(&call.input),
        |items| items.iter().map(filtered).collect(),
    )
}
