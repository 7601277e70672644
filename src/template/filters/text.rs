//! Filters that make text.

use crate::bail;
use crate::template::call::{Call, Plugin, plugins};
use crate::template::methods::{map_of, text};
use crate::template::{format, limits, regex, regex_replace};
use crate::value::{Result, Value};

pub const FILTERS: &[Plugin] = plugins! {
    Contents "string safe" => |call| Ok(match call.input.as_list() {
        Some([only]) if call.input.is_tuple() => format!("({},)", only.repr()).into(),
        Some(items) if call.input.is_tuple() => format!("({})", items.iter().map(Value::repr).collect::<Vec<_>>().join(", ")).into(),
        None if call.input.as_str().is_some() => call.input.clone(),
        _ => Value::from(call.text()),
    });
    Contents "pprint" => |call| Ok(call.input.repr());
    Contents "lower" => |call| Ok(call.text().to_lowercase());
    Contents "upper" => |call| Ok(call.text().to_uppercase());
    Contents "capitalize" => |call| Ok(text::capitalize(&call.text()));
    Contents "title" => |call| Ok(text::title(&call.text(), |letter| letter.is_whitespace() || "-({[<".contains(letter)));
    Contents "trim" => |call| text::strip(call, true, true);
    Contents "replace" => text::replace;
    Contents "split" => |call| text::split(call, false);
    Contents "center" => text::center;
    Contents "format" => |call| {
        let values = if call.named.is_empty() { Value::tuple(call.positional.clone()) } else { call.named.clone().into() };
        format::percent(&call.text(), &values)
    };
    Contents "indent" => indent;
    Contents "truncate" => truncate;
    Contents "wordwrap" => wordwrap;
    Contents "wordcount" => |call| {
        Ok(call.text().split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty()).count())
    };
    Contents "comment" => comment;
    Contents "quote" => |call| {
        let text = if call.input.is_null() { "".into() } else { call.text() };
        let is_safe = !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_@%+=:,./-".contains(letter));
        Ok(if is_safe { text.into() } else { format!("'{}'", text.replace('\'', r#"'"'"'"#)) })
    };
    Contents "escape e forceescape" => |call| Ok(escape(&call.text()));
    Contents "striptags" => |call| {
        let (bare, _) = regex_replace(&*regex("(?s)<!--.*?-->|<[^>]*>")?, &call.text(), "", 0)?;
        let spaced = bare.split_whitespace().collect::<Vec<_>>().join(" ").replace("&quot;", "\"");
        Ok(ENTITIES.iter().rev().fold(spaced, |text, (letter, entity)| text.replace(entity, letter)))
    };
    Contents "xmlattr" => |call| {
        let mut out = String::new();
        for (name, value) in map_of(&call.input)?.iter().filter(|(_, value)| !value.is_null()) {
            if name.text().contains(|letter: char| letter.is_whitespace() || "/>=".contains(letter)) {
                bail!("Invalid character in attribute name: {}", name.repr());
            }
            out.push_str(&format!(" {}=\"{}\"", escape(&name.text()), escape(&value.text())));
        }
        Ok(if call.bind(["autospace"])?[0].flag(true) { out } else { out.trim_start().into() })
    };
    Contents "urlize" => |call| {
        let [] = call.bind([])?;
        let links = [
            (r"(?<![^\s(])(https?://[^\s]*[^\s.,)])", r#"<a href="\1" rel="noopener">\1</a>"#),
            (r"(?<![^\s(])(www\.[^\s]*[^\s.,)])", r#"<a href="https://\1" rel="noopener">\1</a>"#),
            (r"(?<![^\s(])([\w.+-]+@\w[\w.-]*\.\w+)", r#"<a href="mailto:\1">\1</a>"#),
        ];
        links.iter().try_fold(escape(&call.text()), |text, (pattern, link)| Ok(regex_replace(&*regex(pattern)?, &text, link, 0)?.0))
    };
};

const ENTITIES: [(&str, &str); 5] = [
    ("&", "&amp;"),
    ("<", "&lt;"),
    (">", "&gt;"),
    ("\"", "&#34;"),
    ("'", "&#39;"),
];

fn escape(text: &str) -> String {
    ENTITIES.iter().fold(text.into(), |text, (letter, entity)| {
        text.replace(letter, entity)
    })
}

fn indent(call: &Call) -> Result<String> {
    let [width, first, blank] = call.bind(["width", "first", "blank"])?;
    let margin = match width.value().and_then(Value::as_str) {
        Some(margin) => margin.into(),
        None => " ".repeat(limits::width(width.int_or(4)?)?),
    };
    let mut out = String::new();
    let source = format!("{}\n", call.text());
    for (index, (line, _)) in text::lines(&source).enumerate() {
        let is_indented = if index == 0 {
            first.flag(false)
        } else {
            blank.flag(false) || !line.is_empty()
        };
        out.extend([
            if index == 0 { "" } else { "\n" },
            if is_indented { &margin } else { "" },
            line,
        ]);
        limits::text_length(out.len())?;
    }
    Ok(out)
}

fn truncate(call: &Call) -> Result<String> {
    let [length, cuts_words, end, leeway] = call.bind(["length", "killwords", "end", "leeway"])?;
    let text = call.text();
    let length = limits::width(length.int_or(255)?)?;
    let end = end.text_or("...");
    let Some(room) = length.checked_sub(end.chars().count()) else {
        bail!("the length is shorter than the end mark")
    };
    if text.chars().count() <= length + limits::width(leeway.int_or(5)?)? {
        return Ok(text.into());
    }
    let kept: String = text.chars().take(room).collect();
    Ok(match kept.rsplit_once(' ') {
        Some((words, _)) if !cuts_words.flag(false) => [words, &end].concat(),
        _ => kept + &end,
    })
}

fn wordwrap(call: &Call) -> Result<String> {
    let [width, cuts_words, separator, at_hyphens] = call.bind([
        "width",
        "break_long_words",
        "wrapstring",
        "break_on_hyphens",
    ])?;
    let width = limits::width(width.int_or(79)?)?.max(1);
    let chunk = regex(if at_hyphens.flag(true) {
        r"\s+|\S*?[^\d\W]{2}-(?=[^\d\W]-?[^\d\W])|\S+"
    } else {
        r"\s+|\S+"
    })?;
    let source = call.text();
    let mut lines = Vec::<Value>::new();
    for (paragraph, _) in text::lines(&source) {
        let mut line = String::new();
        let first = lines.len();
        for word in chunk.find_iter(paragraph) {
            let mut word = word?.as_str();
            loop {
                let room = width.saturating_sub(line.chars().count());
                let length = word.chars().count();
                if line.is_empty() && lines.len() > first && word.trim().is_empty() {
                    break;
                } else if length <= room || line.is_empty() && !cuts_words.flag(true) {
                    line.push_str(word);
                    break;
                } else if length > width && cuts_words.flag(true) {
                    let cut = word
                        .char_indices()
                        .nth(room)
                        .map_or(word.len(), |(at, _)| at);
                    line.push_str(&word[..cut]);
                    word = &word[cut..];
                }
                lines.push(std::mem::take(&mut line).trim_end().into());
            }
        }
        if !line.trim().is_empty() || lines.len() == first {
            lines.push(line.trim_end().into());
        }
    }
    text::join(&lines, &separator.text_or("\n"))
}

fn comment(call: &Call) -> Result<String> {
    let names = [
        "style",
        "decoration",
        "beginning",
        "end",
        "prefix",
        "postfix",
        "prefix_count",
        "postfix_count",
        "newline",
    ];
    let [
        style,
        decoration,
        beginning,
        end,
        prefix,
        postfix,
        prefixes,
        postfixes,
        newline,
    ] = call.bind(names)?;
    let (opening, mark, closing) = match &*style.text_or("plain") {
        "plain" => ("", "# ", ""),
        "erlang" => ("", "% ", ""),
        "c" => ("", "// ", ""),
        "cblock" => ("/*", " * ", " */"),
        "xml" => ("<!--", " - ", "-->"),
        other => bail!("Invalid style '{other}'. Available styles: plain, erlang, c, cblock, xml"),
    };
    let mark = decoration.text_or(mark);
    let newline = newline.text_or("\n");
    let prefix = prefix.text_or(mark.trim_end());
    let postfix = postfix.text_or(mark.trim_end());
    let mut lines: Vec<Value> = Vec::new();
    lines.extend(
        Some(beginning.text_or(opening))
            .filter(|line| !line.is_empty())
            .map(Value::from),
    );
    if !prefix.is_empty() {
        let count = limits::list_length(limits::width(prefixes.int_or(1)?)?)?;
        lines.extend(std::iter::repeat_n(
            if prefix == newline { "" } else { &prefix }.into(),
            count,
        ));
    }
    // An empty line gets no space after its mark, unless it is the last.
    let marked = format!(
        "{mark}{}",
        call.text().replace(&*newline, &format!("{newline}{mark}"))
    );
    lines.push(
        marked
            .replace(
                &format!("{mark}{newline}"),
                &format!("{}{newline}", mark.trim_end()),
            )
            .into(),
    );
    lines.extend(std::iter::repeat_n(
        postfix.into(),
        limits::list_length(limits::width(postfixes.int_or(1)?)?)?,
    ));
    lines.extend(
        Some(end.text_or(closing))
            .filter(|line| !line.is_empty())
            .map(Value::from),
    );
    text::join(&lines, &newline)
}
