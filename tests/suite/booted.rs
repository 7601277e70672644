//! Modules that need a running systemd, sudo or apt, in a host of `tests/conformance/testhost`.
//!
//! `cargo test -- --ignored` runs them, as root. The first run builds the host's image.

use std::path::Path;
use std::process::Command;

use crate::sandbox::{HALER, Ran, Sandbox};

const TESTHOST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/testhost");

pub struct Booted {
    name: String,
    pub sandbox: Sandbox,
}

impl Booted {
    pub fn new() -> Booted {
        let sandbox = Sandbox::new();
        sandbox.chmod("", 0o755);
        let unique = sandbox.root().file_name().unwrap().to_str().unwrap();
        let name = format!("test-{}", hex::encode(&unique[4..]));
        let folders = [sandbox.root(), Path::new(HALER).parent().unwrap()];
        Ran::of(Command::new(TESTHOST).args(["up", &name]).args(folders)).ok();
        Booted { name, sandbox }
    }

    pub fn run(&self, script: &str) -> Ran {
        Ran::of(Command::new(TESTHOST).args(["exec", &self.name, "sh", "-ec", script]))
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.run(script).ok().stdout
    }

    pub fn tasks(&self, tasks: &str, flags: &str) -> Ran {
        let tasks: String = tasks.lines().map(|line| format!("  {line}\n")).collect();
        self.sandbox.write(
            "site.yml",
            format!("- hosts: localhost\n  gather_facts: false\n  tasks:\n{tasks}"),
        );
        self.run(&format!(
            "{HALER} apply {} {flags}",
            self.sandbox.path("site.yml").display()
        ))
    }

    /// Check mode predicts the change and leaves `reading` as it is; a run makes it `wanted`; then all is done, whether
    /// or not the result is read.
    #[track_caller]
    fn converges(&self, task: &str, reading: &str, wanted: &str) {
        let read = || self.run(reading).stdout.trim().to_owned();
        let before = read();
        let unread = format!("- {task}");
        self.tasks(&unread, "--check").ok().says("changed=1");
        assert_eq!(read(), before, "{task}");
        self.tasks(&unread, "").ok().says("changed=1");
        assert_eq!(read(), wanted, "{task}");
        self.tasks(&format!("{unread}\n{unread}\n  register: result"), "")
            .ok()
            .says("changed=0");
    }
}

impl Drop for Booted {
    fn drop(&mut self) {
        let _ = Command::new(TESTHOST).args(["down", &self.name]).status();
    }
}

const UNIT: &str = r"printf '[Service]\nExecStart=/bin/sleep 1000\nExecReload=/bin/touch /run/reloaded\n[Install]\nWantedBy=multi-user.target\n' \
>/usr/lib/systemd/system/demo.service; systemctl daemon-reload";

#[test]
#[ignore = "needs a booted host"]
fn units_are_started_enabled_and_masked() {
    let host = Booted::new();
    host.sh(UNIT);
    for module in ["systemd", "service"] {
        let task = |arguments: &str| format!("{module}: {{name: demo, {arguments}}}");
        host.converges(
            &task("state: started"),
            "systemctl is-active demo",
            "active",
        );
        host.converges(
            &task("enabled: true"),
            "systemctl is-enabled demo",
            "enabled",
        );
        let process = host.sh("systemctl show -P MainPID demo");
        host.tasks(&format!("- {}", task("state: reloaded")), "")
            .ok()
            .says("changed=1");
        assert_eq!(
            host.sh("rm /run/reloaded; systemctl show -P MainPID demo"),
            process
        );
        host.tasks(&format!("- {}", task("state: restarted")), "")
            .ok()
            .says("changed=1");
        assert_ne!(host.sh("systemctl show -P MainPID demo"), process);
        host.converges(
            &task("enabled: false"),
            "systemctl is-enabled demo",
            "disabled",
        );
        host.converges(
            &task("state: stopped"),
            "systemctl is-active demo",
            "inactive",
        );
        host.tasks(&format!("- {module}: {{name: absent, state: started}}"), "")
            .exits(2)
            .says("absent");
    }
    host.converges(
        "systemd: {name: demo, masked: true}",
        "systemctl is-enabled demo",
        "masked",
    );
    host.converges(
        "systemd: {name: demo, masked: false}",
        "systemctl is-enabled demo",
        "disabled",
    );
}

