//! Saving and loading.

use std::fs;

use halfstep_embedding::{Optimizer, TableSpec, Tables};
use halfstep_kernels::embedding::{Decay, Format, Rule};
use safetensors::{Dtype, SafeTensors};

use crate::support::{RULES, Sample, filled, saved};

fn specs() -> [TableSpec; 3] {
    [
        TableSpec::new(7, 3, Format::F16).with_padding(2),
        TableSpec::new(5, 1, Format::Bf16),
        TableSpec::new(2, 4, Format::F32),
    ]
}

#[test]
fn training_goes_on_from_a_file_with_the_same_bits() {
    let (folder, sample) = (tempfile::tempdir().unwrap(), Sample::new(&specs(), 6, 4, 0));
    let train = |tables: &mut Tables| tables.update(&sample.bags(true, false), &sample.gradient).unwrap();
    for rule in RULES {
        let mut unbroken =
            filled(&specs(), Optimizer::new(rule).lr(0.3).weight_decay(Decay::Decoupled, 0.1).seed(u64::MAX));
        train(&mut unbroken);
        unbroken.save(folder.path().join("t")).unwrap();
        let mut resumed = Tables::load(folder.path().join("t")).unwrap();
        train(&mut unbroken);
        train(&mut resumed);
        assert_eq!(
            (resumed.steps(), resumed.specs(), saved(&resumed)),
            (2, specs().into(), saved(&unbroken))
        );
    }
}

#[test]
fn other_readers_of_safetensors_find_the_weights() {
    let tables = filled(&specs(), Optimizer::new(Rule::RowwiseAdagrad));
    let bytes = saved(&tables);
    let file = SafeTensors::deserialize(&bytes).unwrap();
    let (first, last) = (file.tensor("tables.0.weight").unwrap(), file.tensor("tables.2.weight").unwrap());
    assert_eq!((file.len(), first.dtype(), first.shape()), (6, Dtype::F16, &[7, 3][..]));
    assert_eq!(bytemuck::pod_collect_to_vec::<u8, f32>(last.data())[4..], tables.row(2, 1).unwrap());
}

#[test]
fn a_cut_or_altered_file_is_refused() {
    let (file, whole) =
        (tempfile::NamedTempFile::new().unwrap(), saved(&filled(&specs(), Optimizer::new(Rule::Adagrad))));
    let refusal = |bytes: &[u8]| {
        fs::write(file.path(), bytes).unwrap();
        Tables::load(file.path()).unwrap_err().to_string()
    };
    for position in 0..whole.len() {
        let mut altered = whole.clone();
        altered[position] ^= 1 << (position % 8);
        assert!(
            refusal(&altered).starts_with("cannot load")
                && refusal(&whole[..position]).starts_with("cannot load")
        );
    }
    let (mut later, key) = (whole.clone(), br#"format_version\":"#);
    later[whole.windows(key.len()).position(|bytes| bytes == key).unwrap() + key.len()] = b'7';
    assert!(refusal(&later).contains("format version 7, and this halfstep reads versions 1 to 2"));
}
