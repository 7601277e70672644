//! Filters that write and read data formats, and digests.

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};

use crate::bail;
use crate::secrets::vault;
use crate::system::Algorithm;
use crate::template::call::{Arg, Call, Plugin, plugins};
use crate::template::methods::map_of;
use crate::template::object::{Object, object};
use crate::template::random::Random;
use crate::template::render::Settle;
use crate::template::{charset, limits};
use crate::value::{Data, Error, Map, Result, Shape, SourceFile, Value, json, yaml};

pub const FILTERS: &[Plugin] = plugins! {
    Contents "to_json" => |call| to_json(call, false);
    Contents "to_nice_json" => |call| to_json(call, true);
    Contents "tojson" => |call| {
        let style = json::Style { indent: indent(call.bind(["indent"])?[0], None)?, sort_keys: true, ..json::Style::default() };
        let escape = |text: String, letter: char| text.replace(letter, &format!("\\u{:04x}", letter as u32));
        Ok(Value::from("<>&'".chars().fold(style.write(&plain(call)?), escape)).shaped(Shape::Markup))
    };
    Contents "from_json" => |call| json::parse(call.string()?).map_err(as_failure);
    Contents "to_yaml" => |call| to_yaml(call, false);
    Contents "to_nice_yaml" => |call| to_yaml(call, true);
    Contents "from_yaml" => |call| call.input.as_str().map_or_else(|| Ok(call.input.clone()), yaml::parse).map_err(as_failure);
    Contents "from_yaml_all" => |call| {
        let Some(text) = call.input.as_str().or(call.input.is_null().then_some("")) else { return Ok(call.input.clone()) };
        let mut loader = yaml::Loader::new(text.as_bytes(), SourceFile::NONE, false);
        std::iter::from_fn(|| loader.document().transpose()).collect::<Result<Value>>().map_err(as_failure)
    };
    Contents "from_toml" => |call| toml::from_str::<Value>(call.string()?).map_err(|cause| Error::new(cause.to_string()));
    Contents "from_csv" => from_csv;
    Contents "from_ini" => |call| {
        let mut sections = crate::template::lookups::ini::parse(call.string()?, true, false)?;
        sections.retain(|name, options| name.as_str() != Some("DEFAULT") || options.is_truthy());
        Ok(sections)
    };
    Contents "to_ini" => |call| {
        let mut sections = Vec::new();
        for (name, options) in map_of(&call.input)? {
            let line = |(key, value): (&Value, &Value)| format!("{} = {}\n", key.text(), value.text().replace('\n', "\n\t"));
            sections.push(format!("[{}]\n{}", name.text(), map_of(options)?.iter().map(line).collect::<String>()));
        }
        Ok(sections.join("\n"))
    };
    Contents "b64encode" => |call| {
        let [encoding, url_safe] = call.bind(["encoding", "urlsafe"])?;
        let bytes = encoding.value().map_or_else(|| Ok(bytes(&call.input)), |name| charset::encode(&call.text(), &name.text()))?;
        Ok(if url_safe.flag(false) { BASE64_URL_SAFE.encode(bytes) } else { BASE64_STANDARD.encode(bytes) })
    };
    Contents "b64decode" => decode_base64;
    Contents "hash" => |call| {
        let name = call.bind(["hashtype"])?[0].text_or("sha1").to_lowercase();
        let other = || openssl::hash::hash(openssl::hash::MessageDigest::from_name(&name.replace('_', "-"))?, &bytes(&call.input)).ok();
        let digest = Algorithm::named(&name).map(|known| known.of(&bytes(&call.input))).or_else(|| other().map(hex::encode));
        digest.ok_or_else(|| Error::new(format!("unsupported hash type {name}")))
    };
    Contents "sha1 checksum" => |call| Ok(Algorithm::Sha1.of(&bytes(&call.input)));
    Contents "md5" => |call| Ok(Algorithm::Md5.of(&bytes(&call.input)));
    Contents "crc32" => |call| {
        let mut sum = flate2::Crc::new();
        sum.update(call.string()?.as_bytes());
        Ok(format!("{:x}", sum.sum()))
    };
    Contents "to_uuid" => |call| {
        let namespace = call.bind(["namespace"])?[0].text_or("361E6D51-FAEC-444A-9079-341386DA8E2E");
        let namespace = uuid::Uuid::parse_str(&namespace).map_err(|_| Error::new(format!("Invalid value '{namespace}' for 'namespace'")))?;
        Ok(uuid::Uuid::new_v5(&namespace, &bytes(&call.input)).to_string())
    };
    Contents "random_mac" => random_mac;
    Contents "vault" => |call| {
        let [password, salt, id, wrap] = call.bind(["secret", "salt", "vault_id", "wrap_object"])?;
        let salt = salt.value().map(bytes);
        let sealed = vault::encrypt(&bytes(&call.input), &bytes(password.required()?), Some(&id.text_or("filter_default")), salt.as_deref())?;
        let keyring = call.render.templar.scope.keyring();
        Ok(if wrap.flag(false) { keyring.remember(sealed.into(), Value::from_bytes(bytes(&call.input))) } else { sealed.into() })
    };
    Nothing "unvault" => unvault;
};

