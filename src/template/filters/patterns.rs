//! Filters that use regular expressions.

use crate::bail;
use crate::template::call::{Arg, Call, Plugin, plugins};
use crate::template::{limits, regex, regex_captures, regex_replace};
use crate::value::{Result, Value};

pub const FILTERS: &[Plugin] = plugins! {
    Contents "regex_replace" => replace;
    Contents "regex_search" => search;
    Contents "regex_findall" => find_all;
    Contents "regex_escape" => |call| {
        let special = match &*call.bind(["re_type"])?[0].text_or("python") {
            "python" => "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c",
            "posix_basic" => "].[^$*\\",
            "posix_extended" => "].[^$*\\+?(){}|",
            other => bail!("Invalid regex type ({other})"),
        };
        Ok(call.text().chars().flat_map(|letter| special.contains(letter).then_some('\\').into_iter().chain([letter])).collect::<String>())
    };
};

pub fn flags(ignore_case: Arg, multiline: Arg) -> &'static str {
    ["", "(?i)", "(?m)", "(?im)"]
        [usize::from(ignore_case.flag(false)) + 2 * usize::from(multiline.flag(false))]
}

fn replace(call: &Call) -> Result<String> {
    let names = [
        "pattern",
        "replacement",
        "ignorecase",
        "multiline",
        "count",
        "mandatory_count",
    ];
    let [
        pattern,
        replacement,
        ignore_case,
        multiline,
        count,
        mandatory,
    ] = call.bind(names)?;
    let regex = regex(&[flags(ignore_case, multiline), &pattern.text_or("")].concat())?;
    let (text, count) = regex_replace(
        &regex,
        &call.text(),
        &replacement.text_or(""),
        limits::width(count.int_or(0)?)?,
    )?;
    match mandatory.int_or(0)? {
        wanted if wanted != 0 && wanted != count as i64 => {
            bail!("the pattern should match {wanted} times, but matches {count} times")
        }
        _ => Ok(text),
    }
}

fn search(call: &Call) -> Result<Value> {
    let [ignore_case, multiline] = call.options(["ignorecase", "multiline"])?;
    let Some((pattern, groups)) = call.positional.split_first() else {
        bail!("it needs a pattern")
    };
    let text = call.text();
    let found =
        regex(&[flags(ignore_case, multiline), &pattern.text()].concat())?.captures(&*text)?;
    let group = |reference: &Value| {
        let reference = reference.text();
        let name = reference.strip_prefix('\\').and_then(|name| {
            name.strip_prefix("g<")
                .map_or(Some(name), |name| name.strip_suffix('>'))
        });
        let Some(name) = name.map(|name| name.trim_start_matches('\\')) else {
            bail!("Unknown argument: a group is \\1 or \\g<name>")
        };
        let group = found.as_ref().and_then(|found| {
            name.parse()
                .map_or_else(|_| found.name(name), |number| found.get(number))
        });
        Ok(Value::from(group.map(|group| group.as_str())))
    };
    let groups = groups.iter().map(group).collect::<Result<Vec<_>>>()?;
    Ok(found
        .and_then(|found| {
            if groups.is_empty() {
                found.get(0).map(|whole| whole.as_str().into())
            } else {
                Some(Value::from(groups))
            }
        })
        .into())
}

fn find_all(call: &Call) -> Result<Value> {
    let [pattern, multiline, ignore_case] = call.bind(["regex", "multiline", "ignorecase"])?;
    let regex = regex(&[flags(ignore_case, multiline), &pattern.text()?].concat())?;
    let text = call.text();
    let found = regex_captures(&regex, &text).map(|captures| {
        let captures = captures?;
        let group = |number| Value::from(captures.get(number).map_or("", |group| group.as_str()));
        Ok(if captures.len() <= 2 {
            group(captures.len() - 1)
        } else {
            Value::tuple((1..captures.len()).map(group))
        })
    });
    found.collect()
}