#[test]
#[ignore = "needs a booted host"]
fn an_init_script_is_started_and_enabled() {
    let host = Booted::new();
    host.sh(r"cat >/etc/init.d/old <<'END'
#!/bin/sh
### BEGIN INIT INFO
# Provides: old
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
case $1 in start) touch /run/old ;; stop) rm /run/old ;; status) test -e /run/old || exit 3 ;; esac
END
chmod +x /etc/init.d/old");
    host.converges(
        "sysvinit: {name: old, state: started}",
        "ls /run/old",
        "/run/old",
    );
    host.converges(
        "sysvinit: {name: old, enabled: true}",
        "ls /etc/rc2.d/S??old | wc -l",
        "1",
    );
    host.converges("sysvinit: {name: old, state: stopped}", "ls /run/old", "");
}

#[test]
#[ignore = "needs a booted host"]
fn facts_tell_of_services_packages_mounts_and_accounts() {
    let host = Booted::new();
    host.sh(&format!(
        "{UNIT}; systemctl start demo; mount -t tmpfs demo /mnt"
    ));
    let version = host.sh("dpkg-query -W -f '${Version}' sudo");
    let tasks = format!(
        "- service_facts:
- package_facts:
- mount_facts:
- getent: {{database: passwd, key: daemon}}
- assert:
    that:
    - ansible_facts.services['demo.service'].state == 'running'
    - ansible_facts.services['demo.service'].status == 'disabled'
    - ansible_facts.packages.sudo[0].version == '{version}'
    - ansible_facts.mount_points['/mnt'].fstype == 'tmpfs'
    - ansible_facts.getent_passwd.daemon[1] == '1'"
    );
    host.tasks(&tasks, "").ok().says("changed=0");
}

#[test]
#[ignore = "needs a booted host"]
fn debians_own_settings_converge() {
    let host = Booted::new();
    host.converges(
        "debconf: {name: demo, question: demo/colour, vtype: string, value: red}",
        "debconf-show demo",
        "* demo/colour: red",
    );
    host.converges(
        "dpkg_divert: {path: /usr/bin/rsync}",
        "dpkg-divert --truename /usr/bin/rsync",
        "/usr/bin/rsync.distrib",
    );
    host.converges(
        "locale_gen: {name: de_DE.UTF-8}",
        "locale -a | grep de_DE",
        "de_DE.utf8",
    );
    host.converges(
        "deb822_repository: {name: demo, uris: 'http://example.test/apt', suites: stable, components: main}",
        "apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep example | sort -u",
        "http://example.test/apt/",
    );
}

#[test]
#[ignore = "needs a booted host"]
fn each_task_of_another_user_gets_a_fresh_login() {
    let host = Booted::new();
    host.sh("useradd -m ann; useradd -m bob; groupadd crew; echo session required pam_env.so >>/etc/pam.d/sudo");
    let tasks = "- {command: 'true', become: true, become_user: '{{ item }}', loop: [ann, bob]}
- {stat: {path: /}, become: true, become_user: bob}
- command: userdel bob
- {stat: {path: /}, become: true, become_user: ann}
- shell: usermod -aG crew -d /srv ann; echo 'ann - nofile 3333' >/etc/security/limits.d/ann.conf; echo COLOUR=red >>/etc/environment
- {shell: 'echo $(id -Gn) $(ulimit -n) $HOME $COLOUR $PWD', become: true, become_user: ann, register: login}
- assert: {that: login.stdout == 'ann crew 3333 /srv red ' ~ playbook_dir}";
    host.tasks(tasks, "").ok();
}
