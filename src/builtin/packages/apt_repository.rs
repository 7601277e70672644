use super::apt::cache;
use super::apt::cache::Retries;
use super::openpgp;
use crate::builtin::files::{Document, Encoding, joined};
use crate::facts::distribution::code_name;
use crate::module::prelude::*;
use crate::value::json;

pub static MODULE: Module =
    module!("ansible.builtin.apt_repository", "Adds or removes a line of apt's sources.", Params, run).notes(
        "If the lists cannot be fetched after a change, the change is taken back, so that apt keeps working. \
             `ppa:` has not been tried against Launchpad.",
    );

params! {
    struct Params<'a> {
        /// The line, or `ppa:OWNER/NAME`.
        repo: &'a str,
        /// Whether it should be there.
        state: Presence = "present",
        /// The file in `sources.list.d`, without `.list`; by default from the URL.
        filename: Option<&'a str>,
        /// The permissions of a new file.
        mode: &'a Value = "0644",
        /// Fetch the lists of packages after a change.
        update_cache: bool = "true" => aliases(&["update-cache"]),
        /// The release to take a PPA for, in place of the host's.
        codename: Option<&'a str>,
        /// Check Launchpad's certificate.
        validate_certs: bool = "true",
        /// haler needs no python3-apt, so it never installs it.
        _install_python_apt: bool = "true",
        ..retries: Retries,
    }
}

const FOLDER: &str = "/etc/apt/sources.list.d";

/// Whether a line is switched on, and its words; `None` when it is no source.
fn parse(line: &str) -> Option<(bool, Vec<&str>)> {
    let source = line.trim().trim_start_matches('#').split('#').next()?;
    let words: Vec<&str> = source.split_whitespace().collect();
    let place = without_options(&words);
    let is_whole = place.len() > 2 || place.get(1).is_some_and(|suite| suite.ends_with('/'));
    (matches!(words.first(), Some(&("deb" | "deb-src"))) && is_whole)
        .then(|| (!line.trim().starts_with('#'), words))
}

/// The URL, the suite and the components.
fn without_options<'a, 'b>(words: &'a [&'b str]) -> &'a [&'b str] {
    let has_options = words.get(1).is_some_and(|word| word.starts_with('['));
    let last = if has_options {
        words
            .iter()
            .position(|word| word.ends_with(']'))
            .unwrap_or(words.len())
    } else {
        0
    };
    words.get(last + 1..).unwrap_or_default()
}

fn slug(text: &str) -> String {
    text.split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let repo = args.repo.trim();
    let present = args.state == Presence::Present;
    let ppa = Ppa::named(args, cx.host);
    let line = ppa.as_ref().map_or(repo.into(), Ppa::line);
    let parsed = if line.contains('\n') {
        None
    } else {
        parse(&line)
    };
    let Some((true, words)) = parsed else {
        return Err(Error::new("Invalid repository string")
            .detail(repo)
            .hint("write it as 'deb URL SUITE COMPONENT'"));
    };
    let url = without_options(&words)[0];
    let address = url
        .rsplit("://")
        .next()
        .and_then(|rest| rest.rsplit('@').next())
        .unwrap_or(url);
    let usual_name = slug(
        &ppa.as_ref()
            .map_or(address.into(), |ppa| format!("{repo} {}", ppa.release)),
    );
    let own = Path::new(FOLDER).join(format!("{}.list", args.filename.unwrap_or(&usual_name)));

    let mut paths = cx.host.glob(format!("{FOLDER}/*.list"));
    paths.retain(|path| *path != own);
    paths.extend(["/etc/apt/sources.list".into(), own]);
    let files = paths
        .iter()
        .map(|path| Document::read(cx.host, path, Encoding::default()));
    let files = files.collect::<Result<Vec<_>>>()?;
    let edits = edits(&files, &line, &words, present);
    if !edits.is_empty() {
        if present && let Some(ppa) = ppa {
            ppa.trust(args, cx)?;
        }
        apply(args, cx, &edits)?;
    } else if args.update_cache && cache::steps(cx).were_cut_short {
        cache::update(&args.retries, super::locks::PATIENCE, cx)?;
    }
    let added = edits
        .iter()
        .filter(|(file, _)| file.text.is_empty())
        .map(|(file, _)| file.path);
    let removed = edits
        .iter()
        .filter(|(_, text)| text.is_empty())
        .map(|(file, _)| file.path);
    let outcome = Outcome::new()
        .with("repo", args.repo)
        .with("state", args.state);
    Ok(outcome
        .with("sources_added", added.collect::<Value>())
        .with("sources_removed", removed.collect::<Value>()))
}

