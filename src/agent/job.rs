//! What a pull was asked to apply, kept so that `drift` and `rollback` can do as it did.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::session::Session;
use super::stored_options::StoredOptions;
use super::{Kind, StateFolder};
use crate::facts::platform::fqdn;
use crate::report;
use crate::run::{self, Options, Prepared};
use crate::source::{Access, Address, Checkout, Preview, Revision, Signers, Source, dependencies};
use crate::system::{Algorithm, Host};
use crate::value::{Error, ErrorKind, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// Without credentials.
    pub url: String,
    /// `--checkout`, as it was given.
    pub wanted: Option<String>,
    /// `--directory`.
    pub directory: Option<PathBuf>,
    pub signers: Signers,
    pub dependencies: dependencies::Policy,
    #[serde(with = "StoredOptions")]
    pub options: Options,
}

impl Job {
    pub(super) fn has_playbooks_of(&self, other: &Job) -> bool {
        (&self.url, &self.options.playbooks) == (&other.url, &other.options.playbooks)
    }

    /// Whether one's last accepted revision may stand in for the other's.
    pub(super) fn is_like(&self, other: &Job) -> bool {
        self.has_playbooks_of(other) && self.wanted == other.wanted
    }

    /// The options that choose which tasks run.
    fn selection(&self) -> Vec<serde_json::Value> {
        let options = &self.options;
        vec![
            json!(options.tags),
            json!(options.skip_tags),
            json!(options.limit),
            json!(options.node_type),
            json!(options.env),
            json!(options.inventories),
        ]
    }

    /// A digest of which tasks run, and with which variables.
    pub(super) fn scope(&self) -> String {
        let mut scope = self.selection();
        scope.push(json!(self.options.extra_vars));
        Algorithm::Sha256.of(json!(scope).to_string().as_bytes())[..8].into()
    }

    /// Whether both run the same tasks of a revision.
    pub(super) fn has_scope_of(&self, other: &Job) -> bool {
        self.selection() == other.selection()
    }
}

/// A job with its source and its checkout: all that it takes to load a revision.
pub(super) struct Workspace<'a> {
    pub job: &'a Job,
    pub source: Source,
    files: Files,
    dependencies: PathBuf,
}

/// A revision whose signature has been checked, if the job asks for one.
pub(super) struct Verified<'r>(&'r Revision);

/// Where a revision is checked out.
enum Files {
    Live(Checkout),
    Preview(Preview),
}

/// What a run may do to the node's checkout.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// With `clean`, the local edits of an adopted clone are set aside.
    Apply {
        clean: bool,
    },
    Look,
}

