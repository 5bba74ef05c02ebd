//! Householder's reflections, and with them the step that folds a band of rows into a triangle.
//!
//! ```text
//! Qᴴ · ┌ R ┐ = ┌ R' ┐        Q = H₁·H₂·…,   Hⱼ = I − τⱼ·uⱼ·uⱼᴴ,   uⱼ = ┌ eⱼ ┐
//!      └ B ┘   └ 0  ┘                                                  └ vⱼ ┘
//! ```
//!
//! Several reflections act at once as Qᴴ = I − U·L⁻¹·Uᴴ, where the *coupling* L has 1/τ on its diagonal and the
//! entries of VᴴV below it. So products do nearly all the work.

use halfstep_kernels::{Cpu, Machine, MatMut, MatRef, Order, Wide, subtract_product, vector};

use crate::factor::Triangle;

/// The reflections that act at once.
const PANEL: usize = 48;
/// The columns that one task updates.
const TASK_COLUMNS: usize = 192;
/// The matrix has a norm near one, so a tail with a smaller norm than this is dropped. Its squares would underflow.
const NEGLIGIBLE: f64 = 1e-140;

/// Finds the reflection that turns [`head`; `tail`] into [β; 0]. It leaves β in `head` and v in `tail`, and returns τ.
pub(super) fn reflection<W: Wide>(cpu: Cpu, head: &mut W, tail: &mut [W]) -> f64 {
    let tail_norm = vector::norm(cpu, tail);
    if tail_norm < NEGLIGIBLE {
        tail.fill(W::ZERO);
        *head = -*head;
        return 2.0;
    }
    let size = head.magnitude();
    let norm = size.hypot(tail_norm);
    let sign = if size < f64::MIN_POSITIVE { W::ONE } else { head.over(W::from_f64(size)) };
    vector::divide(cpu, tail, sign.times(size + norm));
    *head = -sign.times(norm);
    (size + norm) / norm
}

/// Folds `band` into the upper `triangle`, and spoils it. Both are column-major, and may have further columns of
/// right-hand sides beyond the square.
pub(super) fn fold<W: Wide>(machine: &Machine, mut triangle: MatMut<'_, W>, mut band: MatMut<'_, W>) {
    let serial = machine.serial();
    let n = triangle.rows();
    for start in (0..n).step_by(PANEL) {
        let width = PANEL.min(n - start);
        let (diagonal, right) = triangle.reborrow().part(start..start + width, start..).split_columns(width);
        let (mut panel, trailing) = band.reborrow().part(.., start..).split_columns(width);
        let mut values = vec![W::ZERO; width * width];
        let mut negated_coupling = MatMut::new(&mut values, width, width, Order::ColumnMajor);
        eliminate(&serial, diagonal, panel.reborrow(), negated_coupling.reborrow());

        let reflections = Reflections::new(panel.view(), negated_coupling.view());
        let tasks = right.column_chunks(TASK_COLUMNS).zip(trailing.column_chunks(TASK_COLUMNS));
        machine.team.for_each(tasks, |((_, upper), (_, lower))| reflections.apply(&serial, upper, lower));
    }
}

/// Folds `panel` into the square `diagonal`, half of the columns at a time, and leaves V in `panel`.
fn eliminate<W: Wide>(
    machine: &Machine,
    mut diagonal: MatMut<'_, W>,
    mut panel: MatMut<'_, W>,
    mut negated_coupling: MatMut<'_, W>,
) {
    let width = panel.columns();
    if width == 1 {
        let tau = reflection(machine.cpu, &mut diagonal[(0, 0)], panel.line(0));
        negated_coupling[(0, 0)] = W::from_f64(-1.0 / tau);
        return;
    }
    let half = width / 2;
    let (mut left, mut right) = panel.split_columns(half);
    let first_coupling = negated_coupling.reborrow().part(..half, ..half);
    eliminate(machine, diagonal.reborrow().part(..half, ..half), left.reborrow(), first_coupling);
    let first = Reflections::new(left.view(), negated_coupling.view().part(..half, ..half));
    first.apply(machine, diagonal.reborrow().part(..half, half..), right.reborrow());

    let (between, mut second_coupling) = negated_coupling.part(half.., ..).split_columns(half);
    eliminate(machine, diagonal.part(half.., half..), right.reborrow(), second_coupling.reborrow());
    let second = Reflections::new(right.view(), second_coupling.view());
    subtract_product(machine, second.adjoint(), left.view(), between);
}

/// Some reflections that follow each other.
struct Reflections<'a, W> {
    /// V, column-major.
    tails: MatRef<'a, W>,
    /// The conjugates of those, if they are complex.
    conjugates: Vec<W>,
    /// −L.
    negated_coupling: MatRef<'a, W>,
}

impl<'a, W: Wide> Reflections<'a, W> {
    fn new(tails: MatRef<'a, W>, negated_coupling: MatRef<'a, W>) -> Self {
        let mut conjugates = Vec::new();
        if W::PARTS == 2 {
            conjugates.extend(tails.lines().flatten().map(|entry| entry.conjugate()));
        }
        Self { tails, conjugates, negated_coupling }
    }

    /// Vᴴ.
    fn adjoint(&self) -> MatRef<'_, W> {
        if W::PARTS == 1 {
            return self.tails.transposed();
        }
        MatRef::new(&self.conjugates, self.tails.columns(), self.tails.rows(), Order::RowMajor)
    }

    /// [`upper`; `lower`] ← Qᴴ·[`upper`; `lower`].
    fn apply(&self, machine: &Machine, mut upper: MatMut<'_, W>, lower: MatMut<'_, W>) {
        let mut values: Vec<W> = upper.view().lines().flatten().map(|&entry| -entry).collect();
        let mut weights = MatMut::new(&mut values, upper.rows(), upper.columns(), Order::ColumnMajor);
        subtract_product(machine, self.adjoint(), lower.view(), weights.reborrow());
        Triangle::LOWER.solve(machine, self.negated_coupling, weights.reborrow());
        for (column, weights) in weights.view().lines().enumerate() {
            vector::add_multiple(machine.cpu, upper.line(column), -W::ONE, weights);
        }
        subtract_product(machine, self.tails, weights.view(), lower);
    }
}