/// A file, and its new text.
type Edit<'a> = (&'a Document<'a>, String);

/// A line that is only commented out is switched on where it is. Else it goes into the last of `files`.
fn edits<'a>(files: &'a [Document], line: &str, words: &[&str], present: bool) -> Vec<Edit<'a>> {
    let is_on = |line: &str| {
        parse(line)
            .filter(|(_, known)| known == words)
            .map(|(is_on, _)| is_on)
    };
    let mut is_there = files
        .iter()
        .flat_map(|file| file.text.lines())
        .any(|line| is_on(line) == Some(true));
    let mut edits = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let mut text = String::new();
        for old in file.text.split_inclusive('\n') {
            match is_on(old) {
                Some(true) if !present => {}
                Some(false) if present && !is_there => {
                    text.push_str(old.trim_start_matches(['#', ' ', '\t']));
                    is_there = true;
                }
                _ => text.push_str(old),
            }
        }
        if present && !is_there && index + 1 == files.len() {
            text = joined(
                &text,
                &[line.split('#').next().unwrap_or_default().trim(), "\n"],
            );
        }
        edits.extend((text != file.text).then_some((file, text)));
    }
    edits
}

fn apply(args: &Params, cx: &Context, edits: &[Edit]) -> Result<()> {
    let default_mode =
        source_mode(args.mode, args.bound)?.map(|mode| mode.applied_to(0o644, false, 0));
    let save = |file: &Document, text: &str| {
        if text.is_empty() {
            return cx.gate.remove(file.path).map(drop);
        }
        cx.gate
            .write(&Write {
                default_mode,
                ..Write::edit(file.path, &file.bytes(text.into())?)
            })
            .map(drop)
    };
    if args.update_cache {
        cache::steps(cx).begin()?;
    }
    for (file, text) in edits {
        save(file, text)?;
    }
    if args.update_cache
        && let Err(error) = cache::update(&args.retries, super::locks::PATIENCE, cx)
    {
        for (file, _) in edits {
            save(file, &file.text)?;
        }
        return cache::steps(cx).finish().and(Err(error));
    }
    Ok(())
}

/// A source with a secret in it only gets the usual mode when the task asks for it.
pub(super) fn source_mode(mode: &Value, args: &crate::module::Args) -> Result<Option<Mode>> {
    if args.is_given("mode") || !args.hold_secret() {
        Mode::parse(mode).map(Some)
    } else {
        Ok(None)
    }
}

/// An archive on Launchpad.
struct Ppa<'a> {
    owner: &'a str,
    name: &'a str,
    release: String,
}

impl<'a> Ppa<'a> {
    fn named(args: &'a Params<'a>, host: &Host) -> Option<Ppa<'a>> {
        let path = args.repo.trim().strip_prefix("ppa:")?;
        let (owner, name) = path.split_once('/').unwrap_or((path, "ppa"));
        Some(Ppa {
            owner,
            name,
            release: args.codename.map_or_else(|| code_name(host), String::from),
        })
    }

    fn line(&self) -> String {
        format!(
            "deb https://ppa.launchpadcontent.net/{}/{}/ubuntu {} main",
            self.owner, self.name, self.release
        )
    }

    fn trust(&self, args: &Params, cx: &Context) -> Result<()> {
        let Ppa { owner, name, .. } = self;
        let url = format!("https://api.launchpad.net/1.0/~{owner}/+archive/{name}");
        let about = json::parse(&String::from_utf8_lossy(&openpgp::fetch(
            cx,
            &url,
            args.validate_certs,
        )?))?;
        let id = about
            .get("signing_key_fingerprint")
            .and_then(|id| openpgp::id(id.as_str()?));
        let id = id.ok_or_else(|| Error::new("the PPA has no signing key yet"))?;
        let keys = openpgp::receive(cx, "hkps://keyserver.ubuntu.com", &id)?;
        let key = keys
            .first()
            .ok_or_else(|| Error::new("the key server does not have the PPA's key"))?;
        let path = PathBuf::from(format!(
            "/etc/apt/trusted.gpg.d/{}.gpg",
            slug(&format!("{owner} {name}"))
        ));
        cx.gate
            .write(&Write {
                default_mode: Some(0o644),
                ..Write::bytes(&path, &key.bytes)
            })
            .map(drop)
    }
}
