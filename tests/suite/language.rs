//! What Ansible's own tests cannot show through statuses alone: order, printed output, precedence and errors.

use crate::sandbox::{HALER, Ran, Sandbox};

/// What the run's `debug` tasks said, in order.
fn said(ran: &Ran) -> String {
    let messages = ran
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix("    \"msg\": "));
    messages
        .map(|message| message.trim_matches('"'))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn sections_roles_and_handlers_run_in_ansibles_order() {
    let sandbox = Sandbox::new();
    sandbox.write("roles/base/tasks/main.yml", "- debug: msg=base");
    sandbox.write("roles/web/meta/main.yml", "dependencies: [base]");
    sandbox.write(
        "roles/web/tasks/main.yml",
        "- {debug: msg=web, changed_when: true, notify: [second, topic]}",
    );
    sandbox.write(
        "roles/web/handlers/main.yml",
        "- {name: first, debug: msg=first, listen: topic}",
    );
    let ran = sandbox.play(
        "
- hosts: localhost
  gather_facts: false
  post_tasks: [debug: msg=post]
  tasks: [{debug: msg=task, changed_when: true, notify: second}]
  roles: [base, web]
  pre_tasks: [{debug: msg=pre, changed_when: true, notify: second}]
  handlers: [{name: second, debug: msg=second}, {name: idle, debug: msg=idle}]",
        &[],
    );
    assert_eq!(said(&ran), "pre second base web task first second post");
    assert_eq!(
        ran.ok()
            .says("TASK [web : debug] ***")
            .says("RUNNING HANDLER [web : first] ***")
            .stderr,
        ""
    );
}

#[test]
fn output_looks_like_ansibles() {
    let tasks = "
- {name: Loop, debug: {msg: '{{ item.a }}'}, loop: [{a: 1}, {a: 2}], when: item.a == 1, loop_control: {label: '{{ item.a }}'}}
- {name: Ignored, fail: {msg: bad}, ignore_errors: true}
- {name: Changed, command: 'true'}";
    let expected = r#"
PLAY [localhost] ***************************************************************

TASK [Loop] ********************************************************************
ok: [localhost] => (item=1) => {
    "msg": 1
}
skipping: [localhost] => (item=2)

TASK [Ignored] *****************************************************************
fatal: [localhost]: FAILED! => {"changed": false, "msg": "bad"}
...ignoring

TASK [Changed] *****************************************************************
changed: [localhost]

PLAY RECAP *********************************************************************
localhost                  : ok=3    changed=1    unreachable=0    failed=0    skipped=0    rescued=0    ignored=1   

"#;
    assert_eq!(Sandbox::new().tasks(tasks, &[]).ok().stdout, expected);
    assert_eq!(
        Sandbox::new().tasks("- debug:", &["--quiet"]).ok().output(),
        ""
    );
}

#[test]
fn each_finished_task_is_one_event() {
    let sandbox = Sandbox::new();
    sandbox
        .tasks(
            "- {name: Two, debug: {}, loop: [1, 2]}\n- fail: {msg: stop}",
            &["--events", "events"],
        )
        .exits(2);
    let events = sandbox.read("events");
    let results: Vec<serde_json::Value> = events
        .lines()
        .filter(|line| line.contains("\"result\""))
        .map(|line| line.parse().unwrap())
        .collect();
    let file = sandbox.path("site.yml");
    let expected = serde_json::json!([
        {"event": "result", "host": "localhost", "task": "Two", "module": "ansible.builtin.debug", "file": file, "line": 4, "status": "ok"},
        {"event": "result", "host": "localhost", "task": "fail", "module": "ansible.builtin.fail", "file": file, "line": 5, "status": "failed", "msg": "stop", "values": {"msg": "stop", "changed": false}},
    ]);
    assert_eq!(serde_json::Value::from(results), expected);
}

