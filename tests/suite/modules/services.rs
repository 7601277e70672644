//! What `systemd` decides from a unit's files alone, when nothing reads its result.

use crate::machine::Machine;
use crate::sandbox::{has_machines, has_program};

/// The real systemctl works on the files. Only the answers of a running systemd are made up.
const SYSTEMCTL: &str = r#"mkdir -p bin /run/systemd/system; cat >bin/systemctl <<'END'
#!/bin/sh
case $1 in
  list-units) echo demo-one.service loaded active running ;;
  show) printf 'LoadState=loaded\nActiveState=active\n' ;;
  *) exec /usr/bin/systemctl --root=/ "$@" ;;
esac
END
chmod +x bin/systemctl; cd /usr/lib/systemd/system; printf '[Service]\nExecStart=/bin/true\n' >demo-one.service"#;

#[test]
fn a_unit_is_enabled_wherever_its_install_section_is() {
    if !has_machines() || !has_program("systemctl") {
        return;
    }
    for file in [
        "demo-one.service",
        "demo-one.service.d/boot.conf",
        "/etc/systemd/system/demo-one.service.d/boot.conf",
    ] {
        let machine = Machine::new();
        machine.sh(&format!(
            "{SYSTEMCTL}\nmkdir -p $(dirname {file}); printf '[Install]\\nWantedBy=multi-user.target\\n' >>{file}"
        ));
        machine.release(&["systemd: {name: demo-one, enabled: true}"]);
        machine.run("haler pull").ok().says("changed=1");
        assert_eq!(
            machine.sh("systemctl is-enabled demo-one"),
            "enabled\n",
            "{file}"
        );
        machine.run("haler pull").ok().says("changed=0");
    }
}
