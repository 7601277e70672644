use super::openpgp;
use crate::module::prelude::*;

pub static MODULE: Module = module!(
    "ansible.builtin.deb822_repository",
    "Writes or removes a `.sources` file of apt.",
    Params,
    run
)
.rules(&[Rule::Exclusive(&["exclude", "include"])]);

params! {
    struct Params<'a> {
        /// Whether it should be there.
        state: Presence = "present",
        /// The file's permissions.
        mode: &'a Value = "0644",
        /// haler needs no python3-debian, so it never installs it.
         _install_python_debian: bool = "false",
        + FIELDS,
    }
}

/// In the order in which they are written. sources.list(5) describes each.
const FIELDS: &[Param] = &[
    Param::bool(
        "allow_downgrade_to_insecure",
        "Accept a source that has lost its signature.",
    ),
    Param::bool("allow_insecure", "Accept a source that is not signed."),
    Param::bool("allow_weak", "Accept a weak signature."),
    Param::list("architectures", "The architectures to take."),
    Param::bool("by_hash", "Fetch the indexes by their hashes."),
    Param::bool("check_date", "Trust the host's clock."),
    Param::bool("check_valid_until", "Refuse an index that has expired."),
    Param::list("components", "The components, such as `main`."),
    Param::int(
        "date_max_future",
        "How many seconds an index may lie in the future.",
    ),
    Param::bool("enabled", "Whether apt uses the source."),
    Param::list("exclude", "The packages to pass over."),
    Param::list("include", "The only packages to take."),
    Param::str("inrelease_path", "Where the InRelease file is."),
    Param::list("languages", "The translations to fetch."),
    Param::str("name", "What the source and its files are called.").required(),
    Param::bool("pdiffs", "Fetch the indexes as differences."),
    Param::str(
        "signed_by",
        "A key's URL, a keyring's path, fingerprints, or an armored key.",
    ),
    Param::list("suites", "The suites."),
    Param::list("targets", "The kinds of index to fetch."),
    Param::bool("trusted", "Trust the source whatever its signature."),
    Param::list("types", "Binary packages, source packages or both.")
        .choices(&["deb", "deb-src"])
        .default("deb"),
    Param::list("uris", "The archives' URLs."),
];

fn run(args: &Params, cx: &Context) -> Result<Outcome> {
    let slug = args
        .bound
        .get("name")
        .map(Value::text)
        .unwrap_or_default()
        .replace(char::is_whitespace, "-")
        .replace(
            |letter: char| !letter.is_alphanumeric() && !"_.-".contains(letter),
            "",
        );
    let given_name = args.bound.get("name").cloned();
    cx.gate
        .note_secrets(&Value::from(&slug).derived_from(given_name.as_slice(), &[]));
    let path = PathBuf::from(format!("/etc/apt/sources.list.d/{slug}.sources"));
    let key_path = |extension| PathBuf::from(format!("/etc/apt/keyrings/{slug}.{extension}"));
    let mut text = String::new();
    let mut key_file = None;
    if args.state == Presence::Absent {
        for path in &[path.clone(), key_path("asc"), key_path("gpg")] {
            cx.gate.remove(path)?;
        }
        return Ok(
            map! { "dest" => path, "repo" => Value::NULL, "key_filename" => Value::NULL }.into(),
        );
    }
    for (name, value) in FIELDS
        .iter()
        .filter_map(|param| Some((param.name, args.bound.get(param.name)?)))
    {
        let mut value = match value.as_bool() {
            Some(flag) => if flag { "yes" } else { "no" }.to_owned(),
            None => value
                .one_or_many()
                .iter()
                .map(Value::text)
                .collect::<Vec<_>>()
                .join(" "),
        };
        if name == "signed_by" && value.contains("://") && !value.contains("-----BEGIN") {
            let key = openpgp::fetch(cx, &value, true)?;
            let path = key_file.insert(key_path(if key.trim_ascii().starts_with(b"-----BEGIN") {
                "asc"
            } else {
                "gpg"
            }));
            cx.gate.directory(
                Path::new("/etc/apt/keyrings"),
                &Attributes::with_mode(0o755),
            )?;
            cx.gate.write(&Write {
                attributes: Attributes::with_mode(0o644),
                ..Write::bytes(path, &key)
            })?;
            value = path.to_string_lossy().into();
        }
        let field = match name {
            "name" => "X-Repolib-Name".into(),
            "uris" => "URIs".into(),
            _ => name
                .split('_')
                .map(|word| word[..1].to_uppercase() + &word[1..])
                .collect::<Vec<_>>()
                .join("-"),
        };
        // A value of several lines is folded, so that it cannot start another field.
        let folded = value.trim().lines().map(|line| {
            format!(
                "\n    {}",
                if line.trim().is_empty() {
                    "."
                } else {
                    line.trim()
                }
            )
        });
        let value = if value.trim().contains('\n') {
            folded.collect()
        } else {
            format!(" {}", value.trim())
        };
        text.extend([&field, ":", &value, "\n"]);
    }
    let attributes = Attributes {
        mode: super::apt_repository::source_mode(args.mode, args.bound)?,
        ..Attributes::default()
    };
    cx.gate.write(&Write {
        attributes,
        ..Write::bytes(&path, &text)
    })?;
    Ok(map! { "dest" => path, "repo" => text, "key_filename" => key_file }.into())
}
