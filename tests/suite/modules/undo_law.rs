//! The law of undo, which every module that changes a host must pass.
//!
//! A pull, an unrelated later change to the same file, account or table, and a rollback leave the host as that later
//! change alone would have. A later change to the very same thing is left alone and listed.

use proptest::prelude::*;

use super::cases::{CASES, Case, NO_CHANGE, NO_UNDO, PROGRAMS};
use crate::machine::Machine;
use crate::sandbox::{has_machines, has_program, seeded};

fn is_ready() -> bool {
    has_machines() && PROGRAMS.iter().all(|program| has_program(program))
}

fn prepared(cases: &[&Case]) -> Machine {
    let machine = Machine::new();
    for case in cases {
        machine.sh(case.before);
    }
    machine
}

fn look(machine: &Machine, cases: &[&Case]) -> String {
    let seen: String = cases
        .iter()
        .map(|case| machine.run(&format!("set +e\n{}", case.look)).stdout)
        .collect();
    seen.replace(machine.fleet.root().to_str().unwrap(), "HOME")
}

fn pulled(cases: &[&Case]) -> Machine {
    let machine = prepared(cases);
    let start = look(&machine, cases);
    machine.release(&cases.iter().map(|case| case.task).collect::<Vec<_>>());
    machine.run("haler pull").ok();
    assert_ne!(
        look(&machine, cases),
        start,
        "the look does not show the change: {}",
        cases[0].task
    );
    machine
}

fn later_work_is_whole(cases: &[&Case]) {
    let tasks: Vec<_> = cases.iter().map(|case| case.task).collect();
    let untouched = prepared(cases);
    let machine = pulled(cases);
    for case in cases {
        untouched.sh(case.later);
        machine.sh(case.later);
    }
    let changed = look(&machine, cases);
    let preview = machine.run("haler rollback --check");
    for case in cases {
        let is_named = preview
            .stdout
            .lines()
            .any(|line| line.starts_with("would undo: ") && line.contains(case.named));
        assert!(
            is_named && preview.code == 0,
            "{}\n{}",
            case.task,
            preview.output()
        );
    }
    assert_eq!(
        look(&machine, cases),
        changed,
        "--check changed something: {tasks:?}"
    );
    let rollback = machine.run("haler rollback");
    assert_eq!(
        (rollback.code, look(&machine, cases)),
        (0, look(&untouched, cases)),
        "{tasks:?}\n{}",
        rollback.output()
    );
}

fn rival_work_is_left_alone(case: &Case) {
    let machine = pulled(&[case]);
    machine.sh(case.rival);
    let changed = look(&machine, &[case]);
    let rollback = machine.run("haler rollback");
    assert_eq!(
        (rollback.code, look(&machine, &[case])),
        (3, changed),
        "{}\n{}",
        case.task,
        rollback.output()
    );
    rollback.says("not undone: ");
}

/// Each case runs in a thread of its own name, so that one run shows every case that fails.
fn for_each_case(law: fn(&Case)) {
    let obeys = |case: &&Case| std::thread::scope(|scope| scope.spawn(|| law(case)).join().is_ok());
    let broken: Vec<_> = CASES
        .iter()
        .filter(|case| !obeys(case))
        .map(|case| case.task)
        .collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_module_is_under_the_law() {
    let tasks = CASES
        .iter()
        .map(|case| case.task)
        .chain(NO_UNDO.iter().copied());
    let covered: Vec<_> = tasks
        .map(|task| task.split(':').next().unwrap())
        .chain(NO_CHANGE.iter().copied())
        .collect();
    let missing: Vec<_> = haler::internals::all_modules()
        .map(|module| module.short_name())
        .filter(|name| !covered.contains(name))
        .collect();
    assert!(
        missing.is_empty(),
        "add a case to tests/suite/modules/cases.rs for {missing:?}"
    );
}

#[test]
fn an_undo_keeps_unrelated_later_work() {
    if is_ready() {
        for_each_case(|case| later_work_is_whole(&[case]));
    }
}

#[test]
fn an_undo_leaves_and_lists_what_was_changed_again() {
    if is_ready() {
        for_each_case(|case| {
            if !case.rival.is_empty() {
                rival_work_is_left_alone(case);
            }
        });
    }
}

#[test]
fn what_has_no_undo_is_listed() {
    if is_ready() {
        for task in NO_UNDO {
            let machine = Machine::new();
            machine.fleet.write("origin/run.sh", "true\n").write(
                "bin/pip3",
                "#!/bin/sh\necho Successfully installed; echo Would install\n",
            );
            machine.fleet.chmod("bin/pip3", 0o755);
            machine.release(&[task]);
            machine.run("haler pull").ok();
            machine
                .run("haler rollback")
                .exits(3)
                .says("it has no undo");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(25) })]

    #[test]
    fn any_list_of_tasks_is_undone_around_later_work(
        cases in prop::sample::subsequence(CASES.iter().filter(|case| case.mixes).collect::<Vec<_>>(), 2..12).prop_shuffle()
    ) {
        if is_ready() {
            later_work_is_whole(&cases);
        }
    }
}
