//! Where the values of a tensor lie in a run of memory. Slices, transposes and broadcasts only change the view.

use std::ops::Range;

use halfstep_kernels::{MatRef, Order};

/// The most axes in a tensor.
pub(crate) const MOST_AXES: usize = 8;
/// The most values in a tensor, which keeps all arithmetic on sizes far from overflow.
pub(crate) const MOST_VALUES: usize = 1 << 48;

/// The number of values in `shape`, if a tensor can have it.
pub(crate) fn checked_len(shape: &[usize]) -> Option<usize> {
    let len = shape.iter().try_fold(1usize, |len, &axis| len.checked_mul(axis))?;
    (shape.len() <= MOST_AXES && (1..=MOST_VALUES).contains(&len)).then_some(len)
}

/// Counted in values. They are taken in order with the last axis fastest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct View {
    pub(crate) offset: usize,
    /// The length and the stride of each axis.
    pub(crate) axes: Vec<(usize, usize)>,
}

impl View {
    pub(crate) fn whole(shape: &[usize]) -> Self {
        let stride = |axis: usize| shape[axis + 1..].iter().product();
        Self { offset: 0, axes: (0..shape.len()).map(|axis| (shape[axis], stride(axis))).collect() }
    }

    pub(crate) fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.0).collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.0).product()
    }

    /// One past the last value that it reaches, if it is a possible view.
    pub(crate) fn checked_end(&self) -> Option<usize> {
        checked_len(&self.shape())?;
        let reach = |end: usize, &(len, stride): &(usize, usize)| {
            end.checked_add(
                (len - 1)
                    * Some(stride).filter(|stride| {
                        stride.checked_mul(len).is_some_and(|span| span <= 2 * MOST_VALUES)
                    })?,
            )
        };
        self.axes.iter().try_fold(self.offset.checked_add(1)?, reach)
    }

    /// Its values, if they follow one another in order.
    pub(crate) fn range(&self) -> Option<Range<usize>> {
        let follows =
            |len: usize, &(own, stride): &(usize, usize)| (own == 1 || stride == len).then_some(len * own);
        Some(self.offset..self.offset + self.axes.iter().rev().try_fold(1, follows)?)
    }

    pub(crate) fn sliced(mut self, axis: usize, range: Range<usize>) -> Self {
        self.offset += range.start * self.axes[axis].1;
        self.axes[axis].0 = range.len();
        self
    }

    pub(crate) fn broadcast(&self, shape: &[usize]) -> Self {
        let added = shape.len() - self.axes.len();
        let stride = |axis: usize| {
            axis.checked_sub(added).map(|own| self.axes[own]).filter(|own| own.0 > 1).map_or(0, |own| own.1)
        };
        Self { offset: self.offset, axes: (0..shape.len()).map(|axis| (shape[axis], stride(axis))).collect() }
    }

    /// The same values in the same order, with the fewest axes and so the longest runs.
    pub(crate) fn merged(&self) -> Self {
        let mut axes: Vec<(usize, usize)> = Vec::new();
        for &(len, stride) in self.axes.iter().filter(|axis| axis.0 > 1) {
            match axes.last_mut() {
                Some(outer) if outer.1 == len * stride => *outer = (outer.0 * len, stride),
                _ => axes.push((len, stride)),
            }
        }
        Self { offset: self.offset, axes }
    }

    /// The order and the distance between lines, if it is a matrix that the product kernels can read.
    pub(crate) fn as_lines(&self) -> Option<(Order, usize)> {
        let &[down, across] = &self.axes[..] else { return None };
        let distance = |(lines, distance): (usize, usize), (len, stride): (usize, usize)| {
            Some(if lines == 1 { len } else { distance })
                .filter(|&distance| distance >= len && (stride == 1 || len == 1))
        };
        let by_rows = distance(down, across).map(|distance| (Order::RowMajor, distance));
        by_rows.or_else(|| Some((Order::ColumnMajor, distance(across, down)?)))
    }

    pub(crate) fn matrix<'a, T>(&self, values: &'a [T]) -> MatRef<'a, T> {
        let matrix = |(order, stride)| {
            MatRef::with_stride(&values[self.offset..], self.axes[0].0, self.axes[1].0, stride, order)
        };
        self.as_lines().and_then(matrix).expect("the plan was checked")
    }

    /// Copies its values from number `first` on into `to`.
    #[inline(always)]
    pub(crate) fn gather<T: Copy>(&self, values: &[T], first: usize, to: &mut [T]) {
        /// A run of this usual length is moved without a call.
        const SHORT: usize = 16;
        self.runs(
            first,
            to.len(),
            #[inline(always)]
            |run, start, stride| match (&mut to[run], stride) {
                (to, 0) if to.len() == SHORT => to[..SHORT].copy_from_slice(&[values[start]; SHORT]),
                (to, 1) if to.len() == SHORT => to[..SHORT].copy_from_slice(&values[start..start + SHORT]),
                (to, 0) => to.fill(values[start]),
                (to, 1) => to.copy_from_slice(&values[start..start + to.len()]),
                (to, _) => to
                    .iter_mut()
                    .zip(values[start..].iter().step_by(stride))
                    .for_each(|(to, &value)| *to = value),
            },
        );
    }

    /// Calls `visit` for each run of `count` values from number `first` on: with the run's numbers counted from
    /// `first`, its start in memory, and its stride.
    #[inline(always)]
    pub(crate) fn runs(&self, first: usize, count: usize, mut visit: impl FnMut(Range<usize>, usize, usize)) {
        let (&(width, stride), rest) = self.axes.split_last().unwrap_or((&(1, 1), &[]));
        let (&(height, distance), outer) = rest.split_last().unwrap_or((&(1, 0), &[]));
        let (mut plane, mut line, mut column, mut done) =
            (first / width / height, first / width % height, first % width, 0);
        while done < count {
            let locate = |(start, left): (usize, usize), &(len, stride): &(usize, usize)| {
                (start + left % len * stride, left / len)
            };
            let corner = outer.iter().rev().fold((self.offset, plane), locate).0;
            while line < height && done < count {
                let end = count.min(done + width - column);
                visit(done..end, corner + line * distance + column * stride, stride);
                (done, line, column) = (end, line + 1, 0);
            }
            (plane, line) = (plane + 1, 0);
        }
    }
}
