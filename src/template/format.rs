//! Python's two ways to format text: `%` and `str.format`.

use super::operators::entry;
use super::{limits, time};
use crate::bail;
use crate::value::{Data, Error, Map, Result, Value};

#[derive(Default)]
struct Spec {
    fill: Option<char>,
    align: Option<char>,
    sign: Option<char>,
    alternate: bool,
    zeros: bool,
    width: usize,
    grouping: Option<char>,
    precision: Option<usize>,
    kind: Option<char>,
}

fn take(rest: &mut &str, letters: &str) -> Option<char> {
    let letter = rest
        .chars()
        .next()
        .filter(|&letter| letters.contains(letter))?;
    *rest = &rest[1..];
    Some(letter)
}

fn take_number(rest: &mut &str, most: usize) -> Result<usize> {
    let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    *rest = after;
    let number = if digits.is_empty() {
        Some(0)
    } else {
        digits.parse().ok()
    };
    number
        .filter(|&number| number <= most)
        .ok_or_else(|| Error::new("a width or precision is too big"))
}

const MAX_PRECISION: usize = 60_000;

/// `template % values`
pub fn percent(template: &str, values: &Value) -> Result<String> {
    let given = if values.is_tuple() {
        values.one_or_many()
    } else {
        std::slice::from_ref(values)
    };
    let mut out = String::new();
    let mut rest = template;
    let mut given = given.iter();
    while let Some((before, after)) = rest.split_once('%') {
        out.push_str(before);
        rest = after;
        if let Some(sign) = take(&mut rest, "%") {
            out.push(sign);
            continue;
        }
        let mut next = || {
            given
                .next()
                .ok_or_else(|| Error::new("not enough arguments for format string"))
        };
        let named =
            match rest
                .strip_prefix('(')
                .and_then(|named| named.split_once(')'))
            {
                Some((name, after)) => {
                    rest = after;
                    Some(values.get(name).ok_or_else(|| {
                        Error::new(format!("the format has no value named '{name}'"))
                    })?)
                }
                None => None,
            };
        let mut spec = Spec::default();
        while let Some(flag) = take(&mut rest, "-+ #0") {
            match flag {
                '-' => spec.align = Some('<'),
                '#' => spec.alternate = true,
                '0' => spec.zeros = true,
                _ => spec.sign = Some(flag),
            }
        }
        let mut number = |rest: &mut &str, most: usize| match take(rest, "*") {
            Some(_) => take_number(&mut &*next()?.text(), most),
            None => take_number(rest, most),
        };
        spec.width = number(&mut rest, limits::MAX_TEXT)?;
        spec.precision = take(&mut rest, ".")
            .map(|_| number(&mut rest, MAX_PRECISION))
            .transpose()?;
        let value = named.map_or_else(next, Ok)?;
        take(&mut rest, "hlL");
        let Some(kind) = take(&mut rest, "sradiuoxXeEfFgGc") else {
            bail!("unsupported or incomplete format")
        };
        spec.zeros &= spec.align.is_none() && !"srac".contains(kind);
        spec.align = spec.align.or((!spec.zeros).then_some('>'));
        let (kind, value) = match (kind, value.data()) {
            ('s', _) | ('c', Data::Str(_)) => ('s', value.text().into()),
            ('r' | 'a', _) => ('s', value.repr().into()),
            ('d' | 'i' | 'u', Data::Float(number)) => ('d', Value::truncated(*number).into()),
            ('i' | 'u', _) => ('d', value.clone()),
            _ => (kind, value.clone()),
        };
        out.push_str(
            &Spec {
                kind: Some(kind),
                ..spec
            }
            .apply(&value)?,
        );
        limits::text_length(out.len())?;
    }
    if given.next().is_some() && values.as_map().is_none() {
        bail!("not all arguments converted during string formatting");
    }
    Ok(out + rest)
}

/// `template.format(...)`
pub fn braces(template: &str, positional: &[Value], named: &Map) -> Result<String> {
    fill_braces(template, &mut positional.iter(), positional, named)
}

