//! Templates, evaluated in a scope of the test's own.

use std::path::PathBuf;

use haler::internals::Keyring;
use haler::internals::{Scope, Templar};
use haler::value::{ErrorKind, Map, Result, SourceFile, Value, json, yaml};
use proptest::prelude::*;

use crate::sandbox::{Sandbox, seeded};

const VARIABLES: &str = r#"
l: [3, 1, 2]
d: {z: 1, a: x}
s: hello world
nul: null
part: {ok: 1, ko: '{{ nope }}'}
pl: [1, '{{ nope }}']
om: '{{ omit }}'
oml: [1, '{{ omit }}']
cond: 1 == 2
users: [{name: bob, g: dev, uid: 2}, {name: al, g: Ops, uid: 1, key: k}]
"#;

struct Variables {
    map: Map,
    keyring: Keyring,
    sandbox: Sandbox,
}

impl Scope for Variables {
    fn var(&self, name: &str) -> Result<Option<Value>> {
        Ok(self.map.get(name).cloned())
    }
    fn names(&self) -> Vec<String> {
        self.map.keys().map(|name| name.text().into()).collect()
    }
    fn hosts(&self) -> Vec<String> {
        vec!["localhost".into()]
    }
    fn host(&self, name: &str) -> Option<Box<dyn Scope + '_>> {
        (name == "localhost").then(|| {
            Box::new(Variables {
                map: self.map.clone(),
                ..Variables::new("")
            }) as _
        })
    }
    fn search_path(&self) -> Vec<PathBuf> {
        vec![self.sandbox.root().into()]
    }
    fn keyring(&self) -> &Keyring {
        &self.keyring
    }
    fn setting(&self, _: &str) -> Option<Value> {
        None
    }
}

impl Variables {
    fn new(more: &str) -> Variables {
        let text = [VARIABLES, more].concat();
        let map = yaml::Loader::new(text.as_bytes(), SourceFile::new("vars.yml".as_ref()), true)
            .single()
            .unwrap()
            .into_map()
            .unwrap();
        Variables {
            map,
            keyring: Keyring::default(),
            sandbox: Sandbox::new(),
        }
    }

    fn with(mut self, name: &str, value: Value) -> Variables {
        self.map.set(name, value);
        self
    }

    fn render(&self, template: &str) -> Result<Value> {
        Templar::new(self).resolve(&Value::from(template).trusted())
    }

    fn file(&self, name: &str) -> Result<Value> {
        Templar::new(self).render_file(&self.sandbox.path(name), &Map::new(), &Map::new())
    }
}

/// The engine has a big stack, and so must a test that goes deep.
fn on_big_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new()
        .stack_size(256 << 20)
        .spawn(test)
        .unwrap()
        .join()
        .unwrap();
}

