//! Other hosts, through a real sshd on loopback.

use std::net::Shutdown;

use crate::origin::Fleet;
use crate::sandbox::{Ran, has_program};
use crate::servers::Server;

/// The hosts `far` and `other` are the sshd. `hosts` is the inventory, in the sandbox and in the repository.
fn with_sshd() -> Option<(Fleet, Server)> {
    let mut fleet = (has_program("sshd") && has_program("ssh")).then(Fleet::new)?;
    let url = fleet.url.clone();
    let server = Server::ssh(&mut fleet);
    fleet.url = url;
    let root = fleet.root().display();
    let inventory = format!(
        "localhost ansible_connection=local
[remote]
far
other
[remote:vars]
ansible_connection=ssh
ansible_host=127.0.0.1
ansible_port={}
ansible_ssh_private_key_file={root}/client_key
ansible_ssh_common_args=-F /dev/null -o UserKnownHostsFile={root}/{{{{ known | default('known_hosts') }}}} -o SetEnv=NAME={{{{ inventory_hostname }}}}",
        server.port
    );
    fleet
        .write(
            "known_hosts",
            format!("[127.0.0.1]:{} {}", server.port, fleet.read("host_key.pub")),
        )
        .write("hosts", inventory);
    Some((fleet, server))
}

fn apply(fleet: &Fleet, hosts: &str, tasks: &str, flags: &[&str]) -> Ran {
    let tasks: String = tasks.lines().map(|line| format!("  {line}\n")).collect();
    fleet.play(
        &format!("- hosts: {hosts}\n  gather_facts: false\n  tasks:\n{tasks}"),
        &[&["-i", "hosts"], flags].concat(),
    )
}

