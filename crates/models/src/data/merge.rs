//! Joins what the ranks have learnt of their shares, so that all of them decide the same encoding.

use halfstep_comm::Group;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::entries::Entry;
use super::texts::Texts;
use super::vocabulary::{Summary, Vocabulary};
use crate::Error;

/// The `own` value of each member of the group.
pub(super) fn gather<T: Serialize + DeserializeOwned>(group: Group<'_>, own: &T) -> Result<Vec<T>, Error> {
    let text = serde_json::to_vec(own).expect("numbers and names serialise");
    let parse = |bytes: Vec<u8>| serde_json::from_slice(&bytes).expect("all ranks run the same program");
    (0..group.size()).map(|member| of_member(group, member, &text).map(parse)).collect()
}

/// What one `member` has as its `own` values.
fn of_member<T: bytemuck::Pod>(group: Group<'_>, member: usize, own: &[T]) -> Result<Vec<T>, Error> {
    let mut values = if member == group.member() { own.to_vec() } else { Vec::new() };
    group.spread_all(member, &mut values)?;
    Ok(values)
}

/// The vocabulary of a column over all ranks, given this rank's and its `entries`. In those, `positive` is the number
/// of the positive class. There is none if the ranks have read the column in ways that contradict each other.
pub(super) fn merge_column(
    group: Group<'_>,
    own: &mut Vocabulary,
    entries: &[Entry],
    positive: usize,
) -> Result<Option<Vocabulary>, Error> {
    let summaries: Vec<Summary> = gather(group, &own.summary())?;
    let Some(mut merged) = own.merged(&summaries) else { return Ok(None) };
    let mut aligned = entries.to_vec();
    aligned.iter_mut().for_each(|entry| entry.counts.swap(1, positive));
    let texts = std::mem::take(&mut own.texts);
    for (member, summary) in summaries.iter().enumerate() {
        let theirs = of_member(group, member, &aligned)?;
        let their_texts = Texts(of_member(group, member, &texts.0)?);
        for (entry, text) in theirs.iter().zip(their_texts.iter()) {
            merged.absorb(entry, text)?;
        }
        merged.absorb_overflow(&of_member(group, member, &own.sample)?, summary.overflowed)?;
    }
    Ok(Some(merged))
}
