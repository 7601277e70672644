use crate::builtin::files::Document;
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "community.general.git_config",
    "Sets or removes a setting of git.",
    Params,
    run
)
.rules(&[
    Rule::RequiredIf("scope", "local", &["repo"]),
    Rule::RequiredIf("scope", "file", &["file"]),
    Rule::RequiredIf("state", "present", &["value"]),
]);

choices! {
    pub(crate) enum AddMode { Add = "add", ReplaceAll = "replace-all" }
}

choices! {
    pub(crate) enum Scope { File = "file", Local = "local", Global = "global", System = "system" }
}

params! {
    struct Params<'a> {
        /// The setting: `user.name`.
        name: &'a str,
        /// Its value.
        value: Option<&'a str>,
        /// Whether it is set.
        state: Presence = "present",
        /// Replace its other values, or add to them.
        add_mode: AddMode = "replace-all",
        /// Which configuration.
        scope: Scope = "system",
        /// The repository, for the `local` scope.
        repo: Option<&'a str> => kind(Kind::Path),
        /// The file, for the `file` scope.
        file: Option<&'a Path>,
    }
}

/// The file is edited here, since `git config` takes the name and the value, either of which may hold a token,
/// only as arguments.
fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let key = Key::parse(args.name)?;
    let value = args.value.unwrap_or_default();
    let path = location(args, cx.host)?;
    let file = Document::utf8(cx.host, &path)?;
    let list = Command::new(cx.host.require("git")?)
        .args(["config", "--null", "--list", "--file"])
        .arg(&path);
    let listing = if file.exists {
        cx.host.probe(list.in_directory("/"))?.checked()?.out()
    } else {
        String::new()
    };
    let settings = listing
        .split_terminator('\0')
        .map(|setting| setting.split_once('\n').unwrap_or((setting, "")));
    let old: Vec<&str> = settings
        .filter(|(name, _)| Key::parse(name).is_ok_and(|own| own.is(&key)))
        .map(|(_, value)| value)
        .collect();
    let is_wanted = args.state == Presence::Present;
    let adds = args.add_mode == AddMode::Add;
    if !is_wanted && old.is_empty() {
        return Ok(Outcome::new().with("msg", "no setting to unset"));
    } else if is_wanted && (old == [value] || adds && old.contains(&value)) {
        return Ok(Outcome::new().with("msg", ""));
    }
    let text = key.edit(&file.text, is_wanted.then_some(value), is_wanted && adds);
    cx.gate.write(&Write::edit(&path, &file.bytes(text)?))?;
    Ok(Outcome::new().with("msg", "setting changed"))
}

fn location(args: &Params, host: &Host) -> Result<PathBuf> {
    let ask = |words: &[&str], folder: &str| {
        let answer = host
            .probe(
                Command::new(host.require("git")?)
                    .args(words)
                    .in_directory(folder),
            )?
            .checked()?;
        Ok::<_, Error>(Path::new(folder).join(answer.out().trim_end()))
    };
    match (
        args.scope,
        host.env(&format!(
            "GIT_CONFIG_{}",
            args.scope.as_str().to_uppercase()
        )),
    ) {
        (Scope::File, _) => host.real_path(args.file.unwrap_or(Path::new(""))),
        (Scope::Local, _) => ask(
            &["rev-parse", "--git-path", "config"],
            args.repo.unwrap_or_default(),
        ),
        (_, Some(path)) => Ok(path.into()),
        // Only a newer git can say where it was built to look.
        (Scope::System, None) => {
            Ok(ask(&["var", "GIT_CONFIG_SYSTEM"], "/").unwrap_or("/etc/gitconfig".into()))
        }
        _ => {
            let usual = PathBuf::from(host.expand("~/.gitconfig"));
            let other = Path::new(&host.expand(host.env("XDG_CONFIG_HOME").unwrap_or("~/.config")))
                .join("git/config");
            Ok(if host.exists(&other) && !host.exists(&usual) {
                other
            } else {
                usual
            })
        }
    }
}