/// Each level defines its own variable and all those of the levels above, so each must win exactly one.
#[test]
fn variables_follow_ansibles_precedence() {
    let levels = [
        "defaults",
        "inventory_group",
        "group_all",
        "group",
        "inventory_host",
        "host",
        "play",
        "file",
        "role",
        "block",
        "task",
        "included",
        "fact",
        "param",
        "extra",
    ];
    let vars = |level: &str| {
        let from = levels.iter().position(|name| *name == level).unwrap();
        format!(
            "{{{}}}",
            levels[from..]
                .iter()
                .map(|name| format!("v_{name}: {level}"))
                .collect::<Vec<_>>()
                .join(", ")
        )
    };
    let sandbox = Sandbox::new();
    sandbox.write(
        "hosts.yml",
        format!(
            "web: {{vars: {}, hosts: {{localhost: {}}}}}",
            vars("inventory_group"),
            vars("inventory_host")
        ),
    );
    for (file, level) in [
        ("roles/r/defaults/main.yml", "defaults"),
        ("group_vars/all.yml", "group_all"),
        ("group_vars/web/any.yml", "group"),
        ("host_vars/localhost", "host"),
        ("file.yml", "file"),
        ("roles/r/vars/main.yml", "role"),
        ("included.yml", "included"),
    ] {
        sandbox.write(file, vars(level));
    }
    let shown = levels.map(|name| format!("{{{{ v_{name} }}}}")).join(" ");
    let tasks = format!(
        "- set_fact: {}\n- include_vars: included.yml\n- vars: {}\n  block: [{{debug: {{msg: '{shown}'}}, vars: {}}}]",
        vars("fact"),
        vars("block"),
        vars("task")
    );
    sandbox.write("roles/r/tasks/main.yml", tasks);
    let play = format!(
        "- {{hosts: all, gather_facts: no, vars: {}, vars_files: [file.yml], roles: [{{role: r, {}]}}",
        vars("play"),
        &vars("param")[1..]
    );
    assert_eq!(
        said(
            &sandbox
                .play(
                    &play,
                    &["-i", "hosts.yml", "-c", "local", "-e", &vars("extra")]
                )
                .ok()
        ),
        levels.join(" ")
    );
}

#[test]
fn hosts_stay_in_step_and_fail_alone() {
    let play = "
- hosts: all
  gather_facts: false
  serial: [1, 2]
  tasks:
    - block: [{fail: {}, when: inventory_hostname == 'b'}, debug: 'msg=body-{{ inventory_hostname }}']
      rescue: [debug: 'msg=rescue-{{ inventory_hostname }}', fail: ]
      always: [debug: 'msg=always-{{ inventory_hostname }}']
    - {debug: {msg: 'once-{{ ansible_play_batch | join }}'}, run_once: true}";
    let ran = Sandbox::new()
        .play(play, &["-i", "a,b,c", "-c", "local"])
        .exits(2);
    assert_eq!(
        said(&ran),
        "body-a always-a once-a body-c rescue-b always-b always-c once-c"
    );
}

#[test]
fn no_log_hides_results_items_and_errors_at_any_verbosity() {
    let tasks = "
- {shell: 'echo {{ item }}; exit 1', loop: [hush-one], no_log: true, ignore_errors: true, register: out}
- {debug: {msg: hush-two}, no_log: true}
- {copy: {content: hush-three, dest: file}, no_log: true}
- {debug: {msg: '{{ {}[\"hush-four\"] }}'}, no_log: true, ignore_errors: true}
- {assert: {that: out.results.0.stdout | length == 8}}";
    let sandbox = Sandbox::new();
    sandbox
        .tasks(tasks, &["-vvvv", "--diff", "--events", "events"])
        .ok()
        .says("censored")
        .never_says("hush-");
    assert!(!sandbox.read("events").contains("hush-"));
}