fn fill_braces(
    template: &str,
    unused: &mut std::slice::Iter<Value>,
    positional: &[Value],
    named: &Map,
) -> Result<String> {
    let mut out = String::new();
    let mut rest = template;
    while let Some(at) = rest.find(['{', '}']) {
        out.push_str(&rest[..at]);
        rest = &rest[at..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            out.push_str(&rest[..1]);
            rest = &rest[2..];
            continue;
        }
        let mut depth = 0;
        let end = rest.find(|letter| {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            depth <= 0 || depth > 2
        });
        let end = match end {
            Some(end) if depth == 0 => end,
            _ => bail!("unmatched brace in format string"),
        };
        let (field, spec) = rest[1..end].split_once(':').unwrap_or((&rest[1..end], ""));
        let (path, conversion) = field.split_once('!').unwrap_or((field, ""));
        let key = |part: &str| {
            part.parse::<i64>()
                .map_or_else(|_| part.into(), Value::from)
        };
        let mut parts = path
            .split(['.', '['])
            .map(|part| part.trim_end_matches(']'));
        let root = match parts.next().unwrap_or_default() {
            "" => unused.next(),
            name => name
                .parse()
                .map_or_else(|_| named.get(name), |index: usize| positional.get(index)),
        };
        let value = root
            .and_then(|root| parts.try_fold(root.clone(), |value, part| entry(&value, &key(part))));
        let value = match (value, conversion) {
            (None, _) => bail!("the format has no value for {{{path}}}"),
            (Some(value), "r" | "a") => value.repr().into(),
            (Some(value), "s") => value.text().into(),
            (Some(value), _) => value,
        };
        out.push_str(&with_spec(
            &value,
            &fill_braces(spec, unused, positional, named)?,
        )?);
        limits::text_length(out.len())?;
        rest = &rest[end + 1..];
    }
    Ok(out + rest)
}

/// Python's `format(value, spec)`.
pub fn with_spec(value: &Value, mut rest: &str) -> Result<String> {
    if rest.is_empty() {
        return Ok(value.text().into());
    } else if matches!(value.data(), Data::Date(_) | Data::DateTime(..)) {
        return time::format(value, rest);
    }
    let mut letters = rest.chars();
    let first = letters.next();
    let fill = if letters.as_str().starts_with(['<', '>', '^', '=']) {
        first
    } else {
        None
    };
    rest = if fill.is_some() {
        letters.as_str()
    } else {
        rest
    };
    let spec = Spec {
        fill,
        align: take(&mut rest, "<>^="),
        sign: take(&mut rest, "+- "),
        alternate: take(&mut rest, "#").is_some(),
        zeros: take(&mut rest, "0").is_some(),
        width: take_number(&mut rest, limits::MAX_TEXT)?,
        grouping: take(&mut rest, ",_"),
        precision: take(&mut rest, ".")
            .map(|_| take_number(&mut rest, MAX_PRECISION))
            .transpose()?,
        kind: take(&mut rest, "sbcdoxXneEfFgG%"),
    };
    if rest.is_empty() {
        spec.apply(value)
    } else {
        bail!("invalid format specifier")
    }
}

