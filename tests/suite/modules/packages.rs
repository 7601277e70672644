//! apt and dnf, the real programs, on databases and repositories of the test's own.

use super::{contained, converges, sh};
use crate::sandbox::{Sandbox, has_namespaces, has_program, has_virtual_environments};

const APT_MOUNTS: &str = "mount --bind var /var; mount --bind apt /etc/apt";

/// `tool` 1 and 2, which need `library`. They have no files, so nothing outside the databases changes.
const DEBIAN_REPOSITORY: &str = r#"
mkdir -p repo apt/apt.conf.d apt/sources.list.d apt/preferences.d apt/trusted.gpg.d
mkdir -p var/lib/dpkg/updates var/lib/dpkg/info var/lib/apt/lists/partial var/cache/apt/archives/partial var/log/apt var/tmp
: > var/lib/dpkg/status
echo 'APT::Sandbox::User "root"; Dpkg::Use-Pty "false";' > apt/apt.conf.d/test
for package in tool_1 tool_2 library_1; do
  mkdir -p -m755 $package/DEBIAN
  printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: none\nDescription: none\n' ${package%_*} ${package#*_} > $package/DEBIAN/control
  [ $package = library_1 ] || echo 'Depends: library' >> $package/DEBIAN/control
  dpkg-deb --root-owner-group -b $package repo/$package.deb
  { cat $package/DEBIAN/control; printf 'Filename: ./%s\nSize: %s\nSHA256: %.64s\n\n' $package.deb $(wc -c < repo/$package.deb) "$(sha256sum repo/$package.deb)"; } >> repo/Packages
done
"#;

fn debian() -> Option<Sandbox> {
    (has_namespaces() && has_program("apt-get"))
        .then(Sandbox::new)
        .inspect(|sandbox| {
            sh(sandbox, DEBIAN_REPOSITORY);
            converges(|flags| {
                contained(
                    sandbox,
                    APT_MOUNTS,
                    "- apt_repository: {repo: 'deb [trusted=yes] file:{{ playbook_dir }}/repo ./'}",
                    flags,
                )
            });
        })
}

#[test]
fn apt_installs_upgrades_holds_and_removes() {
    let Some(sandbox) = debian() else { return };
    let settle = |task: &str| {
        converges(|flags| contained(&sandbox, APT_MOUNTS, &format!("- {task}"), flags));
        sh(
            &sandbox,
            "dpkg-query --admindir var/lib/dpkg -Wf '${Package}=${Version}:${db:Status-Want} '",
        )
    };
    assert_eq!(
        settle("apt: {name: tool=1*}"),
        "library=1:install tool=1:install "
    );
    assert_eq!(
        settle("dpkg_selections: {name: tool, selection: hold}"),
        "library=1:install tool=1:hold "
    );
    contained(
        &sandbox,
        APT_MOUNTS,
        "- apt: {name: tool, state: latest}",
        &[],
    )
    .exits(2)
    .says("held");
    assert!(settle("apt: {name: 'tool>=2', allow_change_held_packages: true}").contains("tool=2"));
    assert_eq!(
        settle(
            "package: {name: 'to*', state: absent, autoremove: true, purge: true, allow_change_held_packages: true}"
        ),
        ""
    );
    assert_eq!(
        settle("apt: {deb: '{{ playbook_dir }}/repo/tool_1.deb'}"),
        "library=1:install tool=1:install "
    );
    assert!(settle("apt: {upgrade: dist}").contains("tool=2"));
    contained(&sandbox, APT_MOUNTS, "- apt: {name: t.ol}", &[])
        .exits(2)
        .says("No package matching 't.ol'");
}

#[test]
fn apt_waits_for_a_lock_and_names_its_holder() {
    let Some(sandbox) = debian() else { return };
    let lock = std::fs::File::create(sandbox.path("var/lib/dpkg/lock-frontend")).unwrap();
    lock.lock().unwrap();
    let holder = format!("lock-frontend is held by process {}", std::process::id());
    contained(
        &sandbox,
        APT_MOUNTS,
        "- apt: {name: tool, lock_timeout: 1}",
        &[],
    )
    .exits(2)
    .says(&holder);
}

#[test]
fn a_source_that_breaks_apt_is_taken_back() {
    let Some(sandbox) = debian() else { return };
    let task = "- apt_repository: {repo: 'deb file:/nowhere stable main', filename: broken, update_cache_retries: 1}";
    contained(&sandbox, APT_MOUNTS, task, &[])
        .exits(2)
        .says("Failed to update apt cache");
    assert!(!sandbox.path("apt/sources.list.d/broken.list").exists());
}

/// Makes `key.asc`, and gives its fingerprint.
fn signing_key(sandbox: &Sandbox) -> String {
    let make = "gpg -q --batch --passphrase '' --quick-gen-key test rsa2048; gpg --armor --export > key.asc; gpgconf --kill all";
    sh(
        sandbox,
        &format!("{make}; gpg --with-colons --list-keys | awk -F: '/^fpr/ {{ printf $10; exit }}'"),
    )
}

#[test]
fn apt_key_writes_a_keyring_that_gpg_reads() {
    if has_program("gpg") {
        let sandbox = Sandbox::new();
        let fingerprint = signing_key(&sandbox);
        sandbox
            .tasks(
                "- apt_key: {file: key.asc, id: '0123456789ABCDEF', keyring: ring.gpg}",
                &[],
            )
            .exits(2)
            .says("is not 0123");
        for ring in ["ring.gpg", "ring.asc"] {
            converges(|flags| {
                sandbox.tasks(
                    &format!("- apt_key: {{file: key.asc, keyring: {ring}}}"),
                    flags,
                )
            });
            assert!(sh(&sandbox, &format!("gpg --show-keys {ring}")).contains(&fingerprint));
        }
        converges(|flags| {
            sandbox.tasks(
                &format!(
                    "- apt_key: {{id: '{}', keyring: ring.gpg, state: absent}}",
                    &fingerprint[24..]
                ),
                flags,
            )
        });
        assert_eq!(sandbox.read("ring.gpg"), "");
    }
}

