use super::apt::cache;
use super::openpgp;
use crate::builtin::files::{Document, Encoding};
use crate::facts::distribution::code_name;
use crate::module::prelude::*;

pub static MODULE: Module =
    Module::new("ansible.builtin.apt_repository", "Adds or removes a line of apt's sources.", run)
        .params(&[
            Param::str("repo", "The line, or `ppa:OWNER/NAME`.").required(),
            Param::str("state", "Whether it should be there.").choices(&["absent", "present"]).default("present"),
            Param::str("filename", "The file in `sources.list.d`, without `.list`; by default from the URL."),
            Param::raw("mode", "The permissions of a new file.").default("0644"),
            Param::bool("update_cache", "Fetch the lists of packages after a change.")
                .aliases(&["update-cache"])
                .default("true"),
            Param::str("codename", "The release to take a PPA for, in place of the host's."),
            Param::bool("validate_certs", "Check Launchpad's certificate.").default("true"),
            Param::bool("install_python_apt", "haler needs no python3-apt, so it never installs it.").default("true"),
        ])
        .shared(&[cache::RETRIES])
        .notes("If the lists cannot be fetched after a change, the change is taken back, so that apt keeps working.");

/// Whether a line is switched on, and its words; nothing when it is no source.
fn parse(line: &str) -> Option<(bool, Vec<&str>)> {
    let source = line.trim().trim_start_matches('#').split('#').next()?;
    let words: Vec<&str> = source.split_whitespace().collect();
    let place = without_options(&words);
    let is_whole = place.len() > 2 || place.get(1).is_some_and(|suite| suite.ends_with('/'));
    (matches!(words.first(), Some(&("deb" | "deb-src"))) && is_whole).then(|| (!line.trim().starts_with('#'), words))
}

/// The URL, the suite and the components.
fn without_options<'a, 'b>(words: &'a [&'b str]) -> &'a [&'b str] {
    let has_options = words.get(1).is_some_and(|word| word.starts_with('['));
    let last = if has_options { words.iter().position(|word| word.ends_with(']')).unwrap_or(words.len()) } else { 0 };
    words.get(last + 1..).unwrap_or_default()
}

fn slug(text: &str) -> String {
    text.split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}

fn run(args: &Args, cx: &Context) -> Result<Outcome> {
    let (repo, present) = (args.str("repo").trim(), args.str("state") == "present");
    let release = args.opt_str("codename").map_or_else(|| code_name(cx.host), String::from);
    let ppa = repo.strip_prefix("ppa:").map(|ppa| ppa.split_once('/').unwrap_or((ppa, "ppa")));
    let line = ppa.map_or(repo.into(), |(owner, name)| {
        format!("deb https://ppa.launchpadcontent.net/{owner}/{name}/ubuntu {release} main")
    });
    let words = match parse(&line) {
        _ if repo.is_empty() => bail!("Please set argument 'repo' to a non-empty value"),
        Some((true, words)) if !line.contains('\n') => words,
        _ => {
            return Err(Error::new("Invalid repository string")
                .detail(repo)
                .hint("write it as 'deb URL SUITE COMPONENT'"));
        }
    };
    let address =
        without_options(&words)[0].rsplit("://").next().and_then(|rest| rest.rsplit('@').next()).unwrap_or_default();
    let name = args
        .opt_str("filename")
        .map_or_else(|| slug(&ppa.map_or(address.into(), |_| format!("{repo} {release}"))), String::from);
    let own = Path::new("/etc/apt/sources.list.d").join(format!("{name}.list"));
    let mut paths = cx.host.glob("/etc/apt/sources.list.d/*.list");
    paths.retain(|path| *path != own);
    paths.extend(["/etc/apt/sources.list".into(), own.clone()]);
    let files =
        paths.iter().map(|path| Document::read(cx.host, path, Encoding::default())).collect::<Result<Vec<_>>>()?;
    let state_of = |line: &str| parse(line).filter(|(_, known)| *known == words).map(|(is_on, _)| is_on);
    let mut is_there = files.iter().flat_map(|file| file.text.lines()).any(|line| state_of(line) == Some(true));
    let mut edits = Vec::new();
    for file in &files {
        let mut text = String::new();
        for old in file.text.split_inclusive('\n') {
            text.push_str(match state_of(old) {
                Some(true) if !present => "",
                Some(false) if present && !std::mem::replace(&mut is_there, true) => {
                    old.trim_start_matches(['#', ' ', '\t'])
                }
                _ => old,
            });
        }
        if present && !is_there && file.path == own {
            let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            text.extend([gap, line.split('#').next().unwrap_or_default().trim(), "\n"]);
        }
        edits.extend((text != file.text).then_some((file, text)));
    }
    if let Some((owner, name)) = ppa.filter(|_| present && !edits.is_empty()) {
        trust_ppa(args, cx, owner, name)?;
    }
    let mode = args.get("mode").map(Mode::parse).transpose()?.map(|mode| mode.applied_to(0o644, false, 0));
    let save = |file: &Document, text: &str| match text {
        "" => cx.gate.remove(file.path),
        text => Ok(cx
            .gate
            .write(&Write { default_mode: mode, ..Write::bytes(file.path, &file.bytes(text.into())?) })?
            .changed),
    };
    edits.iter().try_for_each(|(file, text)| save(file, text).map(drop))?;
    if !edits.is_empty()
        && args.flag("update_cache")
        && let Err(error) = cache::update(args, cx)
    {
        edits.iter().try_for_each(|(file, _)| save(file, &file.text).map(drop))?;
        return Err(error);
    }
    let listed = |wanted: fn(&Document, &str) -> bool| {
        edits.iter().filter(|(file, text)| wanted(file, text)).map(|(file, _)| file.path).collect::<Value>()
    };
    Ok(map! {
        "repo" => args.str("repo"), "state" => args.str("state"),
        "sources_added" => listed(|file, _| file.text.is_empty()), "sources_removed" => listed(|_, text| text.is_empty()),
    }.into())
}

fn trust_ppa(args: &Args, cx: &Context, owner: &str, name: &str) -> Result<()> {
    let about = openpgp::fetch(
        cx,
        &format!("https://api.launchpad.net/1.0/~{owner}/+archive/{name}"),
        args.flag("validate_certs"),
    )?;
    let about = crate::value::json::parse(&String::from_utf8_lossy(&about))?;
    let id = about.get("signing_key_fingerprint").and_then(|id| openpgp::id(id.as_str()?));
    let keys = openpgp::receive(
        cx,
        "hkps://keyserver.ubuntu.com",
        &id.ok_or_else(|| Error::new("the PPA has no signing key yet"))?,
    )?;
    let key = keys.first().ok_or_else(|| Error::new("the key server does not have the PPA's key"))?;
    let path = PathBuf::from(format!("/etc/apt/trusted.gpg.d/{}.gpg", slug(&format!("{owner} {name}"))));
    cx.gate.write(&Write { default_mode: Some(0o644), ..Write::bytes(&path, &key.bytes) }).map(drop)
}
