//! Imports follow `docs/architecture.md`, and each keyword and setting is read.

use std::path::{Path, PathBuf};

use haler::internals::{Host, Walk};
use regex::Regex;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Each file under the folder, by its path from there, with its text.
fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    let folder = root().join(folder);
    let entries = Host::local().walk(&folder, Walk::default()).unwrap();
    let files = entries.iter().filter(|entry| entry.stat.is_file());
    files
        .map(|file| {
            (
                file.path().into(),
                std::fs::read_to_string(folder.join(file.path())).unwrap(),
            )
        })
        .collect()
}

/// `inside` is the path of a module, with its final slash, or empty for the crate.
fn imports_point_down(inside: &str) {
    let page = std::fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let mut layers = Vec::new();
    for row in page
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split(" |").next())
    {
        let names = row
            .split(", ")
            .filter_map(|name| name.trim_matches(['`', '/']).strip_prefix(inside));
        layers.push(
            names
                .filter(|name| !name.contains('/'))
                .map(|name| name.trim_end_matches(".rs"))
                .collect::<Vec<_>>(),
        );
    }
    let depth = |name: &str| layers.iter().position(|layer| layer.contains(&name));
    let imports = Regex::new(&format!(
        r"crate::{}(\{{[^;]*\}}|\w+)",
        inside.replace('/', "::")
    ))
    .unwrap();
    for (path, text) in sources(&format!("src/{inside}")) {
        let own = path
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        if ["lib", "main", "mod"].contains(&own) {
            continue;
        }
        assert!(depth(own).is_some(), "{own} is in no layer");
        assert!(
            !text.contains("super::super::"),
            "{} hides an import from this test",
            path.display()
        );
        for found in imports.captures_iter(&text) {
            let names = found[1].split(|letter: char| !letter.is_alphanumeric() && letter != '_');
            for name in names.filter(|name| depth(name).is_some()) {
                assert!(
                    depth(name) >= depth(own),
                    "{} imports {name}",
                    path.display()
                );
            }
        }
    }
}

#[test]
fn the_layers_import_only_from_those_below() {
    imports_point_down("");
}

#[test]
fn a_task_cannot_name_the_runner() {
    imports_point_down("run/");
}

#[test]
fn each_keyword_is_read() {
    let all: String = sources("src").into_iter().map(|(_, text)| text).collect();
    let declaration = std::fs::read_to_string(root().join("src/playbook/keywords.rs")).unwrap();
    let keywords: Vec<_> = Regex::new(r#"(?m)^    (\w+) = ""#)
        .unwrap()
        .captures_iter(&declaration)
        .collect();
    assert!(keywords.len() > 30);
    for keyword in keywords {
        assert!(
            all.contains(&format!("Keyword::{}", &keyword[1])),
            "{}",
            &keyword[1]
        );
    }
}

#[test]
fn each_setting_is_read() {
    let (declaration, others): (Vec<_>, Vec<_>) = sources("src")
        .into_iter()
        .partition(|(path, _)| path == "settings.rs");
    let all: String = others.into_iter().map(|(_, text)| text).collect();
    let settings: Vec<_> = Regex::new(r#"(?m)^    (\w+) = "(\w+)":"#)
        .unwrap()
        .captures_iter(&declaration[0].1)
        .collect();
    assert!(settings.len() > 40);
    for setting in settings {
        // Templates ask for a setting by its name.
        assert!(
            all.contains(&format!("Setting::{}", &setting[1])) || all.contains(&setting[2]),
            "{}",
            &setting[2]
        );
    }
}

#[test]
fn a_module_cannot_change_the_host_without_the_gate() {
    let ways_round = [
        "Primitives",
        "Unjournaled",
        "unjournaled(",
        "Gate::new",
        "std::fs",
        "own::",
        "nix::unistd",
        "unsafe {",
    ];
    for folder in ["src/builtin", "src/facts"] {
        for (path, text) in sources(folder) {
            for way in ways_round {
                assert!(!text.contains(way), "{} names {way}", path.display());
            }
        }
    }
}

#[test]
fn nothing_moves_the_process_to_another_folder() {
    for (path, text) in sources("src") {
        assert!(!text.contains("set_current_dir"), "{}", path.display());
    }
}
