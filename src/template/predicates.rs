//! Jinja's and Ansible's tests: what follows `is`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::call::{Call, Plugin, find_plugin, plugins};
use super::filters::{self, network, url};
use super::methods::text;
use super::object::{Object, defined, is_undefined, object};
use super::render::identity;
use super::tree::{Comparison, Operator};
use super::{operators, regex_matches, version};
use crate::bail;
use crate::python::{Kind, Plugins};
use crate::value::{Data, Result, Shape, Value};

pub fn find(name: &str) -> Result<&'static Plugin> {
    find_plugin("test", &[JINJA, ANSIBLE, network::TESTS], name)
}

const JINJA: &[Plugin] = plugins! {
    Nothing "defined" => is_defined;
    Nothing "undefined" => |call| Ok(!is_defined(call)?);
    Shape "none" => |call| Ok(call.input.is_null());
    Shape "boolean" => |call| Ok(call.input.as_bool().is_some());
    Shape "true" => |call| Ok(call.input.as_bool() == Some(true));
    Shape "false" => |call| Ok(call.input.as_bool() == Some(false));
    Shape "integer" => |call| Ok(call.input.is_integer());
    Shape "float" => |call| Ok(matches!(call.input.data(), Data::Float(_)));
    Shape "number" => |call| Ok(call.input.as_number().is_some());
    Shape "string" => |call| Ok(call.input.as_str().is_some());
    Shape "mapping" => |call| Ok(call.input.as_map().is_some());
    Shape "sequence iterable" => |call| Ok(call.input.as_bytes().is_some() || identity(&call.input).is_some());
    Shape "callable" => |call| Ok(matches!(object(&call.input), Some(Object::Macro(..) | Object::Function(_) | Object::Method(..))));
    Shape "escaped" => |call| Ok(call.input.shape() == Shape::Markup);
    Shape "sameas" => |call| {
        let other = call.bind(["other"])?[0].required()?;
        let is_alike = call.input.type_name() == other.type_name() && identity(&call.input) == identity(other);
        Ok(is_alike && call.render.compare(Comparison::Equal, &call.input, other)?)
    };
    Contents "lower" => |call| Ok(text::is_lower(&call.text()));
    Contents "upper" => |call| Ok(text::is_upper(&call.text()));
    Contents "odd" => |call| Ok(remainder(call, &2.into())? == 1.into());
    Contents "even" => |call| Ok(remainder(call, &2.into())? == 0.into());
    Contents "divisibleby" => |call| Ok(remainder(call, call.bind(["num"])?[0].required()?)? == 0.into());
    Contents "filter" => |call| Ok(exists(call, Kind::Filter));
    Contents "test" => |call| Ok(exists(call, Kind::Test));
    Shape "eq equalto ==" => |call| compare(call, Comparison::Equal);
    Shape "ne !=" => |call| compare(call, Comparison::Unequal);
    Shape "lt lessthan <" => |call| compare(call, Comparison::Less);
    Shape "le <=" => |call| compare(call, Comparison::AtMost);
    Shape "gt greaterthan >" => |call| compare(call, Comparison::Greater);
    Shape "ge >=" => |call| compare(call, Comparison::AtLeast);
    Shape "in" => |call| compare(call, Comparison::In);
};

const ANSIBLE: &[Plugin] = plugins! {
    Shape "failed failure" => |call| outcome(call, "failed", false);
    Shape "success succeeded successful" => |call| Ok(!outcome(call, "failed", false)?);
    Shape "skipped skip" => |call| outcome(call, "skipped", false);
    Shape "unreachable" => |call| outcome(call, "unreachable", false);
    Shape "reachable" => |call| Ok(!outcome(call, "unreachable", false)?);
    Shape "timedout" => |call| outcome(call, "timedout", false);
    Shape "started" => |call| outcome(call, "started", true);
    Shape "finished" => |call| outcome(call, "finished", true);
    Shape "changed change" => |call| {
        let parts = call.input.get("results").map_or(&[][..], Value::one_or_many);
        outcome(call, "changed", parts.iter().any(|part| part.get("changed").is_some_and(Value::is_truthy)))
    };
    Contents "match" => |call| matches(call, "match");
    Contents "search regex" => |call| matches(call, "search");
    Contents "version version_compare" => is_version;
    Shape "truthy" => is_truthy;
    Shape "falsy" => |call| Ok(!is_truthy(call)?);
    Contents "any" => |call| Ok(call.items()?.iter().any(Value::is_truthy));
    Contents "all" => |call| Ok(call.items()?.iter().all(Value::is_truthy));
    Shape "contains" => |call| call.render.compare(Comparison::In, call.bind(["value"])?[0].required()?, &call.input);
    Contents "subset issubset" => |call| is_subset(call, &call.input, call.bind(["other"])?[0].required()?);
    Contents "superset issuperset" => |call| is_subset(call, call.bind(["other"])?[0].required()?, &call.input);
    Contents "nan isnan" => |call| Ok(call.input.as_number().is_some_and(f64::is_nan));
    Contents "abs is_abs" => |call| Ok(call.string()?.starts_with('/'));
    Contents "exists" => |call| Ok(path(call)?.exists());
    Contents "directory is_dir" => |call| Ok(path(call)?.is_dir());
    Contents "file is_file" => |call| Ok(path(call)?.is_file());
    Contents "link is_link" => |call| Ok(path(call)?.is_symlink());
    Contents "link_exists" => |call| Ok(path(call)?.symlink_metadata().is_ok());
    Contents "same_file is_same_file" => |call| Ok(inode(&path(call)?)? == inode(&call.path(&call.bind(["path"])?[0].text()?))?);
    Contents "mount is_mount" => |call| {
        let own = inode(&path(call)?).ok();
        let above = inode(&path(call)?.join("..")).ok();
        Ok(!path(call)?.is_symlink() && own.zip(above).is_some_and(|(own, above)| own.0 != above.0 || own == above))
    };
    Contents "uri" => has_scheme;
    Contents "url" => |call| {
        let text = call.text().replace(['\t', '\r', '\n'], "");
        let parts = url::split(&text);
        Ok(has_scheme(call)? && (!parts.netloc.is_empty() || parts.scheme == "file"))
    };
    Contents "urn" => |call| Ok(url::split(&call.text()).scheme == "urn");
    Nothing "vault_encrypted" => |call| match object(&call.input) {
        Some(Object::Unopened(..)) => Ok(true),
        _ => Ok(call.render.templar.scope.keyring().sealed_form(&defined(call.input.clone())?).is_some()),
    };
    Contents "vaulted_file" => |call| {
        Ok(crate::secrets::vault::is_vault(&crate::system::Host::local().read_range(path(call)?, 0, 64)?))
    };
};

