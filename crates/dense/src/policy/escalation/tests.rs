//! Each transition between attempts.

use halfstep_kernels::Cpu;
use halfstep_kernels::Precision::{Bf16, F16, F32, F64, I16};

use super::*;
use crate::Method::{Cholesky, Lu};
use crate::refine::Summary;

const AUTO: Settings = Settings {
    precision: None,
    assume: Assume::Auto,
    accuracy: crate::Accuracy::Standard,
    fallback: true,
    force: false,
    block: None,
    grid: None,
};
const NO_FALLBACK: Settings = Settings { fallback: false, ..AUTO };
const FORCED: Settings = Settings { force: true, ..AUTO };
const DEFINITE: Settings = Settings { assume: Assume::PositiveDefinite, ..AUTO };

fn escalation(settings: Settings, method: Method) -> Escalation {
    let cost =
        CostModel { cpu: Cpu::PORTABLE, has_gpu: false, n: 4096, right_hand_sides: 1, method, parts: 1 };
    Escalation { settings, stays_narrow: false, cost, norm: 100.0 }
}

fn found(outcome: Outcome) -> Findings {
    Findings::new(outcome, 1e-20, Summary::default())
}

fn after(settings: Settings, tried: Candidate, findings: Findings) -> Decision {
    escalation(settings, tried.method).after(tried, &findings)
}

fn attempt(method: Method, precision: Precision) -> Decision {
    Decision::Try(Candidate::new(method, precision))
}

fn mixed(method: Method, fastest: Precision) -> Candidate {
    Candidate { is_mixed: true, ..Candidate::new(method, fastest) }
}

fn breakdown() -> Findings {
    Findings { has_broken_down: true, ..found(Outcome::NotPositiveDefinite) }
}

fn left_of_probe(share: f64) -> Findings {
    Findings { probe_remaining: Some(share), ..found(Outcome::NotConverged) }
}

#[test]
fn the_first_factors_are_mixed_unless_a_precision_is_named() {
    assert_eq!(escalation(AUTO, Lu).first(), Decision::Try(mixed(Lu, F32)));
    assert_eq!(
        escalation(Settings { precision: Some(Bf16), ..AUTO }, Cholesky).first(),
        attempt(Cholesky, Bf16)
    );
}

#[test]
fn a_solution_is_accepted() {
    assert_eq!(after(AUTO, Candidate::new(Cholesky, I16), found(Outcome::Solved)), Decision::Accept);
}

#[test]
fn sixteen_bits_that_were_converging_lead_to_f32() {
    for method in [Lu, Cholesky] {
        for precision in [I16, F16, Bf16] {
            assert_eq!(
                after(AUTO, Candidate::new(method, precision), left_of_probe(0.01)),
                attempt(method, F32)
            );
        }
    }
}

#[test]
fn every_other_narrow_failure_leads_to_f64() {
    assert_eq!(after(AUTO, Candidate::new(Lu, I16), left_of_probe(0.9)), attempt(Lu, F64));
    assert_eq!(after(AUTO, Candidate::new(Lu, F32), left_of_probe(0.01)), attempt(Lu, F64));
    let with_head = Findings { has_wide_panels: true, ..left_of_probe(0.01) };
    assert_eq!(after(AUTO, mixed(Lu, I16), with_head), attempt(Lu, F64));
    for outcome in [Outcome::NotConverged, Outcome::TooSlow, Outcome::IllConditioned, Outcome::Abandoned] {
        assert_eq!(after(AUTO, Candidate::new(Lu, I16), found(outcome)), attempt(Lu, F64));
    }
}

#[test]
fn nothing_wider_is_tried_where_it_is_not_allowed() {
    let refusal = Decision::Refuse(Refusal::NotConverged);
    assert_eq!(after(NO_FALLBACK, Candidate::new(Lu, I16), left_of_probe(0.01)), refusal);
    let narrow = Escalation { stays_narrow: true, ..escalation(AUTO, Lu) };
    assert_eq!(narrow.after(Candidate::new(Lu, I16), &left_of_probe(0.01)), attempt(Lu, F32));
    assert_eq!(narrow.after(Candidate::new(Lu, F32), &left_of_probe(0.01)), refusal);
}

#[test]
fn pivot_growth_leads_to_one_shuffle() {
    let shuffled = Candidate { modification: Modification::ShuffledColumns, ..Candidate::new(Lu, F64) };
    assert_eq!(after(AUTO, Candidate::new(Lu, F64), found(Outcome::PivotGrowth)), Decision::Try(shuffled));
    assert_eq!(after(FORCED, shuffled, found(Outcome::PivotGrowth)), Decision::Refuse(Refusal::NotConverged));
}

