//! The place in a file where something was written.

use std::fmt;
use std::path::Path;
use std::sync::LazyLock;

use indexmap::IndexSet;
use parking_lot::RwLock;

/// Paths live as long as the process, so that every value can name its file in four bytes.
static FILES: LazyLock<RwLock<IndexSet<&'static Path>>> = LazyLock::new(RwLock::default);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceFile(u32);

impl SourceFile {
    /// For text that came from no file, such as an argument.
    pub const NONE: SourceFile = SourceFile(0);

    pub fn new(path: &Path) -> SourceFile {
        let mut files = FILES.write();
        let index = files
            .get_index_of(path)
            .unwrap_or_else(|| files.insert_full(Box::leak(path.into())).0);
        SourceFile(index as u32 + 1)
    }

    pub fn path(self) -> Option<&'static Path> {
        let index = (self.0 as usize).checked_sub(1)?;
        FILES.read().get_index(index).copied()
    }

    /// Lines and columns count from 1; 0 means unknown.
    pub fn at(self, line: usize, column: usize) -> Origin {
        Origin {
            file: self,
            line: line as u32,
            column: column as u32,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Origin {
    pub file: SourceFile,
    pub line: u32,
    pub column: u32,
}

impl Origin {
    pub const UNKNOWN: Origin = Origin {
        file: SourceFile::NONE,
        line: 0,
        column: 0,
    };

    /// A whole file.
    pub fn of(path: &Path) -> Origin {
        SourceFile::new(path).at(0, 0)
    }

    pub fn path(self) -> Option<&'static Path> {
        self.file.path()
    }

    pub fn is_known(self) -> bool {
        self.file != SourceFile::NONE
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}",
            self.path().unwrap_or(Path::new("<text>")).display()
        )?;
        [self.line, self.column]
            .iter()
            .take_while(|&&number| number > 0)
            .try_for_each(|number| write!(formatter, ":{number}"))
    }
}