fn exists(call: &Call, kind: Kind) -> bool {
    let in_python = |plugins: &Plugins| plugins.find(kind, &call.text()).is_some();
    super::find_native(kind, &call.text()).is_ok()
        || call.render.templar.scope.plugins().is_some_and(in_python)
}

fn is_defined(call: &Call) -> Result<bool> {
    if is_undefined(&call.input) {
        Ok(false)
    } else {
        defined(call.input.clone()).map(|_| true)
    }
}

fn remainder(call: &Call, divisor: &Value) -> Result<Value> {
    operators::binary(Operator::Remainder, &call.input, divisor)
}

fn compare(call: &Call, comparison: Comparison) -> Result<bool> {
    call.render.compare(
        comparison,
        &call.input,
        call.bind(["other"])?[0].required()?,
    )
}

/// A flag of a task's result.
fn outcome(call: &Call, flag: &str, default: bool) -> Result<bool> {
    let Some(result) = call.input.as_map() else {
        bail!("the test expects a dictionary: the registered result of a task")
    };
    result
        .get(flag)
        .map_or(Ok(default), |flag| Ok(call.render.force(flag)?.is_truthy()))
}

fn matches(call: &Call, default_kind: &str) -> Result<bool> {
    let [pattern, ignore_case, multiline, kind] =
        call.bind(["pattern", "ignorecase", "multiline", "match_type"])?;
    let pattern = pattern.text()?;
    let flags = filters::patterns::flags(ignore_case, multiline);
    let pattern = match &*kind.text_or(default_kind) {
        "search" => format!("{flags}{pattern}"),
        "match" if flags.is_empty() && !pattern.contains(['|', '(']) => {
            format!("^{}", pattern.trim_start_matches('^'))
        }
        "match" => format!(r"{flags}\A(?:{pattern})"),
        "fullmatch" => format!(r"{flags}\A(?:{pattern})\Z"),
        _ => bail!("Invalid match_type specified. Expected one of: search, match, fullmatch."),
    };
    regex_matches(&pattern, &call.text())
}

fn is_version(call: &Call) -> Result<bool> {
    let [other, operator, strict, kind] =
        call.bind(["version", "operator", "strict", "version_type"])?;
    if strict.value().is_some() && kind.value().is_some() {
        bail!("Cannot specify both 'strict' and 'version_type'");
    } else if call.input.is_null() || call.text().is_empty() {
        bail!("Input version value cannot be empty");
    } else if other.text_or("").is_empty() {
        bail!("Version parameter to compare against cannot be empty");
    }
    let order = version::compare(
        &call.text(),
        &other.text()?,
        &kind.text_or(if strict.flag(false) {
            "strict"
        } else {
            "loose"
        }),
    )?;
    Ok(match &*operator.text_or("eq") {
        "==" | "=" | "eq" => order.is_eq(),
        "!=" | "<>" | "ne" => order.is_ne(),
        "<" | "lt" => order.is_lt(),
        "<=" | "le" => order.is_le(),
        ">" | "gt" => order.is_gt(),
        ">=" | "ge" => order.is_ge(),
        other => {
            bail!(
                "Invalid operator type ({other}). Must be one of ==, =, eq, <, lt, <=, le, >, gt, >=, ge, !=, <>, ne"
            )
        }
    })
}

fn is_truthy(call: &Call) -> Result<bool> {
    let converts = call.bind(["convert_bool"])?[0].flag(false);
    Ok(match call.input.to_bool() {
        Some(flag) if converts => flag,
        _ => call.input.is_truthy(),
    })
}

fn is_subset(call: &Call, part: &Value, whole: &Value) -> Result<bool> {
    let whole: indexmap::IndexSet<Value> = call.render.items(whole)?.into_iter().collect();
    Ok(call
        .render
        .items(part)?
        .iter()
        .all(|item| whole.contains(item)))
}

fn has_scheme(call: &Call) -> Result<bool> {
    let schemes = call.bind(["schemes"])?[0]
        .value()
        .map_or(&[][..], Value::one_or_many);
    Ok(schemes.is_empty() || schemes.contains(&url::split(&call.text()).scheme.into()))
}

fn path(call: &Call) -> Result<PathBuf> {
    if call.render.templar.scope.is_static() {
        bail!("only the node knows its files");
    }
    Ok(call.path(call.string()?))
}

/// The device and the inode.
fn inode(path: &Path) -> Result<(u64, u64)> {
    path.metadata()
        .map(|stat| (stat.dev(), stat.ino()))
        .map_err(crate::value::Error::io("read", path))
}
