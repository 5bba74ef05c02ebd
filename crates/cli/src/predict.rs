//! `halfstep predict`.

use std::io::{self, BufWriter, Write};

use halfstep::clicks::{Model, Prediction};
use halfstep_io::{OutputPath, Token};
use halfstep_models::Predicting;

use crate::arguments::{Common, Predict};
use crate::failure::Failure;
use crate::progress::Progress;
use crate::runtime::drive;
use crate::summary::{figure, gpu_line, print};
use crate::terminal::say;

pub(crate) fn run(arguments: &Predict, common: &Common) -> Result<(), Failure> {
    let Predict { model, file, output, input } = arguments;
    let options = input.options();
    let path = output.as_ref().map(OutputPath::check).transpose().map_err(Failure::bad_input)?;
    let model = Model::load(model)?;
    let score_into = |out: &mut (dyn Write + Send)| -> Result<Option<Prediction>, Failure> {
        let mut out = BufWriter::new(out);
        let mut sink = |scores: &[f32]| scores.iter().try_for_each(|score| writeln!(out, "{score}"));
        let prediction = drive(
            common,
            common.runtime.load_exe.as_deref(),
            Predicting { model: &model, file, watcher: &Progress::new(), sink: &mut sink }.with(&options),
        )?;
        out.flush().map_err(halfstep::clicks::Error::Scores)?;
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

    let mut lines = vec![
        ("rows", prediction.rows.to_string()),
        ("scores", format!("the probability of {}", Token::new(&prediction.positive))),
        ("unseen", format!("{} cells with a new or rare category", prediction.unseen)),
    ];
    if prediction.labelled_rows > 0 {
        lines.extend([("AUC", figure(prediction.auc)), ("log-loss", figure(prediction.log_loss))]);
    }
    lines.extend(gpu_line(&prediction.usage));
    if output.is_some() || common.json {
        return print(common.json, &prediction, &lines);
    }
    lines.iter().for_each(|(label, text)| say(label, text));
    Ok(())
}