/// `section.subsection.name`. Only the subsection tells capitals apart.
struct Key<'k> {
    section: &'k str,
    subsection: Option<&'k str>,
    name: &'k str,
}

fn escaped(text: &str) -> String {
    text.replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n")
        .replace('\t', r"\t")
}

impl<'k> Key<'k> {
    fn parse(text: &'k str) -> Result<Key<'k>> {
        let is_word = |word: &str| {
            !word.is_empty()
                && word
                    .chars()
                    .all(|letter| letter == '-' || letter.is_ascii_alphanumeric())
        };
        let (place, name) = text.rsplit_once('.').unwrap_or_default();
        let (section, subsection) = place
            .split_once('.')
            .map_or((place, None), |(section, rest)| (section, Some(rest)));
        if !is_word(section)
            || !is_word(name)
            || !name.starts_with(char::is_alphabetic)
            || text.contains(['\n', '\t'])
        {
            bail!("the name of a setting is section.name or section.subsection.name");
        }
        Ok(Key {
            section,
            subsection,
            name,
        })
    }

    fn is(&self, other: &Key) -> bool {
        self.section.eq_ignore_ascii_case(other.section)
            && self.subsection == other.subsection
            && self.name.eq_ignore_ascii_case(other.name)
    }

    fn header(&self) -> String {
        format!(
            "[{}{}]",
            self.section,
            self.subsection
                .map(|name| format!(" \"{}\"", escaped(name)))
                .unwrap_or_default()
        )
    }

    /// For a line that opens a section: whether it is this key's.
    fn opens(&self, line: &str) -> Option<bool> {
        let inside = line.trim_start().strip_prefix('[')?;
        let (section, rest) = inside.split_at(inside.find([' ', '\t', ']']).unwrap_or(0));
        let own_rest = &self.header()[1 + self.section.len()..];
        Some(
            section.eq_ignore_ascii_case(self.section)
                && rest.trim_start().starts_with(own_rest.trim_start()),
        )
    }

    /// The text with `value` in place of the key's last line, or at the end of its section, as git would put it.
    fn edit(&self, text: &str, value: Option<&str>, keep_others: bool) -> String {
        let mut lines = Vec::<String>::new();
        let mut inside = false;
        let mut section_end = None;
        let mut replaced = None;
        let mut source = text.lines();
        while let Some(mut line) = source.next().map(String::from) {
            let is_comment = line.trim_start().starts_with(['#', ';']);
            while let Some(more) = (!is_comment
                && (line.len() - line.trim_end_matches('\\').len()) % 2 == 1)
                .then(|| source.next())
                .flatten()
            {
                line = format!("{line}\n{more}");
            }
            inside = self.opens(&line).unwrap_or(inside);
            if inside
                && !keep_others
                && line
                    .split('=')
                    .next()
                    .is_some_and(|name| name.trim().eq_ignore_ascii_case(self.name))
            {
                replaced = Some(lines.len());
                continue;
            }
            section_end = (inside && !is_comment && !line.trim().is_empty())
                .then_some(lines.len() + 1)
                .or(section_end);
            lines.push(line);
        }
        let setting = value.map(|value| {
            let quote = if value.trim_matches(' ') != value || value.contains([';', '#']) {
                "\""
            } else {
                ""
            };
            format!("\t{} = {quote}{}{quote}", self.name, escaped(value))
        });
        match (setting, replaced.or(section_end)) {
            (Some(setting), Some(place)) => lines.insert(place, setting),
            (Some(setting), None) => lines.extend([self.header(), setting]),
            (None, Some(place @ 1..))
                if lines[place - 1] == self.header()
                    && lines
                        .get(place)
                        .is_none_or(|next| self.opens(next).is_some()) =>
            {
                // git keeps an empty section that a comment may be about.
                let above = lines[..place - 1]
                    .iter()
                    .rfind(|line| !line.trim().is_empty());
                if !above.is_some_and(|line| line.trim_start().starts_with(['#', ';'])) {
                    lines.remove(place - 1);
                }
            }
            (None, _) => {}
        }
        lines.iter().flat_map(|line| [line, "\n"]).collect()
    }
}