#[test]
fn f64_factors_have_the_last_word() {
    let with_summary = |summary| Findings { summary, ..found(Outcome::NotConverged) };
    let overflow =
        with_summary(Summary { has_left_range: true, backward_error: f64::INFINITY, ..Summary::default() });
    let widest = Candidate::new(Lu, F64);
    assert_eq!(after(AUTO, widest, found(Outcome::NotConverged)), Decision::Refuse(Refusal::NotConverged));
    assert_eq!(after(FORCED, widest, found(Outcome::NotConverged)), Decision::Accept);
    assert_eq!(after(FORCED, widest, overflow), Decision::Refuse(Refusal::OutOfRange));
    for tried in [widest, Candidate::new(Cholesky, F64)] {
        assert_eq!(
            after(AUTO, tried, found(Outcome::Singular)),
            Decision::Refuse(Refusal::Singular { rcond: 1e-20 })
        );
        assert_eq!(after(FORCED, tried, found(Outcome::Singular)), Decision::Accept);
    }
}

#[test]
fn a_new_scaling_is_tried_once_and_given_up_if_it_is_no_better() {
    let rescaled = |first_rcond| Candidate {
        scaling: ScalingSource::Factors { first_rcond },
        ..Candidate::new(Lu, F64)
    };
    let as_at_first =
        Decision::Try(Candidate { scaling: ScalingSource::EntriesAgain, ..Candidate::new(Lu, F64) });
    let no_better = found(Outcome::IllConditioned);
    assert_eq!(
        after(AUTO, Candidate::new(Lu, F64), found(Outcome::BadlyScaled)),
        Decision::Try(rescaled(1e-20))
    );
    assert_eq!(after(AUTO, rescaled(1e-18), no_better), Decision::Refuse(Refusal::Singular { rcond: 1e-18 }));
    assert_eq!(after(FORCED, rescaled(1e-18), no_better), as_at_first);
    assert_eq!(after(AUTO, rescaled(1e-14), no_better), as_at_first);
}

/// The shifts that follow one breakdown after another, and the decision that ends them.
fn shifts_after_breakdowns(settings: Settings, precision: Precision) -> (Vec<f64>, Decision) {
    let settings = Settings { precision: Some(precision), ..settings };
    let mut tried = Candidate::new(Cholesky, precision);
    let mut shifts = Vec::new();
    loop {
        match after(settings, tried, breakdown()) {
            Decision::Try(next) if next.shift() > 0.0 => {
                shifts.push(next.shift());
                tried = next;
            }
            decision => return (shifts, decision),
        }
    }
}

#[test]
fn a_breakdown_in_a_named_precision_leads_to_growing_shifts_and_then_to_lu() {
    let first = 1e-6 * 640.0;
    assert_eq!(
        shifts_after_breakdowns(AUTO, I16),
        (vec![first, 4.0 * first, 16.0 * first], attempt(Lu, I16))
    );
    assert_eq!(shifts_after_breakdowns(AUTO, F64), (vec![], attempt(Lu, F64)));
}

#[test]
fn rounding_alone_never_leads_from_mixed_cholesky_factors_to_lu() {
    let lu = Decision::Try(mixed(Lu, F32));
    let beyond_rounding = Findings { is_clearly_indefinite: true, ..breakdown() };
    assert_eq!(after(AUTO, mixed(Cholesky, I16), breakdown()), attempt(Cholesky, F64));
    assert_eq!(after(AUTO, mixed(Cholesky, I16), found(Outcome::Abandoned)), attempt(Cholesky, F64));
    assert_eq!(after(AUTO, mixed(Cholesky, I16), beyond_rounding), lu);
    assert_eq!(after(AUTO, Candidate::new(Cholesky, F64), breakdown()), lu);
    assert_eq!(after(DEFINITE, mixed(Cholesky, I16), beyond_rounding), attempt(Cholesky, F64));
}

#[test]
fn a_matrix_that_is_assumed_definite_is_refused_by_f64_alone() {
    assert_eq!(shifts_after_breakdowns(DEFINITE, I16).1, attempt(Cholesky, F64));
    assert_eq!(
        after(DEFINITE, Candidate::new(Cholesky, F32), found(Outcome::NotPositiveDefinite)),
        attempt(Cholesky, F64)
    );
    assert_eq!(shifts_after_breakdowns(DEFINITE, F64).1, Decision::Refuse(Refusal::NotPositiveDefinite));
}

#[test]
fn lu_follows_cholesky_factors_that_exist_but_do_not_solve() {
    let shifted =
        Candidate { modification: Modification::ShiftedDiagonal(1e-3), ..Candidate::new(Cholesky, I16) };
    assert_eq!(
        after(DEFINITE, Candidate::new(Cholesky, F64), found(Outcome::IllConditioned)),
        attempt(Lu, F64)
    );
    assert_eq!(after(NO_FALLBACK, shifted, left_of_probe(0.1)), attempt(Lu, I16));
    assert_eq!(after(AUTO, shifted, left_of_probe(0.9)), attempt(Cholesky, F64));
}

#[test]
fn kept_factors_are_replaced_for_a_wide_b_unless_their_precision_was_named() {
    let with_columns = |settings, right_hand_sides| {
        let usual = escalation(settings, Lu);
        Escalation { cost: CostModel { right_hand_sides, ..usual.cost }, ..usual }
            .instead_of(Candidate::new(Lu, I16), 4)
    };
    assert_eq!(with_columns(AUTO, 2), None);
    assert_eq!(with_columns(AUTO, 2000), Some(attempt(Lu, F64)));
    assert_eq!(with_columns(Settings { precision: Some(I16), ..AUTO }, 2000), None);
}
