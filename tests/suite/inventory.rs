//! Inventories and host patterns. The expected listings are those of ansible-inventory 2.22.

use std::collections::BTreeSet;

use haler::internals::Inventory;
use haler::value::{Map, SourceFile, Value};
use proptest::prelude::*;
use serde_json::json;

use crate::sandbox::{Sandbox, seeded};

const INI: &str = "
alone ansible_host=10.0.0.9
[web]
web[01:02]:2222 ports='[80, 443]' note=\"two words\"  # a comment
[db]
db1 primary=True
[prod:children]
web
db
[prod:vars]
tier = gold
";

const YAML: &str = "
all:
  hosts: {alone: {ansible_host: 10.0.0.9}}
  children:
    prod:
      vars: {tier: gold}
      children:
        web: {hosts: {'web[01:02]:2222': {ports: [80, 443], note: two words}}}
        db: {hosts: {db1: {primary: true}}}";

const TOML: &str = "
ungrouped.hosts.alone.ansible_host = '10.0.0.9'
prod = {children = ['web', 'db'], vars.tier = 'gold'}
web.hosts.'web[01:02]:2222' = {ports = [80, 443], note = 'two words'}
db.hosts.db1.primary = true";

fn listed(sandbox: &Sandbox, flags: &[&str]) -> serde_json::Value {
    sandbox
        .haler(&[&["inventory", "--list"], flags].concat())
        .ok()
        .stdout
        .parse()
        .unwrap()
}

fn read(text: &str) -> haler::value::Result<Inventory> {
    let mut inventory = Inventory::default();
    inventory
        .read_ini(text, SourceFile::NONE, false, &Map::new())
        .map(|()| inventory)
}

fn selected(inventory: &Inventory, pattern: &str) -> Vec<String> {
    inventory
        .select(pattern, &mut |_| {})
        .unwrap()
        .iter()
        .map(|&host| inventory.name(host).into())
        .collect()
}

#[test]
fn every_form_gives_the_same_hosts() {
    let web =
        json!({"ansible_port": 2222, "note": "two words", "ports": [80, 443], "tier": "gold"});
    let hostvars = json!({"alone": {"ansible_host": "10.0.0.9"}, "db1": {"primary": true, "tier": "gold"}, "web01": web, "web02": web});
    let expected = json!({
        "_meta": {"hostvars": hostvars, "profile": "inventory_legacy"},
        "all": {"children": ["ungrouped", "prod"]},
        "db": {"hosts": ["db1"]},
        "prod": {"children": ["web", "db"]},
        "ungrouped": {"hosts": ["alone"]},
        "web": {"hosts": ["web01", "web02"]},
    });
    let sandbox = Sandbox::new();
    sandbox
        .write("hosts", INI)
        .write("hosts.yml", YAML)
        .write("hosts.toml", TOML);
    sandbox
        .write("script", format!("#!/bin/sh\necho '{expected}'"))
        .chmod("script", 0o755);
    for source in ["hosts", "hosts.yml", "hosts.toml", "script"] {
        assert_eq!(listed(&sandbox, &["-i", source]), expected, "{source}");
    }
    let graph = "@all:\n  |--@ungrouped:\n  |  |--alone\n  |--@prod:\n  |  |--@web:\n  |  |  |--web01\n  |  |  |--web02\n  |  |--@db:\n  |  |  |--db1\n";
    assert_eq!(
        sandbox
            .haler(&["inventory", "-i", "hosts", "--graph"])
            .ok()
            .stdout,
        graph
    );
    sandbox.write("ansible.cfg", "[inventory]\nenable_plugins = yaml, ini");
    sandbox
        .haler(&["inventory", "-i", "script"])
        .exits(1)
        .says("'script', which is not enabled");
}

#[test]
fn a_folder_has_its_own_variables_and_can_construct_groups() {
    let sandbox = Sandbox::new();
    sandbox
        .write("inventory/1-hosts", INI)
        .write("inventory/README.md", "not read")
        .write("inventory/group_vars/db.yml", "size: 3");
    sandbox.write(
        "inventory/2-made.yml",
        "plugin: ansible.builtin.constructed
compose: {short: 'inventory_hostname[:2]'}
groups: {leaders: primary}
keyed_groups: [{key: tier, prefix: tier, parent_group: tiers}, {key: ports, prefix: port, separator: ''}]",
    );
    let listing = listed(&sandbox, &["-i", "inventory", "-i", "extra,"]);
    assert_eq!(
        listing["_meta"]["hostvars"]["db1"],
        json!({"primary": true, "short": {"__ansible_unsafe": "db"}, "size": 3, "tier": "gold"})
    );
    assert_eq!(
        [
            &listing["leaders"]["hosts"],
            &listing["tiers"]["children"],
            &listing["port443"]["hosts"],
            &listing["ungrouped"]["hosts"]
        ],
        [
            &json!(["db1"]),
            &json!(["tier_gold"]),
            &json!(["web01", "web02"]),
            &json!(["alone", "extra"])
        ]
    );
}

