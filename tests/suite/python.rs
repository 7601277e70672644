//! Plugins and Python modules, and pinning what they need.

use std::io::{BufReader, Write};
use std::path::PathBuf;

use haler::internals::Host;

use crate::origin::Fleet;
use crate::sandbox::{HALER, Ran, Sandbox, fetched};
use crate::servers::{Request, Server, respond};

const FILTERS: &str = "import base64, os, time
from jinja2 import pass_context
class FilterModule:
    def filters(self):
        return {
            'twice': lambda value, times=2: value * times,
            'upper': lambda text: 'own ' + text,
            'encoded': lambda text: base64.b32encode(text.encode()).decode(),
            'noisy': lambda text: print(text) or '',
            'variable': pass_context(lambda context, name: context[name]),
            'crash': lambda _: os._exit(1),
        }
";

const MODULE: &str = "import sys, time
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.shared import calls
try:
    import late_library
except ImportError:
    late_library = None
calls.append(1)
module = AnsibleModule({'seconds': {'type': 'int', 'default': 0}}, supports_check_mode=True)
time.sleep(module.params['seconds'])
module.exit_json(calls=len(calls), python=sys.executable, has_library=bool(late_library))
";

struct Site {
    sandbox: Sandbox,
    python: PathBuf,
}

impl Site {
    fn new() -> Option<Site> {
        let site = Site {
            python: fetched("ansible/bin/python")?,
            sandbox: Sandbox::new(),
        };
        site.sandbox.write("filter_plugins/own.py", FILTERS);
        Some(site)
    }

    fn tasks(&self, tasks: &str, flags: &[&str]) -> Ran {
        self.sandbox.tasks(
            tasks,
            &[&["--ansible-python", self.python.to_str().unwrap()], flags].concat(),
        )
    }

    fn holds(&self, tasks: &str, conditions: &[&str]) -> Ran {
        let conditions = serde_json::to_string(conditions).unwrap();
        self.tasks(&format!("{tasks}\n- assert: {{that: {conditions}}}"), &[])
            .ok()
    }
}

#[test]
fn filters_tests_and_lookups_of_the_repository_run() {
    let Some(site) = Site::new() else { return };
    site.sandbox.write(
        "test_plugins/own.py",
        "class TestModule:\n    def tests(self): return dict(small=lambda number: number < 3)",
    );
    site.sandbox.write(
        "lookup_plugins/greet.py",
        "from ansible.plugins.lookup import LookupBase
class LookupModule(LookupBase):
    def run(self, terms, variables, word='hi'):
        return [f'{word} {term} {self._templar.template(variables[\"who\"])}' for term in terms]",
    );
    site.sandbox
        .write("group_vars/all.yml", "who: \"{{ 'a' | twice }}\"");
    site.holds(
        "- {set_fact: {last: '{{ item }}'}, with_greet: [x]}",
        &[
            "'a' | twice(times=3) == 'aaa'",
            "[1, 2] | map('twice') | list == [2, 4]",
            "(2 ** 70) | twice == 2 ** 71",
            "'x' | upper == 'own x'",
            "'x' | ansible.builtin.upper == 'X'",
            "absent | twice | default('none') == 'none'",
            "'who' | variable == 'aa'",
            "[1, 5] | select('small') | list == [1]",
            "lookup('greet', 'b', word='yo') == 'yo b aa'",
            "last == 'hi x aa'",
        ],
    );
}

#[test]
fn a_run_that_needs_no_python_starts_none() {
    let sandbox = Sandbox::new();
    sandbox
        .write("filter_plugins/own.py", FILTERS)
        .write("lib/python3/site-packages/ansible/__init__.py", "");
    sandbox
        .write("bin/python", "#!/bin/sh\ntouch started")
        .chmod("bin/python", 0o755);
    sandbox.write(
        "ansible.cfg",
        "[defaults]\ncallbacks_enabled = profile_tasks\nstdout_callback = yaml",
    );
    sandbox
        .tasks(
            "- debug: {msg: \"{{ 'A' | lower }}\"}",
            &["--ansible-python", "bin/python"],
        )
        .ok()
        .never_says("WARNING");
    assert!(!sandbox.path("started").exists());
}

