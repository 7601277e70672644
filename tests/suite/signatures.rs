//! Signed releases, made with the real git, ssh-keygen and gpg.

use crate::origin::{Fleet, versioned};
use crate::sandbox::{Ran, has_program};
use crate::servers::make_ssh_key;

pub const SIGNED: [&str; 2] = ["--allowed-signers", "signers"];

/// Git signs with `key`, which `signers` allows.
pub fn signing() -> Fleet {
    let fleet = Fleet::new();
    make_ssh_key(&fleet, "key", "ed25519");
    fleet.git(&["config", "--global", "gpg.format", "ssh"]);
    fleet.git(&[
        "config",
        "--global",
        "user.signingKey",
        fleet.path("key").to_str().unwrap(),
    ]);
    fleet.write(
        "signers",
        format!("release@example.com {}", fleet.read("key.pub")),
    );
    fleet
}

/// A release whose tag is signed, and dated `year`.
pub fn sign(fleet: &Fleet, tag: &str, text: &str, year: u32) {
    fleet.push(&versioned(text));
    fleet.sh(&format!(
        "GIT_COMMITTER_DATE='{year}-06-01 12:00 +0000' git -C origin tag -f -s -m Release {tag}"
    ));
}

fn pull(fleet: &Fleet, wanted: &str, flags: &[&str]) -> Ran {
    fleet.pull(&[&SIGNED[..], &["-C", wanted], flags].concat())
}

#[test]
fn each_kind_of_ssh_key_verifies_and_so_does_a_certificate() {
    let fleet = signing();
    for kind in ["ed25519", "ecdsa", "rsa"] {
        make_ssh_key(&fleet, "key", kind);
        sign(&fleet, kind, kind, 2024);
        pull(&fleet, kind, &[])
            .exits(11)
            .says("not an allowed signer");
        fleet.write(
            "signers",
            format!(
                "\u{feff}# Who releases\r\n\"a b\",c {}",
                fleet.read("key.pub").trim()
            ),
        );
        assert_eq!(pull(&fleet, kind, &[]).ok().stderr, "");
    }
    make_ssh_key(&fleet, "authority", "ed25519");
    fleet.sh("ssh-keygen -q -s authority -I id -n ann@example.com -V 20240101:20250101 key.pub");
    fleet.git(&[
        "config",
        "--global",
        "user.signingKey",
        fleet.path("key-cert.pub").to_str().unwrap(),
    ]);
    for (principals, year, code) in [
        ("*@example.com", 2024, 0),
        ("*@example.org", 2024, 11),
        ("*@example.com", 2026, 11),
    ] {
        fleet.write(
            "signers",
            format!(
                "{principals} cert-authority {}",
                fleet.read("authority.pub")
            ),
        );
        fleet.remove("state");
        sign(&fleet, "certified", "certified", year);
        pull(&fleet, "certified", &[]).exits(code);
    }
}

