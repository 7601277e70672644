//! Galaxy's ranges of versions: `*`, `1.2.0`, `>=1.0,<2.0,!=1.5`.

use crate::source::version_of;

const OPERATORS: [char; 4] = ['<', '>', '=', '!'];

pub fn is_range(text: &str) -> bool {
    text == "*" || text.starts_with(OPERATORS)
}

/// A pre-release is taken only when it is asked for exactly.
pub fn allows(range: &str, version: &str) -> bool {
    let found = version_of(version);
    let mut is_named = false;
    let holds = range
        .split(',')
        .map(str::trim)
        .filter(|bound| !["", "*"].contains(bound))
        .all(|bound| {
            let (operator, limit) = bound.split_at(
                bound
                    .find(|letter| !OPERATORS.contains(&letter))
                    .unwrap_or(0),
            );
            let order = found
                .as_ref()
                .zip(version_of(limit.trim()))
                .map(|(found, limit)| found.cmp_precedence(&limit));
            is_named |= ["", "=", "=="].contains(&operator);
            match (operator, order) {
                ("" | "=" | "==", order) => {
                    limit.trim() == version || order.is_some_and(|order| order.is_eq())
                }
                ("!=", Some(order)) => order.is_ne(),
                (">=", Some(order)) => order.is_ge(),
                (">", Some(order)) => order.is_gt(),
                ("<=", Some(order)) => order.is_le(),
                ("<", Some(order)) => order.is_lt(),
                _ => false,
            }
        });
    holds && (is_named || found.is_some_and(|found| found.pre.is_empty()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranges() {
        for (range, version, allowed) in [
            ("*", "1.0.0", true),
            ("*", "2.0.0-rc.1", false),
            ("==2.0.0-rc.1", "2.0.0-rc.1", true),
            (">=1.2, <2,!=1.5.0", "1.10.0", true),
            (">=1.2, <2,!=1.5.0", "1.5.0", false),
            (">=1.2,<2", "2.0.0", false),
            ("1.2.0", "v1.2.0", true),
            ("1.2.0", "1.2.1", false),
        ] {
            assert_eq!(
                super::allows(range, version),
                allowed,
                "{version} in {range}"
            );
        }
    }
}
