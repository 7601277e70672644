//! Filters for HTML and XML. Text that has been escaped is marked, and is not escaped again.

use crate::bail;
use crate::template::call::{Call, Plugin, plugins};
use crate::template::methods::map_of;
use crate::template::{regex, regex_matches, regex_replace};
use crate::value::{Result, Shape, Value};

pub const FILTERS: &[Plugin] = plugins! {
    Contents "safe" => |call| Ok(Value::from(call.text()).shaped(Shape::Markup));
    Contents "escape e" => |call| Ok(escaped(&call.input));
    Contents "forceescape" => |call| Ok(escaped(&call.text().into()));
    Contents "striptags" => |call| {
        let (bare, _) = regex_replace(&*regex("(?s)<!--.*?-->|<[^>]*>")?, &call.text(), "", 0)?;
        let spaced = bare.split_whitespace().collect::<Vec<_>>().join(" ").replace("&quot;", "\"");
        Ok(ENTITIES.iter().rev().fold(spaced, |text, (letter, entity)| text.replace(entity, letter)))
    };
    Contents "xmlattr" => attributes;
    Contents "urlize" => with_links;
};

const ENTITIES: [(&str, &str); 5] = [
    ("&", "&amp;"),
    ("<", "&lt;"),
    (">", "&gt;"),
    ("\"", "&#34;"),
    ("'", "&#39;"),
];

pub fn escaped(value: &Value) -> Value {
    if value.shape() == Shape::Markup {
        return value.clone();
    }
    let text = ENTITIES
        .iter()
        .fold(value.text().into_owned(), |text, (letter, entity)| {
            text.replace(letter, entity)
        });
    Value::from(text).shaped(Shape::Markup)
}

/// What is put into marked text by `%` is escaped, unless it is a number.
pub fn escaped_fields(values: &Value) -> Value {
    let field = |value: &Value| {
        if value.as_number().is_some() {
            value.clone()
        } else {
            escaped(value)
        }
    };
    match values.as_map() {
        Some(map) => map
            .iter()
            .map(|(key, value)| (key, field(value)))
            .collect::<crate::value::Map>()
            .into(),
        None if values.is_tuple() => Value::tuple(values.one_or_many().iter().map(field)),
        None => field(values),
    }
}

fn attributes(call: &Call) -> Result<String> {
    let mut out = String::new();
    for (name, value) in map_of(&call.input)?
        .iter()
        .filter(|(_, value)| !value.is_null())
    {
        if name
            .text()
            .contains(|letter: char| letter.is_whitespace() || "/>=".contains(letter))
        {
            bail!("Invalid character in attribute name: {}", name.repr());
        }
        out.push_str(&format!(
            " {}=\"{}\"",
            escaped(name).text(),
            escaped(value).text()
        ));
    }
    Ok(if call.bind(["autospace"])?[0].flag(true) {
        out
    } else {
        out.trim_start().into()
    })
}

/// A host with a scheme or `www.`, a bare one under an old top-level domain, or an address with a scheme.
const WEB_ADDRESS: &str = concat!(
    r"(?i)^((https?://|www\.)([\w%-]+\.)*([a-z]{2,63}|xn--[\w%]{2,59})",
    r"|([\w%-]{2,63}\.)+(com|net|int|edu|gov|org|info|mil)",
    r"|https?://(\d{1,3}(\.\d{1,3}){3}|\[([\da-f]{0,4}:){2}([\da-f]{0,4}:?){1,6}\]))",
    r"(:\d{1,5})?([/?#]\S*)?$",
);
const MAIL_ADDRESS: &str = r"^\S+@\w[\w.-]*\.\w+$";

fn with_links(call: &Call) -> Result<String> {
    let [longest, nofollow, target, rel, schemes] = call.bind([
        "trim_url_limit",
        "nofollow",
        "target",
        "rel",
        "extra_schemes",
    ])?;
    let rel = rel.text_or("");
    let mut relations: std::collections::BTreeSet<&str> =
        rel.split_whitespace().chain(["noopener"]).collect();
    relations.extend(nofollow.flag(false).then_some("nofollow"));
    let mut extra = format!(
        " rel=\"{}\"",
        escaped(&Vec::from_iter(relations).join(" ").into()).text()
    );
    if let Some(target) = target.value().filter(|target| target.is_truthy()) {
        extra += &format!(" target=\"{}\"", escaped(target).text());
    }
    let longest = longest
        .optional_int()?
        .map_or(usize::MAX, |length| length.max(0) as usize);
    let schemes = schemes.value().map_or(&[][..], Value::one_or_many);
    let link = |word: &str| -> Result<String> {
        let mail = word.strip_prefix("mailto:");
        Ok(if regex_matches(WEB_ADDRESS, word)? {
            let scheme = if word.starts_with("https://") || word.starts_with("http://") {
                ""
            } else {
                "https://"
            };
            let shown: String = word.chars().take(longest).collect();
            let more = if shown.len() < word.len() { "..." } else { "" };
            format!("<a href=\"{scheme}{word}\"{extra}>{shown}{more}</a>")
        } else if (mail.is_some()
            || !word.starts_with("www.") && !word.starts_with('@') && !word.contains(':'))
            && regex_matches(MAIL_ADDRESS, mail.unwrap_or(word))?
        {
            format!("<a href=\"mailto:{0}\">{0}</a>", mail.unwrap_or(word))
        } else if schemes
            .iter()
            .any(|scheme| word != scheme.text() && word.starts_with(&*scheme.text()))
        {
            format!("<a href=\"{word}\"{extra}>{word}</a>")
        } else {
            word.into()
        })
    };
    let mut out = String::new();
    for piece in escaped(&call.input)
        .text()
        .split_inclusive(char::is_whitespace)
    {
        let word = without_punctuation(piece.trim_end());
        out.extend([
            &piece[..word.start],
            &link(&piece[word.clone()])?,
            &piece[word.end..],
        ]);
    }
    Ok(out)
}

/// The part of a word inside the brackets and stops around it. A bracket that it opens itself keeps its partner.
fn without_punctuation(word: &str) -> std::ops::Range<usize> {
    let mut start = 0;
    while let Some(mark) = ["(", "&lt;"]
        .iter()
        .find(|mark| word[start..].starts_with(**mark))
    {
        start += mark.len();
    }
    let mut end = word.len();
    while let Some(mark) = [")", "&gt;", ".", ","]
        .iter()
        .find(|mark| word[start..end].ends_with(**mark))
    {
        end -= mark.len();
    }
    for (opening, closing) in [("(", ")"), ("&lt;", "&gt;")] {
        while word[start..end].matches(opening).count() > word[start..end].matches(closing).count()
            && let Some(at) = word[end..].find(closing)
        {
            end += at + closing.len();
        }
    }
    start..end
}