#[test]
fn modules_keep_their_laws_over_one_connection() {
    let Some((fleet, server)) = with_sshd() else {
        return;
    };
    fleet
        .write("vault", "pw")
        .write("files/large", vec![7; 3 << 20])
        .write("templates/t.j2", "key={{ token | b64encode }}\n");
    fleet.write(
        "group_vars/remote.yml",
        haler::internals::vault::encrypt(b"token: planted-secret", b"pw", None, None).unwrap(),
    );
    let tasks = "
- file: {path: '~/made/here', state: directory, mode: '0750'}
- copy: {src: large, dest: '~/made/large'}
- template: {src: t.j2, dest: '~/made/secret', mode: '0600'}
- lineinfile: {path: '~/made/lines', line: one, create: true}
- {shell: 'echo $SSH_CONNECTION {{ token }}', changed_when: false, register: seen, check_mode: false}
- assert: {that: \"seen.stdout.startswith('127.0.0.1')\"}";
    let run = |flags: &[&str]| {
        let flags = [&["-vv", "--diff", "--vault-password-file", "vault"], flags].concat();
        apply(&fleet, "far", tasks, &flags)
            .ok()
            .never_says("planted-secret")
            .never_says("cGxhbnRlZC1zZWNyZXQ")
    };
    run(&["--check"]).says("changed=4");
    assert!(!fleet.path("made").exists());
    server.connections();
    run(&[]).says("changed=4").says("+one");
    assert_eq!(server.connections(), 1);
    assert_eq!(
        (
            fleet.read("made/secret").as_str(),
            fleet.read("made/large").len()
        ),
        ("key=cGxhbnRlZC1zZWNyZXQ=\n", 3 << 20)
    );
    run(&[]).says("changed=0");
    assert_eq!(
        (
            std::fs::read_dir(fleet.path(".cache/haler"))
                .unwrap()
                .count(),
            fleet.mode(".cache/haler")
        ),
        (2, 0o700)
    );
}

#[test]
fn hosts_run_side_by_side_and_one_that_is_lost_leaves_the_rest() {
    let Some((fleet, _server)) = with_sshd() else {
        return;
    };
    let gone = Server::start(|stream| drop(stream.shutdown(Shutdown::Both)));
    fleet.write(
        "hosts",
        format!(
            "gone ansible_connection=ssh ansible_host=127.0.0.1 ansible_port={}\n{}",
            gone.port,
            fleet.read("hosts")
        ),
    );
    let tasks = "
- {shell: 'cd; touch {{ inventory_hostname }}.up; until [ -e far.up ] && [ -e other.up ]; do sleep 0.05; done', timeout: 300}
- {shell: kill -9 $PPID, when: inventory_hostname == 'other'}
- debug: msg='{{ inventory_hostname }} went on'";
    let ran = apply(&fleet, "gone:remote", tasks, &[])
        .exits(4)
        .says("far went on")
        .never_says("other went on");
    ran.says("fatal: [gone]: UNREACHABLE!")
        .says("fatal: [other]: UNREACHABLE!")
        .says("the connection was lost");
}

#[test]
fn host_keys_are_checked() {
    let Some((fleet, _server)) = with_sshd() else {
        return;
    };
    apply(&fleet, "far", "- ping:", &["-e", "known=empty"])
        .exits(4)
        .says("Host key verification failed");
}

#[test]
fn delegation_goes_both_ways() {
    let Some((fleet, _server)) = with_sshd() else {
        return;
    };
    let tasks = "
- {shell: 'echo ${SSH_CONNECTION:+far}', delegate_to: \"{{ 'localhost' if inventory_hostname == 'far' else 'far' }}\", register: where}
- {setup: {gather_subset: min}, delegate_to: other, delegate_facts: true, run_once: true}
- assert:
    that:
      - where.stdout == ('' if inventory_hostname == 'far' else 'far')
      - hostvars.other.ansible_env.SSH_CONNECTION is defined and ansible_env is undefined";
    apply(&fleet, "localhost:far", tasks, &[])
        .ok()
        .says("changed: [far -> localhost]")
        .says("changed: [localhost -> far]");
}

#[test]
fn a_pull_stays_on_the_node_unless_a_host_names_its_connection() {
    let Some((fleet, _server)) = with_sshd() else {
        return;
    };
    let play = "
- {hosts: 'remote[0]:stranger', gather_facts: no, tasks: [{shell: 'echo ${SSH_CONNECTION:+far}', register: at}, debug: 'msg={{ inventory_hostname }}:{{ at.stdout }}.']}
- {hosts: localhost, gather_facts: no, tasks: [{ping: {}, delegate_to: '{{ delegate }}'}]}";
    fleet.commit_in(
        "origin",
        &[
            ("local.yml", play),
            ("hosts", &format!("stranger\n{}", fleet.read("hosts"))),
        ],
    );
    fleet
        .pull(&["-i", "hosts", "-e", "delegate=far"])
        .ok()
        .says("localhost -> far")
        .never_says("stranger:");
    let ran = fleet
        .pull(&["-i", "hosts", "-l", "all", "-e", "delegate=stranger"])
        .exits(2)
        .says("far:far.")
        .says("stranger:.");
    assert_eq!(
        ran.says("the delegate stranger is not this node")
            .stderr
            .matches("its tasks run here")
            .count(),
        1
    );
}

#[test]
fn a_tunnel_wrapper_serves_one_group_and_plain_ssh_the_rest() {
    let Some((fleet, server)) = with_sshd() else {
        return;
    };
    let wrapper = r#"#!/bin/bash
options=()
for word in "${@:1:$#-2}"; do [[ $word == --* ]] && options+=("$word"); done
exec "$HOME/gcloud" compute ssh "${options[@]}" "${@: -2:1}" -- -C "${@: -1}""#;
    let gcloud = format!(
        "#!/bin/bash\necho \"${{@:1:$#-1}}\" >\"$HOME/asked\"\necho 'Updating project ssh metadata...'\n\
         exec ssh -F /dev/null -p {} -i \"$HOME/client_key\" -o UserKnownHostsFile=\"$HOME/known_hosts\" 127.0.0.1 \"${{@: -1}}\"",
        server.port
    );
    fleet
        .write("scripts/gcp-ssh-wrapper.sh", wrapper)
        .chmod("scripts/gcp-ssh-wrapper.sh", 0o755)
        .write("gcloud", gcloud)
        .chmod("gcloud", 0o755);
    fleet.write(
        "hosts",
        format!("{}\n[gcp]\nvm1 zone=z1", fleet.read("hosts")),
    );
    fleet.write(
        "group_vars/gcp.yml",
        "ansible_ssh_executable: scripts/gcp-ssh-wrapper.sh
ansible_ssh_args: --tunnel-through-iap --zone={{ zone }} --project=p
ansible_scp_executable: scripts/gcp-scp-wrapper.sh
ansible_scp_if_ssh: true",
    );
    apply(
        &fleet,
        "gcp:far",
        "- copy: {content: x, dest: '~/{{ inventory_hostname }}.txt'}",
        &[],
    )
    .ok();
    assert_eq!(
        fleet.read("asked"),
        "compute ssh --tunnel-through-iap --zone=z1 --project=p vm1 -- -C\n"
    );
    assert!(fleet.path("vm1.txt").exists() && fleet.path("far.txt").exists());
}

#[test]
fn another_architecture_needs_its_own_binary() {
    let Some((fleet, _server)) = with_sshd() else {
        return;
    };
    let ssh = "#!/bin/bash\nPATH=$HOME/bin:$PATH exec sh -c \"${@: -1}\"";
    fleet
        .write("bin/uname", "#!/bin/sh\necho m68k")
        .chmod("bin/uname", 0o755)
        .write("ssh", ssh)
        .chmod("ssh", 0o755);
    apply(
        &fleet,
        "far",
        "- ping:",
        &["-e", "ansible_ssh_executable=./ssh"],
    )
    .exits(4)
    .says("the host is m68k")
    .says("haler_binary");
    apply(
        &fleet,
        "far",
        "- ping:",
        &[
            "-e",
            "ansible_ssh_executable=./ssh",
            "-e",
            &format!("haler_binary={}", crate::sandbox::HALER),
        ],
    )
    .ok();
}
