//! Makes the plan of a run: from the data and the options, or from a checkpoint.

use std::path::Path;

use halfstep_comm::Ranks;
use halfstep_graph::Contradiction;
use halfstep_io::Escaped;
use halfstep_kernels::Team;

use super::init::Earlier;
use super::{Plan, Start};
use crate::data::{Basis, DataSet, FirstPass, Part, Runs, Version};
use crate::network::{Network, Tuning};
use crate::options::adopt;
use crate::stored::checkpoint::{Checkpoint, Description, Source, hashes_of_version_1};
use crate::{Data, Error, Options, Watcher, stored};

const OTHER_DATA: &str = "it is of other data, or of other choices of columns and validation";

/// Makes the plan of a run on `data`.
pub(super) struct Planner<'a> {
    pub(super) data: &'a Data,
    pub(super) checkpoint_path: &'a Path,
    pub(super) options: Options,
    pub(super) replicas: usize,
    /// The network of an executable that was loaded, and its tuning.
    pub(super) compiled: Option<(Network, Tuning)>,
    pub(super) team: Team,
    pub(super) ranks: &'a Ranks,
    pub(super) watcher: &'a dyn Watcher,
}

impl Planner<'_> {
    /// For a run that starts from the beginning, or from the model of `--init`.
    pub(super) fn fresh(mut self) -> Result<(Plan, Start), Error> {
        let (basis, start) = match self.options.init.clone() {
            Some(path) => self.earlier(&path)?,
            None => (
                Basis::Fresh(self.compiled.map_or(Version::LATEST, |(network, _)| network.version)),
                Start::Fresh,
            ),
        };
        let data = self.first_pass().read(basis)?.expect("only a checkpoint can be of other data");
        let sizes = data.encoder.sizes;
        let tuning = match self.compiled {
            Some((_, tuning)) => tuning,
            None => Tuning::new(data.width(self.ranks)?, sizes.numbers, sizes.pairs()),
        };
        Ok((self.plan(data, tuning), start))
    }

    /// Options that fix the weights' shapes must be the model's at `path`. The rates are its own unless others are given.
    fn earlier(&mut self, path: &Path) -> Result<(Basis, Start), Error> {
        let (described, weights) = stored::model::open(path, self.ranks)?;
        let model = Escaped(path.display()).to_string();
        let refuse = |reason: String| Error::Option(format!("cannot go on from {model}: {reason}"));
        let contradicted = |Contradiction { option, given, stored }| {
            refuse(format!("it was made with {option} {stored}, not {given}"))
        };
        let recipe = described.recipe;
        let options = &mut self.options;
        adopt("--task", &mut options.task, described.encoding.encoder.target.task()).map_err(contradicted)?;
        adopt("--arch", &mut options.arch, recipe.arch).map_err(contradicted)?;
        adopt("--table", &mut options.table, recipe.table).map_err(contradicted)?;
        adopt("--dim", &mut options.dim, recipe.dim).map_err(contradicted)?;
        options.lr.get_or_insert(recipe.lr);
        options.l2.get_or_insert(recipe.l2);
        // The other options describe the new rows, and not the model.
        let of_model = Options {
            positive: options.positive.clone(),
            categorical: options.categorical.clone(),
            numeric: options.numeric.clone(),
            multi: options.multi.clone(),
            pairs: options.pairs,
            ..Options::default()
        };
        if !described.encoding.encoder.follows(&of_model) {
            return Err(refuse(
                "it was made with other --positive, --categorical, --numeric, --multi or --pairs".to_owned(),
            ));
        }
        let earlier = Earlier { weights, runs: Runs::of(&described.encoding.encoder) };
        Ok((
            Basis::Extended { encoding: Box::new(described.encoding), model },
            Start::Earlier(earlier, path.to_owned()),
        ))
    }

    /// For a run that goes on from `checkpoint`. Options that were not given are the checkpoint's.
    pub(super) fn resumed(mut self, checkpoint: Checkpoint) -> Result<(Plan, Start), Error> {
        let Checkpoint { recipe, tuning, source, mut state, weights } = checkpoint;
        self.options.adopt(recipe).map_err(|contradiction| self.contradicted(contradiction))?;
        if self.compiled.is_some_and(|(_, compiled)| compiled != tuning) {
            return Err(
                self.refuse("its learning rates are not those of the executable, so leave out --load-exe")
            );
        }
        let data = match source {
            Source::Described(description) => self.read_as_described(*description)?,
            Source::Hashed(hashes) => match self.first_pass().read(Basis::Fresh(Version::One))? {
                Some(data) if hashes_of_version_1(&data)? == hashes => data,
                _ => return Err(self.refuse(OTHER_DATA)),
            },
        };
        if state.was_divided != data.is_divided && state.rows > 0 {
            self.watcher
                .note("another number of ranks takes the rows in another order, so the epoch starts again");
            state.restart_epoch();
        }
        Ok((self.plan(data, tuning), Start::Resumed(state, weights)))
    }

    fn read_as_described(&mut self, description: Description) -> Result<DataSet, Error> {
        let has_validation_file = description.held_out_share.is_none();
        if has_validation_file != self.options.validation().is_some() {
            let reason =
                if has_validation_file { "it was made with --valid" } else { "it was made without --valid" };
            return Err(self.refuse(reason));
        }
        self.adopt_options(&description).map_err(|contradiction| self.contradicted(contradiction))?;
        self.options.check().map_err(|error| self.refuse(&error.to_string()))?;
        if !description.encoding.encoder.follows(&self.options) {
            return Err(self.refuse(OTHER_DATA));
        }
        let basis =
            Basis::Resumed { encoding: Box::new(description.encoding), division: description.division };
        match self.first_pass().read(basis)? {
            Some(data) if data.fingerprint == description.fingerprint => Ok(data),
            _ => Err(self.refuse(OTHER_DATA)),
        }
    }

    fn first_pass(&self) -> FirstPass<'_> {
        let Self { data, ranks, watcher, .. } = *self;
        FirstPass { data, options: &self.options, team: self.team.clone(), ranks, watcher }
    }

    fn adopt_options(&mut self, description: &Description) -> Result<(), Contradiction> {
        adopt("--max-categories", &mut self.options.max_categories, description.category_cap)?;
        if let Some(share) = description.held_out_share {
            adopt("--holdout", &mut self.options.holdout, share)?;
        }
        if description.holdout_by.is_some() || self.options.holdout_by.is_some() {
            adopt(
                "--holdout-by",
                &mut self.options.holdout_by,
                description.holdout_by.clone().unwrap_or_default(),
            )?;
        }
        // These change no step, so a resumed run may be given others.
        self.options.epochs.get_or_insert(description.stopping.epochs);
        self.options.patience.get_or_insert(description.stopping.patience);
        Ok(())
    }

    fn plan(&self, data: DataSet, tuning: Tuning) -> Plan {
        let sizes = data.encoder.sizes;
        let training_rows = data.rows(Part::Training);
        let recipe =
            self.options.recipe(training_rows, sizes.slots + sizes.bags + data.mean_entries() as usize);
        let mut network = Network {
            version: data.encoder.version,
            recipe,
            sizes,
            replicas: self.replicas,
            entries: [0; 2],
        };
        network.entries =
            [network.shape(), network.shape_of_slice()].map(|shape| data.room_for_entries(shape.rows));
        if let Some((compiled, _)) =
            self.compiled.filter(|(own, _)| own.entries.iter().all(|&room| room >= data.most_entries()))
        {
            network.entries = compiled.entries;
        }
        Plan {
            network,
            tuning,
            category_cap: self.options.category_cap(),
            held_out_share: self.options.held_out_share(),
            holdout_by: self.options.holdout_by.clone(),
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
