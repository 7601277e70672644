//! One pull from start to end: lock, choose a revision, fall back, record state.
