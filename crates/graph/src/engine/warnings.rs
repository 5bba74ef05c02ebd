//! The solver's warnings over a whole run, from every solve on every replica.

use halfstep_comm::{CommError, Group};

/// Each text once, in the order in which they first came. Their figures have two digits, so even a long repeat gives
/// few different ones.
#[derive(Debug, Default)]
pub(super) struct Warnings(Vec<String>);

impl Warnings {
    pub(super) fn add(&mut self, texts: &[String]) {
        for text in texts {
            if !self.0.contains(text) {
                self.0.push(text.clone());
            }
        }
    }

    /// Adds what only `replica` has found, with its number.
    pub(super) fn add_from(&mut self, replica: usize, texts: &[String]) {
        for text in texts {
            if !self.0.contains(text) {
                self.0.push(format!("on replica {replica}, {text}"));
            }
        }
    }

    /// Gives the first of the `ranks` the warnings of the others. They all call this together.
    pub(super) fn gather(&mut self, ranks: Group<'_>) -> Result<(), CommError> {
        if ranks.member() > 0 {
            // No warning has a line break.
            let lines = self.0.join("\n");
            ranks.send(0, &[lines.len()])?;
            return ranks.send(0, lines.as_bytes());
        }
        for rank in ranks.others() {
            let mut len = [0];
            ranks.receive(rank, &mut len)?;
            let mut bytes = vec![0; len[0]];
            ranks.receive(rank, &mut bytes)?;
            let texts: Vec<_> = String::from_utf8_lossy(&bytes).lines().map(str::to_owned).collect();
            self.add_from(rank, &texts);
        }
        Ok(())
    }

    pub(super) fn texts(&self) -> &[String] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use halfstep_comm::InProcess;

    use super::*;

    #[test]
    fn the_first_rank_hears_what_only_the_others_found() {
        let found: [&[String]; 3] = [&["shared".to_owned()], &[], &["shared".to_owned(), "own".to_owned()]];
        let heard = InProcess::run(found.len(), |rank| {
            let ranks = Group::of(rank);
            let mut warnings = Warnings::default();
            warnings.add(found[ranks.member()]);
            warnings.gather(ranks).unwrap();
            warnings
        });
        assert_eq!(heard[0].texts(), ["shared", "on replica 2, own"]);
    }
}
