//! Symbolic modes, against the real chmod.

use haler::internals::Mode;
use proptest::prelude::*;

use super::sh;
use crate::sandbox::{Sandbox, seeded};

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn they_mean_what_they_mean_to_chmod(
        clauses in prop::collection::vec("(a|[ugo]{0,3})([-+=]([rwxXst]{0,4}|[ugo])){1,3}", 1..4),
        start in 0..=0o7777u32,
        umask in prop::sample::select(vec![0, 0o22, 0o27, 0o77]),
        is_folder: bool,
    ) {
        // On a folder, GNU chmod keeps the set-id bits that `=` clears in POSIX and in Ansible.
        let (start, compared) = if is_folder { (start & 0o1777, 0o1777) } else { (start, 0o7777) };
        let sandbox = Sandbox::new();
        let mode = clauses.join(",");
        sh(&sandbox, if is_folder { "mkdir it" } else { "touch it" });
        sandbox.chmod("it", start);
        // It exits with 1 when the umask has held something back.
        sh(&sandbox, &format!("umask {umask:o}; chmod -- '{mode}' it 2>/dev/null || :"));
        let ours = Mode::parse(&mode.as_str().into()).unwrap().applied_to(start, is_folder, umask);
        prop_assert_eq!(format!("{:o}", ours & compared), format!("{:o}", sandbox.mode("it") & compared));
        sandbox.chmod("it", 0o700);
    }
}

#[test]
fn a_bad_mode_is_refused_with_a_hint() {
    for mode in ["u=foo", "'0999'", "rw", "'77777'"] {
        let task = format!("- file: {{path: it, state: touch, mode: {mode}}}");
        Sandbox::new()
            .tasks(&task, &[])
            .exits(2)
            .says("octal or symbolic");
    }
}
