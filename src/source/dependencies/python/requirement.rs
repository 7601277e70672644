//! Python's versions, ranges and requirements (PEP 440 and 508), as far as final releases for CPython on Linux need them.

use crate::template::regex;
use crate::value::Result;

/// The numbers of a final release, without the zeros at its end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(Vec<u64>);

/// The numbers that a version starts with.
fn numbers(text: &str) -> Vec<u64> {
    let end = text
        .find(|letter: char| !letter.is_ascii_digit() && letter != '.')
        .unwrap_or(text.len());
    text[..end]
        .split('.')
        .map_while(|part| part.parse().ok())
        .collect()
}

impl Version {
    fn of(mut numbers: Vec<u64>) -> Version {
        while numbers.pop_if(|last| *last == 0).is_some() {}
        Version(numbers)
    }

    /// `None` for a pre-release.
    pub fn parse(text: &str) -> Option<Version> {
        let release = text.split(".post").next()?;
        release
            .split('.')
            .map(|part| part.parse().ok())
            .collect::<Option<_>>()
            .map(Version::of)
    }

    /// `range` is clauses parted by commas, such as `>=1.2,!=1.4.*`.
    pub fn is_in(&self, range: &str) -> bool {
        range
            .split(',')
            .map(str::trim)
            .filter(|clause| !clause.is_empty())
            .all(|clause| {
                let (sign, bound) = clause.split_at(
                    clause
                        .find(|letter: char| letter.is_ascii_digit())
                        .unwrap_or(0),
                );
                let wanted = numbers(bound);
                let starts_with = |prefix: &[u64]| {
                    prefix
                        .iter()
                        .enumerate()
                        .all(|(at, number)| self.0.get(at).unwrap_or(&0) == number)
                };
                let order = self.cmp(&Version::of(wanted.clone()));
                let is_equal = if bound.ends_with('*') {
                    starts_with(&wanted)
                } else {
                    order.is_eq()
                };
                match sign.trim() {
                    "==" | "===" => is_equal,
                    "!=" => !is_equal,
                    "~=" => order.is_ge() && starts_with(&wanted[..wanted.len().saturating_sub(1)]),
                    ">=" => order.is_ge(),
                    "<=" => order.is_le(),
                    ">" => order.is_gt(),
                    "<" => order.is_lt(),
                    _ => false,
                }
            })
    }
}

/// A Python that nodes have.
#[derive(Clone, Copy)]
pub struct Target {
    pub minor: u64,
    pub machine: &'static str,
}

impl Target {
    /// Distributions ship late patch releases.
    pub fn version(self) -> Version {
        Version(vec![3, self.minor, 99])
    }
}

pub struct Requirement {
    /// In the form that an index takes.
    pub name: String,
    pub extras: Vec<String>,
    pub range: String,
    marker: String,
}

impl Requirement {
    pub fn parse(text: &str) -> Requirement {
        let (text, marker) = text.split_once(';').unwrap_or((text, ""));
        let text = text.trim();
        let (name, rest) = text.split_at(
            text.find(|letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter))
                .unwrap_or(text.len()),
        );
        let (extras, range) = rest
            .trim()
            .strip_prefix('[')
            .and_then(|rest| rest.split_once(']'))
            .unwrap_or(("", rest));
        Requirement {
            name: name.to_lowercase().replace(['_', '.'], "-"),
            extras: extras.split(',').map(|extra| extra.trim().into()).collect(),
            range: range.replace(['(', ')'], ""),
            marker: marker.trim().into(),
        }
    }

    /// `extras` are those that were asked of the package which has this requirement.
    pub fn applies_to(&self, target: Target, extras: &[String]) -> Result<bool> {
        let comparison = regex(r#"([a-z_.]+)\s*(not in|in|[=!<>~]+)\s*["']([^"']*)["']"#)?;
        let mut truths = String::new();
        let mut end = 0;
        for found in comparison.captures_iter(self.marker.as_str()) {
            let found = found?;
            let whole = found.get(0).map(|whole| whole.range()).unwrap_or_default();
            truths += &self.marker[end..whole.start];
            truths.push(
                if compare(target, extras, &found[1], &found[2], &found[3]) {
                    '1'
                } else {
                    '0'
                },
            );
            end = whole.end;
        }
        truths += &self.marker[end..];
        let is_true = |flat: &str| {
            flat.split("or")
                .any(|alternative| !alternative.contains('0'))
        };
        while let Some(open) = truths.rfind('(')
            && let Some(length) = truths[open..].find(')')
        {
            truths.replace_range(
                open..=open + length,
                if is_true(&truths[open..open + length]) {
                    "1"
                } else {
                    "0"
                },
            );
        }
        Ok(is_true(&truths))
    }
}

fn compare(target: Target, extras: &[String], variable: &str, sign: &str, given: &str) -> bool {
    let short = format!("3.{}", target.minor);
    let own = match variable {
        "extra" => return extras.iter().any(|extra| extra == given) == (sign == "=="),
        "python_version" if !sign.ends_with("in") => {
            return Version(vec![3, target.minor]).is_in(&format!("{sign}{given}"));
        }
        "python_full_version" | "implementation_version" => {
            return target.version().is_in(&format!("{sign}{given}"));
        }
        "python_version" => &short,
        "sys_platform" => "linux",
        "platform_system" => "Linux",
        "os_name" => "posix",
        "platform_machine" => target.machine,
        "platform_python_implementation" => "CPython",
        "implementation_name" => "cpython",
        _ => "",
    };
    match sign {
        "==" => own == given,
        "!=" => own != given,
        _ => given.contains(own) == (sign == "in"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_hold_as_pep_440_says() {
        let is_in = |version, range| Version::parse(version).unwrap().is_in(range);
        assert!(
            is_in("2.19.3", "~=2.19.0") && !is_in("2.20", "~=2.19.0") && is_in("2.20", "~=2.19")
        );
        assert!(
            is_in("1.0", ">= 0.5.3, < 1.1.0")
                && is_in("1", "==1.0.0")
                && !is_in("3.0.4", "!=3.0.*")
        );
        assert!(Version::parse("2.20.0rc1").is_none());
    }

    #[test]
    fn markers_are_judged_for_the_target() {
        let applies = |text, minor| {
            Requirement::parse(text)
                .applies_to(
                    Target {
                        minor,
                        machine: "x86_64",
                    },
                    &[],
                )
                .unwrap()
        };
        let cffi = "cffi>=2.0.0 ; python_full_version >= '3.9' and platform_python_implementation != 'PyPy'";
        assert!(applies(cffi, 12) && !applies(cffi, 8) && applies("six", 9));
        assert!(!applies(
            "a; (os_name == 'nt' or python_version < \"3.10\") and extra == 'x'",
            9
        ));
        assert!(applies(
            "a; os_name == 'nt' or (python_version < \"3.10\")",
            9
        ));
    }
}