#[test]
fn templates_give_what_ansible_gave() {
    let scope = Variables::new("");
    let mut wrong = Vec::new();
    for line in include_str!("../data/templates.tsv")
        .lines()
        .filter(|line| !line.starts_with('#'))
    {
        let (template, expected) = line.split_once('\t').unwrap();
        let result = scope.render(&template.replace('␤', "\n"));
        let got = result
            .as_ref()
            .map_or("fails".into(), |value| json::Style::default().write(value));
        if got != expected {
            wrong.push(format!(
                "{template}\n  expected {expected}\n  got      {got} {:?}",
                result.err().map(|error| error.to_string())
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn data_is_never_evaluated() {
    let scope = Variables::new("alias: '{{ fact }}'\nnested: {inner: ['{{ fact }}']}")
        .with("fact", "{{ 6 * 7 }}".into());
    scope
        .sandbox
        .write("data.txt", "{{ 6 * 7 }}")
        .write("page.j2", "{{ fact }}");
    for path in [
        "fact",
        "alias",
        "nested.inner[0]",
        "hostvars.localhost.alias",
        "vars.fact",
        "lookup('vars', 'alias')",
        "lookup('file', 'data.txt')",
        "lookup('template', 'page.j2')",
        "lookup('items', [fact])",
        "fact | to_json | from_json",
        "fact | to_yaml | from_yaml",
        "{fact: 1} | first",
        "'{' ~ '{ 6 * 7 }}'",
        "'{{ 6 * 7 }}'",
    ] {
        let once = scope.render(&format!("{{{{ {path} }}}}")).unwrap();
        assert_eq!(
            Templar::new(&scope).resolve(&once).unwrap().text(),
            "{{ 6 * 7 }}",
            "{path}"
        );
    }
}

#[test]
fn a_condition_takes_no_code_from_data() {
    let scope = Variables::new("").with("fact", "1 == 1".into());
    let condition = |text: &str| Templar::new(&scope).condition(&Value::from(text).trusted());
    for text in ["{{ fact }}", "{{ fact }} and true", "true and {{ fact }}"] {
        assert!(
            condition(text).unwrap_err().message.contains("untrusted"),
            "{text}"
        );
    }
    assert!(!condition("{{ cond }}").unwrap());
    assert!(condition("{{ l | length }} == 3").unwrap());
    assert!(condition("'{{ fact }}' == '1 == 1'").unwrap());
    assert!(condition("s").unwrap());
}

#[test]
fn a_secret_spreads_to_all_that_is_made_from_it_and_no_further() {
    let scope = Variables::new("accounts: [{name: al, password: '{{ token }}'}]")
        .with("token", Value::from("hunter2").secret());
    for template in [
        "{{ token | b64encode }}",
        "a {{ token }}",
        "{{ token[0] }}{{ 1 }}",
        "{{ token | list | first }}",
        "{% for letter in token %}{{ letter }}-{% endfor %}",
        "{{ ('{name: ' ~ token ~ '}') | from_yaml }}",
        "{{ accounts | to_json }}",
        "{{ accounts | map(attribute='password') | join }}",
        "{{ hostvars.localhost.accounts[0].password }}",
        "{{ {token: 1} }}",
    ] {
        assert!(scope.render(template).unwrap().is_secret(), "{template}");
    }
    for template in [
        "{{ accounts[0].name }}",
        "{{ accounts | map(attribute='name') | join }}",
        "{{ token is defined }}",
        "{% if token.startswith('h') %}yes{% endif %}",
    ] {
        assert!(!scope.render(template).unwrap().is_secret(), "{template}");
    }
    let accounts = scope
        .render("{{ accounts | selectattr('name', 'eq', 'al') | list }}")
        .unwrap();
    assert_eq!(
        accounts.masked().repr(),
        "[{'name': 'al', 'password': '********'}]"
    );
}

#[test]
fn an_error_never_quotes_a_secret() {
    let scope = Variables::new("").with("token", Value::from("hunter2(").secret());
    for expression in [
        "d[token]",
        "hostvars[token]",
        "token | human_to_bytes",
        "token | to_datetime",
        "s is search(token)",
        "s | hash(token)",
        "l | map(token)",
        "token is version('1', strict=true)",
        "lookup('file', token)",
        "lookup('vars', token)",
        "lookup(token)",
        "lookup('pipe', 'echo \"' ~ token ~ '\" >&2; false')",
        "nope | mandatory(token)",
        "undef(token)",
    ] {
        let error = scope
            .render(&format!("{{{{ {expression} }}}}"))
            .unwrap_err();
        let shown = haler::internals::describe(&error)
            + &error.fields.values().collect::<Value>().masked().repr();
        assert!(
            !shown.to_lowercase().contains("hunter"),
            "{expression}: {shown}"
        );
    }
}

#[test]
fn runaway_templates_are_refused() {
    on_big_stack(|| {
        let scope = Variables::new("ping: '{{ pong }}'\npong: ['{{ ping }}', '{{ ping }}']");
        scope
            .sandbox
            .write("self.j2", "{% include 'self.j2' %}")
            .write("circle.j2", "{% extends 'circle.j2' %}");
        for (template, complaint) in [
            ("{{ ping }}", "levels deep"),
            (
                "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
                "Recursive loop",
            ),
            (
                "{% set r = [] %}{% set _ = r.append(r) %}{{ r }}",
                "holds itself",
            ),
            ("{{ lookup('template', 'self.j2') }}", "Recursive loop"),
            ("{{ lookup('template', 'circle.j2') }}", "circle"),
            ("{{ 'x' * 10 ** 12 }}", "more than 64 MB"),
            (
                "{% set n = namespace(x=1) %}{% for _ in range(60) %}{% set n.x = [n.x, n.x] %}{% endfor %}{{ n.x }}",
                "more than 256 MB",
            ),
            ("{{ range(10 ** 12) }}", "more than 1000000 items"),
            (
                "{{ range(99) | product(repeat=9) }}",
                "more than 1000000 items",
            ),
        ] {
            let error = scope.render(template).unwrap_err().to_string();
            assert!(error.contains(complaint), "{template}: {error}");
        }
    });
}

#[test]
fn files_include_import_and_extend() {
    let scope = Variables::new("");
    scope.sandbox.write(
        "base.j2",
        "<{% block a %}A{% endblock %}|{% block b %}B{% endblock %}>\n",
    );
    scope
        .sandbox
        .write(
            "templates/lib.j2",
            "{% macro twice(x) %}{{ x }}{{ x }}{% endmacro %}",
        )
        .write("row.j2", "[{{ i }}]");
    scope.sandbox.write(
        "page.j2",
        "{% extends 'base.j2' %}{% from 'lib.j2' import twice %}\r\n\
         {% block b %}{{ twice(super()) }}{% for i in l %}{% include 'row.j2' %}{% endfor %}{% endblock %}\r\n",
    );
    assert_eq!(scope.file("page.j2").unwrap().text(), "<A|BB[3][1][2]>\n");
}

#[test]
fn bytes_that_are_not_utf8_survive() {
    let scope = Variables::new("");
    scope.sandbox.write("latin.j2", b"caf\xe9 {{ l[0] }}\n");
    assert_eq!(
        scope.file("latin.j2").unwrap().as_bytes().unwrap(),
        b"caf\xe9 3\n"
    );
}

#[test]
fn an_error_in_a_file_has_its_line() {
    let scope = Variables::new("");
    scope.sandbox.write(
        "page.j2",
        "#jinja2: lstrip_blocks: True\nfine\n{% if true %}\n{{ nope }}\n{% endif %}\n",
    );
    let error = scope.file("page.j2").unwrap_err();
    assert_eq!(
        (error.kind, error.origin.line, error.origin.path().unwrap()),
        (ErrorKind::Undefined, 4, &*scope.sandbox.path("page.j2"))
    );
}

#[test]
fn a_mistyped_variable_gets_a_hint() {
    assert_eq!(
        Variables::new("")
            .render("{{ usres }}")
            .unwrap_err()
            .hint
            .as_deref(),
        Some("did you mean 'users'?")
    );
}

const OPERANDS: &[&str] = &[
    "l",
    "d",
    "s",
    "nul",
    "nope",
    "users",
    "''",
    "'é%s{}\\\\'",
    "'-'",
    "0",
    "-1",
    "3",
    "1.5",
    "9223372036854775807",
    "(-9223372036854775807 - 1)",
    "true",
    "(1, 'a')",
    "[]",
    "[[1], 'a']",
    "omit",
    "'10.0.0.0/8'",
    "'::/0'",
];

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn no_filter_or_method_panics(
        name in prop::sample::select("batch slice center indent truncate wordwrap comment format round int random ipaddr \
            ipsubnet ipmath nthhost regex_replace regex_search split replace sort groupby human_readable human_to_bytes \
            strftime to_yaml to_json combine subelements permutations product relpath win_dirname urlsplit abs sum \
            .zfill .rsplit .find .format .insert .pop .ljust .startswith .update".split_whitespace().collect::<Vec<_>>()),
        operator in prop::sample::select(&["+", "-", "*", "//", "%", "**", "in", "<"][..]),
        operands in prop::collection::vec(prop::sample::select(OPERANDS), 1..4),
    ) {
        let scope = Variables::new("");
        let pipe = if name.starts_with('.') { "" } else { "|" };
        let first = operands[0];
        let rest = &operands[1..];
        for expression in [format!("({first}){pipe}{name}({})", rest.join(", ")), operands.join(&format!(" {operator} ")), format!("({first})[:{}]", rest.join(":"))] {
            let result = scope.render(&format!("{{{{ {expression} }}}}"));
            prop_assert!(result.map_or_else(|error| !error.message.is_empty(), |value| !value.is_lazy()), "{expression}");
        }
    }
}
