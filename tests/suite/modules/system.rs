//! The modules for system settings and the firewall. What a container cannot do has a stand-in.

use super::{contained, converges, sh};
use crate::sandbox::{HALER, Ran, Sandbox, has_namespaces, has_program};

#[test]
fn ini_files_are_edited_as_ansible_edits_them() {
    let sandbox = Sandbox::new();
    let start = "top=1\n[a]\nx = 1\n# y = 2\nm = 1\nm = 2\n\n# about b\n[b]\nx=1\n[b]\nx=2\n";
    for (arguments, old, new) in [
        ("section: a, option: y, value: 3", "# y = 2", "y = 3"),
        (
            "section: a, option: y, value: 3, modify_inactive_option: false",
            "m = 2\n",
            "m = 2\ny = 3\n",
        ),
        (
            "section: a, option: m, values: [3, 1, 4]",
            "m = 2\n",
            "m = 3\nm = 4\n",
        ),
        (
            "section: a, option: m, value: 3, exclusive: false",
            "m = 2\n",
            "m = 2\nm = 3\n",
        ),
        (
            "section: a, option: m, value: 1, state: absent, exclusive: false",
            "m = 1\n",
            "",
        ),
        ("section: a, option: x, allow_no_value: true", "x = 1", "x"),
        (
            "section: a, state: absent",
            "[a]\nx = 1\n# y = 2\nm = 1\nm = 2\n\n# about b\n",
            "",
        ),
        ("option: top, value: 1, ignore_spaces: true", "", ""),
        (
            "section: b, option: n, value: v, section_has_values: [{option: x, value: 2}]",
            "x=2\n",
            "x=2\nn = v\n",
        ),
        (
            "section: c, option: o, value: v, no_extra_spaces: true",
            "x=2\n",
            "x=2\n[c]\no=v\n",
        ),
    ] {
        sandbox
            .write("a.ini", start)
            .tasks(&format!("- ini_file: {{path: a.ini, {arguments}}}"), &[])
            .ok();
        assert_eq!(
            sandbox.read("a.ini"),
            start.replacen(old, new, 1),
            "{arguments}"
        );
    }
}