#[test]
fn text_from_a_host_is_never_a_template() {
    let sandbox = Sandbox::new();
    sandbox.write("data", "{{ lookup('pipe', 'touch evaluated') }}");
    let tasks = "
- {command: cat data, register: out}
- set_fact: {copied: '{{ out.stdout }}', read: \"{{ lookup('file', 'data') }}\"}
- {debug: {msg: '{{ [item, copied, read, hostvars.localhost.copied, vars.read] }}'}, loop: '{{ out.stdout_lines }}'}
- {debug: {var: '{{ copied }}'}, ignore_errors: true}
- {debug: {}, when: '{{ copied }}', ignore_errors: true}
- {command: 'echo {{ copied | quote }}', environment: {X: '{{ copied }}'}}
- {name: '{{ copied }}', include_tasks: inner.yml, loop: ['{{ copied }}']}";
    sandbox
        .write("inner.yml", "- debug: {msg: '{{ item }}'}")
        .tasks(tasks, &[])
        .ok()
        .says("{{ lookup('pipe'");
    assert!(!sandbox.path("evaluated").exists());
}

#[test]
fn bad_input_gets_one_error_with_its_place_and_a_hint() {
    for (tasks, code, words) in [
        (
            "- debug:\n    msg: {{ x }} y",
            4,
            ["site.yml:5:", "quote a value that starts with '{{'"],
        ),
        ("- debug:\n\tmsg: x", 4, ["site.yml:5:", "tabs"]),
        (
            "- lineinfle: {path: x}",
            4,
            ["site.yml:4:", "did you mean 'lineinfile'?"],
        ),
        (
            "- debug:\n  whenn: x",
            4,
            ["site.yml:5:", "did you mean 'when'?"],
        ),
        (
            "- file:\n    path: x\n    stat: absent",
            2,
            ["site.yml:6:", "did you mean 'state'?"],
        ),
        (
            "- debug:\n    msg: '{{ nope }}'",
            2,
            ["site.yml:5:", "'nope' is undefined"],
        ),
        (
            "- assert:\n    that:",
            2,
            ["site.yml:4:", "Empty conditional"],
        ),
        (
            "- import_role: {name: nope}",
            1,
            ["site.yml:4:", "requirements.yml"],
        ),
    ] {
        let ran = Sandbox::new()
            .tasks(tasks, &[])
            .exits(code)
            .says(words[0])
            .says(words[1])
            .says("hint: ");
        assert_eq!(
            ran.output().matches("[ERROR]").count(),
            1,
            "{}",
            ran.output()
        );
    }
}

#[test]
fn a_missing_module_stops_the_run_first_unless_it_may_be_skipped() {
    let sandbox = Sandbox::new();
    sandbox
        .tasks("- copy: {content: x, dest: made}\n- pacman: {name: x}", &[])
        .exits(4);
    assert!(!sandbox.path("made").exists());
    sandbox
        .tasks("- {pacman: {name: x}, when: false}", &[])
        .ok();
    sandbox
        .tasks(
            "- copy: {content: x, dest: made}\n- {pacman: {name: x}, when: true}",
            &[],
        )
        .exits(2)
        .says("'pacman'");
    assert!(sandbox.path("made").exists());
}

#[test]
fn what_includes_itself_is_refused() {
    let sandbox = Sandbox::new();
    for verb in ["include", "import"] {
        sandbox.write("again.yml", format!("- {verb}_tasks: again.yml"));
        sandbox
            .tasks("- import_tasks: again.yml", &[])
            .exits(4)
            .says("nested more than 256 deep");
    }
    sandbox
        .play("- import_playbook: site.yml", &[])
        .exits(4)
        .says("more than 64 deep");
    sandbox.write("roles/r/meta/main.yml", "dependencies: [r]");
    sandbox
        .tasks("- import_role: {name: r}", &[])
        .exits(1)
        .says("depends on itself");
}

#[test]
fn files_as_people_save_them_give_the_same_result() {
    let files = [
        (
            "ansible.cfg",
            "[defaults]\ninventory = hosts\nroles_path = mine\n",
        ),
        (
            "hosts",
            "[web]\nlocalhost ansible_connection=local a=é\n[web:vars]\nb=2\n",
        ),
        ("group_vars/web.yml", "c: |\n  x\n  y\nd: 4\n"),
        ("group_vars/all.yml", ""),
        (
            "mine/r/tasks/main.yml",
            "- debug:\n    msg: \"{{ [a, b, c | length, d] | join('-') }}\"\n",
        ),
        (
            "site.yml",
            "- hosts: web\n  gather_facts: no\n  roles: [r]\n",
        ),
    ];
    let savings: [fn(&str) -> String; 4] = [
        str::to_owned,
        |text| format!("\u{feff}{text}"),
        |text| text.replace('\n', "\r\n"),
        |text| text.trim_end().into(),
    ];
    for saved in savings {
        let sandbox = Sandbox::new();
        for (name, text) in &files {
            _ = sandbox.write(name, saved(text));
        }
        assert_eq!(said(&sandbox.haler(&["apply", "site.yml"]).ok()), "é-2-4-4");
    }
}

#[test]
fn tags_and_start_at_task_choose_tasks_and_lists_show_them() {
    let tasks = "
- {name: One, debug: msg=one, tags: a}
- {name: Two, debug: msg=two, tags: 'b, c'}
- {name: Three, debug: msg=three, tags: [never, d]}
- {name: Four, debug: msg=four, tags: always}
- {name: Five, debug: msg=five}";
    let sandbox = Sandbox::new();
    for (flags, expected) in [
        (&[][..], "one two four five"),
        (&["-t", "c,d"], "two three four"),
        (&["-t", "untagged", "--skip-tags", "always"], "five"),
        (&["--skip-tags", "tagged"], "five"),
        (&["--start-at-task", "Tw*"], "two four five"),
    ] {
        assert_eq!(
            said(&sandbox.tasks(tasks, flags).ok()),
            expected,
            "{flags:?}"
        );
    }
    sandbox
        .tasks(tasks, &["--list-tasks", "-t", "b"])
        .ok()
        .says("    tasks:\n      Two\tTAGS: [b, c]\n      Four\tTAGS: [always]\n");
    sandbox
        .tasks(tasks, &["--list-tags"])
        .ok()
        .says("TASK TAGS: [a, always, b, c]")
        .never_says("PLAY");
    assert_eq!(
        sandbox.tasks(tasks, &["--syntax-check"]).ok().stdout,
        "\nplaybook: site.yml\n"
    );
}

#[test]
fn a_job_outlives_its_task_and_a_timeout_ends_one() {
    let tasks = "
- {shell: 'until [ -e go ]; do sleep 0.05; done; echo done', async: 600, poll: 0, register: job}
- {async_status: {jid: '{{ job.ansible_job_id }}'}, register: state, failed_when: state.finished}
- file: {path: go, state: touch}
- {async_status: {jid: '{{ job.ansible_job_id }}'}, register: state, until: state.finished, retries: 600, delay: 0.1}
- {command: sleep 600, timeout: 1, register: late, ignore_errors: true}
- assert: {that: [state.stdout == 'done', late is timedout]}";
    Sandbox::new().tasks(tasks, &[]).ok();
}

#[test]
fn modules_that_are_not_native_run_by_their_conventions() {
    let sandbox = Sandbox::new();
    for (name, text) in [
        (
            "library/old.sh",
            "#!/bin/sh\n. \"$1\"\necho \"{\\\"changed\\\": true, \\\"got\\\": \\\"$word\\\"}\"",
        ),
        (
            "roles/r/library/wants.sh",
            "#!/bin/sh\n# WANT_JSON\necho \"{\\\"ansible_facts\\\": $(cat \"$1\")}\"",
        ),
        (
            "library/needs.py",
            "from ansible.module_utils.basic import AnsibleModule",
        ),
    ] {
        sandbox.write(name, text);
    }
    let tasks = "
- {old: {word: 'a; touch spilled'}, register: old}
- import_role: {name: r}
- wants: {colour: red, ansible_connection: ssh}
- assert: {that: [old is changed, old.got == 'a; touch spilled', colour == 'red', ansible_connection == 'local']}";
    sandbox.tasks(tasks, &["--events", "events"]).ok();
    assert!(
        sandbox.read("events").contains("\"external\":true") && !sandbox.path("spilled").exists()
    );
    sandbox
        .tasks("- old: {word: a}", &["--check"])
        .ok()
        .says("skipped=1");
    sandbox.tasks("- needs:", &["--syntax-check"]).ok();
    let ran = Ran::of(
        sandbox
            .command(HALER)
            .env("PATH", "/nonexistent")
            .args(["apply", "site.yml"]),
    );
    // A machine that has Ansible in a standard folder runs the module, which prints nothing.
    assert!(
        ran.code == 2
            && ["install ansible-core", "printed no result"]
                .iter()
                .any(|words| ran.stdout.contains(words)),
        "{ran:?}"
    );
}

#[test]
fn root_becomes_another_user_without_sudo() {
    let sandbox = Sandbox::new();
    let tasks = "
- {command: id -un, become: true, become_user: nobody, register: who}
- {copy: {content: x, dest: '{{ playbook_dir }}/open/file'}, become: true, become_user: nobody}
- {stat: {path: open/file}, register: file}
- {slurp: {src: private}, become: true, become_user: nobody, register: refused, failed_when: false}
- assert: {that: [who.stdout == 'nobody', file.stat.pw_name == 'nobody', refused.content is undefined]}";
    sandbox
        .write("open/.keep", "")
        .chmod("open", 0o777)
        .chmod(".", 0o755)
        .write("private", "x")
        .chmod("private", 0o600);
    if nix::unistd::geteuid().is_root() {
        sandbox.tasks(tasks, &[]).ok();
    }
    sandbox
        .tasks(
            "- {command: id, become: true, become_user: no-such-user}",
            &[],
        )
        .exits(2)
        .says("cannot become no-such-user");
}

#[test]
fn a_link_named_ansible_playbook_is_apply() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(HALER, sandbox.path("ansible-playbook")).unwrap();
    sandbox
        .tasks("- debug: msg=linked", &["--step"])
        .exits(2)
        .says("--step");
    assert_eq!(
        said(
            &Ran::of(
                sandbox
                    .command(sandbox.path("ansible-playbook").to_str().unwrap())
                    .arg("site.yml")
            )
            .ok()
        ),
        "linked"
    );
}