/// Bad data fails the task, where a bad file would stop the run.
fn as_failure(error: Error) -> Error {
    error.with_kind(crate::value::ErrorKind::Other)
}

fn bytes(value: &Value) -> Vec<u8> {
    value
        .as_bytes()
        .map_or_else(|| value.text().as_bytes().into(), Into::into)
}

fn plain(call: &Call) -> Result<Value> {
    call.render.settle(&call.input, Settle::Final)
}

fn indent(given: Arg, default: Option<usize>) -> Result<Option<usize>> {
    let width = given
        .optional_int()?
        .map(|width| limits::width(width.min(1000)))
        .transpose()?;
    Ok(if given.given.is_some() {
        width
    } else {
        default
    })
}

fn to_json(call: &Call, nice: bool) -> Result<String> {
    let names = [
        "indent",
        "sort_keys",
        "ensure_ascii",
        "separators",
        "vault_to_text",
        "preprocess_unsafe",
        "allow_nan",
        "skipkeys",
        "check_circular",
    ];
    let [width, sort_keys, ascii, separators, ..] = call.bind(names)?;
    let separators = match separators.value().map(Value::one_or_many) {
        Some([comma, colon]) => comma.as_str().zip(colon.as_str()),
        Some(_) => bail!("separators must be two strings"),
        None => nice.then_some((",", ": ")),
    };
    let style = json::Style {
        indent: indent(width, nice.then_some(4))?,
        sort_keys: sort_keys.flag(nice),
        unicode: !ascii.flag(true),
        separators,
    };
    let value = plain(call)?;
    let mut is_text = true;
    value.each_leaf(&mut |leaf| {
        is_text &= leaf
            .as_bytes()
            .is_none_or(|bytes| str::from_utf8(bytes).is_ok())
    });
    if !is_text {
        bail!("the value holds bytes that are not UTF-8");
    }
    Ok(style.write(&value))
}

fn to_yaml(call: &Call, nice: bool) -> Result<String> {
    let [
        indent,
        width,
        flow,
        quoting,
        sort_keys,
        unicode,
        canonical,
        start,
        end,
        vaulted,
    ] = call.bind([
        "indent",
        "width",
        "default_flow_style",
        "default_style",
        "sort_keys",
        "allow_unicode",
        "canonical",
        "explicit_start",
        "explicit_end",
        "vault_behavior",
    ])?;
    let style = yaml::Style {
        indent: indent.int_or(if nice { 4 } else { 2 })?.clamp(0, 10) as i32,
        width: width
            .value()
            .and_then(Value::to_float)
            .map_or(80, |width| width as i32),
        flow: flow.value().map(Value::is_truthy).or(nice.then_some(false)),
        quoting: quoting.text_or("").chars().next(),
        sort_keys: sort_keys.flag(true),
        unicode: unicode.flag(true),
        canonical: canonical.flag(false),
        explicit_start: start.flag(false),
        explicit_end: end.flag(false),
    };
    let behavior = vaulted.text_or("decrypt");
    let keyring = call.render.templar.scope.keyring();
    let mut found = false;
    let value = plain(call)?.map_leaves(&mut |leaf| {
        let sealed = match keyring.sealed_form(&leaf) {
            Some(sealed) if behavior != "decrypt" => sealed,
            _ => return leaf,
        };
        found = true;
        if behavior == "redact" {
            "<redacted>".into()
        } else {
            Data::Sealed(sealed).into()
        }
    });
    match &*behavior {
        "fail" if found => bail!("Attempted to dump a vaulted value"),
        "decrypt" | "keep_encrypted" | "redact" | "fail" => {
            style.write_with_anchors(&value, repeated_variables(&call.input))
        }
        _ => bail!("The vault parameter must be one of decrypt, keep_encrypted, redact, fail"),
    }
}

