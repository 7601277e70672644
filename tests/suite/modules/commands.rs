//! The modules that run programs.

use crate::sandbox::Sandbox;

fn returns(task: &str, conditions: &str) {
    let tasks = format!(
        "- {task}\n  register: r\n  ignore_errors: true\n- assert: {{that: [{conditions}]}}"
    );
    Sandbox::new().tasks(&tasks, &[]).ok();
}

#[test]
fn no_shell_reads_a_command() {
    returns(
        r#"command: printf %s. "a b" '$(id)' > ;"#,
        r#""r.stdout == 'a b.$(id).>.;.'""#,
    );
    returns(
        "command: {argv: [echo, '#x', $NOT_SET]}",
        r#""r.stdout == '#x $NOT_SET'""#,
    );
}

#[test]
fn a_failure_has_the_code_and_the_output() {
    returns(
        "shell: echo out; echo err >&2; exit 3",
        r#"r.failed, r.changed, r.rc == 3, "r.stdout ~ r.stderr == 'outerr'""#,
    );
    returns(
        "command: ./no-such-program",
        "r.failed, not r.changed, r.rc == 2",
    );
}

#[test]
fn expect_answers_each_prompt_on_a_terminal() {
    let ask = r#"command: "sh -c 'for n in 1 2; do printf \"Word? \"; read w </dev/tty; all=$all$w; done; echo got $all'""#;
    returns(
        &format!("expect: {{{ask}, responses: {{'(?i)word': [a, b]}}}}"),
        r#""r.stdout.endswith('got ab')""#,
    );
    returns(
        &format!("expect: {{{ask}, responses: {{Word: a}}}}"),
        r#""r.stdout.endswith('got aa')""#,
    );
    returns(
        &format!("expect: {{{ask}, responses: {{Word: [a]}}}}"),
        r#""'No remaining responses' in r.msg""#,
    );
    returns(
        &format!("expect: {{{ask}, responses: {{Other: a}}, timeout: 0.2}}"),
        r#""'exceeded timeout' in r.msg""#,
    );
}
