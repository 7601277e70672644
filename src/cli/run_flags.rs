//! The flags that the commands which load a playbook have in common.

use std::path::PathBuf;

use clap::{ArgAction, Args};

use crate::run::Options;
use crate::secrets::KeySources;

const DEFAULT_IDENTITY: &str = "/etc/haler/identity";

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Keys")]
pub struct KeyFlags {
    /// An age or SSH private key that opens the node's secrets [default: /etc/haler/identity]
    #[arg(long, value_name = "FILE")]
    pub identity: Vec<PathBuf>,
    /// A shell command that prints the age key
    #[arg(long, value_name = "COMMAND")]
    pub identity_command: Option<String>,
    /// A file that holds an Ansible Vault password, or a program that prints it
    #[arg(long, value_name = "FILE", alias = "vault-pass-file")]
    pub vault_password_file: Vec<String>,
    /// The same, under a label
    #[arg(long, value_name = "LABEL@FILE")]
    pub vault_id: Vec<String>,
}

impl KeyFlags {
    pub fn sources(&self) -> KeySources {
        KeySources {
            directory: None,
            identities: self.identity.clone(),
            default_identity: Some(DEFAULT_IDENTITY.into()),
            identity_command: self.identity_command.clone(),
            vault_ids: [&self.vault_id[..], &self.vault_password_file].concat(),
        }
    }
}

/// Who the node is, and what it is given.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Node")]
pub struct NodeFlags {
    /// The node's type: a group that it joins, and the variable `node_type`
    #[arg(long, value_name = "NAME")]
    pub node_type: Option<String>,
    /// The node's environment: a group that it joins, and the variable `env`
    #[arg(long, value_name = "NAME")]
    pub env: Option<String>,
    /// An inventory file, folder or script, or host names with commas between them
    #[arg(short, long, value_name = "SOURCE", alias = "inventory-file")]
    pub inventory: Vec<String>,
    /// Variables, as key=value, YAML, JSON or @FILE
    #[arg(short, long, value_name = "VARS")]
    pub extra_vars: Vec<String>,
    /// Run only on the hosts that match this pattern
    #[arg(short, long, value_name = "PATTERN")]
    pub limit: Option<String>,
    #[command(flatten)]
    pub keys: KeyFlags,
}

impl NodeFlags {
    pub fn options(&self, directory: PathBuf, playbooks: Vec<PathBuf>) -> Options {
        let NodeFlags {
            node_type,
            env,
            inventory: inventories,
            extra_vars,
            limit,
            keys,
        } = self.clone();
        Options {
            directory,
            playbooks,
            node_type,
            env,
            inventories,
            extra_vars,
            limit,
            keys: keys.sources(),
            ..Options::default()
        }
    }
}

/// How tasks run. `--check` is not here, since `pull` and `apply` give `-C` different meanings.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Run")]
pub struct RunFlags {
    /// Run only the tasks with these tags
    #[arg(short, long, value_name = "TAGS")]
    pub tags: Vec<String>,
    /// Skip the tasks with these tags
    #[arg(long, value_name = "TAGS")]
    pub skip_tags: Vec<String>,
    /// Show how each file changes
    #[arg(short = 'D', long)]
    pub diff: bool,
    /// Show each task's return values
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
    /// Append one JSON object for each event to this file
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
    /// Folders with modules that are not native, with colons between them
    #[arg(short = 'M', long, value_name = "FOLDERS", value_delimiter = ':')]
    pub module_path: Vec<PathBuf>,
    /// A Python with ansible-core, for modules that are not native [default: the one behind `ansible`]
    #[arg(long, value_name = "FILE")]
    pub ansible_python: Option<PathBuf>,
    /// How to reach hosts that do not say: local or ssh
    #[arg(short, long, value_name = "KIND")]
    pub connection: Option<String>,
    /// The user to log in as over ssh
    #[arg(short, long, value_name = "NAME")]
    pub user: Option<String>,
    /// The private key for ssh
    #[arg(long, value_name = "FILE", alias = "key-file")]
    pub private_key: Option<PathBuf>,
    /// Seconds to wait for an ssh connection
    #[arg(short = 'T', long, value_name = "SECONDS")]
    pub timeout: Option<u64>,
    /// More arguments for ssh
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    pub ssh_common_args: Option<String>,
    /// Yet more arguments for ssh
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    pub ssh_extra_args: Option<String>,
    /// A file that holds the password for sudo
    #[arg(long, value_name = "FILE", alias = "become-pass-file")]
    pub become_password_file: Option<PathBuf>,
    #[command(flatten)]
    pub node: NodeFlags,
}

impl RunFlags {
    pub fn options(&self, directory: PathBuf, playbooks: Vec<PathBuf>) -> Options {
        let flags = self.clone();
        Options {
            tags: flags.tags,
            skip_tags: flags.skip_tags,
            diff: flags.diff,
            verbosity: flags.verbose,
            module_path: flags.module_path,
            ansible_python: flags.ansible_python,
            connection: flags.connection,
            remote_user: flags.user,
            private_key: flags.private_key,
            connect_timeout: flags.timeout,
            ssh_common_args: flags.ssh_common_args,
            ssh_extra_args: flags.ssh_extra_args,
            become_password_file: flags.become_password_file,
            ..self.node.options(directory, playbooks)
        }
    }
}
