//! Proves what the engine assumes of a plan: that every region lies in its place, that every instruction has the
//! operands of its kind, and that every temporary is intact when it is read.

use std::collections::{BTreeMap, HashSet};

use halfstep_embedding::TableSpec;
use halfstep_hpl::Outcome;
use halfstep_kernels::ProductKernel;

use super::{
    ALIGNMENT, Bagging, Block, Declarations, Direction, Instruction, Kind, MOST_TERMS, Place, Plan, Region,
    Start, Stored, Term,
};
use crate::DType;
use crate::view::checked_len;

/// The largest block of a product, which bounds its scratch.
const LARGEST_BLOCK: usize = 4096;

pub(super) fn plan(plan: &Plan, stored: &Stored) -> Result<(), String> {
    declarations(&plan.declared, stored)?;
    require(all_differ(plan.programs.iter().map(|program| &program.0)), "two programs have one name")?;
    for (name, program) in &plan.programs {
        for (_, block) in program.blocks() {
            self::block(plan, block).map_err(|reason| format!("in program {name:?}, {reason}"))?;
        }
    }
    Ok(())
}

fn declarations(declared: &Declarations, stored: &Stored) -> Result<(), String> {
    let Declarations { variables, streams, factors, .. } = declared;
    let mut shapes = variables.iter().map(|own| &own.shape).chain(streams.iter().map(|own| &own.shape));
    require(shapes.all(|shape| checked_len(shape).is_some()), "a shape is impossible")?;
    require(
        variables.iter().all(|own| !own.is_sharded || own.shape.len() == 2),
        "a sharded variable is no table",
    )?;
    let expected = variables.iter().enumerate().filter(|(_, own)| matches!(own.start, Start::Stored));
    let found = stored.iter().map(|(&index, bytes)| (index, bytes.len()));
    require(
        expected.map(|(index, own)| (index, own.bytes())).eq(found),
        "the stored values do not fit the variables",
    )?;
    let names_differ = all_differ(declared.variable_names())
        && all_differ(factors.iter().map(|slot| &slot.name))
        && all_differ(streams.iter().map(|own| (&own.name, own.direction)));
    require(names_differ, "a name stands twice")?;
    require(
        factors.iter().all(|own| checked_len(&[own.n, own.n]).is_some() && own.settings.check().is_ok()),
        "a solver's options are impossible",
    )
}

fn block(plan: &Plan, block: &Block) -> Result<(), String> {
    let fits = |bytes: &std::ops::Range<usize>| {
        bytes.start < bytes.end
            && bytes.end <= plan.arena_bytes
            && (bytes.start | bytes.end).is_multiple_of(ALIGNMENT)
    };
    require(block.temporaries.iter().all(fits), "a temporary lies outside the arena")?;
    // The temporaries that hold their values, by their starts.
    let mut intact = BTreeMap::<usize, usize>::new();
    for (number, instruction) in block.instructions.iter().enumerate() {
        let Instruction { kind, reads, writes } = instruction;
        let mut check = || {
            let in_place = |region, is_written| is_in_place(plan, block, region, is_written) == Some(true);
            require(
                reads.iter().all(|own| in_place(own, false)) && writes.iter().all(|own| in_place(own, true)),
                "reaches outside its memory",
            )?;
            let is_apart = writes
                .iter()
                .all(|write| instruction.regions().filter(|own| own.place == write.place).count() == 1);
            require(is_apart, "reads what it writes")?;
            require(
                has_its_operands(&plan.declared, kind, reads, writes) == Some(true),
                "has the wrong operands",
            )?;
            require(
                respects_shards(&plan.declared, instruction),
                "uses a sharded table other than by look-up and its fused update",
            )?;
            for temporary in temporaries(writes) {
                let bytes = &block.temporaries[temporary];
                let overlapping = intact
                    .range(..bytes.end)
                    .rev()
                    .take_while(|&(_, &other)| block.temporaries[other].end > bytes.start);
                for start in overlapping.map(|(&start, _)| start).collect::<Vec<_>>() {
                    intact.remove(&start);
                }
                intact.insert(bytes.start, temporary);
            }
            require(
                temporaries(reads).all(|own| intact.get(&block.temporaries[own].start) == Some(&own)),
                "reads a temporary that is not there",
            )
        };
        check().map_err(|reason| format!("instruction {number} {reason}"))?;
    }
    Ok(())
}

