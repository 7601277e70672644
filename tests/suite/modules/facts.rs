//! Facts, against the programs that know them and against other distributions' files.

use super::{contained, sh};
use crate::sandbox::{Sandbox, has_namespaces};

#[test]
fn they_agree_with_the_systems_own_programs() {
    let sandbox = Sandbox::new();
    let facts = "{{ ansible_kernel }} {{ ansible_facts.machine }} {{ ansible_user_uid }} {{ ansible_processor_nproc }} {{ ansible_lo.ipv4.address }}";
    sandbox
        .tasks(
            &format!("- setup:\n- copy: {{dest: out, content: \"{facts}\"}}"),
            &[],
        )
        .ok();
    assert_eq!(
        sandbox.read("out"),
        sh(&sandbox, "echo -n $(uname -rm) $(id -u) $(nproc) 127.0.0.1")
    );
}

#[test]
fn subsets_and_filters_choose_among_them() {
    for (arguments, there, missing) in [
        ("gather_subset: ['!all']", "distribution", "mounts"),
        (
            "gather_subset: ['!all', '!min', mounts]",
            "mounts",
            "distribution",
        ),
        ("gather_subset: ['!hardware']", "interfaces", "memtotal_mb"),
        ("gather_subset: [network]", "user_id", "virtualization_type"),
        ("filter: 'ansible_mem*'", "memtotal_mb", "kernel"),
    ] {
        let tasks = format!(
            "- setup: {{{arguments}}}\n- assert: {{that: [ansible_{there} is defined, ansible_{missing} is undefined]}}"
        );
        Sandbox::new().tasks(&tasks, &[]).ok();
    }
    Sandbox::new()
        .tasks("- setup: {gather_subset: netwrok}", &[])
        .exits(2)
        .says("did you mean 'network'");
}

#[test]
fn local_facts_are_read_or_run() {
    let sandbox = Sandbox::new();
    sandbox
        .write("d/a.fact", "[s]\nKey = 1\n")
        .write("d/b.fact", "#!/bin/sh\necho '{\"n\": 2}'\n")
        .chmod("d/b.fact", 0o755);
    sandbox
        .tasks("- setup: {fact_path: d}\n- assert: {that: [ansible_local.a.s.key == '1', ansible_local.b.n == 2]}", &[])
        .ok();
}

#[test]
fn each_family_is_known_by_its_os_release() {
    let releases = [
        (
            "ID=debian\nVERSION_ID=\"12\"\nVERSION_CODENAME=bookworm",
            "Debian Debian 12.5 12 bookworm",
        ),
        (
            "ID=ubuntu\nVERSION_ID=\"24.04\"\nVERSION_CODENAME=noble",
            "Ubuntu Debian 24.04 24 noble",
        ),
        (
            "ID=\"rhel\"\nVERSION=\"9.4 (Plow)\"\nVERSION_ID=\"9.4\"",
            "RedHat RedHat 9.4 9 Plow",
        ),
        (
            "ID=\"rocky\"\nVERSION=\"9.3 (Blue Onyx)\"\nVERSION_ID=\"9.3\"",
            "Rocky RedHat 9.3 9 Blue Onyx",
        ),
        (
            "NAME=\"CentOS Stream\"\nID=\"centos\"\nVERSION_ID=\"9\"",
            "CentOS RedHat 9 9 Stream",
        ),
        (
            "ID=\"amzn\"\nVERSION_ID=\"2023\"",
            "Amazon RedHat 2023 2023 NA",
        ),
        ("ID=\"sles\"\nVERSION_ID=\"15.5\"", "SLES Suse 15.5 15 5"),
        (
            "NAME=Own\nID=own\nID_LIKE=\"ubuntu debian\"\nVERSION_ID=3",
            "Own Debian 3 3 NA",
        ),
    ];
    let names = [
        "distribution",
        "os_family",
        "distribution_version",
        "distribution_major_version",
        "distribution_release",
    ];
    let content = names
        .map(|name| format!("{{{{ ansible_{name} }}}}"))
        .join(" ");
    for (release, expected) in releases.iter().filter(|_| has_namespaces()) {
        let sandbox = Sandbox::new();
        sandbox
            .write("etc/os-release", release)
            .write("etc/debian_version", "12.5\n");
        let tasks = format!(
            "- setup: {{gather_subset: '!all,!min,distribution'}}\n- copy: {{dest: out, content: \"{content}\"}}"
        );
        contained(&sandbox, "mount --bind etc /etc", &tasks, &[]).ok();
        assert_eq!(sandbox.read("out"), *expected);
    }
}
