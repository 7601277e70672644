//! INI text as Python's `configparser` reads it.

/// Why a line cannot be read, with its number.
pub type Fault = (usize, &'static str);

pub struct Section {
    pub name: String,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub key: String,
    /// `None` when the line has no `=` or `:`. Deeper lines that follow are further lines of it.
    pub value: Option<String>,
    pub line: usize,
}

/// The text without its byte-order mark, and with one kind of line ending.
pub fn plain_lines(text: &str) -> String {
    text.trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
}

/// The sections in their order, a repeated one as often as it stands. `comment` starts a comment within a line.
pub fn parse(text: &str, comment: Option<&str>) -> Result<Vec<Section>, Fault> {
    let mut sections: Vec<Section> = Vec::new();
    let mut entry_indent = 0;
    let mut blank_lines = 0;
    for (index, raw) in plain_lines(text).lines().enumerate() {
        let line = index + 1;
        let content = comment
            .and_then(|start| raw.split(start).next())
            .unwrap_or(raw)
            .trim();
        let indent = raw.len() - raw.trim_start().len();
        if content.is_empty() || content.starts_with(['#', ';']) {
            blank_lines += usize::from(raw.trim().is_empty());
            continue;
        }
        let gap = std::mem::take(&mut blank_lines) + 1;
        let last = sections
            .last_mut()
            .and_then(|section| section.entries.last_mut());
        if let Some(Entry {
            value: Some(value), ..
        }) = last
            && indent > entry_indent
        {
            value.push_str(&"\n".repeat(gap));
            value.push_str(content);
        } else if let Some((name, _)) = content
            .strip_prefix('[')
            .and_then(|rest| rest.rsplit_once(']'))
        {
            sections.push(Section {
                name: name.into(),
                entries: Vec::new(),
            });
        } else {
            let section = sections.last_mut().ok_or((line, "is in no [section]"))?;
            let (key, value) = match content.split_once(['=', ':']) {
                Some((key, value)) => (key.trim(), Some(value.trim().into())),
                None => (content, None),
            };
            section.entries.push(Entry {
                key: key.into(),
                value,
                line,
            });
            entry_indent = indent;
        }
    }
    Ok(sections)
}
