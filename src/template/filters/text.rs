//! Filters that make text.

use crate::bail;
use crate::template::call::{Call, Plugin, plugins};
use crate::template::methods::text;
use crate::template::object::range_text;
use crate::template::tree::Operator;
use crate::template::{limits, operators, regex};
use crate::value::{Result, Value};

pub const FILTERS: &[Plugin] = plugins! {
    Nothing "string" => |call| {
        let value = call.render.consume(&range_text(&call.input).unwrap_or_else(|| call.input.clone()))?;
        Ok(if value.as_bytes().is_some() { value } else { value.text().into() })
    };
    Contents "pprint" => |call| Ok(super::pretty::pretty(&call.input));
    Contents "lower" => |call| Ok(call.as_marked(call.text().to_lowercase()));
    Contents "upper" => |call| Ok(call.as_marked(call.text().to_uppercase()));
    Contents "capitalize" => |call| Ok(call.as_marked(text::capitalize(&call.text())));
    Contents "title" => |call| Ok(text::title(&call.text(), |letter| letter.is_whitespace() || "-({[<".contains(letter)));
    Contents "trim" => |call| Ok(call.as_marked(text::strip(call, true, true)?));
    Contents "replace" => text::replace;
    Contents "split" => |call| text::split(call, false);
    Contents "center" => |call| Ok(call.as_marked(text::center(call)?));
    Contents "format" => |call| {
        let values = if call.named.is_empty() { Value::tuple(call.positional.clone()) } else { call.named.clone().into() };
        operators::binary(Operator::Remainder, &call.as_marked(call.text().into()), &values)
    };
    Contents "indent" => |call| Ok(call.as_marked(indent(call)?));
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
};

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
                    let mut cut = word
                        .char_indices()
                        .nth(room)
                        .map_or(word.len(), |(at, _)| at);
                    if at_hyphens.flag(true)
                        && let Some(hyphen) = word[..cut].rfind('-')
                        && word[..hyphen].contains(|letter| letter != '-')
                    {
                        cut = hyphen + 1;
                    }
                    line.push_str(&word[..cut]);
                    word = &word[cut..];
                }
                if !line.trim().is_empty() {
                    lines.push(line.trim_end().into());
                }
                line.clear();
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
