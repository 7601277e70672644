//! The functions that every template can call.

use std::sync::atomic::AtomicUsize;

use super::call::{Call, Plugin, plugins};
use super::object::{Object, undefined};
use super::random::Random;
use super::{limits, lookups, methods, operators, time};
use crate::bail;
use crate::value::{Map, Result, Value};

pub fn find(name: &str) -> Option<Value> {
    if name == "self" {
        return Some(Object::Blocks.into());
    }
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
    Contents "lipsum" => filler;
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

fn range(call: &Call) -> Result<Object> {
    let bounds: Option<Vec<i64>> = call.positional.iter().map(operators::whole).collect();
    let (start, stop, step) = match bounds.as_deref() {
        Some(&[stop]) => (0, stop, 1),
        Some(&[start, stop]) => (start, stop, 1),
        Some(&[start, stop, step]) if step != 0 => (start, stop, step),
        _ => bail!("it takes one to three integers, and no step of 0"),
    };
    Ok(Object::Range(start, stop, step))
}

/// Paragraphs of filler words.
fn filler(call: &Call) -> Result<String> {
    const WORDS: [&str; 12] = [
        "lorem", "ipsum", "dolor", "sit", "amet", "elit", "sed", "tempor", "ut", "labore", "magna",
        "aliqua",
    ];
    let [count, is_html, least, most] = call.bind(["n", "html", "min", "max"])?;
    let least = limits::width(least.int_or(20)?)?;
    let spread = limits::width(most.int_or(100)?)?.saturating_sub(least);
    let mut random = Random::new(None);
    let mut paragraphs = Vec::new();
    for _ in 0..count.int_or(5)? {
        let mut words = Vec::new();
        for _ in 0..least + random.below(spread as u64)? as usize {
            limits::step()?;
            words.push(*random.choose(&WORDS)?);
        }
        let text = methods::text::capitalize(&words.join(" "));
        paragraphs.push(if is_html.flag(true) {
            format!("<p>{text}.</p>")
        } else {
            text + "."
        });
    }
    Ok(paragraphs.join(if is_html.flag(true) { "\n" } else { "\n\n" }))
}