#[test]
fn the_node_is_in_its_type_and_environment_and_the_environment_wins() {
    let sandbox = Sandbox::new();
    sandbox
        .write("group_vars/web.yml", "{a: web, b: web, c: web}")
        .write("group_vars/prod.yml", "{b: prod, c: prod}");
    sandbox
        .write("group_vars/web_prod.yml", "c: both")
        .write("group_vars/db.yml", "this does: not: parse");
    let play = "- {hosts: 'web:&prod', gather_facts: no, tasks: [debug: {msg: '{{ [a, b, c, node_type, env] | join(\" \") }}'}]}";
    sandbox
        .play(play, &["--node-type", "web", "--env", "prod"])
        .ok()
        .says("web prod both web prod")
        .says("ok: [localhost]");
}

#[test]
fn patterns_name_hosts_in_order() {
    let inventory = read(INI).unwrap();
    for (pattern, expected) in [
        ("all", "alone web01 web02 db1"),
        ("db:web", "db1 web01 web02"),
        ("db alone", "db1 alone"),
        ("!web,prod", "db1"),
        ("all:&prod:!web02", "web01 db1"),
        ("*1", "web01 db1"),
        (r"~web\d2", "web02"),
        ("prod[1:]", "web02 db1"),
        ("prod[-1]:web[0]", "db1 web01"),
        ("nothing", ""),
    ] {
        assert_eq!(
            selected(&inventory, pattern).join(" "),
            expected,
            "{pattern}"
        );
    }
}

#[test]
fn a_value_is_a_python_literal_or_else_text() {
    let cases = [
        ("1  # one", "1"),
        ("(1, None)", "[1, None]"),
        ("[a, b]", "'[a, b]'"),
        ("007", "'007'"),
        ("yes", "'yes'"),
        ("~", "'~'"),
        ("a # b", "'a # b'"),
    ];
    for (text, expected) in cases {
        assert_eq!(
            read(&format!("[g:vars]\rx = {text}"))
                .unwrap()
                .group("g")
                .unwrap()
                .vars["x"]
                .repr(),
            expected
        );
    }
}

#[test]
fn a_bad_line_is_named() {
    for (text, cause) in [
        ("[a]\nh port", "key=value"),
        ("\n[a:kids]", ":kids"),
        ("[a:children]\na", "inside"),
        ("\nh[1:9999999]", "more than"),
    ] {
        let error = read(text).err().unwrap();
        assert!(
            error.message.contains(cause) && error.origin.line == 2,
            "{text}: {error}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn patterns_are_set_operations(groups in prop::collection::vec(prop::collection::btree_set("h[0-9]", 0..8), 3)) {
        let section = |(name, hosts): (&str, &BTreeSet<String>)| format!("[{name}]\n{}\n", Vec::from_iter(hosts.clone()).join("\n"));
        let inventory = read(&["a", "b", "c"].into_iter().zip(&groups).map(section).collect::<String>()).unwrap();
        let set = |pattern| BTreeSet::from_iter(selected(&inventory, pattern));
        let a = &groups[0];
        let b = &groups[1];
        let c = &groups[2];
        prop_assert_eq!(set("a:b"), a | b);
        prop_assert_eq!(set("!c,a,&b"), &(a & b) - c);
        prop_assert_eq!(set("!a"), &(b | c) - a);
    }

    #[test]
    fn a_hosts_values_keep_their_types(number in any::<i32>(), text in "[a-z][a-z é=#]{0,10}[a-z]") {
        let inventory = read(&format!("h n={number} t=\"{text}\" q=\"'{number}'\"")).unwrap();
        let expected = [("n", Value::from(number)), ("t", text.into()), ("q", number.to_string().into())];
        prop_assert_eq!(&**inventory.own_vars(0), &Map::from_iter(expected));
    }

    #[test]
    fn any_text_is_read_or_refused_without_a_panic(text in "[\\[\\]a0-2:=é'\"#;~*&! ,\n-]{0,30}") {
        match read(&text) {
            Ok(inventory) => prop_assert!(inventory.select(&text, &mut |_| ()).map_or(0, |hosts| hosts.len()) <= inventory.len()),
            Err(error) => prop_assert!(error.origin.line > 0),
        }
    }
}
