//! The filters of Jinja and Ansible, a file for each kind.

pub mod encode;
mod hash_order;
pub mod lists;
pub mod maps;
pub mod markup;
pub mod network;
mod numbers;
pub mod password;
pub mod paths;
pub mod patterns;
mod pretty;
mod query;
pub mod sets;
mod text;
pub mod url;

use super::call::{Call, Plugin, find_plugin, plugins};
use super::object::{Object, defined, is_undefined, object};
use super::{predicates, time};
use crate::bail;
use crate::value::{Error, Result, Value};

/// Ansible 2.4 let a test be written as a filter, and some roles still do.
const TESTS_AS_FILTERS: &str =
    "version_compare success succeeded failed changed skipped match search";

pub fn find(name: &str) -> Result<&'static Plugin> {
    let tables = [
        GENERAL,
        text::FILTERS,
        markup::FILTERS,
        lists::FILTERS,
        sets::FILTERS,
        maps::FILTERS,
        numbers::FILTERS,
        patterns::FILTERS,
        paths::FILTERS,
        encode::FILTERS,
        password::FILTERS,
        url::FILTERS,
        time::FILTERS,
        network::FILTERS,
    ];
    find_plugin("filter", &tables, name).or_else(|error| {
        if TESTS_AS_FILTERS.split(' ').any(|test| test == name) {
            predicates::find(name)
        } else {
            Err(error)
        }
    })
}

const GENERAL: &[Plugin] = plugins! {
    Nothing "default d" => |call| {
        let [fallback, also_if_false] = call.bind(["default_value", "boolean"])?;
        // `item.keys | default([])` is never meant to give the method.
        let is_method = matches!(object(&call.input), Some(Object::Method(..)));
        let is_missing = is_undefined(&call.input) || is_method || also_if_false.flag(false) && !call.render.truth(&call.input)?;
        Ok(if is_missing { fallback.or("") } else { call.input.clone() })
    };
    Nothing "mandatory" => mandatory;
    Shape "ternary" => |call| {
        let [if_true, if_false, if_none] = call.bind(["true_val", "false_val", "none_val"])?;
        let chosen = if call.input.is_truthy() { if_true } else { if_false };
        match if_none.value() {
            Some(value) if call.input.is_null() => Ok(value.clone()),
            _ => chosen.required().cloned(),
        }
    };
    Shape "bool" => |call| {
        let word = call.input.as_str().map(str::to_lowercase);
        Ok(matches!(word.as_deref(), Some("yes" | "on" | "true" | "1")) || call.input.as_number() == Some(1.0))
    };
    Nothing "type_debug" => |call| Ok(match object(&call.input) {
        Some(Object::Undefined(_) | Object::Blank) => "UndefinedMarker",
        Some(Object::Range(..)) => "range",
        Some(Object::Hosts) => "HostVars",
        Some(Object::Variables(_)) => "HostVarsVars",
        _ if call.input.is_omit() => "_OmitType",
        _ => call.input.type_name(),
    });
    Shape "attr" => |call| {
        let name = call.bind(["name"])?[0].required()?;
        // A map's entries are not its attributes.
        call.render.item(if call.input.as_map().is_some() { &Value::NULL } else { &call.input }, name)
    };
    Contents "register_secret" => |call| {
        if call.input.as_str().is_some_and(|text| !text.trim().is_empty()) {
            return Ok(call.input.clone().secret());
        }
        let complaint = "only text that is not empty can be registered as a secret";
        match &*call.bind(["validation_action"])?[0].text_or("error") {
            "ignore" => {}
            "warn" => crate::report::warn(complaint),
            _ => bail!("{complaint}"),
        }
        Ok(call.input.clone())
    };
    Contents "mask_secrets" => |call| {
        Ok(crate::report::scrub(&call.text()).replace(crate::value::MASK, &call.bind(["mask_placeholder"])?[0].text_or("$REDACTED$")))
    };
};

fn mandatory(call: &Call) -> Result<Value> {
    let Err(cause) = defined(call.input.clone()) else {
        return Ok(call.input.clone());
    };
    let standard = match &cause.undefined {
        Some(name) => format!("Mandatory variable {name} not defined."),
        None => format!("Mandatory variable not defined: {cause}"),
    };
    let message = call.bind(["msg"])?[0]
        .value()
        .map(|message| call.render.consume(message))
        .transpose()?;
    Err(Error::new(
        message.map_or(standard, |message| message.text().into()),
    ))
}
