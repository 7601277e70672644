//! `pprint`. Under Ansible it wraps texts and tuples, and writes a list or a mapping on one line.

use crate::template::methods::text;
use crate::value::Value;

const WIDTH: usize = 80;

pub fn pretty(value: &Value) -> String {
    wrapped(value, 0, 0)
}

/// `indent` is the column that it starts in, and `after` the width of what follows its last line.
fn wrapped(value: &Value, indent: usize, after: usize) -> String {
    let whole = value.repr();
    if whole.chars().count() + indent + after <= WIDTH {
        whole
    } else if let Some(text) = value.as_str() {
        let is_outermost = usize::from(indent == 0);
        let lines = lines(text, indent + is_outermost, after + is_outermost);
        let joined = lines.join(&format!("\n{:1$}", "", indent + is_outermost));
        if indent == 0 && lines.len() > 1 {
            format!("({joined})")
        } else {
            joined
        }
    } else if value.is_tuple() {
        let items = value.one_or_many();
        let closing = if items.len() == 1 { ",)" } else { ")" };
        let item = |(index, item)| {
            wrapped(
                item,
                indent + 1,
                if index + 1 == items.len() {
                    after + closing.len()
                } else {
                    1
                },
            )
        };
        let items: Vec<_> = items.iter().enumerate().map(item).collect();
        format!(
            "({}{closing}",
            items.join(&format!(",\n{:1$}", "", indent + 1))
        )
    } else {
        whole
    }
}

/// The text in quoted pieces, cut at the ends of its lines and, where those are too long, of its words.
fn lines(text: &str, indent: usize, after: usize) -> Vec<String> {
    let quoted = |piece: &str| Value::from(piece).repr();
    let mut pieces = Vec::new();
    let mut left = text.len();
    for (_, line) in text::lines(text) {
        let mut start = 0;
        let mut end = 0;
        while end < line.len() {
            let word = line[end..]
                .find(char::is_whitespace)
                .map_or(line.len(), |length| end + length);
            let next = line.len() - line[word..].trim_start().len();
            let margin = indent + if next == left { after } else { 0 };
            if end > start && quoted(&line[start..next]).chars().count() + margin > WIDTH {
                pieces.push(quoted(&line[start..end]));
                start = end;
            }
            end = next;
        }
        pieces.push(quoted(&line[start..]));
        left -= line.len();
    }
    pieces
}
