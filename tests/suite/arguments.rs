//! `key=value` arguments and command lines.

use haler::internals::{FREE_FORM, FreeForm, key_values};
use haler::value::{Map, Value};
use proptest::prelude::*;

use crate::sandbox::{Sandbox, seeded};

#[test]
fn words_stay_together_in_quotes_and_templates() {
    for (line, free_form, expected) in [
        (
            r#"a=1 b="x y" c='it''s' d=p=q"#,
            FreeForm::None,
            r#"{'a': '1', 'b': 'x y', 'c': "it''s", 'd': 'p=q'}"#,
        ),
        (
            r"dest={{ a | default('b c') }}/x line=a\tb\.c",
            FreeForm::None,
            r#"{'dest': "{{ a | default('b c') }}/x", 'line': 'a\tb\\.c'}"#,
        ),
        (
            "main.yml name=n",
            FreeForm::Subject,
            "{'name': 'n', '_raw_params': 'main.yml'}",
        ),
        (
            "X=1 make  all chdir=/src 'creates=no'",
            FreeForm::Command,
            r#"{'chdir': '/src', '_raw_params': "X=1 make  all 'creates=no'"}"#,
        ),
        (
            "cat <<E\n  a\nE\n",
            FreeForm::Command,
            r"{'_raw_params': 'cat <<E\n  a\nE\n'}",
        ),
    ] {
        assert_eq!(
            Value::from(key_values(&line.into(), free_form).unwrap()).repr(),
            expected
        );
    }
    assert!(
        key_values(&"echo 'open".into(), FreeForm::Command)
            .unwrap_err()
            .message
            .contains("unbalanced")
    );
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn quoted_pairs_come_back_as_they_were(pairs in prop::collection::btree_map("[a-z_]{1,6}", "[a-zé0-9 ='/\"\n-]{0,12}", 1..5)) {
        let line: Vec<String> = pairs.iter().map(|(key, value)| format!("{key}=\"{}\"", value.replace('"', "\\\""))).collect();
        prop_assert_eq!(key_values(&line.join(" ").into(), FreeForm::None).unwrap(), pairs.iter().collect::<Map>());
    }

    #[test]
    fn a_command_line_keeps_its_spacing(line in "[a-z=|>]([a-z=|> \n]|'a  b'|\\{\\{ x \\}\\}){0,20}") {
        let parsed = key_values(&line.as_str().into(), FreeForm::Command).unwrap();
        prop_assert_eq!(parsed.get(FREE_FORM).and_then(Value::as_str), Some(line.as_str()));
    }

    #[test]
    fn any_line_is_split_or_refused_without_a_panic(line in "[a=é\\\\'\"{}%# \nxu0]{0,24}") {
        if let Err(error) = key_values(&line.into(), FreeForm::None) {
            prop_assert!(error.hint.is_some());
        }
    }
}

#[test]
fn each_command_s_help_has_an_example() {
    let sandbox = Sandbox::new();
    let mut paths = vec![String::new()];
    while let Some(path) = paths.pop() {
        let words: Vec<_> = path.split_whitespace().chain(["--help"]).collect();
        let help = sandbox.haler(&words).ok().says("Example").stdout;
        let listed = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .take_while(|line| !line.is_empty());
        let names = listed
            .filter_map(|line| line.split_whitespace().next())
            .filter(|name| *name != "help");
        paths.extend(names.map(|name| format!("{path} {name}")));
    }
}

#[test]
fn a_mistake_on_the_command_line_gets_a_next_step() {
    let sandbox = Sandbox::new();
    sandbox
        .haler(&["pull", "-K"])
        .exits(2)
        .says("-K is refused")
        .says("--become-password-file");
    sandbox
        .haler(&["mirror", "out"])
        .exits(5)
        .says("pass --url");
}