#[test]
fn git_settings_are_written_as_git_writes_them() {
    if !has_program("git") {
        return;
    }
    let start = "# top\n[user]\n\tName = a \\\n b\n\tmail = x\n\n# next\n[url \"https://A.b/\"]\n\tinsteadOf = c\n[multi]\n\tv = 1\n\tv = 2\n";
    for (arguments, by_git) in [
        (
            "name: user.name, value: 'new # one'",
            "--replace-all user.name 'new # one'",
        ),
        (r#"name: user.key, value: 'a"b\c'"#, r#"user.key 'a"b\c'"#),
        (
            "name: 'url.https://a.b/.insteadOf', value: ''",
            "url.https://a.b/.insteadOf ''",
        ),
        (
            "name: 'url.https://A.b/.insteadof', state: absent",
            "--unset-all url.https://A.b/.insteadof",
        ),
        ("name: multi.v, value: 3, add_mode: add", "--add multi.v 3"),
        ("name: multi.v, state: absent", "--unset-all multi.v"),
        ("name: multi.v, value: 2", "--replace-all multi.v 2"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("ours", start).write("gits", start);
        converges(|flags| {
            sandbox.tasks(
                &format!("- git_config: {{scope: file, file: '{{{{ playbook_dir }}}}/ours', {arguments}}}"),
                flags,
            )
        });
        assert_eq!(
            sandbox.read("ours"),
            sh(&sandbox, &format!("git config -f gits {by_git}; cat gits"))
        );
    }
}

#[test]
fn pam_rules_are_changed_added_and_removed() {
    let sandbox = Sandbox::new();
    let task = |more: &str| {
        format!(
            "- pamd: {{path: ., name: s, type: auth, control: '[success=1 default=ignore]', module_path: u.so, {more}}}"
        )
    };
    let rule = "auth       [success=1 default=ignore] u.so";
    for (more, expected) in [
        ("state: absent", String::new()),
        (
            "state: args_present, module_arguments: [try=2, new]",
            format!("{rule} nullok try=2 new\n"),
        ),
        (
            "state: args_absent, module_arguments: nullok",
            format!("{rule} try=1\n"),
        ),
        (
            "new_control: required",
            "auth       required u.so nullok try=1\n".into(),
        ),
        (
            "state: before, new_type: auth, new_control: required, new_module_path: n.so",
            format!("auth       required n.so\n{rule} nullok try=1\n"),
        ),
    ] {
        sandbox.write(
            "s",
            "#%PAM-1.0\nauth\t[success=1  default=ignore]\tu.so nullok try=1\n@include common\n",
        );
        converges(|flags| sandbox.tasks(&task(more), flags));
        assert_eq!(
            sandbox.read("s").splitn(3, '\n').last().unwrap(),
            format!("{expected}@include common\n")
        );
    }
    sandbox
        .tasks(&task("new_control: requird"), &[])
        .exits(2)
        .says("not valid");
}

#[test]
fn kernel_settings_reach_the_running_kernel_and_the_files() {
    if !has_namespaces() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox
        .write("proc/sys/vm/swappiness", "60\n")
        .write("proc/modules", "old_one 1 0 - Live\n");
    sandbox
        .write("sys/fs/selinux/enforce", "0")
        .write("sys/fs/selinux/booleans/web", "0 0")
        .write("selinux/targeted/policy/p", "");
    sandbox
        .write(
            "selinux/config",
            "SELINUX=permissive\nSELINUXTYPE=targeted\n",
        )
        .write("etc/modules-load.d/old.conf", "old-one\n");
    sandbox.write(
        "bin/modprobe",
        "#!/bin/sh\nif [ $1 = -r ]; then : >/proc/modules; else echo \"$2 $3\" >>/proc/modules; fi\n",
    );
    sandbox.write(
        "bin/setsebool",
        "#!/bin/sh\necho 1 1 >/sys/fs/selinux/booleans/$1\n",
    );
    let mounts = "chmod +x bin/*; PATH=$PWD/bin:$PATH; mount --bind sys /sys; mount --bind etc /etc; mount --bind proc /proc";
    for (task, file, content) in [
        (
            "sysctl: {name: vm.swappiness, value: 10}",
            "proc/sys/vm/swappiness",
            "10\n",
        ),
        (
            "sysctl: {name: vm.swappiness, value: 5, sysctl_set: true, reload: false}",
            "etc/sysctl.conf",
            "vm.swappiness=5\n",
        ),
        (
            "modprobe: {name: old-one, state: absent, persistent: absent}",
            "etc/modules-load.d/old.conf",
            "#old-one\n",
        ),
        (
            "modprobe: {name: dummy, params: a=1, persistent: present}",
            "etc/modprobe.d/dummy.conf",
            "options dummy a=1\n",
        ),
        (
            "selinux: {conf: selinux/config, policy: targeted, state: enforcing}",
            "sys/fs/selinux/enforce",
            "1",
        ),
        (
            "seboolean: {name: web, state: true}",
            "sys/fs/selinux/booleans/web",
            "1 1\n",
        ),
    ] {
        converges(|flags| contained(&sandbox, mounts, &format!("- {task}"), flags));
        assert_eq!(sandbox.read(file), content);
    }
    assert_eq!(sandbox.read("proc/modules"), "dummy a=1\n");
    contained(
        &sandbox,
        mounts,
        "- sysctl: {name: no.such, value: 1, sysctl_set: true}",
        &[],
    )
    .exits(2)
    .says("no parameter no.such");
    contained(
        &sandbox,
        mounts,
        "- selinux: {conf: selinux/config, policy: mls, state: enforcing}",
        &[],
    )
    .exits(2)
    .says("does not exist");
}

/// Applies the tasks twice in one set of namespaces, and then runs `after` there.
fn twice(sandbox: &Sandbox, before: &str, tasks: &[&str], after: &str) -> Ran {
    sandbox.write(
        "site.yml",
        format!(
            "- hosts: localhost\n  gather_facts: false\n  tasks:\n  - {}\n",
            tasks.join("\n  - ")
        ),
    );
    let script = format!(
        "PATH=$PATH:/usr/sbin:/sbin\n{before}\n\"$0\" apply site.yml\n\"$0\" apply site.yml | grep changed=0\n{after}"
    );
    Ran::of(
        sandbox
            .command("unshare")
            .args(["-rmnu", "sh", "-ec", &script, HALER]),
    )
    .ok()
    .says(&format!("changed={}", tasks.len()))
}

#[test]
fn a_mount_that_fails_never_reaches_the_table() {
    if !has_namespaces() {
        return;
    }
    let sandbox = Sandbox::new();
    let task = |more: &str| {
        format!(
            "mount: {{fstab: fstab, path: '{{{{ playbook_dir }}}}/a b/c', src: none, state: mounted, {more}}}"
        )
    };
    contained(
        &sandbox,
        "",
        &format!("- {}", task("fstype: no-such-type")),
        &[],
    )
    .exits(2)
    .says("Error mounting");
    assert!(!sandbox.path("fstab").exists() && !sandbox.path("a b").exists());
    let after = "grep size=1024k /proc/self/mounts; sed -i s/1m/2m/ site.yml; \"$0\" apply site.yml; grep size=2048k /proc/self/mounts
        sed -i 's/2m/3m, opts_no_log: true/; s/mounted/remounted/; s/ src: none,//' site.yml; \"$0\" apply site.yml; grep size=3072k /proc/self/mounts
        sed -i s/remounted/absent/ site.yml; \"$0\" apply site.yml; test ! -s fstab";
    twice(
        &sandbox,
        "",
        &[&task("fstype: tmpfs, opts: size=1m")],
        after,
    )
    .says(r"a\040b/c tmpfs");
    assert!(!sandbox.path("a b/c").exists());
}

#[test]
fn names_zones_and_alternatives_are_set() {
    if !has_namespaces() || !has_program("update-alternatives") || !has_program("git") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox
        .write("zones/Europe/Paris", "zone")
        .write("etc/timezone", "Etc/UTC\n")
        .write("etc/alternatives/README", "")
        .write("dpkg/alternatives/.keep", "");
    let before =
        "mount -t tmpfs none /run; mount -t tmpfs none /var/log; mount --bind dpkg /var/lib/dpkg
        mount -t tmpfs none /usr/share; cp -r zones /usr/share/zoneinfo; mount --bind etc /etc";
    let tasks = [
        "hostname: {name: web1.example.com}",
        "timezone: {name: Europe/Paris}",
        "alternatives: {name: x, link: /etc/x, path: /bin/true, priority: 5}",
        "git_config: {name: a.b, value: -c, scope: global}",
    ];
    let ran = twice(
        &sandbox,
        before,
        &tasks,
        "uname -n; cat /etc/hostname /etc/timezone /etc/localtime; readlink -f /etc/x; git config --global a.b",
    );
    ran.says("web1.example.com\nweb1.example.com\nEurope/Paris\nzone")
        .says("bin/true\n-c\n");
}

#[test]
fn acls_and_capabilities_are_set() {
    if !has_namespaces() || !has_program("setfacl") || !has_program("setcap") {
        return;
    }
    let sandbox = Sandbox::new();
    sh(&sandbox, "mkdir folder; touch program");
    let tasks = [
        "acl: {path: folder, etype: user, entity: 0, permissions: rx, default: true, state: present}",
        "capabilities: {path: program, capability: 'cap_net_raw,cap_chown+ep'}",
    ];
    twice(&sandbox, "", &tasks, "getfacl -n folder; getcap program")
        .says("default:user:0:r-x")
        .says("cap_chown,cap_net_raw=ep");
}

#[test]
fn firewall_rules_are_added_once() {
    if !has_namespaces() || !has_program("iptables") || !has_program("ufw") {
        return;
    }
    let sandbox = Sandbox::new();
    let tasks = [
        "iptables: {chain: OWN, chain_management: true, protocol: tcp, source: '!10.0.0.0/8', destination_ports: [1, 2], jump: DROP, comment: a b}",
        "iptables: {chain: FORWARD, policy: DROP}",
    ];
    twice(&sandbox, "", &tasks, "iptables -S")
        .says("-P FORWARD DROP")
        .says(
            "! -s 10.0.0.0/8 -p tcp -m multiport --dports 1,2 -m comment --comment \"a b\" -j DROP",
        );

    sh(
        &sandbox,
        "mkdir ufw; cp /etc/ufw/ufw.conf /usr/share/ufw/iptables/*.rules ufw;  mkdir ufw/applications.d; chmod 640 ufw/*.rules",
    );
    let before = "mount -t tmpfs none /run; mount --bind ufw /etc/ufw";
    let tasks = [
        "ufw: {rule: limit, port: 22, proto: tcp, comment: a b}",
        "ufw: {rule: deny, src: 10.1.2.3/8, insert: 1}",
        "ufw: {logging: high}",
    ];
    twice(&sandbox, before, &tasks, "ufw show added")
        .says("ufw deny from 10.0.0.0/8\nufw limit 22/tcp comment 'a b'");
}
