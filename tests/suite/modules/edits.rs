//! What the modules that edit text make of a file.

use super::sh;
use crate::sandbox::Sandbox;

#[track_caller]
fn edited(before: &[u8], task: &str) -> Vec<u8> {
    let sandbox = Sandbox::new();
    sandbox
        .write("it", before)
        .tasks(&format!("- {}", task.replacen('{', "{path: it, ", 1)), &[])
        .ok();
    std::fs::read(sandbox.path("it")).unwrap()
}

#[test]
fn lines_and_blocks_go_where_ansible_puts_them() {
    let block = |text: &str| format!("# BEGIN\n{text}\n# END\n");
    for (before, task, after) in [
        (
            "a=1\nb\na=2\n",
            "lineinfile: {regexp: '^a=', line: a=3}",
            "a=1\nb\na=3\n".into(),
        ),
        (
            "a=1\nb\na=2\n",
            "lineinfile: {regexp: '^a=', line: a=3, firstmatch: true}",
            "a=3\nb\na=2\n".into(),
        ),
        (
            "a=3\na=2\n",
            "lineinfile: {regexp: '^a=', line: a=3}",
            "a=3\na=3\n".into(),
        ),
        ("a\nb", "lineinfile: {line: c}", "a\nb\nc\n".into()),
        (
            "a\nb\na\n",
            "lineinfile: {line: c, insertbefore: '^a$'}",
            "a\nb\nc\na\n".into(),
        ),
        (
            "a\nb\n",
            "lineinfile: {line: c, insertafter: '^a$'}",
            "a\nc\nb\n".into(),
        ),
        (
            "a\n",
            "lineinfile: {line: c, insertbefore: BOF}",
            "c\na\n".into(),
        ),
        (
            "a\n",
            "lineinfile: {line: c, regexp: x, backrefs: true}",
            "a\n".into(),
        ),
        (
            "a\r\nb\r\n",
            "lineinfile: {line: a, state: absent}",
            "b\r\n".into(),
        ),
        (
            "a\nb\n",
            "blockinfile: {block: x, marker: '# {mark}', insertbefore: b}",
            format!("a\n{}b\n", block("x")),
        ),
        (
            &block("x"),
            "blockinfile: {block: y, marker: '# {mark}'}",
            block("y"),
        ),
        (
            &block("x"),
            "blockinfile: {marker: '# {mark}'}",
            String::new(),
        ),
        (
            "o [ o ] o",
            r"replace: {regexp: o, replace: x, after: '\[', before: '\]'}",
            "o [ x ] o".into(),
        ),
        (
            "ab\ncd\n",
            r"replace: {regexp: '^(.)(.)$', replace: '\2\1'}",
            "ba\ndc\n".into(),
        ),
    ] {
        assert_eq!(
            String::from_utf8(edited(before.as_bytes(), task)).unwrap(),
            after,
            "{task}"
        );
    }
}

/// A pattern is only compiled for lines that have its plain text, which must never hide a match.
#[test]
fn patterns_match_lines_without_their_optional_text() {
    for pattern in [
        "^keys?=",
        "^(long-)?key",
        "nothing|key",
        "(?i)KEY",
        "ke[xy]",
        "keyx{0,2}=",
        r"\x6bey",
        "k(?:ey|ingdom)",
        "[]k]ey",
        r"key\.*=",
    ] {
        assert_eq!(
            edited(
                b"key=1\n",
                &format!("lineinfile: {{regexp: '{pattern}', state: absent}}")
            ),
            b"",
            "{pattern}"
        );
    }
}

#[test]
fn bytes_that_are_not_utf8_survive() {
    let odd = b"caf\xe9 \xff\xfe \xf4\x8f\xbf\xbf \0\n";
    for task in [
        "lineinfile: {regexp: ^old, line: new}",
        "replace: {regexp: old, replace: new}",
    ] {
        assert_eq!(
            edited(&[odd, &b"old\n"[..]].concat(), task),
            [odd, &b"new\n"[..]].concat()
        );
    }
    assert!(edited(odd, "blockinfile: {block: x}").starts_with(odd));
    assert_eq!(
        edited(
            b"caf\xe9\n",
            "replace: {regexp: é, replace: è, encoding: latin-1}"
        ),
        b"caf\xe8\n"
    );
}

#[test]
fn find_and_stat_describe_what_is_there() {
    let sandbox = Sandbox::new();
    sh(
        &sandbox,
        "mkdir -p t/d; echo needle > t/d/a.log; echo hay > t/b.log; touch -d 2001-01-01 t/old t/.hidden; ln -s .. t/d/up",
    );
    let found = |tests: &str| {
        let tasks = format!(
            "- find: {{paths: t, {tests}}}\n  register: r\n- copy: {{dest: out, content: \"{{{{ r.files | map(attribute='path') | join(' ') }}}}\"}}"
        );
        sandbox.tasks(&tasks, &[]).ok();
        sandbox.read("out")
    };
    assert_eq!(
        found("patterns: '*.log', recurse: true, follow: true"),
        "t/b.log t/d/a.log"
    );
    assert_eq!(found("contains: need, recurse: true"), "t/d/a.log");
    assert_eq!(found("age: 52w, hidden: true"), "t/.hidden t/old");
    assert_eq!(found("size: 1, excludes: 'a*', recurse: true"), "t/b.log");
    let tasks = "- stat: path=t/d/up\n  register: r\n- assert: {that: [r.stat.islnk, r.stat.lnk_target == '..', r.stat.checksum is undefined]}";
    sandbox.tasks(tasks, &[]).ok();
}

#[test]
fn bytes_in_a_text_parameter_are_text_or_refused_and_never_empty() {
    let sandbox = crate::sandbox::Sandbox::new();
    sandbox.write("file", "kept\ngone\n");
    let task = |search: &str| {
        format!(
            "- lineinfile: {{path: file, search_string: !!binary {search}, state: !!binary YWJzZW50}}"
        )
    };
    sandbox
        .tasks(&task("/v8="), &[])
        .never_says("changed=1")
        .says("not UTF-8");
    sandbox.tasks(&task("Z29uZQ=="), &[]).ok();
    assert_eq!(sandbox.read("file"), "kept\n");
}
