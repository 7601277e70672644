//! The HashiCorp Vault lookups, against a real server on loopback.

use std::process::{Child, Stdio};

use crate::origin::wait_for;
use crate::sandbox::{HALER, Ran, Sandbox, has_program};

struct Vault {
    sandbox: Sandbox,
    address: String,
    server: Child,
}

impl Vault {
    fn start() -> Vault {
        let sandbox = Sandbox::new();
        let port = std::net::TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let flags = [
            "server",
            "-dev",
            "-dev-root-token-id=the-root-token",
            "-dev-no-store-token",
            &format!("-dev-listen-address=127.0.0.1:{port}"),
        ];
        let server = sandbox
            .command("vault")
            .args(flags)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let vault = Vault {
            sandbox,
            address: format!("http://127.0.0.1:{port}"),
            server,
        };
        wait_for("the server", || {
            vault
                .tell("kv put secret/app password=version-one-value")
                .code
                == 0
        });
        vault
    }

    fn tell(&self, words: &str) -> Ran {
        Ran::of(
            self.sandbox
                .command("vault")
                .args(words.split(' '))
                .env("VAULT_ADDR", &self.address)
                .env("VAULT_TOKEN", "the-root-token"),
        )
    }

    /// Writes an expression's value to `out`, and prints it.
    fn look_up(&self, expression: &str, token: Option<&str>) -> Ran {
        let tasks = "  - copy: {dest: out, content: '{{ found }}', mode: '0600'}\n  - debug: {msg: '{{ found | upper }}'}\n";
        self.sandbox.write("site.yml", format!("- hosts: localhost\n  gather_facts: false\n  vars:\n    found: \"{{{{ {expression} }}}}\"\n  tasks:\n{tasks}"));
        let mut haler = self.sandbox.command(HALER);
        let ran = Ran::of(
            haler
                .args(["apply", "site.yml", "-vvv"])
                .env("VAULT_ADDR", &self.address)
                .envs(token.map(|token| ("VAULT_TOKEN", token))),
        );
        ran.never_says("-value")
            .never_says("-VALUE")
            .never_says("the-root-token")
    }

    #[track_caller]
    fn gives(&self, expression: &str, token: Option<&str>, expected: &str) {
        self.look_up(expression, token).ok();
        assert_eq!(self.sandbox.read("out"), expected);
    }
}

impl Drop for Vault {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

#[test]
fn secrets_come_from_both_engines_by_each_login() {
    if !has_program("vault") {
        return;
    }
    let vault = Vault::start();
    let root = Some("the-root-token");
    vault.sandbox.write(
        "policy",
        "path \"secret/data/app\" { capabilities = [\"read\"] }",
    );
    for words in [
        "kv put secret/app password=version-two-value",
        "secrets enable -version=1 kv",
        "kv put kv/old password=plain-kv-value",
        "policy write app policy",
        "auth enable approle",
        "write auth/approle/role/web token_policies=app",
    ] {
        vault.tell(words).ok();
    }
    vault.gives(
        "lookup('community.hashi_vault.hashi_vault', 'secret=secret/data/app:password')",
        root,
        "version-two-value",
    );
    vault.gives(
        "lookup('hashi_vault', 'kv/old token=the-root-token').password",
        None,
        "plain-kv-value",
    );
    vault.gives(
        "lookup('community.hashi_vault.vault_kv2_get', 'app', version=1).secret.password",
        root,
        "version-one-value",
    );
    vault.gives(
        "lookup('community.hashi_vault.vault_kv1_get', 'old').secret.password",
        root,
        "plain-kv-value",
    );
    vault
        .look_up("lookup('hashi_vault', 'kv/old')", None)
        .exits(2)
        .says("there is no token");
    vault.sandbox.write(".vault-token", "the-root-token\r\n");
    vault.gives(
        "lookup('hashi_vault', 'secret/data/app:password')",
        None,
        "version-two-value",
    );
    vault
        .look_up("lookup('hashi_vault', 'kv/none')", None)
        .exits(2)
        .says("does not seem to exist");

    let role = vault
        .tell("read -field=role_id auth/approle/role/web/role-id")
        .ok()
        .stdout;
    let secret = vault
        .tell("write -f -field=secret_id auth/approle/role/web/secret-id")
        .ok()
        .stdout;
    let as_node = |path| {
        format!(
            "lookup('hashi_vault', '{path}:password', auth_method='approle', role_id='{role}', secret_id='{secret}')"
        )
    };
    vault.gives(&as_node("secret/data/app"), None, "version-two-value");
    vault
        .look_up(&as_node("kv/old"), None)
        .exits(2)
        .says("Permission Denied to 'kv/old'")
        .never_says(&secret);

    vault.tell("operator seal").ok();
    vault
        .look_up("lookup('hashi_vault', 'kv/old')", root)
        .exits(2)
        .says("sealed");
}