#[test]
fn ansible_cfg_can_ask_for_a_log_and_a_fact_cache() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "ansible.cfg",
        "[defaults]\nlog_path = run.log\nfact_caching = jsonfile\nfact_caching_connection = facts\ngathering = smart",
    );
    let play = "- {hosts: localhost, tasks: [debug: 'msg={{ kept | default(0) }}', set_fact: {kept: 7, cacheable: true}]}";
    assert_eq!(
        said(&sandbox.play(play, &[]).ok().says("Gathering Facts")),
        "0"
    );
    assert_eq!(
        said(&sandbox.play(play, &[]).ok().never_says("Gathering Facts")),
        "7"
    );
    assert_eq!(said(&sandbox.play(play, &["--flush-cache"]).ok()), "0");
    assert_eq!(
        sandbox
            .read("run.log")
            .matches("n=ansible INFO| PLAY RECAP")
            .count(),
        3
    );
}

#[test]
fn a_play_can_declare_its_arguments() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "site.meta.yml",
        "argument_specs: {Deploy: {options: {size: {type: int, required: true}}}}",
    );
    let play = "- {name: Deploy, hosts: localhost, gather_facts: false, validate_argspec: true}";
    sandbox.play(play, &["-e", "size=3"]).ok();
    sandbox
        .play(&play.replace("true", "'{{ omit }}'"), &[])
        .ok();
    sandbox
        .play(play, &["-e", "size=large"])
        .exits(2)
        .says("unable to convert to int");
}