impl Spec {
    fn apply(&self, value: &Value) -> Result<String> {
        let (prefix, body, is_number) = match (self.kind, value.as_number(), value.to_big_int()) {
            (Some('s') | None, None, _) => (
                String::new(),
                value
                    .text()
                    .chars()
                    .take(self.precision.unwrap_or(usize::MAX))
                    .collect(),
                false,
            ),
            (Some('c'), _, Some(code)) => (
                String::new(),
                u32::try_from(code)
                    .ok()
                    .and_then(char::from_u32)
                    .into_iter()
                    .collect(),
                false,
            ),
            (Some('d' | 'n' | 'b' | 'o' | 'x' | 'X') | None, _, Some(number)) => {
                let (base, digits) = self.integer(number.magnitude());
                (
                    self.sign_of(number < 0.into()) + if self.alternate { base } else { "" },
                    digits,
                    true,
                )
            }
            (Some('e' | 'E' | 'f' | 'F' | 'g' | 'G' | 'n' | '%') | None, Some(number), _) => (
                self.sign_of(number.is_sign_negative()),
                self.float(number.abs()),
                true,
            ),
            (kind, ..) => {
                bail!(
                    "format '{}' does not take a value of type '{}'",
                    kind.unwrap_or('s'),
                    value.type_name()
                )
            }
        };
        let body = self
            .grouping
            .map_or_else(|| body.clone(), |mark| grouped(&body, mark));
        let missing = self
            .width
            .saturating_sub(prefix.len() + body.chars().count());
        let pad = |count| {
            self.fill
                .unwrap_or(if self.zeros { '0' } else { ' ' })
                .to_string()
                .repeat(count)
        };
        Ok(
            match self.align.unwrap_or(if !is_number {
                '<'
            } else if self.zeros {
                '='
            } else {
                '>'
            }) {
                '<' => prefix + &body + &pad(missing),
                '^' => pad(missing / 2) + &prefix + &body + &pad(missing - missing / 2),
                '=' => prefix + &pad(missing) + &body,
                _ => pad(missing) + &prefix + &body,
            },
        )
    }

    fn sign_of(&self, is_negative: bool) -> String {
        if is_negative {
            Some('-')
        } else {
            self.sign.filter(|&sign| sign != '-')
        }
        .into_iter()
        .collect()
    }

    fn integer(&self, number: &num_bigint::BigUint) -> (&'static str, String) {
        let digits = self.precision.unwrap_or(0);
        match self.kind {
            Some('b') => ("0b", format!("{number:0digits$b}")),
            Some('o') => ("0o", format!("{number:0digits$o}")),
            Some('x') => ("0x", format!("{number:0digits$x}")),
            Some('X') => ("0X", format!("{number:0digits$X}")),
            _ => ("", format!("{number:0digits$}")),
        }
    }

    fn float(&self, number: f64) -> String {
        let precision = self.precision.unwrap_or(6);
        let scientific = |precision: usize| {
            let text = format!("{number:.precision$e}");
            let (digits, power) = text.split_once('e').unwrap_or((&text, "0"));
            (digits.to_owned(), power.parse::<i64>().unwrap_or(0))
        };
        let trimmed = |text: String| {
            if text.contains('.') && !self.alternate {
                text.trim_end_matches('0').trim_end_matches('.').to_owned()
            } else {
                text
            }
        };
        let text = match self.kind.map(|kind| kind.to_ascii_lowercase()) {
            None if self.precision.is_none() => crate::value::float_text(number),
            _ if !number.is_finite() => crate::value::float_text(number),
            Some('f') => format!("{number:.precision$}"),
            Some('%') => format!("{:.precision$}%", number * 100.0),
            Some('e') => format!(
                "{}e{:+03}",
                scientific(precision).0,
                scientific(precision).1
            ),
            _ => match scientific(precision.max(1) - 1) {
                (_, power) if (-4..precision.max(1) as i64).contains(&power) => trimmed(format!(
                    "{number:.*}",
                    (precision.max(1) as i64 - 1 - power) as usize
                )),
                (digits, power) => format!("{}e{power:+03}", trimmed(digits)),
            },
        };
        if self.kind.is_some_and(char::is_uppercase) {
            text.to_uppercase()
        } else {
            text
        }
    }
}

/// Puts `mark` between the thousands.
fn grouped(number: &str, mark: char) -> String {
    let whole = number.bytes().take_while(u8::is_ascii_digit).count();
    let marked = number.chars().enumerate().flat_map(|(index, letter)| {
        (index > 0 && index < whole && (whole - index).is_multiple_of(3))
            .then_some(mark)
            .into_iter()
            .chain([letter])
    });
    marked.collect()
}