impl<'a> Workspace<'a> {
    pub fn open(
        folder: &StateFolder,
        job: &'a Job,
        address: Address,
        access: Access,
        purpose: Purpose,
    ) -> Result<Workspace<'a>> {
        let own = folder.file("checkout");
        let named = job
            .directory
            .as_ref()
            .filter(|directory| **directory != own);
        let files = match (purpose, named) {
            (Purpose::Look, _) => {
                let named =
                    named.map(|directory| directory.canonicalize().unwrap_or(directory.clone()));
                Files::Preview(Preview::open(
                    &folder.file("preview"),
                    &named.unwrap_or(own),
                )?)
            }
            (Purpose::Apply { clean }, Some(directory)) => {
                Files::Live(Checkout::claim(directory, &address, clean)?)
            }
            (Purpose::Apply { .. }, None) => Files::Live(Checkout::own(&own)?),
        };
        let source = Source::new(address, access, &folder.file("git"));
        Ok(Workspace {
            job,
            source,
            files,
            dependencies: folder.file("dependencies"),
        })
    }

    /// For work on a revision that a pull has already fetched.
    pub fn offline(folder: &StateFolder, job: &'a Job, purpose: Purpose) -> Result<Workspace<'a>> {
        Workspace::open(
            folder,
            job,
            Address::parse(&job.url)?,
            Access {
                offline: true,
                ..Access::default()
            },
            purpose,
        )
    }

    pub fn checkout(&self, revision: &Revision) -> &Checkout {
        match &self.files {
            Files::Live(checkout) => checkout,
            Files::Preview(preview) => preview.checkout_for(revision),
        }
    }

    /// The node's own checkout; `None` in a run that only looks.
    pub fn live_checkout(&self) -> Option<&Checkout> {
        match &self.files {
            Files::Live(checkout) => Some(checkout),
            Files::Preview(_) => None,
        }
    }

    /// Notes the files that the run has made in the checkout, so that no repair removes them.
    pub fn keep_new_files(&self) {
        if let Some(Err(error)) = self
            .live_checkout()
            .map(|checkout| self.source.keep_new_files(checkout))
        {
            report::warn(&error.to_string());
        }
    }

    /// A file that an earlier run has stored in the checkout must not keep every later commit from loading.
    pub fn sets_aside_cause_of(&self, error: &Error) -> bool {
        if !error.is(ErrorKind::Parse) {
            return false;
        }
        let checkout = self.live_checkout();
        let Some(moved) =
            checkout.and_then(|checkout| checkout.set_aside_kept_file(error.origin.path()?))
        else {
            return false;
        };
        report::warn(&format!(
            "a file that a task has made is now {}, since it does not load: {error}",
            moved.display()
        ));
        true
    }

    pub fn keep_files_of_killed_run(&self, session: &Session) {
        if session
            .killed
            .as_ref()
            .is_some_and(|killed| killed.command == Kind::Pull && killed.commit.is_some())
        {
            self.keep_new_files();
        }
    }

    /// Verifies the revision, checks it out and loads it, with `options` in place of the job's. No task runs.
    pub fn load(&self, revision: &Revision, options: Options) -> Result<Prepared> {
        self.load_verified(&self.verify(revision)?, options)
    }

    pub fn verify<'r>(&self, revision: &'r Revision) -> Result<Verified<'r>> {
        self.source
            .verify(revision, &self.job.signers)
            .map(|()| Verified(revision))
    }

    /// It is the only way from a revision to a run, so nothing unverified is ever written or read.
    pub fn load_verified(
        &self,
        &Verified(revision): &Verified,
        mut options: Options,
    ) -> Result<Prepared> {
        let _span = tracing::info_span!("load", %revision).entered();
        let checkout = self.checkout(revision);
        self.source.check_out(revision, checkout)?;
        let directory = checkout.path();

        options.playbooks = playbooks(directory, &options.playbooks)?;
        let is_outside = |playbook: &&PathBuf| {
            !Host::local()
                .real_path(directory.join(playbook))
                .is_ok_and(|real| {
                    real.starts_with(
                        Host::local()
                            .real_path(directory)
                            .unwrap_or(directory.into()),
                    )
                })
        };
        if self.job.signers.are_required()
            && let Some(outside) = options.playbooks.iter().find(is_outside)
        {
            let message = format!(
                "the playbook {} is outside the verified tree",
                outside.display()
            );
            return Err(
                Error::of(ErrorKind::Refused, message).hint("name a playbook of the repository")
            );
        }
        let installed = dependencies::install(
            &self.source,
            directory,
            &self.dependencies,
            &self.job.dependencies,
        )?;
        options = installed.into_options(options);
        run::prepare(Options {
            directory: directory.into(),
            pull: true,
            ..options
        })
    }
}

fn playbooks(directory: &Path, named: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let missing = |what: String| {
        Error::of(
            ErrorKind::NothingToRun,
            format!("the repository has no {what}"),
        )
    };
    if let Some(absent) = named
        .iter()
        .find(|playbook| !directory.join(playbook).is_file())
    {
        return Err(missing(format!("playbook {}", absent.display()))
            .hint("playbooks are relative to its top folder"));
    } else if !named.is_empty() {
        return Ok(named.into());
    }
    let name = &Host::local().identity().node_name;
    let short = name.split('.').next().unwrap_or(name);
    // The full name may take a resolver's time, so it is looked up only if some playbook could bear it.
    let may_be_named = !Host::local().glob(directory.join("*.*.yml")).is_empty();
    let full = if may_be_named {
        fqdn(Host::local(), name, Duration::from_secs(5))
    } else {
        name.clone()
    };
    let names = [&full, short, "local"].map(|name| format!("{name}.yml"));
    let found = names.iter().find(|name| directory.join(name).is_file());
    found.map(|name| vec![name.into()]).ok_or_else(|| {
        missing(format!("{} or local.yml", names[1]))
            .hint("name the playbook: haler pull site.yml --url ...")
    })
}
