//! Users and groups, with shadow's real programs on an `/etc` of the test's own.

use super::{contained, converges, sh};
use crate::sandbox::{Sandbox, has_namespaces, has_program};

const MOUNTS: &str = "mount --bind etc /etc; mount -t tmpfs none /var; mount -t tmpfs none /run";

fn node() -> Option<Sandbox> {
    let sandbox = Sandbox::new();
    sandbox.write(
        "etc/passwd",
        format!("root:x:0:0::{}:/bin/sh\n", sandbox.root().display()),
    );
    sandbox
        .write("etc/group", "root:x:0:\n")
        .write("etc/shadow", "root:*:1::::::\n")
        .write("etc/login.defs", "USERGROUPS_ENAB yes\n");
    (has_namespaces() && has_program("useradd")).then_some(sandbox)
}

#[test]
fn a_user_is_made_changed_and_removed() {
    let Some(sandbox) = node() else { return };
    let settle = |tasks: &str| converges(|flags| contained(&sandbox, MOUNTS, tasks, flags));
    settle(
        "- group: {name: ops, gid: 500}\n- user: {name: ann, uid: 1700, groups: ops, comment: 'Ann; $(x)', create_home: false, shell: /bin/sh}",
    );
    assert!(
        sandbox
            .read("etc/passwd")
            .ends_with("ann:x:1700:1700:Ann; $(x):/home/ann:/bin/sh\n")
    );
    assert!(sandbox.read("etc/group").contains("ops:x:500:ann\n"));
    settle(
        "- user: {name: ann, groups: [], create_home: false, password: $y$j$salt$hash, password_lock: true, password_expire_max: 90, expires: 864000}",
    );
    assert_eq!(
        sh(
            &sandbox,
            "grep ^ann etc/shadow | cut -d: -f2,5,8; grep ^ops etc/group"
        ),
        "!$y$j$salt$hash:90:10\nops:x:500:\n"
    );
    settle("- user: {name: ann, state: absent}\n- group: {name: ops, state: absent}");
    assert_eq!(sandbox.read("etc/group"), "root:x:0:\n");
}

#[test]
fn a_hash_is_never_among_a_programs_arguments() {
    let Some(sandbox) = node() else { return };
    for program in ["useradd", "usermod", "chpasswd"] {
        sandbox.write(
            &format!("bin/{program}"),
            "#!/bin/sh\necho \"$0 $*\" >> arguments\nexec /usr/sbin/\"${0##*/}\" \"$@\"\n",
        );
        sandbox.chmod(&format!("bin/{program}"), 0o755);
    }
    let tasks = "- user: {name: ann, create_home: false, password: $y$j$first}\n- user: {name: ann, create_home: false, password: $y$j$second}";
    contained(
        &sandbox,
        &format!("{MOUNTS}; PATH=$PWD/bin:$PATH"),
        tasks,
        &["-vvv", "--diff"],
    )
    .ok()
    .says("changed=2")
    .never_says("$y$");
    assert!(
        sandbox.read("arguments").contains("chpasswd -e")
            && !sandbox.read("arguments").contains("$y$")
    );
    assert!(sandbox.read("etc/shadow").contains("ann:$y$j$second:"));
}

#[test]
fn authorized_keys_keep_what_is_not_theirs() {
    let Some(sandbox) = node() else { return };
    let settle = |arguments: &str| {
        converges(|flags| {
            contained(
                &sandbox,
                MOUNTS,
                &format!("- ansible.posix.authorized_key: {{user: root, {arguments}}}"),
                flags,
            )
        });
        sandbox.read(".ssh/authorized_keys")
    };
    sandbox.write(
        ".ssh/authorized_keys",
        "# note\ncommand=\"a b\" ssh-rsa AAAA old",
    );
    assert_eq!(
        settle("key: ssh-ed25519 BBBB me"),
        "# note\ncommand=\"a b\" ssh-rsa AAAA old\nssh-ed25519 BBBB me\n"
    );
    assert_eq!(
        (sandbox.mode(".ssh"), sandbox.mode(".ssh/authorized_keys")),
        (0o700, 0o600)
    );
    assert_eq!(
        settle("key: ssh-ed25519 BBBB me, key_options: no-pty, exclusive: true"),
        "# note\nno-pty ssh-ed25519 BBBB me\n"
    );
    assert_eq!(settle("key: ssh-ed25519 BBBB, state: absent"), "# note\n");
}
