//! Fuzz targets for the parsers and loaders. `scripts/fuzz` builds and runs them.
//!
//! The input of a loader is the JSON in a fixture's seal. It is sealed again, so the checksum is no obstacle.

#![no_main]

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use halfstep::clicks::{Model, Options};
use halfstep::embedding::{Bags, Tables};
use halfstep::graph::{self, Engine, Executable};
use halfstep::io::{MatrixOutput, read_matrix};
use halfstep_io::tensors::{self, Kind, Tensor};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [target, folder] = ["FUZZ_TARGET", "FUZZ_FOLDER"].map(|name| std::env::var(name).expect(name));
    let file = Path::new(&folder).join("input");
    std::fs::write(&file, input).unwrap();
    match &*target {
        "matrix" => matrix(&file),
        "container" => matrix(with_zip_checksums_mended(&file, input)),
        "records" => records(&file),
        "hpl" => drop(halfstep_io::hpl::read(&file)),
        "executable" => executable(resealed(&file, "executable", 1)),
        "model" => model(resealed(&file, "model", 2)),
        "tables" => tables(resealed(&file, "tables", 1)),
        _ => panic!("there is no target {target}"),
    }
});

/// Whatever is read is finite, and reads back the same after it is written.
fn matrix(file: &Path) {
    let Ok(matrix) = read_matrix(file).map(|read| read.matrix) else { return };
    if matrix.values().len() > 10_000 {
        return;
    }
    assert!(matrix.values().iter().all(|value| value.is_finite()));
    for copy in ["copy.csv", "copy.txt", "copy.mtx"].map(|name| file.with_file_name(name)) {
        MatrixOutput::check(&copy).unwrap().write(&matrix).unwrap();
        let again = read_matrix(&copy).unwrap().matrix;
        assert_eq!((again.rows(), again.columns()), (matrix.rows(), matrix.columns()));
        assert!(
            (0..matrix.rows())
                .all(|i| (0..matrix.columns()).all(|j| again.entry(i, j) == matrix.entry(i, j)))
        );
    }
}

/// A file that trains a model gets a probability for each row from it, and for each empty row that training skipped.
fn records(file: &Path) {
    let (mut options, output) = (Options::default(), file.with_file_name("model"));
    (options.epochs, options.dim, options.threads) = (Some(1), Some(1), Some(1));
    options.arch = Some(halfstep::clicks::Architecture::Fm);
    let Ok(report) = halfstep::clicks::train(file, &output, &options, &()) else { return };
    let (scores, _) = Model::load(output).unwrap().predict(file, Some(1), &()).unwrap();
    assert!(scores.len() as u64 >= report.rows && scores.iter().all(|score| (0.0..=1.0).contains(score)));
}

/// Writes `input` to `file`. If it is a zip archive, each entry first gets its true checksum.
fn with_zip_checksums_mended<'a>(file: &'a Path, input: &[u8]) -> &'a Path {
    const CHECKSUM_IN_RECORD: usize = 16;
    let Ok(archive) = rawzip::ZipArchive::from_slice(input) else { return file };
    let mut mended = input.to_vec();
    let mut entries = archive.entries();
    while let Ok(Some(record)) = entries.next_entry() {
        let Ok(entry) = archive.get_entry(record.wayfinder()) else { continue };
        if record.compression_method() == rawzip::CompressionMethod::STORE {
            let place = record.central_directory_offset() as usize + CHECKSUM_IN_RECORD;
            mended[place..][..4].copy_from_slice(&rawzip::crc32(entry.data()).to_le_bytes());
        }
    }
    std::fs::write(file, mended).unwrap();
    file
}

fn fixture(version: u32, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../crates/halfstep/tests/version-{version}/{name}"))
}

/// Turns `file` into the fixture of this kind, with what it held as the details.
fn resealed<'a>(file: &'a Path, name: &'static str, version: u32) -> &'a Path {
    let (kind, details) =
        (Kind { name, version }, String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned());
    let (_, found) = tensors::load(&fixture(version, name), kind).unwrap();
    let borrowed = found.iter().map(|own| Tensor {
        name: own.name.clone(),
        dtype: own.dtype,
        shape: own.shape.clone(),
        bytes: &own.bytes[..],
    });
    tensors::save(file, kind, details, borrowed.collect()).unwrap();
    file
}

/// Ends a repeat that has become endless.
struct Impatient(AtomicUsize);

impl halfstep::Observer for Impatient {
    fn is_cancelled(&self) -> bool {
        self.0.fetch_add(1, Ordering::Relaxed) > 100
    }
}

fn executable(file: &Path) {
    let Ok(executable) = Executable::load(file) else { return };
    let (memory, _) = (&executable.describe()["memory"], executable.dot());
    // A sound plan may ask for any amount of memory.
    if ["variables", "temporaries"]
        .iter()
        .any(|name| memory[name].as_u64().is_none_or(|bytes| bytes > 1 << 20))
    {
        return;
    }
    let Ok(mut engine) = Engine::new(&executable, &graph::Model::new(1).threads(1)) else { return };
    for program in executable.programs() {
        let _ = engine.run_observed(program, &mut [], &Impatient(0.into()));
    }
}

fn model(file: &Path) {
    let Ok(model) = Model::load(file) else { return };
    let described = model.describe();
    if described["options"]["batch"].as_u64().is_some_and(|rows| rows <= 4096) {
        let _ = model.predict(fixture(2, "sales.csv"), Some(1), &());
    }
}

fn tables(file: &Path) {
    let Ok(mut tables) = Tables::load(file).map(|tables| tables.threads(1)) else { return };
    let (indices, lengths) = (vec![0; tables.specs().len()], vec![1; tables.specs().len()]);
    let bags = Bags::with_lengths(&indices, &lengths);
    if let Ok(pooled) = tables.look_up(&bags) {
        let _ = tables.update(&bags, &pooled);
    }
}