#[test]
fn dates_and_namespaces_are_read_as_git_reads_them() {
    let fleet = signing();
    sign(&fleet, "v1", "v1", 2024);
    fleet.git(&[
        "config",
        "--global",
        "gpg.ssh.allowedSignersFile",
        fleet.path("signers").to_str().unwrap(),
    ]);
    for (options, allowed) in [
        (
            r#"valid-after="20240101",valid-before="202406011300Z""#,
            true,
        ),
        (r#"valid-before="20240601115959Z""#, false),
        (r#"Valid-After="20250101""#, false),
        (r#"namespaces="file,g*""#, true),
        (r#"namespaces="file""#, false),
        (r#"namespaces="*,!git""#, false),
        ("cert-authority", false),
        ("unheard-of", false),
    ] {
        fleet.write(
            "signers",
            format!("release@example.com {options} {}", fleet.read("key.pub")),
        );
        assert_eq!(
            Ran::of(
                fleet
                    .command("git")
                    .args(["-C", "origin", "verify-tag", "v1"])
            )
            .code
                == 0,
            allowed,
            "git: {options}"
        );
        pull(&fleet, "v1", &[]).exits(if allowed { 0 } else { 11 });
        fleet
            .pull(&["--verify-commit", "-C", "v1"])
            .exits(if allowed { 0 } else { 11 });
    }
    fleet.write(
        "signers",
        format!("release@example.com {}", fleet.read("key.pub")),
    );
    fleet.sh("ssh-keygen -q -k -f revoked.krl key.pub");
    for list in ["key.pub", "revoked.krl"] {
        fleet.git(&[
            "config",
            "--global",
            "gpg.ssh.revocationFile",
            fleet.path(list).to_str().unwrap(),
        ]);
        fleet
            .pull(&["--verify-commit", "-C", "v1"])
            .exits(11)
            .says("revokes");
    }
}

#[test]
fn nothing_of_an_unverified_tree_is_written_or_run() {
    let fleet = signing();
    sign(&fleet, "v1.0", "good", 2024);
    pull(&fleet, "v1.*", &[]).ok();
    fleet.commit_in("origin", &[("evil", "")]);
    fleet.release("v1.1");
    for flags in [
        &[][..],
        &["-f"],
        &["--check"],
        &[
            "--clean",
            "--allow-moved-tag",
            "--allow-downgrade",
            "--track-subs",
        ],
    ] {
        pull(&fleet, "v1.*", flags)
            .exits(11)
            .says("v1.1")
            .says("it is not signed")
            .says("v1.0 (");
        assert_eq!(
            (
                fleet.out("version"),
                fleet.path("state/checkout/evil").exists()
            ),
            ("good".into(), false)
        );
    }
    assert_eq!(fleet.json("status")["outcome"], "refused");
    // The signature of v1.0, on a tag that names the other commit.
    fleet.sh("cd origin; git update-ref refs/tags/v1.1 $(git cat-file tag v1.0 | sed \"s/v1.0/v1.1/; 1s/ .*/ $(git rev-parse HEAD)/\" | git mktag)");
    pull(&fleet, "v1.*", &[])
        .exits(11)
        .says("does not match its content");
    fleet.write("outside.yml", versioned("outside"));
    pull(&fleet, "v1.0", &["../../outside.yml"])
        .exits(11)
        .says("outside the verified tree");
    fleet.write("signers", "");
    fleet.remove("out/version");
    pull(&fleet, "v1.*", &["-f"])
        .exits(11)
        .says("cannot run either");
    fleet.run(&["drift"]).exits(11);
    fleet.remove("signers");
    pull(&fleet, "v1.0", &[]).exits(11);
    assert_eq!(fleet.out("version"), "");
}

#[test]
fn an_old_release_cannot_be_replayed() {
    let fleet = signing();
    fleet.git(&["config", "commit.gpgSign", "true"]);
    sign(&fleet, "v1.0", "old", 2023);
    sign(&fleet, "v1.1", "new", 2024);
    for wanted in &["main", "v1.*"] {
        drop(pull(&fleet, wanted, &[]).ok());
    }
    for (attack, wanted, complaint) in [
        (
            "update-ref refs/tags/v1.2 refs/tags/v1.0",
            "v1.*",
            "signed under the name v1.0",
        ),
        ("update-ref refs/tags/v1.2 v1.0^{}", "v1.*", "goes back"),
        ("tag -d v1.2 v1.1", "v1.*", "goes back"),
        (
            "tag main v1.0^{}; git branch -m main other",
            "main",
            "goes back",
        ),
        (
            "branch -m other main; git tag -d main; git reset -q --hard v1.0",
            "main",
            "goes back",
        ),
    ] {
        fleet.sh(&format!("cd origin; git {attack}"));
        pull(&fleet, wanted, &[]).exits(11).says(complaint);
        assert_eq!(fleet.out("version"), "new", "{attack}");
    }
    for (wanted, flags) in [
        ("v1.0", &[][..]),
        ("v1.*", &["--allow-downgrade"]),
        ("main", &["--allow-downgrade"]),
    ] {
        fleet.remove("out/version");
        pull(&fleet, wanted, flags).ok();
        assert_eq!(fleet.out("version"), "old");
    }
}

#[test]
fn a_moved_signed_tag_is_followed_only_forwards() {
    let fleet = signing();
    sign(&fleet, "stable", "first", 2023);
    let first = fleet.git(&["rev-parse", "stable"]);
    pull(&fleet, "stable", &[]).ok();
    sign(&fleet, "stable", "second", 2024);
    pull(&fleet, "stable", &[]).ok();
    fleet.git(&["update-ref", "refs/tags/stable", &first]);
    pull(&fleet, "stable", &["--clean", "--purge"])
        .exits(11)
        .says("not newer");
    assert_eq!(fleet.out("version"), "second");
}

#[test]
fn openpgp_signatures_verify_against_a_key_file_or_the_keyring() {
    if !has_program("gpg") {
        return;
    }
    let fleet = Fleet::new();
    let make = "gpg -q --batch --passphrase ''";
    fleet.sh(&format!(
        "{make} --quick-gen-key ann@example.com ed25519 sign; {make} --quick-gen-key bob@example.com rsa2048 cert
         {make} --quick-add-key $(gpg --with-colons -k bob | awk -F: '/^fpr/ {{print $10; exit}}') rsa2048 sign
         {make} --faked-system-time 20200101T000000 --quick-gen-key old@example.com ed25519 sign 1y
         gpg -a --export ann > ann.asc; gpg --export bob > bob.gpg; gpg -a --export old > old.asc
         printf '#!/bin/sh\\nexec gpg --faked-system-time 20200601T000000 \"$@\"' > then; chmod +x then"
    ));
    fleet.push(&versioned("signed"));
    fleet.sh("cd origin; git tag -u ann -m Release ann; git -c gpg.program=../then tag -u old -m Release old; git commit -q --allow-empty -Sbob -m Signed");
    for (wanted, file, code) in [
        ("ann", "ann.asc", 0),
        ("main", "bob.gpg", 0),
        ("ann", "bob.gpg", 11),
        ("old", "old.asc", 11),
    ] {
        fleet
            .pull(&["-C", wanted, "--allowed-signers", file])
            .exits(code);
    }
    fleet.pull(&["-C", "ann", "--verify-commit"]).ok();
    fleet.pull(&["-C", "old", "--verify-commit"]).exits(11);
    fleet.sh("cat ann.asc >appended.asc; sed 's/^:-/-/' .gnupg/openpgp-revocs.d/* >>appended.asc");
    fleet.sh("sed 's/^:-/-/' .gnupg/openpgp-revocs.d/* >revoked; { gpg --export ann; cat revoked; } >binary-first
        { cat ann.asc; for one in .gnupg/openpgp-revocs.d/*; do sed -n 's/^:-/-/; /^-----BEGIN/,$p' $one | gpg --dearmor; done; } >binary-last");
    for keys in ["appended.asc", "binary-first", "binary-last"] {
        fleet
            .pull(&["--allowed-signers", keys, "-C", "ann"])
            .exits(11)
            .says("revoked");
    }
    fleet.sh("sed 's/^:-/-/' .gnupg/openpgp-revocs.d/* | gpg -q --import; gpg -a --export ann >> ann.asc");
    fleet
        .pull(&["-C", "ann", "--allowed-signers", "ann.asc"])
        .exits(11)
        .says("revoked");
    fleet.pull(&["-C", "ann", "--verify-commit"]).exits(11);
    fleet.sh("gpgconf --kill gpg-agent");
}

#[test]
fn signatures_stay_required_until_that_is_turned_off_by_name() {
    let fleet = signing();
    fleet.push(&versioned("unsigned"));
    pull(&fleet, "main", &[]).exits(11);
    fleet.pull(&[]).exits(11).says("--allow-unsigned");
    fleet.pull(&["--check"]).exits(11);
    fleet.pull(&["--check", "--allow-unsigned"]).ok();
    fleet.pull(&[]).exits(11);
    fleet.pull(&["--allow-unsigned"]).ok();
    fleet.pull(&[]).ok();
}

#[test]
fn the_replay_rules_hold_however_the_checkout_is_spelt() {
    let fleet = signing();
    fleet.git(&["config", "commit.gpgSign", "true"]);
    sign(&fleet, "v1.0.0", "old", 2024);
    sign(&fleet, "v1.1.0", "new", 2025);
    pull(&fleet, "v1.1.0", &[]).ok();
    pull(&fleet, "main", &[]).ok();
    fleet.sh("cd origin; git tag -d v1.1.0; git reset -q --hard v1.0.0; git branch v2.0.0; git tag v3.0.0");
    for wanted in [
        "v1.*",
        "^1",
        "v3.*",
        "refs/heads/main",
        "origin/main",
        "HEAD",
    ] {
        pull(&fleet, wanted, &[]).exits(11).says("goes back");
    }
    for wanted in ["v2.0.0", "origin/v2.0.0", "v3.0.0", "refs/tags/v3.0.0"] {
        pull(&fleet, wanted, &[]).exits(11).says("names no release");
    }
    assert_eq!(fleet.out("version"), "new");
    pull(&fleet, "refs/heads/v2.0.0", &[]).ok();
}

#[test]
fn the_starter_role_changes_only_the_settings_that_it_names() {
    let fleet = signing();
    let root = fleet.root().display();
    fleet
        .write("config.yml", "atomic: true\nquiet: true\n")
        .write("haler", "#!/bin/sh\n")
        .chmod("haler", 0o755);
    fleet.sh(&format!(
        "mkdir roles; cp -r {}/playbooks/roles/haler roles; sed -i 's|/var/cache/haler|{root}/cache|' roles/haler/*/*",
        env!("CARGO_MANIFEST_DIR")
    ));
    let paths = format!(
        "haler_path: {root}/haler, haler_config: {root}/config.yml, haler_signers_path: {root}/new"
    );
    let apply = |more: &str| {
        fleet
            .play(
                &format!("- hosts: localhost\n  roles: [haler]\n  vars: {{{paths}, {more}}}"),
                &[],
            )
            .ok();
        fleet.read("config.yml")
    };
    assert_eq!(
        apply("haler_settings: {every: 5m, quiet: null}"),
        "atomic: true\nevery: 5m\n"
    );
    assert_eq!(
        apply("haler_signers: [a]"),
        format!("allowed_signers: {root}/new\natomic: true\nevery: 5m\n")
    );
}