const RPM_REPOSITORY: &str = r#"
mkdir -p root/etc/yum.repos.d
for package in tool_1 tool_2 a-library-with-a-name-long-enough-to-wrap-in-the-table-that-dnf-prints_1; do
  printf 'Name: %s\nVersion: %s\nRelease: 1\nSummary: none\nLicense: none\nBuildArch: noarch\n' ${package%_*} ${package#*_} > spec
  case $package in tool*) echo 'Requires: library' ;; *) echo 'Provides: library' ;; esac >> spec
  printf '%%description\n%%files\n' >> spec
  rpmbuild --quiet -bb --define "_topdir $PWD/build" --define "_rpmdir $PWD/repo" spec
done
createrepo_c -q repo
"#;

#[test]
fn dnf_installs_upgrades_and_removes() {
    if !(has_namespaces()
        && ["dnf", "rpmbuild", "createrepo_c"]
            .into_iter()
            .all(has_program))
    {
        return;
    }
    let sandbox = Sandbox::new();
    sh(&sandbox, RPM_REPOSITORY);
    let repository = "- yum_repository: {name: own, description: Own, baseurl: 'file://{{ playbook_dir }}/repo', reposdir: root/etc/yum.repos.d}";
    sandbox.tasks(repository, &[]).ok();
    let dnf = |arguments: &str, flags: &[&str]| {
        let task = format!(
            "- dnf: {{{arguments}, installroot: '{{{{ playbook_dir }}}}/root', releasever: '1', disable_gpg_check: true}}"
        );
        contained(&sandbox, "mount -t tmpfs none /var/log", &task, flags)
    };
    let settle = |arguments: &str| {
        converges(|flags| dnf(arguments, flags));
        sh(
            &sandbox,
            "rpm --root $PWD/root -qa --qf '%{name}=%{version}\n' | sed 's/-.*=/=/' | sort | xargs",
        )
    };
    assert_eq!(settle("name: tool-1"), "a=1 tool=1\n");
    dnf("name: [tool, library]", &[]).ok().says("changed=0");
    assert_eq!(settle("name: '*', state: latest"), "a=1 tool=2\n");
    dnf("name: tool-1", &[]).ok().says("changed=0");
    assert_eq!(
        settle("name: '{{ playbook_dir }}/repo/noarch/tool-1-1.noarch.rpm', allow_downgrade: true"),
        "a=1 tool=1\n"
    );
    assert_eq!(settle("name: tool, state: absent, autoremove: true"), "\n");
    dnf("name: missing", &[]).exits(2).says("missing");
}

#[test]
fn rpm_key_imports_and_erases() {
    if has_namespaces() && has_program("rpm") && has_program("gpg") {
        let sandbox = Sandbox::new();
        let fingerprint = signing_key(&sandbox);
        sandbox.write(
            ".rpmmacros",
            format!("%_dbpath {}\n", sandbox.path("rpmdb").display()),
        );
        let apply = |arguments: &str, flags: &[&str]| {
            contained(&sandbox, "", &format!("- rpm_key: {{{arguments}}}"), flags)
        };
        apply("key: key.asc, fingerprint: '0123456789ABCDEF'", &[])
            .exits(2)
            .says("does not match");
        converges(|flags| {
            apply(
                &format!("key: key.asc, fingerprint: '{fingerprint}'"),
                flags,
            )
        });
        assert!(sh(&sandbox, "rpm -qa").contains(&fingerprint[32..].to_lowercase()));
        converges(|flags| apply(&format!("key: '{fingerprint}', state: absent"), flags));
    }
}

const WHEEL: &str = r#"
mkdir -p wheels tiny-1.0.dist-info
printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n' > tiny-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > tiny-1.0.dist-info/WHEEL
: > tiny-1.0.dist-info/RECORD; : > tiny.py
zip -qr wheels/tiny-1.0-py3-none-any.whl tiny.py tiny-1.0.dist-info
"#;

#[test]
fn pip_installs_and_removes_with_a_secret_url_kept_out_of_its_arguments() {
    if has_virtual_environments() && has_program("zip") {
        let sandbox = Sandbox::new();
        sh(&sandbox, WHEEL);
        let place = format!("place: file://{}/wheels", sandbox.root().display());
        sandbox.write("password", "pw").write(
            "secret.yml",
            haler::internals::vault::encrypt(place.as_bytes(), b"pw", None, None).unwrap(),
        );
        let pip = |arguments: &str, flags: &[&str]| {
            let place =
                "virtualenv: '{{ playbook_dir }}/venv', virtualenv_command: python3 -m venv";
            let tasks = format!(
                "- pip: {{{arguments}, {place}}}\n  register: r\n- assert: {{that: \"'wheels' not in r.cmd | join\"}}"
            );
            sandbox.tasks(
                &tasks,
                &[flags, &["--vault-password-file=password", "-e@secret.yml"]].concat(),
            )
        };
        converges(|flags| {
            pip(
                "name: 'tiny>0.5,<2', extra_args: '--no-index -f {{ place }}'",
                flags,
            )
        });
        sh(&sandbox, "venv/bin/python -I -c 'import tiny'");
        converges(|flags| pip("name: tiny, state: absent", flags));
    }
}
