//! The packages, the script that cloud-init runs, and the repository to copy.

use crate::sandbox::{HALER, Ran, Sandbox, has_namespaces, has_program};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_manual_has_a_page_for_each_command_and_completions() {
    let sandbox = Sandbox::new();
    sandbox.haler(&["manual", "share"]).ok();
    assert!(
        sandbox
            .read("share/man/man1/haler-install.1")
            .contains("scheduler")
    );
    assert!(!sandbox.path("share/man/man1/haler-serve.1").exists());
    Ran::of(sandbox.command("bash").args([
        "-ec",
        ". share/bash-completion/completions/haler; complete -p haler",
    ]))
    .ok();
}

/// Runs the user data's script with `binary` as the release, and the sandbox's folders in place of the system's.
fn boot(sandbox: &Sandbox, binary: &str, checksum: &str) -> Ran {
    let user_data = std::fs::read_to_string(format!("{PROJECT}/cloud-init/user-data.yml")).unwrap();
    let user_data = haler::value::yaml::parse(&user_data).unwrap();
    let words = user_data.get("runcmd").unwrap().one_or_many()[0]
        .one_or_many()
        .iter()
        .map(|word| word.text().into_owned());
    let release = format!(
        "other 0 none\n{} {checksum} file://{}\n",
        std::env::consts::ARCH,
        sandbox.path("download").display()
    );
    sandbox
        .write("download", binary)
        .write("etc/haler/release", release);
    let mounts =
        "mkdir -p bin; mount --bind etc /etc; mount --bind bin /usr/local/bin; exec \"$@\"";
    Ran::of(
        sandbox
            .command("unshare")
            .args(["-rm", "sh", "-ec", mounts, "-"])
            .args(words),
    )
}

#[test]
fn cloud_init_runs_only_the_binary_that_it_was_promised() {
    if has_namespaces() && has_program("curl") {
        let sandbox = Sandbox::new();
        let binary = "#!/bin/sh\necho \"ran $*\"\nexit 2\n";
        let checksum = haler::internals::Algorithm::Sha256.of(binary.as_bytes());
        boot(&sandbox, &binary.replace("exit 2", "exit 0"), &checksum)
            .exits(1)
            .never_says("ran ");
        assert_eq!(std::fs::read_dir(sandbox.path("bin")).unwrap().count(), 0);
        boot(&sandbox, binary, &checksum)
            .exits(2)
            .says("ran install --now");
    }
}

#[test]
fn the_opentofu_module_keeps_each_value_as_text() {
    if has_program("tofu") {
        let sandbox = Sandbox::new();
        let odd = "cat 'a: b' # \"100%\"\n$(x)";
        let release = serde_json::json!({"aarch64": {"url": "https://files.example.test/h", "sha256": "0".repeat(64)}});
        let module = serde_json::json!({
            "source": format!("{PROJECT}/cloud-init"), "release": release, "repository": "https://git.example.test/a",
            "checkout": "1.10", "node_type": "web", "env": "no", "identity_command": odd,
        });
        let root = serde_json::json!({"module": {"haler": module}, "output": {"text": {"value": "${module.haler.user_data}"}}});
        sandbox.write("main.tf.json", root.to_string());
        let render = "tofu init >&2; tofu apply -auto-approve >&2; tofu output -raw text";
        let text = Ran::of(sandbox.command("sh").args(["-ec", render]))
            .ok()
            .stdout;
        let user_data = haler::value::yaml::parse(&text).unwrap();
        let [release, config] = user_data.get("write_files").unwrap().one_or_many() else {
            panic!("{text}")
        };
        assert!(
            text.starts_with("#cloud-config\n")
                && release
                    .get("content")
                    .unwrap()
                    .text()
                    .starts_with("aarch64 000")
        );
        let config = haler::value::yaml::parse(&config.get("content").unwrap().text()).unwrap();
        assert_eq!(
            ["checkout", "env", "identity_command"].map(|key| config
                .get(key)
                .unwrap()
                .as_str()
                .unwrap()),
            ["1.10", "no", odd]
        );
    }
}

#[test]
fn the_packages_hold_the_binary_and_its_manual() {
    if ["dpkg-deb", "rpmbuild", "readelf"]
        .into_iter()
        .all(has_program)
    {
        // A small program stands in for haler, whose debug build would take minutes to compress.
        let sandbox = Sandbox::new();
        let build = format!("{PROJECT}/packaging/build");
        Ran::of(
            sandbox
                .command(&build)
                .args(["/usr/bin/true", "out"])
                .env("NATIVE_HALER", HALER),
        )
        .ok();
        for listing in ["dpkg-deb -c *.deb", "rpm -qlp *.rpm", "tar -tf *.tar.gz"] {
            let listed = Ran::of(sandbox.command("sh").args([
                "-ec",
                &format!("cd out; sha256sum -c SHA256SUMS; {listing}"),
            ]));
            listed
                .ok()
                .says("/bin/haler\n")
                .says("man1/haler-pull.1.gz")
                .says("completions/haler")
                .says("LICENSE-MIT");
        }
    }
}

#[test]
fn the_repository_to_copy_passes_check_for_each_kind_of_node() {
    for (node_type, env) in [
        ("web", "dev"),
        ("web", "prod"),
        ("db", "dev"),
        ("db", "prod"),
    ] {
        let flags = [
            "check",
            "local.yml",
            "--node-type",
            node_type,
            "--env",
            env,
            "--identity-command=cat demo/throwaway-key.txt",
        ];
        let sandbox = Sandbox::new();
        Ran::of(
            sandbox
                .command(HALER)
                .args(flags)
                .current_dir(format!("{PROJECT}/playbooks")),
        )
        .ok()
        .says("errors=0 warnings=0");
    }
}
