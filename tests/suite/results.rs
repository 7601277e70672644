//! Results off the beaten path: the same as Ansible's, or better where the docs say so.

use crate::machine::Machine;
use crate::sandbox::{Sandbox, has_machines, has_program};

/// What a file holds after a task, which must change nothing when it runs again.
fn edited(before: &str, task: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("file", before).tasks(task, &[]).ok();
    sandbox.tasks(task, &[]).ok().says("changed=0");
    sandbox.read("file")
}

fn holds(tasks: &str, conditions: &[&str]) {
    let conditions = serde_json::to_string(conditions).unwrap();
    Sandbox::new()
        .write("file", "text\n")
        .tasks(&format!("{tasks}\n- assert: {{that: {conditions}}}"), &[])
        .ok();
}

#[test]
fn a_file_with_crlf_is_edited_and_keeps_its_endings() {
    for (task, after) in [
        (
            "- lineinfile: {path: file, regexp: '^b$', state: absent}",
            "a=1\r\n",
        ),
        (
            "- lineinfile: {path: file, line: c, insertafter: '1$'}",
            "a=1\r\nc\r\nb\r\n",
        ),
        (
            "- replace: {path: file, regexp: '^a=1$', replace: a=2}",
            "a=2\r\nb\r\n",
        ),
        (
            "- blockinfile: {path: file, block: c, marker: '{mark}'}",
            "a=1\r\nb\r\nBEGIN\r\nc\r\nEND\r\n",
        ),
        (
            "- ini_file: {path: file, option: c, value: '3'}",
            "a=1\r\nb\r\nc = 3\r\n",
        ),
    ] {
        assert_eq!(edited("a=1\r\nb\r\n", task), after, "{task}");
    }
}

#[test]
fn a_backslash_before_r_is_no_carriage_return() {
    for task in [
        r"- replace: {path: file, regexp: '^dir=old$', replace: 'dir=C:\\run'}",
        r"- lineinfile: {path: file, regexp: '^dir=[^\r\n]*', line: 'dir=C:\run'}",
    ] {
        assert_eq!(edited("dir=old\r\nb\r\n", task), "dir=C:\\run\r\nb\r\n");
    }
}

#[test]
fn a_path_that_is_cut_short_is_refused_however_it_was_made() {
    for path in [
        "[d, e] | join('/')",
        "'%s/%s' | format(d, e)",
        "'{}/{}'.format(d, e)",
        "z | trim",
    ] {
        let sandbox = Sandbox::new();
        let task = format!(
            "- file: {{path: \"{{{{ {path} }}}}\", state: absent}}\n  vars: {{d: sites, e: '', z: 'sites/{{{{ e }}}}'}}"
        );
        sandbox
            .write("sites/keep", "x")
            .tasks(&task, &[])
            .exits(2)
            .says("refusing to remove");
    }
}

#[test]
fn a_remote_copy_leaves_the_mode_of_the_folder_that_it_lands_in() {
    let sandbox = Sandbox::new();
    sandbox
        .write("app/file", "x")
        .write("etc/other", "x")
        .chmod("etc", 0o755);
    sandbox
        .tasks(
            "- copy: {src: app, dest: etc, remote_src: true, mode: '0640'}",
            &[],
        )
        .ok();
    assert_eq!(
        [sandbox.mode("etc"), sandbox.mode("etc/app/file")],
        [0o755, 0o640]
    );
}

#[test]
fn a_node_under_two_names_is_one_host() {
    let fleet = crate::origin::Fleet::new();
    fleet.push("- {hosts: all, gather_facts: false, tasks: [set_fact: {seen: 1}]}
- {hosts: web, gather_facts: false, tasks: [assert: {that: [seen == 1, a == b, group_names | length == 2, groups.all | length == 1]}]}");
    fleet.write("hosts", "[web]\nlocalhost a=1\n[db]\n127.0.0.1 b=1\n");
    fleet
        .pull(&["-i", fleet.path("hosts").to_str().unwrap()])
        .ok()
        .says("ok=2");
}

#[test]
fn ini_file_edits_the_real_line_and_leaves_comments() {
    let task = "- ini_file: {path: file, section: s, option: size, value: '2'}";
    assert_eq!(
        edited("[s]\n; size\n; size = 0\nsize = 1\n", task),
        "[s]\n; size\n; size = 0\nsize = 2\n"
    );
    assert_eq!(
        edited("[s]\n; size\n; size = 0\n", task),
        "[s]\n; size\nsize = 2\n"
    );
}

#[test]
fn a_marker_that_cannot_be_found_again_is_refused() {
    for marker in ["'# mine'", r#""\n# {mark}""#] {
        let sandbox = Sandbox::new();
        let task = format!("- blockinfile: {{path: file, block: x, marker: {marker}}}");
        sandbox
            .write("file", "a\n")
            .tasks(&task, &[])
            .exits(2)
            .says("marker");
        assert_eq!(sandbox.read("file"), "a\n");
    }
}

#[test]
fn a_path_whose_last_part_came_out_empty_is_not_removed() {
    for value in ["null", "''"] {
        let sandbox = Sandbox::new();
        let task = format!(
            "- file: {{path: 'sites/{{{{ site }}}}', state: absent}}\n  vars: {{site: {value}}}"
        );
        sandbox.write("sites/keep", "x").tasks(&task, &[]).exits(2);
        assert_eq!(sandbox.read("sites/keep"), "x");
    }
}

#[test]
fn unsafe_writes_still_validates_and_backs_up() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "old");
    sandbox
        .tasks(
            "- copy: {content: new, dest: file, unsafe_writes: true, validate: 'false %s'}",
            &[],
        )
        .exits(2);
    let tasks =
        "- {copy: {content: new, dest: file, unsafe_writes: true, backup: true}, register: r}