fn temporaries(regions: &[Region]) -> impl Iterator<Item = usize> {
    regions
        .iter()
        .filter_map(|region| if let Place::Temporary(index) = region.place { Some(index) } else { None })
}

fn is_in_place(plan: &Plan, block: &Block, region: &Region, is_written: bool) -> Option<bool> {
    let (dtype, bytes, is_allowed) = match region.place {
        Place::Temporary(index) => (region.dtype, block.temporaries.get(index)?.len(), true),
        Place::Variable(index) => plan
            .declared
            .variables
            .get(index)
            .map(|own| (own.dtype, own.bytes(), !is_written || own.name.is_some()))?,
        Place::Stream(index) => plan
            .declared
            .streams
            .get(index)
            .map(|own| (own.dtype, own.bytes(), is_written == (own.direction == Direction::Output)))?,
    };
    let (end, room) = (region.view.checked_end()?, bytes / dtype.bytes());
    Some(is_allowed && dtype == region.dtype && end <= room && (!is_written || region.view.len() <= room))
}

fn has_its_operands(
    declared: &Declarations,
    kind: &Kind,
    reads: &[Region],
    writes: &[Region],
) -> Option<bool> {
    let is_plain = |region: &Region| region.view.range().is_some();
    let is =
        |region: &Region, dtype, len| is_plain(region) && (region.dtype, region.view.len()) == (dtype, len);
    let is_matrix = |region: &Region, slot: usize| {
        declared
            .factors
            .get(slot)
            .is_some_and(|own| region.dtype.suits_solver() && is(region, region.dtype, own.n * own.n))
    };
    let may_stream = matches!(kind, Kind::Copy | Kind::Solve(_));
    if writes.iter().any(|own| {
        matches!(own.place, Place::Stream(_)) && !may_stream || !is_plain(own) && !matches!(kind, Kind::Copy)
    }) {
        return None;
    }
    Some(match (kind, reads, writes) {
        (Kind::Copy, [from], [to]) => (from.dtype, from.view.len()) == (to.dtype, to.view.len()),
        (Kind::Convert, [from], [to]) => from.dtype != DType::C128 && is(from, from.dtype, to.view.len()),
        (Kind::Map(terms), _, [out]) => is_formula(terms, reads, out),
        (Kind::Product { kernel, rows, terms }, [a, b, ..], [out]) => {
            let ([m, k], [depth, n]) = (a.view.as_lines().and(shape(a))?, b.view.as_lines().and(shape(b))?);
            let suits = match *kernel {
                ProductKernel::Tiles { depth } => (1..=LARGEST_BLOCK).contains(&depth),
                ProductKernel::Column => n == 1 && is_plain(b),
            };
            let fits = k == depth && a.dtype == b.dtype && is(out, a.dtype, m.checked_mul(n)?);
            suits && fits && (1..=LARGEST_BLOCK).contains(rows) && is_formula(terms, reads, out)
        }
        (Kind::Pairs, [x, gradient @ ..], [out]) => {
            let [sets, count, _] = shape(x)?;
            let products = (sets * count).checked_mul(count - 1)? / 2;
            let fits = match gradient {
                [] => is(out, x.dtype, products),
                [gradient] => is(gradient, x.dtype, products) && is(out, x.dtype, x.view.len()),
                _ => false,
            };
            fits && is_plain(x) && x.dtype.has_arithmetic()
        }
        (Kind::Reduce(_), [x], [out]) => {
            let [outer, _, inner] = shape(x)?;
            is_plain(x) && x.dtype.has_arithmetic() && is(out, x.dtype, outer * inner)
        }
        (Kind::LookUp(bagging), [table, bags @ ..], [out]) => is_look_up(bagging, table, bags, out)?,
        (Kind::Scatter(bagging), [gradient, bags @ ..], [table]) => {
            table.dtype == DType::F32 && is_look_up(bagging, table, bags, gradient)?
        }
        (Kind::Descend(bagging, settings), [gradient, bags @ .., lr, steps], [table, states @ ..]) => {
            let [rows, dim] = shape(table)?;
            let lens =
                <[usize; 2]>::from(settings.rule.state_lens(rows, dim)).into_iter().filter(|&len| len > 0);
            let has_state = lens.clone().count() == states.len()
                && states.iter().zip(lens).all(|(own, len)| is(own, DType::F32, len));
            let are_variables =
                writes.iter().all(|own| matches!(own.place, Place::Variable(_)) && own.view.offset == 0);
            let has_numbers =
                is(lr, DType::F32, 1) && is(steps, DType::F64, 1) && settings.with_lr(0.0).check().is_ok();
            has_state && are_variables && has_numbers && is_look_up(bagging, table, bags, gradient)?
        }
        (&Kind::CheckUpdate(variable), [_] | [_, _], []) => {
            declared.variables.get(variable)?.name.is_some()
                && reads.iter().all(|read| is_plain(read) && read.dtype.has_arithmetic())
        }
        (&Kind::Factor(slot), [a], []) => is_matrix(a, slot),
        (&Kind::Solve(slot), [b, a @ ..], [x]) => {
            let fits = is(b, x.dtype, x.view.len())
                && x.dtype.suits_solver()
                && x.view.len().is_multiple_of(declared.factors.get(slot)?.n);
            fits && a.len() <= 1 && a.iter().all(|a| is_matrix(a, slot))
        }
        (Kind::Benchmark(own), [], [out]) => own.check().is_ok() && is(out, DType::F64, own.n + Outcome::LEN),
        (Kind::AllReduce, [x], [out]) => x.dtype.has_arithmetic() && is(x, out.dtype, out.view.len()),
        (Kind::Replicas, [], [out]) => is(out, DType::F64, 1),
        _ => false,
    })
}

