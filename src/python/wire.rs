//! Values as they cross to Python and back: JSON, in which `{"$": KIND, "v": CONTENT}` stands for what JSON lacks.
//!
//! Trust crosses with each text. Secrecy stays here: the caller marks what comes back by what went over.

use jiff::SignedDuration;
use serde_json::{Value as Json, json};

use crate::value::{Data, Map, Value, has_template_syntax, yaml};

fn tagged(kind: &str, content: impl Into<Json>) -> Json {
    json!({"$": kind, "v": content.into()})
}

pub fn encode(value: &Value) -> Json {
    match value.data() {
        Data::Null | Data::Omit | Data::Sealed(_) | Data::Transient(_) => Json::Null,
        Data::Bool(flag) => (*flag).into(),
        Data::Int(number) => (*number).into(),
        Data::BigInt(number) => tagged("integer", number.to_string()),
        Data::Float(number) if number.is_finite() => (*number).into(),
        Data::Float(number) => tagged("float", number.to_string()),
        Data::Str(text) if value.is_trusted() => tagged("trusted", &**text),
        Data::Str(text) if has_template_syntax(text) => tagged("data", &**text),
        Data::Str(text) => (**text).into(),
        Data::Bytes(bytes) => tagged("bytes", hex::encode(bytes)),
        Data::Date(_) => tagged("date", value.text()),
        Data::DateTime(..) => tagged("datetime", value.text()),
        Data::Duration(span) => tagged("seconds", span.as_secs_f64()),
        Data::List(items) => items.iter().map(encode).collect(),
        Data::Map(map)
            if map
                .keys()
                .all(|key| key.as_str().is_some_and(|key| key != "$")) =>
        {
            map.iter()
                .map(|(key, item)| (key.text(), encode(item)))
                .collect()
        }
        Data::Map(map) => tagged(
            "pairs",
            map.iter()
                .map(|(key, item)| json!([encode(key), encode(item)]))
                .collect::<Json>(),
        ),
    }
}

pub fn decode(json: &Json) -> Value {
    let content = &json["v"];
    let text = content.as_str().unwrap_or_default();
    match (json, json["$"].as_str()) {
        (_, Some("trusted")) => Value::from(text).trusted(),
        (_, Some("data")) => text.into(),
        (_, Some("bytes")) => Value::from_bytes(hex::decode(text).unwrap_or_default()),
        (_, Some("float")) => text.parse::<f64>().ok().into(),
        (_, Some("seconds")) => content
            .as_f64()
            .and_then(|seconds| SignedDuration::try_from_secs_f64(seconds).ok())
            .map(Data::Duration)
            .into(),
        (_, Some("pairs")) => content
            .as_array()
            .into_iter()
            .flatten()
            .map(|pair| (decode(&pair[0]), decode(&pair[1])))
            .collect::<Map>()
            .into(),
        // Python writes integers, dates and times as YAML does.
        (_, Some(_)) => yaml::parse(text).unwrap_or_default(),
        (Json::Null, _) => Value::NULL,
        (Json::Bool(flag), _) => (*flag).into(),
        (Json::Number(number), _) => number
            .as_i64()
            .map_or_else(|| number.as_f64().into(), Value::from),
        (Json::String(text), _) => text.into(),
        (Json::Array(items), _) => items.iter().map(decode).collect(),
        (Json::Object(entries), _) => entries
            .iter()
            .map(|(key, item)| (key, decode(item)))
            .collect::<Map>()
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_comes_back_as_it_went() {
        let text = "[1, 1.5, .inf, 123456789012345678901234567890, null, true, é, !!binary /v8=, 2024-01-02, \
                    2024-01-02 03:04:05+01:00, {1: a, $: b}, {v: [{}]}, '{{ a }}']";
        let value = yaml::parse(text).unwrap().untrusted();
        let back = decode(&encode(&value));
        assert_eq!(back.repr(), value.repr());
        assert!(!back.is_lazy());
        assert!(decode(&encode(&value.trusted())).is_lazy());
    }
}