/// The lists and maps of variables that a template has put more than once into a value that it spells out.
fn repeated_variables(value: &Value) -> Vec<Value> {
    fn gather<'v>(value: &'v Value, seen: &mut Vec<&'v Value>) {
        if matches!(value.shape(), Shape::Literal | Shape::Tuple) {
            for item in value
                .as_list()
                .into_iter()
                .flatten()
                .chain(value.as_map().into_iter().flat_map(|map| map.values()))
            {
                gather(item, seen);
            }
        } else if value.origin().is_known() && (value.is_list() || value.as_map().is_some()) {
            seen.push(value);
        }
    }
    let mut all = Vec::new();
    gather(value, &mut all);
    let mut counts = std::collections::HashMap::new();
    all.into_iter()
        .filter(|&value| {
            *counts
                .entry((value.origin(), value))
                .and_modify(|count| *count += 1)
                .or_insert(1)
                == 2
        })
        .cloned()
        .collect()
}

/// It also takes a `!vault` value that the run's own passwords do not open.
fn unvault(call: &Call) -> Result<Value> {
    let password = call
        .render
        .consume(call.bind(["secret", "vault_id"])?[0].required()?)?;
    let sealed = match object(&call.input) {
        Some(Object::Unopened(sealed, _)) => sealed.clone(),
        _ => call.render.consume(&call.input)?,
    };
    if !vault::is_vault(sealed.text().as_bytes()) {
        return Ok(sealed);
    }
    let opened = vault::Envelope::parse(sealed.text().as_bytes())?.open(&bytes(&password));
    opened
        .map(|plain| Value::from_bytes(plain).secret())
        .ok_or_else(|| Error::new("Decryption failed: the password is wrong"))
}

fn decode_base64(call: &Call) -> Result<Value> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new()
            .with_decode_allow_trailing_bits(true)
            .with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    let [encoding, url_safe] = call.bind(["encoding", "urlsafe"])?;
    let mut text = if url_safe.flag(false) {
        call.text().replace('-', "+").replace('_', "/")
    } else {
        call.text().into()
    };
    text.retain(|letter| letter.is_ascii_alphanumeric() || "+/".contains(letter));
    let bytes = LENIENT
        .decode(text)
        .map_err(|_| Error::new("the text is not valid base64"))?;
    match encoding.value() {
        Some(name) => charset::decode(&bytes, &name.text()).map(Value::from),
        None => Ok(Value::from_bytes(bytes)),
    }
}

pub fn csv_rows(text: &str, delimiter: &str) -> Result<Vec<csv::StringRecord>> {
    let &[delimiter] = delimiter.as_bytes() else {
        bail!("the delimiter must be one character")
    };
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes());
    reader
        .into_records()
        .collect::<Result<_, _>>()
        .map_err(|cause| Error::new(cause.to_string()))
}

fn from_csv(call: &Call) -> Result<Value> {
    let [dialect, names, delimiter, skip_spaces, _] = call.bind([
        "dialect",
        "fieldnames",
        "delimiter",
        "skipinitialspace",
        "strict",
    ])?;
    let rows = csv_rows(
        call.string()?,
        &delimiter.text_or(if dialect.text_or("") == "excel-tab" {
            "\t"
        } else {
            ","
        }),
    )?;
    let cell = |cell: &str| {
        Value::from(if skip_spaces.flag(false) {
            cell.trim_start()
        } else {
            cell
        })
    };
    let mut rows = rows
        .iter()
        .map(|row| row.iter().map(cell).collect::<Vec<_>>());
    let names = names.value().map_or_else(
        || rows.next().unwrap_or_default(),
        |names| names.one_or_many().into(),
    );
    Ok(rows
        .map(|row| {
            names
                .iter()
                .zip(row.into_iter().chain(std::iter::repeat(Value::NULL)))
                .collect::<Map>()
        })
        .collect())
}

fn random_mac(call: &Call) -> Result<String> {
    let prefix = call.string()?.to_lowercase();
    let given: Vec<&str> = prefix.split(':').filter(|part| !part.is_empty()).collect();
    if given.len() > 5
        || given
            .iter()
            .any(|part| part.len() != 2 || hex::decode(part).is_err())
    {
        bail!("the prefix must be at most five pairs of hexadecimal digits, parted by colons");
    }
    let digits = format!(
        "{:x}",
        (1 << 36) + Random::new(call.bind(["seed"])?[0].value()).below((1 << 40) - (1 << 36))?
    );
    let drawn = (0..6 - given.len()).filter_map(|index| digits.get(index * 2..index * 2 + 2));
    Ok(given
        .iter()
        .copied()
        .chain(drawn)
        .collect::<Vec<_>>()
        .join(":"))
}