/// A replica holds only some rows of a sharded variable, which only these instructions know.
fn respects_shards(declared: &Declarations, instruction: &Instruction) -> bool {
    let shard = |region: &Region| match region.place {
        Place::Variable(index) => Some(&declared.variables[index]).filter(|own| own.is_sharded),
        _ => None,
    };
    let tables = match instruction.kind {
        Kind::LookUp(_) => &instruction.reads[..1],
        Kind::Descend(..) => &instruction.writes[..],
        _ => &[],
    };
    let is_whole = |region: &Region| {
        shard(region)
            .is_some_and(|own| own.shape == region.view.shape() && own.shape[0] == tables[0].view.axes[0].0)
    };
    let count = instruction.regions().filter_map(shard).count();
    count == 0 || count == tables.len() && tables.iter().all(is_whole)
}

fn is_formula(terms: &[Term], reads: &[Region], out: &Region) -> bool {
    let is_sound = |(index, term): (usize, &Term)| match *term {
        Term::Read(read) => {
            reads.get(read).is_some_and(|own| (own.dtype, own.view.len()) == (out.dtype, out.view.len()))
        }
        Term::Own | Term::Number(_) => true,
        Term::Unary(_, x) => x < index,
        Term::Binary(_, x, y) => x.max(y) < index,
    };
    out.dtype.has_arithmetic()
        && (1..=MOST_TERMS).contains(&terms.len())
        && terms.iter().enumerate().all(is_sound)
}

/// `pooled` is the look-up's result, or the gradient by it.
fn is_look_up(bagging: &Bagging, table: &Region, bags: &[Region], pooled: &Region) -> Option<bool> {
    let ((indices, weights), [rows, dim]) = (bags.split_first()?, shape(table)?);
    let [count, _] = shape(indices)?;
    TableSpec::new(rows, dim, table.dtype.table_format()?).with_padding(bagging.padding).check(0).ok()?;
    let are_plain = [table, pooled].into_iter().chain(bags).all(|own| own.view.range().is_some());
    let has_weights = weights.len() == usize::from(bagging.weighted)
        && weights.iter().all(|own| (own.dtype, own.view.len()) == (DType::F32, indices.view.len()));
    Some(
        are_plain
            && has_weights
            && indices.dtype.is_integer()
            && (pooled.dtype, pooled.view.len()) == (DType::F32, count.checked_mul(dim)?),
    )
}

fn shape<const AXES: usize>(region: &Region) -> Option<[usize; AXES]> {
    region.view.shape().try_into().ok()
}

fn all_differ<T: Eq + std::hash::Hash>(mut items: impl Iterator<Item = T>) -> bool {
    let mut seen = HashSet::new();
    items.all(|item| seen.insert(item))
}

fn require(holds: bool, reason: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(reason.to_owned()) }
}
