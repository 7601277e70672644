//! Imports follow `docs/architecture.md`.

use std::path::Path;

use haler::system::{Host, Walk};

#[test]
fn imports_point_down() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split(" |").next());
    let layers: Vec<Vec<&str>> = rows
        .map(|row| row.split(", ").map(|name| name.trim_matches(['`', '/']).trim_end_matches(".rs")).collect())
        .collect();
    let depth = |name: &str| layers.iter().position(|layer| layer.contains(&name));
    let imports = regex::Regex::new(r"crate::(\{[^;]*\}|\w+)").unwrap();
    for entry in
        Host::local().walk(root.join("src"), Walk::default()).unwrap().iter().filter(|entry| entry.stat.is_file())
    {
        let own = entry.path().iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "main"].contains(&own) {
            continue;
        }
        let text = std::fs::read_to_string(root.join("src").join(entry.path())).unwrap();
        let names = imports
            .captures_iter(&text)
            .flat_map(|found| found.get(1).unwrap().as_str().split(|letter: char| !letter.is_alphanumeric()));
        for name in names.filter(|name| depth(name).is_some()) {
            assert!(depth(own).is_some() && depth(name) >= depth(own), "{} imports {name}", entry.path().display());
        }
    }
}