- assert: {that: \"lookup('file', r.backup_file) == 'old'\"}";
    sandbox.tasks(tasks, &[]).ok();
}

#[test]
fn a_remote_copy_of_a_folder_honours_mode() {
    let sandbox = Sandbox::new();
    sandbox.write("from/deep/file", "x");
    sandbox
        .tasks(
            "- copy: {src: from/, dest: to, remote_src: true, mode: 'go='}",
            &[],
        )
        .ok();
    assert_eq!(sandbox.mode("to/deep/file"), 0o600);
}

#[test]
fn a_new_file_follows_the_default_acl_of_its_folder() {
    if !has_program("setfacl") {
        return;
    }
    let sandbox = Sandbox::new();
    let tasks = "- shell: mkdir folder; setfacl -d -m u:daemon:rw,o::- folder; touch folder/by-hand
- copy: {content: x, dest: folder/new}
- shell: test \"$(getfacl -c folder/by-hand)\" = \"$(getfacl -c folder/new)\"";
    sandbox.tasks(tasks, &[]).ok();
}

#[test]
fn a_decimal_mode_warns_in_a_run_and_in_a_check() {
    let sandbox = Sandbox::new();
    sandbox
        .tasks("- file: {path: file, state: touch, mode: 644}", &[])
        .ok()
        .says("1204");
    sandbox.haler(&["check", "site.yml"]).says("1204");
}

#[test]
fn a_handler_includes_a_block() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "bounce.yml",
        "- block: [shell: echo stop >>log, fail: ]\n  rescue: [shell: echo start >>log]",
    );
    let play = "- hosts: localhost
  gather_facts: false
  tasks: [{command: 'true', notify: bounce}]
  handlers: [{name: bounce, include_tasks: bounce.yml}]";
    sandbox.play(play, &[]).ok();
    assert_eq!(sandbox.read("log"), "stop\nstart\n");
}

#[test]
fn a_bad_strategy_or_loop_control_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox
        .play("- {hosts: localhost, strategy: lineer, tasks: []}", &[])
        .exits(4)
        .says("lineer");
    for control in ["pause: soon", "extended: perhaps"] {
        let ran = sandbox.tasks(
            &format!("- {{debug: , loop: [1, 2], loop_control: {{{control}}}}}"),
            &[],
        );
        assert_ne!(ran.code, 0, "{control}");
    }
}

#[test]
fn arguments_are_rendered_once_for_all_tries() {
    let tasks = "- shell: echo {{ 1000000000 | random }} >>tries; test $(wc -l <tries) = 3
  register: r
  until: r.rc == 0
  delay: 0";
    holds(
        tasks,
        &["lookup('file', 'tries').split() | unique | length == 1"],
    );
}

#[test]
fn registered_results_have_the_documented_values() {
    let tasks = "- {lineinfile: {path: file, line: more}, diff: true, register: line}
- {file: {path: folder, state: directory}, diff: true, register: folder}
- {copy: {src: file, dest: file, remote_src: true}, register: same}
- {copy: {content: x, dest: file, force: false}, register: left}";
    holds(
        tasks,
        &[
            "line.diff[0].after.split() == ['text', 'more']",
            "folder.diff.before.state == 'absent'",
            "same.md5sum == lookup('file', 'file', rstrip=false) | md5",
            "left.size == 10",
        ],
    );
}

#[test]
fn a_map_that_is_built_in_a_loop_keeps_its_order_and_its_earlier_stages() {
    let tasks = "- {set_fact: {all: '{{ all | default({}) | combine({item % 150: item}) }}'}, loop: '{{ range(200) | list }}', register: turns}
- set_fact: {other: '{{ all | combine({0: 0}) }}'}";
    holds(
        tasks,
        &[
            "all | list == range(150) | list",
            "[all[0], all[50], other[0]] == [150, 50, 0]",
            "turns.results[99].ansible_facts.all | length == 100",
        ],
    );
}

#[test]
fn roles_that_share_all_their_dependencies_run_once_each() {
    let sandbox = Sandbox::new();
    for role in 0..40 {
        let later: Vec<_> = (role + 1..40).map(|other| format!("r{other}")).collect();
        sandbox.write(
            &format!("roles/r{role}/meta/main.yml"),
            format!("dependencies: {later:?}"),
        );
        sandbox.write(&format!("roles/r{role}/tasks/main.yml"), "- ping:");
    }
    sandbox
        .play(
            "- {hosts: localhost, gather_facts: false, roles: [r0]}",
            &[],
        )
        .ok()
        .says("ok=40 ");
}

