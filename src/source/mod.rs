//! Where a revision comes from: git, signatures, requirements, the lock file and mirrors.
