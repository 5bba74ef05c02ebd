//! Makes the plan of a run: from the data and the options, or from a checkpoint.

use std::path::Path;

use halfstep_graph::Contradiction;
use halfstep_io::Escaped;
use halfstep_kernels::Team;

use super::{Plan, Snapshot};
use crate::data::{DataSet, FirstPass, Part, Version};
use crate::network::{Network, Tuning};
use crate::options::adopt;
use crate::stored::checkpoint::{Checkpoint, Description, Source, hashes_of_version_1};
use crate::{Error, Options, Watcher};

const OTHER_DATA: &str = "it is of other data, or of other choices of columns and validation";

/// Makes the plan of a run on `file`.
pub(super) struct Planner<'a> {
    pub(super) file: &'a Path,
    pub(super) checkpoint_path: &'a Path,
    pub(super) options: Options,
    pub(super) replicas: usize,
    /// The tuning of an executable that was loaded.
    pub(super) compiled_tuning: Option<Tuning>,
    /// The format version of the model that a run from the beginning trains.
    pub(super) version: Version,
    pub(super) team: Team,
    pub(super) watcher: &'a dyn Watcher,
}

impl Planner<'_> {
    /// For a run that starts from the beginning.
    pub(super) fn fresh(self) -> Result<Plan, Error> {
        let data = self.first_pass().read(self.version)?;
        let tuning = match self.compiled_tuning {
            Some(tuning) => tuning,
            None => Tuning::new(data.width()?, data.encoder.sizes().numbers),
        };
        Ok(self.plan(data, tuning))
    }

    /// For a run that goes on from `checkpoint`. Options that were not given are the checkpoint's.
    pub(super) fn resumed(mut self, checkpoint: Checkpoint) -> Result<(Plan, Snapshot), Error> {
        self.options.adopt(checkpoint.recipe).map_err(|contradiction| self.contradicted(contradiction))?;
        if self.compiled_tuning.is_some_and(|tuning| tuning != checkpoint.tuning) {
            return Err(
                self.refuse("its learning rates are not those of the executable, so leave out --load-exe")
            );
        }
        let data = match checkpoint.source {
            Source::Described(description) => self.read_as_described(*description)?,
            Source::Hashed(hashes) => {
                let data = self.first_pass().read(Version::One)?;
                if hashes_of_version_1(&data)? != hashes {
                    return Err(self.refuse(OTHER_DATA));
                }
                data
            }
        };
        Ok((self.plan(data, checkpoint.tuning), checkpoint.snapshot))
    }

    fn read_as_described(&mut self, description: Description) -> Result<DataSet, Error> {
        let has_validation_file = description.held_out_share.is_none();
        if has_validation_file != self.options.valid.is_some() {
            let reason =
                if has_validation_file { "it was made with --valid" } else { "it was made without --valid" };
            return Err(self.refuse(reason));
        }
        self.adopt_options(&description).map_err(|contradiction| self.contradicted(contradiction))?;
        self.options.check().map_err(|error| self.refuse(&error.to_string()))?;
        if !description.encoding.encoder.follows(&self.options) {
            return Err(self.refuse(OTHER_DATA));
        }
        match self.first_pass().read_again(description.encoding)? {
            Some(data) if data.fingerprint == description.fingerprint => Ok(data),
            _ => Err(self.refuse(OTHER_DATA)),
        }
    }

    fn first_pass(&self) -> FirstPass<'_> {
        FirstPass { path: self.file, options: &self.options, team: self.team.clone(), watcher: self.watcher }
    }

    fn adopt_options(&mut self, description: &Description) -> Result<(), Contradiction> {
        adopt("--max-categories", &mut self.options.max_categories, description.category_cap)?;
        if let Some(share) = description.held_out_share {
            adopt("--holdout", &mut self.options.holdout, share)?;
        }
        // These change no step, so a resumed run may be given others.
        self.options.epochs.get_or_insert(description.stopping.epochs);
        self.options.patience.get_or_insert(description.stopping.patience);
        Ok(())
    }

    fn plan(&self, data: DataSet, tuning: Tuning) -> Plan {
        let sizes = data.encoder.sizes();
        let training_rows = data.rows(Part::Training);
        let recipe = self.options.recipe(training_rows, sizes.slots);
        Plan {
            network: Network { version: data.encoder.version, recipe, sizes, replicas: self.replicas },
            tuning,
            category_cap: self.options.category_cap(),
            held_out_share: self.options.held_out_share(),
            stopping: self.options.stopping(training_rows, data.rows(Part::Validation)),
            data,
        }
    }

    fn contradicted(&self, Contradiction { option, given, stored }: Contradiction) -> Error {
        self.refuse(&format!("it was made with {option} {stored}, not {given}"))
    }

    fn refuse(&self, reason: &str) -> Error {
        Error::Option(format!(
            "cannot resume from {}: {reason}. It stays as it is; a run without --resume replaces it",
            Escaped(self.checkpoint_path.display())
        ))
    }
}
