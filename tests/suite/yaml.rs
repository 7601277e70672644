//! Values, and the YAML 1.1 loader. The expected readings are those of ansible-core 2.22.

use haler::value::{Value, json, yaml};
use proptest::prelude::*;

use crate::sandbox::seeded;

#[test]
fn plain_scalars_mean_what_they_mean_to_ansible() {
    let cases = [
        (
            "[yes, Off, y, n, tRue, ~, '']",
            "[True, False, 'y', 'n', 'tRue', None, '']",
        ),
        (
            "[0644, 0x1F, 0b11, 1_000, 22:22, -0644, 0]",
            "[420, 31, 3, 1000, 1342, -420, 0]",
        ),
        (
            "[0o644, 089, 80:80, '0644', 1.2.3]",
            "['0o644', '089', '80:80', '0644', '1.2.3']",
        ),
        (
            "[1.0e+3, 1.10, .5, 1e3, 1.0e3, -.inf, 1.0e+20]",
            "[1000.0, 1.1, 0.5, '1e3', '1.0e3', -inf, 1e+20]",
        ),
        (
            "[2020-01-02, 2020-1-2, 2020-13-01]",
            "[datetime.date(2020, 1, 2), '2020-1-2', '2020-13-01']",
        ),
        (
            "[&b {x: 1, y: 1}, {y: 2, z: 3, <<: *b}]",
            "[{'x': 1, 'y': 1}, {'x': 1, 'y': 2, 'z': 3}]",
        ),
        ("\u{feff}a: 1\r\na: 2\r\n", "{'a': 2}"),
    ];
    for (text, expected) in cases {
        assert_eq!(yaml::parse(text).unwrap().repr(), expected);
    }
}

#[test]
fn nesting_and_alias_expansion_are_limited() {
    let deep = "[".repeat(100_000);
    assert!(
        yaml::parse(&deep)
            .unwrap_err()
            .message
            .contains("nested more than")
    );
    let layers =
        (1..30).map(|level| format!("- &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9)));
    let bomb = format!("- &a0 x\n{}", layers.collect::<String>());
    assert!(
        yaml::parse(&bomb)
            .unwrap_err()
            .message
            .contains("aliases expand")
    );
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn integers_read_the_same_in_every_base(number in 0..i64::MAX) {
        let sixty = format!("{}:{}", number / 60 + 1, number % 60);
        for text in [format!("{number}"), format!("0{number:o}"), format!("0x{number:x}"), format!("0b{number:b}")] {
            prop_assert_eq!(yaml::parse(&text).unwrap().as_int(), Some(number));
        }
        prop_assert_eq!(yaml::parse(&sixty).unwrap().as_int(), number.checked_add(60));
    }

    #[test]
    fn joined_lists_equal_copied_ones_whenever_they_are_read(steps in prop::collection::vec((0..40usize, any::<bool>()), 0..30)) {
        let mut stages = vec![(Value::from(Vec::<Value>::new()), 0)];
        let mut plain = Vec::new();
        for (count, read) in steps {
            let more: Vec<Value> = (plain.len()..plain.len() + count).map(|item| Value::from(item).secret_if(item == 100)).collect();
            let joined = stages.last().unwrap().0.joined(&more);
            plain.extend(more);
            prop_assert!(!read || joined.as_list() == Some(&plain[..]));
            stages.push((joined, plain.len()));
        }
        for (stage, length) in stages {
            prop_assert_eq!(stage.is_secret(), length > 100);
            prop_assert_eq!(stage.into_list().unwrap(), &plain[..length]);
        }
    }

    #[test]
    fn quoted_text_is_never_resolved(text in "[0-9a-fxo_:.+~ -]{0,10}|yes|null") {
        let quoted = json::Style::default().write(&text.as_str().into());
        prop_assert_eq!(yaml::parse(&quoted).unwrap().repr(), Value::from(text).repr());
    }

    #[test]
    fn any_text_is_read_or_refused_without_a_panic(text in "[\\[\\]{}&*!|>'\"%@:,?#a0-9_. \té\n-]{0,40}") {
        if let Err(error) = yaml::parse(&text) {
            prop_assert!(!error.message.is_empty());
        }
    }
}