#[test]
fn of_long_output_that_nothing_reads_the_end_is_shown() {
    let ran = Sandbox::new()
        .tasks("- shell: seq 2000000; false", &[])
        .exits(2)
        .says("the start is left out")
        .says("2000000");
    assert!(ran.stdout.len() < 10 << 20);
    holds(
        "- {shell: seq 2000000, register: all}",
        &["all.stdout_lines | length == 2000000"],
    );
}

#[test]
fn config_knows_the_settings_of_become() {
    holds(
        "- meta: noop",
        &[
            "lookup('config', 'DEFAULT_BECOME_USER') == 'root'",
            "lookup('config', 'DEFAULT_BECOME_METHOD') == 'sudo'",
        ],
    );
}

#[test]
fn emoji_arrive_from_the_command_line() {
    for given in [
        "title=🚀",
        r#"{"title": "\ud83d\ude80"}"#,
        r#"{"title": "🚀"}"#,
    ] {
        Sandbox::new()
            .tasks("- assert: {that: title == '🚀'}", &["-e", given])
            .ok();
    }
}

#[test]
fn a_huge_template_or_query_ends_without_a_crash() {
    let sandbox = Sandbox::new();
    let chain = format!(
        "{{% if false %}}{}{{% else %}}last{{% endif %}}",
        "{% elif false %}".repeat(100_000)
    );
    sandbox
        .write("chain.j2", chain)
        .tasks("- template: {src: chain.j2, dest: file}", &[])
        .ok();
    assert_eq!(sandbox.read("file"), "last");
    for query in ["'[@,@]|' * 40 ~ '@'", "'(' * 100000"] {
        sandbox
            .tasks(
                &format!("- debug: {{msg: \"{{{{ [1] | json_query({query}) }}}}\"}}"),
                &[],
            )
            .exits(2);
    }
}

#[test]
fn an_absent_mount_is_unmounted_though_fstab_lacks_it() {
    if !has_machines() {
        return;
    }
    let machine = Machine::new();
    machine.release(&["mount: {path: /mnt/m, state: absent}"]);
    assert_eq!(machine.sh("mkdir -p /mnt/m; mount -t tmpfs t /mnt/m; haler pull >/dev/null; grep -c /mnt/m /proc/mounts || true").trim(), "0");
}

#[test]
fn sysctl_leaves_other_keys_alone() {
    let task = "- sysctl: {name: a.b, value: '2', sysctl_file: file, reload: false}";
    assert_eq!(
        edited("c.d = 1\nc.d = 3\na.b=1\n", task),
        "c.d = 1\nc.d = 3\na.b=2\n"
    );
}

#[test]
fn a_task_that_fails_sets_nothing() {
    holds(
        "- {set_fact: {looped: '{{ 1 / item }}'}, loop: [1, 0], ignore_errors: true}
- {set_fact: {judged: 1}, failed_when: true, ignore_errors: true}
- {set_fact: {pardoned: 1}, failed_when: false}",
        &[
            "looped is undefined",
            "judged is undefined",
            "pardoned == 1",
        ],
    );
}

#[test]
fn a_group_in_a_key_value_argument_is_no_octal_escape() {
    let task = r"- replace: path=file regexp='^(a)=(1)' replace='\2\x3d\1'";
    assert_eq!(edited("a=1\n", task), "1=a\n");
}

#[test]
fn a_block_keeps_its_own_endings_in_a_file_that_has_both() {
    let task = r#"- blockinfile: {path: file, marker: '#{mark}', block: "c\r\n"}"#;
    assert_eq!(edited("a\r\nb\n", task), "a\r\nb\n#BEGIN\nc\r\n#END\n");
}

#[test]
fn keep_newer_keeps_a_file_of_the_same_second() {
    holds(
        "- shell: touch -d @100 file && tar cf old.tar file && echo new >file && touch -d @100.5 file
- unarchive: {src: old.tar, dest: ., remote_src: true, keep_newer: true}",
        &["lookup('file', 'file') == 'new'"],
    );
}

#[test]
fn final_newlines_under_crlf_are_as_many_as_in_ansible() {
    for (template, made) in [
        ("{{ 1 }}\n\n\n", "1\r\n\r\n\r\n\r\n"),
        ("{{ 'a\\n' }}\n", "a\n"),
    ] {
        let sandbox = Sandbox::new();
        let task = r#"- template: {src: page.j2, dest: made, newline_sequence: "\r\n"}"#;
        sandbox.write("page.j2", template).tasks(task, &[]).ok();
        assert_eq!(sandbox.read("made"), made);
    }
}

#[test]
fn abs_takes_the_sign_from_zero() {
    holds("", &["(8.0 % -1) | abs | string == '0.0'"]);
}
