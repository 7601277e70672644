//! `haler manual`, which packaging uses.

use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::report::exit;
use crate::system::own;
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
            own::make_open_folder(&folder)
                .map_err(Error::io("create", &folder))
                .map(|()| folder.clone())
        };
        let pages = made("man/man1")?;
        clap_mangen::generate_to(Cli::command(), &pages)?;
        for page in own::list(&pages)
            .iter()
            .filter(|page| page.to_string_lossy().contains("/man1/haler"))
        {
            std::fs::set_permissions(page, std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        }
        for (shell, folder, name) in [
            (Shell::Bash, "bash-completion/completions", "haler"),
            (Shell::Zsh, "zsh/site-functions", "_haler"),
            (Shell::Fish, "fish/vendor_completions.d", "haler.fish"),
        ] {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "haler", &mut script);
            own::write(&made(folder)?.join(name), &script, 0o644)?;
        }
        Ok(exit::OK)
    }
}