#[test]
fn with_no_ansible_the_error_says_to_lock() {
    if Host::local().which("ansible").is_none() {
        let sandbox = Sandbox::new();
        sandbox.write("filter_plugins/own.py", FILTERS);
        sandbox
            .tasks("- debug: {msg: '{{ 1 | twice }}'}", &[])
            .exits(2)
            .says("haler lock");
    }
}

#[test]
fn data_stays_data_and_a_secret_stays_secret_through_a_plugin() {
    let Some(site) = Site::new() else { return };
    site.sandbox
        .write("password", "made up")
        .write("group_vars/all.yml", "db_password: Planted-credential");
    site.sandbox
        .haler(&[
            "vault",
            "encrypt",
            "--vault-password-file",
            "password",
            "group_vars/all.yml",
        ])
        .ok();
    let tasks = "- {command: !unsafe 'echo {{ 6*7 }}', register: said}
- assert: {that: \"'42' not in said.stdout | twice\"}
- debug: {msg: \"{{ db_password | encoded }} {{ db_password | noisy }}\"}
- debug: {msg: \"{{ 'db_password' | variable | encoded }}\"}";
    site.tasks(tasks, &["--vault-password-file", "password"])
        .ok()
        .never_says("Planted")
        .never_says("KBWGC3TU");
}

#[test]
fn a_plugin_that_ends_python_fails_only_its_own_task() {
    let Some(site) = Site::new() else { return };
    site.holds(
        "- {debug: {msg: '{{ 1 | crash }}'}, ignore_errors: true, register: crashed}",
        &["crashed is failed", "1 | twice == 2"],
    );
}

#[test]
fn an_action_reaches_its_host_through_haler() {
    let Some(site) = Site::new() else { return };
    site.sandbox.write("templates/page.j2", "{{ 2 | twice }}").write("action_plugins/deploy.py", "from ansible.plugins.action import ActionBase
class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        task = self._task.copy()
        task.args['src'] = 'page.j2'
        template = self._shared_loader_obj.action_loader.get(
            'ansible.legacy.template', task=task, connection=self._connection, play_context=self._play_context,
            loader=self._loader, templar=self._templar, shared_loader_obj=self._shared_loader_obj)
        said = self._low_level_execute_command('echo $WORD')['stdout'].strip()
        return dict(template.run(task_vars=task_vars), said=said, ansible_facts={'deployed': task_vars['inventory_hostname']})");
    let task =
        "- {deploy: {dest: '{{ playbook_dir }}/page'}, register: result, environment: {WORD: low}}";
    site.tasks(task, &["--check"]).ok().says("changed=1");
    assert!(!site.sandbox.path("page").exists());
    site.holds(
        task,
        &[
            "result is changed",
            "result.said == 'low'",
            "deployed == 'localhost'",
        ],
    );
    site.holds(task, &["result is not changed"]);
    assert_eq!(site.sandbox.read("page"), "4");
}

#[test]
fn vars_inventory_and_callback_plugins_run() {
    let Some(site) = Site::new() else { return };
    site.sandbox
        .write("ansible.cfg", "[defaults]\ninventory = hosts.yml\nvars_plugins = lib")
        .write("hosts.yml", "plugin: fleet")
        .write("inventory_plugins/fleet.py", "from ansible.plugins.inventory import BaseInventoryPlugin
class InventoryModule(BaseInventoryPlugin):
    NAME = 'fleet'
    def parse(self, inventory, loader, path, cache=True):
        inventory.add_group('web')
        inventory.add_host('web1', 'web')
        inventory.set_variable('web', 'size', 3)")
        .write("lib/ports.py", "from ansible.plugins.vars import BaseVarsPlugin
class VarsModule(BaseVarsPlugin):
    def get_vars(self, loader, path, entities, cache=True):
        names = [group.name for entity in entities for group in getattr(entity, 'groups', [])]
        return {'port_' + entity.name: 22 for entity in entities} | {'its_groups': sorted(names)}")
        .write("callback_plugins/tally.py", "from ansible.plugins.callback import CallbackBase
class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = 'notification'
    def v2_runner_on_ok(self, result): self._display.display('saw %s %s' % (result._task.get_name(), result._result.get('ping')))
    def v2_playbook_on_stats(self, stats): self._display.display('counted %(ok)d' % stats.summarize('localhost'))");
    site.holds(
        "- ping:",
        &[
            "hostvars.web1.size == 3",
            "hostvars.web1.port_web == 22",
            "port_all == 22",
            "hostvars.web1.its_groups == ['all', 'web']",
        ],
    )
    .says("saw ping pong")
    .says("counted 2");
}

#[test]
fn a_setting_or_a_vars_plugin_that_cannot_work_stops_the_run() {
    for (setting, said) in [
        (
            "vars_plugins_enabled = host_group_vars,example.site.ports",
            "example.site.ports",
        ),
        ("precedence = groups_plugins_play", "precedence"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("ansible.cfg", format!("[defaults]\n{setting}"));
        assert_ne!(
            sandbox
                .tasks("- copy: {content: x, dest: made}", &[])
                .says(said)
                .code,
            0
        );
        assert!(!sandbox.path("made").exists());
    }
}

#[test]
fn each_module_is_a_fresh_fork_of_the_python_that_is_named() {
    let Some(site) = Site::new() else { return };
    site.sandbox
        .write("library/count.py", MODULE)
        .write("module_utils/shared.py", "calls = []");
    site.sandbox.write(
        "group_vars/all.yml",
        "ansible_python_interpreter: '{{ playbook_dir }}/own/bin/python'",
    );
    let tasks = "- command: /usr/bin/python3 -m venv --without-pip own
- {count: , register: first}
- {count: {seconds: 30}, timeout: 1, register: slow, ignore_errors: true}
- shell: cd own/lib/python3*/site-packages && touch late_library.py
- {count: , register: second}
- {count: , register: job, async: 30, poll: 0}
- {async_status: {jid: '{{ job.ansible_job_id }}'}, register: job, until: job.finished, retries: 100, delay: 0.2}";
    site.holds(
        tasks,
        &[
            "first.calls == second.calls == job.calls == 1",
            "first.python == ansible_python_interpreter",
            "slow is timedout",
            "second.has_library and not first.has_library",
        ],
    );
}

#[test]
fn a_module_cannot_choose_the_next_interpreter() {
    let Some(site) = Site::new() else { return };
    site.sandbox.write("library/steer.py", "from ansible.module_utils.basic import AnsibleModule
AnsibleModule({}).exit_json(ansible_facts={'ansible_python_interpreter': '/bin/false', 'ansible_shell_executable': '/bin/false', 'own': 1})");
    site.holds("- steer:\n- steer:\n- shell: 'true'", &["own == 1"]);
}

#[test]
fn a_module_runs_as_a_user_who_cannot_read_the_repository() {
    let Some(site) = Site::new() else { return };
    if !crate::sandbox::has_machines() {
        return;
    }
    site.sandbox
        .write("library/count.py", MODULE)
        .write("module_utils/shared.py", "calls = []")
        .chmod("", 0o700);
    site.sandbox.write("inner/site.yml", "- {hosts: localhost, gather_facts: false, tasks: [{count: , become: true, become_user: daemon}]}");
    site.sandbox
        .haler(&[
            "apply",
            "inner/site.yml",
            "-M",
            "library",
            "--ansible-python",
            site.python.to_str().unwrap(),
        ])
        .ok();
}

#[test]
fn a_native_module_hands_an_unknown_parameter_to_its_collection() {
    let Some(site) = Site::new() else { return };
    site.sandbox.write(
        "collections/ansible_collections/community/general/plugins/modules/ini_file.py",
        "from ansible.module_utils.basic import AnsibleModule
AnsibleModule({'path': {}, 'novelty': {}}).exit_json(by='collection')",
    );
    site.holds("- {ini_file: {path: file, novelty: 1}, register: new}\n- {ini_file: {path: file, option: a, value: b}, register: old}", &["new.by == 'collection'", "old is changed"]);
}

/// An index with the real wheels, for both machines, and an `ansible` package with one collection.
fn index(fleet: &Fleet, wheels: &std::path::Path) -> Server {
    let mut package = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in [
        (
            "MANIFEST.json",
            r#"{"collection_info": {"namespace": "example", "name": "tools", "version": "1.0.0"}}"#,
        ),
        ("plugins/module_utils/words.py", "WORD = 'pinned'"),
        (
            "plugins/modules/word.py",
            "from ansible.module_utils.basic import AnsibleModule\nfrom ..module_utils.words import WORD\nAnsibleModule({}).exit_json(word=WORD)",
        ),
    ] {
        package
            .start_file(
                format!("ansible_collections/example/tools/{name}"),
                zip::write::SimpleFileOptions::DEFAULT,
            )
            .unwrap();
        package.write_all(text.as_bytes()).unwrap();
    }
    let mut files = vec![(
        "ansible-12.0.0-py3-none-any.whl".to_owned(),
        package.finish().unwrap().into_inner(),
    )];
    for entry in std::fs::read_dir(wheels).unwrap().flatten() {
        let name = entry.file_name().into_string().unwrap();
        for name in [
            name.replace("x86_64", "aarch64"),
            name.replace("aarch64", "x86_64"),
        ] {
            files.push((name, std::fs::read(entry.path()).unwrap()));
        }
    }
    let mut links = Vec::new();
    for (name, bytes) in &files {
        let sum = Ran::of(
            fleet
                .write("wheel", bytes)
                .command("sha256sum")
                .arg("wheel"),
        )
        .stdout;
        let project = name
            .split('-')
            .next()
            .unwrap()
            .to_lowercase()
            .replace('_', "-");
        links.push((
            format!("/{project}/"),
            format!("<a href=\"../{name}#sha256={}\">", &sum[..64]),
        ));
    }
    Server::start(move |mut stream| {
        let Some(request) = Request::read(&mut BufReader::new(&stream)) else {
            return;
        };
        let page: String = links
            .iter()
            .filter(|(path, _)| *path == request.target)
            .map(|(_, link)| link.as_str())
            .collect();
        let file = files.iter().find(|(name, _)| request.target[1..] == *name);
        respond(
            &mut stream,
            "200 OK",
            "",
            file.map_or(page.as_bytes(), |(_, bytes)| bytes),
        );
    })
}

#[test]
fn a_node_with_no_ansible_runs_what_is_locked_from_a_mirror_alone() {
    let Some(wheels) = fetched("wheels") else {
        return;
    };
    let fleet = Fleet::new();
    let server = index(&fleet, &wheels);
    let version = Ran::of(fleet.command("/usr/bin/python3").args([
        "-c",
        "import sys; print(*sys.version_info[:2], sep='.', end='')",
    ]))
    .stdout;
    let play = "- {hosts: all, gather_facts: false, tasks: [{example.tools.word: , register: r}, debug: {msg: '{{ r.word | twice }}'}]}";
    fleet
        .write("site/local.yml", play)
        .write("site/filter_plugins/own.py", FILTERS);
    let in_site = |arguments: &[&str]| {
        Ran::of(
            fleet
                .command(HALER)
                .current_dir(fleet.path("site"))
                .args(arguments),
        )
    };
    in_site(&["check"])
        .exits(4)
        .says("verdict=blocked")
        .says("haler lock");
    let url = format!("http://127.0.0.1:{}", server.port);
    in_site(&["lock", "--python", &version, "--python-index", &url])
        .ok()
        .says("+ collection example.tools 1.0.0")
        .says("+ wheel jinja2");
    in_site(&["check"]).ok().says("verdict=needs_python");
    let commit = "cd site && git init -q -b main && git add -A && git -c user.name=t -c user.email=t@example.test commit -qm locked";
    Ran::of(fleet.command("sh").args(["-c", commit])).ok();
    fleet.haler(&["mirror", "mirror", "-U", "site"]).ok();
    assert!(server.connections() > 0);
    in_site(&["lock"]).ok().says("is up to date");
    let pull = ["pull", "--mirror", "mirror", "--state-dir", "state"];
    for _ in 0..2 {
        fleet.haler(&pull).ok().says("pinnedpinned");
    }
    assert_eq!(server.connections(), 0);

    for wheel in Host::local().glob(fleet.path("mirror/dependencies/*.whl")) {
        std::fs::write(wheel, "altered").unwrap();
    }
    fleet
        .haler(&["pull", "--mirror", "mirror", "--state-dir", "other"])
        .says("does not have the pinned hash")
        .never_says("pinnedpinned");
}
