//! `halfstep predict`.

use std::io::{self, IsTerminal, Write};

use halfstep::clicks::{Data, Model, Prediction, Task};
use halfstep_io::{OutputPath, Token};
use halfstep_models::{Scores, Scoring};

use crate::arguments::{Common, Predict};
use crate::failure::Failure;
use crate::progress::Progress;
use crate::runtime::drive;
use crate::scores::ScoreWriter;
use crate::summary::{figure, gpu_line, print};
use crate::terminal::say;

pub(crate) fn run(arguments: &Predict, common: &Common) -> Result<(), Failure> {
    let Predict { model, files, output, keep, input } = arguments;
    let mut options = input.options();
    options.keep.clone_from(keep);
    let data = Data::files(files);
    let path = output.as_ref().map(OutputPath::check).transpose().map_err(Failure::bad_input)?;
    let model = Model::load(model)?;
    let score_into = |out: &mut (dyn Write + Send)| -> Result<Option<Prediction>, Failure> {
        let watcher = Progress::new();
        let mut writer = ScoreWriter::new(out, keep, output.is_none() && io::stdout().is_terminal());
        let sink = &mut |scores: Scores<'_>| writer.write(scores);
        let scoring = Scoring { model: &model, data: &data, options: &options, watcher: &watcher, sink };
        let prediction = drive(common, common.runtime.load_exe.as_deref(), scoring)?;
        writer.finish(&watcher).map_err(halfstep::clicks::Error::Scores)?;
        Ok(prediction)
    };
    let prediction = match path.filter(|_| !common.runtime.compile_only) {
        Some(path) => {
            let mut result = Ok(None);
            let written = path.write(|out| {
                result = score_into(out);
                // An error keeps the earlier file, and is reported from `result`.
                result.as_ref().map(drop).map_err(|_| io::ErrorKind::Other.into())
            });
            result.and_then(|prediction| written.map(|()| prediction).map_err(Failure::other))?
        }
        None if common.json => score_into(&mut io::sink())?,
        None => score_into(&mut io::stdout())?,
    };
    let Some(prediction) = prediction else { return Ok(()) };

    let meaning = match model.task() {
        Task::Regression => "the label's expected value".to_owned(),
        _ => format!("the probability of {}", Token::new(&prediction.positive)),
    };
    let mut lines = vec![
        ("rows", prediction.rows.to_string()),
        ("scores", meaning),
        ("unseen", format!("{} cells with a new or rare category", prediction.unseen)),
    ];
    if prediction.rmse.is_some() {
        lines.push(("RMSE", figure(prediction.rmse)));
    } else if prediction.labelled_rows > 0 {
        lines.extend([("AUC", figure(prediction.auc)), ("log-loss", figure(prediction.log_loss))]);
    }
    lines.extend(gpu_line(&prediction.usage));
    if output.is_some() || common.json {
        return print(common.json, &prediction, &lines);
    }
    lines.iter().for_each(|(label, text)| say(label, text));
    Ok(())
}
