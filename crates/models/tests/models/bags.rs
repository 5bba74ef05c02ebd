//! Rows with any number of features: libsvm, libffm and columns of several values.

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::json;

use crate::support::*;

/// Each row's label, and some of twelve genres. The later ones are liked.
fn films(rows: usize) -> Vec<(u8, Vec<usize>)> {
    let mut random = Pcg64Mcg::seed_from_u64(3);
    let film = |_| {
        let genres: Vec<_> = (0..12).filter(|_| random.random_bool(0.3)).collect();
        let logit: f64 = genres.iter().map(|&genre| genre as f64 / 2.0 - 2.75).sum();
        (random.random_bool(1.0 / (1.0 + (-logit).exp())).into(), genres)
    };
    (0..rows).map(film).collect()
}

#[test]
fn a_score_depends_on_the_set_of_features_alone() {
    type Line = fn(u8, &[usize]) -> String;
    fn joined(genres: &[usize], separator: &str, word: fn(usize) -> String) -> String {
        genres.iter().map(|&genre| word(genre)).collect::<Vec<_>>().join(separator)
    }
    let libsvm: Line = |label, genres| format!("{label} {}\n", joined(genres, " ", |own| format!("{own}:1")));
    let libffm: Line =
        |label, genres| format!("{label} {}\n", joined(genres, " ", |own| format!("{}:{own}:1", own % 3)));
    let table: Line = |label, genres| format!("{label},{}\n", joined(genres, "|", |own| format!("g{own}")));
    let folder = Folder::new();
    let rows = films(3000);
    let mut random = Pcg64Mcg::seed_from_u64(4);
    let mut shuffled = rows.clone();
    shuffled.iter_mut().for_each(|(_, genres)| genres.shuffle(&mut random));
    for (line, header, multi) in
        [(libsvm, "", vec![]), (libffm, "", vec![]), (table, "click,genres\n", vec!["genres"])]
    {
        let text = |rows: &[(u8, Vec<usize>)]| {
            header.to_owned() + &rows.iter().map(|(label, genres)| line(*label, genres)).collect::<String>()
        };
        for arch in ["deepfm", "dlrm"] {
            folder.train(&text(&rows), json!({"multi": multi, "arch": arch, "epochs": 3})).unwrap();
            let (scores, prediction) = folder.predict(&text(&rows)).unwrap();
            assert!(prediction.auc > Some(0.88), "{arch}: {prediction:?}");
            assert!(folder.predict(&text(&shuffled)).unwrap().0 == scores);
        }
    }
}

#[test]
fn a_row_longer_than_any_in_training_is_scored_whole() {
    let folder = Folder::new();
    let known: String =
        (0..2000).map(|row| format!("{} {}:1\n", u8::from(row % 40 >= 20), row % 40)).collect();
    folder.train(&known, json!({"arch": "fm", "epochs": 3})).unwrap();
    let scores = folder.predict("0 1:1\n0 1:1 30:1\n0 1:1 2:1 3:1\n").unwrap().0;
    assert!(scores[0] != scores[1] && scores[0] != scores[2], "{scores:?}");
}

#[test]
fn threads_leave_a_model_with_bags_unchanged() {
    let folder = Folder::new();
    let line = |(label, genres): &(u8, Vec<usize>)| {
        let names: Vec<_> = genres.iter().map(|own| format!("g{own}")).collect();
        format!("{label},s{},t{},{}\n", genres.len(), names.concat().len(), names.join("|"))
    };
    let text = "click,size,length,genres\n".to_owned() + &films(5000).iter().map(line).collect::<String>();
    let [one, three] = [1, 3].map(|threads| {
        folder
            .train(&text, json!({"multi": ["genres"], "batch": 600, "epochs": 2, "threads": threads}))
            .unwrap();
        folder.model()
    });
    assert!(one == three);
}