#[test]
fn an_error_does_not_quote_the_short_secret_that_it_is_about() {
    let sandbox = Sandbox::new();
    sandbox.write("pw", "pw").write(
        "secret.yml",
        haler::internals::vault::encrypt(b"s: zqxj", b"pw", None, None).unwrap(),
    );
    for task in [
        "include_tasks: '{{ s }}.yml'",
        "include_role: {name: '{{ s }}'}",
        "{debug: {}, changed_when: true, notify: '{{ s }}'}",
        "{ping: {}, become: true, become_user: '{{ s }}'}",
        "action: '{{ s }}'",
    ] {
        sandbox
            .tasks(
                &format!("- {task}"),
                &["-v", "-e", "@secret.yml", "--vault-password-file", "pw"],
            )
            .says("[ERROR]")
            .never_says("zqxj");
    }
}

#[test]
fn no_log_in_ansible_cfg_hides_a_tasks_warnings_too() {
    let sandbox = Sandbox::new();
    let tasks = "- debug: {var: hush}";
    sandbox.tasks(tasks, &[]).ok().says("[WARNING]");
    sandbox
        .write("ansible.cfg", "[defaults]\nno_log = true")
        .tasks(tasks, &[])
        .ok()
        .never_says("hush");
}

#[test]
fn tasks_change_the_inventory_and_never_wait_for_a_person() {
    let play = "- hosts: localhost
  gather_facts: false
  tasks:
  - add_host: {name: extra, groups: added, colour: red, ansible_connection: local}
  - group_by: {key: kind_one}
  - set_stats: {data: {count: 1}}
  - pause:
  - {pause: {seconds: 1}, register: paused}
  - assert: {that: [paused.delta == 1, \"'kind_one' in group_names\"]}
- hosts: added
  gather_facts: false
  tasks: [debug: {msg: '{{ inventory_hostname }} is {{ colour }}'}]";
    Sandbox::new().play(play, &[]).ok().says("extra is red");
}

#[test]
fn each_play_works_in_the_folder_of_its_playbook() {
    let sandbox = Sandbox::new();
    let play = "- hosts: localhost
  gather_facts: false
  tasks:
  - copy: {content: x, dest: copied}
  - shell: echo $PWD >run
  - setup: {gather_subset: ['!all', '!min', env]}
  - assert: {that: [ansible_facts.env.PWD == playbook_dir, \"'site.yml' is file\", \"'*.yml' | fileglob == ['site.yml']\"]}
  - {file: {path: '', state: absent}, ignore_errors: true}";
    sandbox
        .write("one/play.yml", play)
        .write("two/play.yml", play);
    sandbox
        .play(
            "- import_playbook: one/play.yml\n- import_playbook: two/play.yml",
            &[],
        )
        .ok();
    for folder in ["one", "two"] {
        assert_eq!(sandbox.read(&format!("{folder}/copied")), "x");
        assert_eq!(
            std::path::Path::new(sandbox.read(&format!("{folder}/run")).trim()),
            sandbox.path(folder)
        );
    }
}
