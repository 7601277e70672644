//! `haler manual`, which packaging uses.

use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::report::exit;
use crate::value::{Error, Result};

/// Write the man pages and the shell completions, laid out as under /usr/share
#[derive(clap::Args)]
pub struct Manual {
    folder: PathBuf,
}

impl Manual {
    pub fn run(self) -> Result<u8> {
        let made = |name: &str| {
            let folder = self.folder.join(name);
            std::fs::create_dir_all(&folder).map_err(Error::io("create", &folder)).map(|()| folder.clone())
        };
        clap_mangen::generate_to(Cli::command(), made("man/man1")?)?;
        for (shell, folder, name) in [
            (Shell::Bash, "bash-completion/completions", "haler"),
            (Shell::Zsh, "zsh/site-functions", "_haler"),
            (Shell::Fish, "fish/vendor_completions.d", "haler.fish"),
        ] {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "haler", &mut script);
            std::fs::write(made(folder)?.join(name), script)?;
        }
        Ok(exit::OK)
    }
}
