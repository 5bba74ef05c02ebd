//! The buffers of a trailing matrix, and the parts of a step as launches on them.
//!
//! Block columns that share a buffer form a *slab*, which one launch works on. A step's *block row* holds the rows that
//! it exchanges, for the block columns to the right of its panel, with U₁₂ on top.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use tracing::debug_span;

use super::{Shape, UpdateKernel, kernels};
use crate::kernel::word;
use crate::{Buffer, Commands, Download, Error, Gpu};

const VALUE: usize = size_of::<f32>();
/// The rows of U₁₂ that one launch solves. It bounds the time of a thread.
const SOLVED_ROWS: usize = 64;
const BLOCK_COLUMN: &str = "a block column (a smaller block size would narrow it)";

/// A rank's part of the trailing matrix, on a device. Nothing but the calls that receive waits for the device.
pub struct TrailingMatrix {
    commands: Commands,
    shape: Shape,
    half_kernel: UpdateKernel,
    slabs: Vec<Slab>,
    /// The panel's L₂₁ as it came, and packed.
    lower: Buffer,
    packed_lower: Packed,
    diagonal: Buffer,
    step: Step,
}

/// The L₂₁ of one step, and what it updates.
#[derive(Clone, Copy, Debug)]
pub struct Panel<'a> {
    /// Row-major. Its rows are the last of the matrix.
    pub lower: &'a [f32],
    /// The first block column to the right of the panel.
    pub first_block_column: usize,
    /// Whether the update multiplies in `f16`, or else in `f32`.
    pub is_half: bool,
}

/// A block row that has been asked for.
#[must_use]
pub struct RowsOnTheirWay {
    rows: usize,
    /// For each slab.
    downloads: Vec<Download>,
}

/// What the later calls of a step need of its [`Panel`].
#[derive(Clone, Copy, Default)]
struct Step {
    /// The first row of L₂₁.
    top: usize,
    first_block_column: usize,
    is_half: bool,
}

#[derive(Clone)]
struct Slab {
    block_columns: Range<usize>,
    entries: Buffer,
    first_rows: Buffer,
    /// Its columns of the block row, row-major. For Cholesky, instead, the rows of L₂₁ that they mirror.
    block_row: Buffer,
    packed_upper: Packed,
}

/// A slab that the present step reaches. Columns count real values.
struct Reached {
    slab: Slab,
    /// All its columns.
    width: usize,
    /// Its columns before those that the step reaches, and the number of those.
    left: usize,
    columns: usize,
    /// The block row's columns in earlier slabs.
    start_in_row: usize,
}

#[derive(Clone)]
struct Packed {
    values: Buffer,
    scales: Buffer,
}

/// How an operand lies in its buffer, as `pack.wgsl` takes it.
struct Unpacked<'a> {
    buffer: &'a Buffer,
    lanes: usize,
    lane_stride: usize,
    depth_stride: usize,
    lanes_of_entry: usize,
    conjugates: bool,
}

impl Packed {
    fn allocate(gpu: &Gpu, shape: &Shape, lanes: usize) -> Result<Self, Error> {
        let values = gpu.allocate(BLOCK_COLUMN, shape.packed_bytes(lanes))?;
        Ok(Self { values, scales: gpu.allocate(BLOCK_COLUMN, lanes * VALUE)? })
    }
}

impl TrailingMatrix {
    /// Room for a matrix of zeros.
    pub fn new(gpu: &Gpu, shape: Shape) -> Result<Self, Error> {
        Self::with_kernel(gpu, shape, gpu.update_kernel())
    }

    pub(super) fn with_kernel(gpu: &Gpu, shape: Shape, half_kernel: UpdateKernel) -> Result<Self, Error> {
        assert_eq!(shape.first_rows.len(), shape.block_columns());
        let width = shape.columns * shape.parts;
        let of_matrix = (shape.rows + shape.exchanged_rows()) * width * VALUE + shape.packed_bytes(width);
        let of_panel = shape.rows * shape.depth() * VALUE;
        gpu.require((of_matrix + of_panel + shape.packed_bytes(shape.rows)) as u64)?;

        let mut commands = Commands::new(gpu);
        let mut slabs = Vec::new();
        for block_columns in shape.slabs(gpu.adapter().binding_bytes as usize) {
            let width = shape.width(&block_columns);
            let first_rows: Vec<_> =
                shape.first_rows[block_columns.clone()].iter().copied().map(word).collect();
            slabs.push(Slab {
                block_columns,
                entries: gpu.allocate(BLOCK_COLUMN, shape.rows * width * VALUE)?,
                first_rows: commands.buffer_with(BLOCK_COLUMN, &first_rows)?,
                block_row: gpu.allocate(BLOCK_COLUMN, shape.exchanged_rows() * width * VALUE)?,
                packed_upper: Packed::allocate(gpu, &shape, width)?,
            });
        }
        Ok(Self {
            commands,
            half_kernel,
            slabs,
            lower: gpu.allocate(BLOCK_COLUMN, of_panel)?,
            packed_lower: Packed::allocate(gpu, &shape, shape.rows)?,
            diagonal: gpu.allocate(BLOCK_COLUMN, shape.block * shape.depth() * VALUE)?,
            shape,
            step: Step::default(),
        })
    }

    /// Sets the rows that matter in a block column.
    pub fn upload(&mut self, block_column: usize, values: &[f32]) -> Result<(), Error> {
        let (buffer, bytes) = self.place_of(block_column);
        assert_eq!(size_of_val(values), bytes.len());
        self.commands.upload(&buffer, bytes.start, values)
    }

    /// Asks for the rows that matter in a block column, and starts all work so far.
    pub fn request(&mut self, block_column: usize) -> Result<Download, Error> {
        let (buffer, bytes) = self.place_of(block_column);
        let download = self.commands.download(&buffer, bytes)?;
        self.commands.end_span(debug_span!("download block column"));
        self.commands.submit();
        Ok(download)
    }

    /// Waits for a block column.
    pub fn receive(&mut self, download: Download, values: &mut [f32]) -> Result<(), Error> {
        self.commands.receive(download, cast_slice_mut(values))
    }

    /// Begins a step. One of the calls that give it its U₁₂ must follow, and then its updates.
    pub fn begin_step(&mut self, panel: Panel<'_>) -> Result<(), Error> {
        let Panel { lower, first_block_column, is_half } = panel;
        let depth = self.shape.depth();
        let lanes = lower.len() / depth;
        self.step = Step { top: self.shape.rows - lanes, first_block_column, is_half };
        self.commands.upload(&self.lower, 0, lower)?;
        let unpacked = Unpacked {
            buffer: &self.lower.clone(),
            lanes,
            lane_stride: depth,
            depth_stride: self.shape.parts,
            lanes_of_entry: 1,
            conjugates: false,
        };
        self.pack(&unpacked, &self.packed_lower.clone())?;
        self.commands.end_span(debug_span!("pack panel"));
        Ok(())
    }

    /// Moves each row of `sources` to its place in `targets`, and turns the first rows that it moves into
    /// U₁₂ = L₁₁⁻¹·(P·A)₁₂ on their way. `diagonal` holds L₁₁, column-major.
    pub fn exchange_and_solve(
        &mut self,
        sources: &[usize],
        targets: &[usize],
        diagonal: &[f32],
    ) -> Result<(), Error> {
        let gpu = self.commands.gpu().clone();
        let Shape { block, parts, .. } = self.shape;
        let kernel = kernels::solve_rows(&gpu, parts)?;
        self.commands.upload(&self.diagonal, 0, diagonal)?;
        self.move_rows(sources, false)?;
        for Reached { slab, columns, .. } in self.reached() {
            for first_row in (0..block).step_by(SOLVED_ROWS) {
                let job = [block, columns / parts, first_row, block.min(first_row + SOLVED_ROWS)];
                let buffers = [&self.diagonal, &slab.block_row];
                self.commands.launch(&kernel.on_each(&gpu, &buffers, &job, columns / parts));
            }
        }
        self.move_rows(targets, true)?;
        self.pack_block_row()
    }

    /// The real values in each row of the present step's block row.
    pub fn block_row_width(&self) -> usize {
        self.shape.width(&(self.step.first_block_column..self.shape.block_columns()))
    }

    /// Asks for some `rows` of the block columns that the step reaches.
    pub fn request_rows(&mut self, rows: &[usize]) -> Result<RowsOnTheirWay, Error> {
        self.move_rows(rows, false)?;
        let mut downloads = Vec::new();
        for Reached { slab, columns, .. } in self.reached() {
            downloads.push(self.commands.download(&slab.block_row, 0..rows.len() * columns * VALUE)?);
        }
        Ok(RowsOnTheirWay { rows: rows.len(), downloads })
    }

    /// Waits for rows, and writes them row-major.
    pub fn receive_rows(&mut self, requested: RowsOnTheirWay, values: &mut [f32]) -> Result<(), Error> {
        let width = self.block_row_width();
        for (Reached { columns, start_in_row, .. }, download) in
            self.reached().into_iter().zip(requested.downloads)
        {
            let mut of_slab = vec![0.0; requested.rows * columns];
            self.receive(download, &mut of_slab)?;
            for (row, part) in values.chunks_mut(width).zip(of_slab.chunks(columns)) {
                row[start_in_row..][..columns].copy_from_slice(part);
            }
        }
        Ok(())
    }

    /// Sets some `rows` of the block columns that the step reaches, from row-major `values`.
    pub fn set_rows(&mut self, rows: &[usize], values: &[f32]) -> Result<(), Error> {
        self.upload_block_row(values)?;
        self.move_rows(rows, true)
    }

    /// Gives the step a row-major U₁₂ that the host has solved.
    pub fn set_upper(&mut self, values: &[f32]) -> Result<(), Error> {
        self.upload_block_row(values)?;
        self.pack_block_row()
    }

    /// For Cholesky: a block column's part of U₁₂ mirrors the rows of the step's own L₂₁ from `row` of the matrix on.
    pub fn mirror_own_rows(&mut self, block_column: usize, row: usize) {
        let (buffer, bytes) = self.place_of_mirrored(block_column);
        let start = (row - self.step.top) * self.shape.depth() * VALUE;
        self.commands.copy(&self.lower, start..start + bytes.len(), &buffer, bytes.start);
    }

    /// For Cholesky: a block column's part of U₁₂ mirrors these row-major rows of another rank's L₂₁.
    pub fn mirror_rows(&mut self, block_column: usize, values: &[f32]) -> Result<(), Error> {
        let (buffer, bytes) = self.place_of_mirrored(block_column);
        assert_eq!(size_of_val(values), bytes.len());
        self.commands.upload(&buffer, bytes.start, values)
    }

    /// Gives the step U₁₂ = L₂₁ᴴ, once each block column has the rows that it mirrors.
    pub fn pack_mirrored(&mut self) -> Result<(), Error> {
        let parts = self.shape.parts;
        for Reached { slab, columns, .. } in self.reached() {
            let unpacked = Unpacked {
                buffer: &slab.block_row,
                lanes: columns,
                lane_stride: self.shape.depth(),
                depth_stride: parts,
                lanes_of_entry: parts,
                conjugates: true,
            };
            self.pack(&unpacked, &slab.packed_upper)?;
        }
        self.commands.end_span(debug_span!("block row"));
        Ok(())
    }

    /// Starts A₂₂ ← A₂₂ − L₂₁·U₁₂ in some of the block columns that the step reaches.
    pub fn update(&mut self, block_columns: Range<usize>) -> Result<(), Error> {
        let gpu = self.commands.gpu().clone();
        let Step { top, first_block_column, is_half } = self.step;
        let descriptor = if is_half { self.half_kernel } else { UpdateKernel::Tiled };
        let kernel = kernels::update(&gpu, descriptor, is_half)?;
        for Reached { slab, width, left, .. } in self.reached() {
            let reached = slab.block_columns.start.max(first_block_column)..slab.block_columns.end;
            let lanes_before = |block_column: usize| {
                self.shape.width(&(reached.start..block_column.clamp(reached.start, reached.end)))
            };
            let lanes = lanes_before(block_columns.start)..lanes_before(block_columns.end);
            let job = [
                self.shape.rows,
                width,
                self.shape.depth(),
                top,
                left,
                lanes.start,
                lanes.end,
                self.shape.packed_depth(),
            ];
            let buffers = [
                &slab.entries,
                &slab.first_rows,
                &self.packed_lower.scales,
                &slab.packed_upper.scales,
                &self.packed_lower.values,
                &slab.packed_upper.values,
            ];
            let groups =
                (self.shape.rows - top).div_ceil(descriptor.side()) * lanes.len().div_ceil(descriptor.side());
            self.commands.launch(&kernel.on_groups(&gpu, &buffers, &job, groups));
        }
        self.commands.end_span(debug_span!("update"));
        self.commands.submit();
        Ok(())
    }

    /// Waits for all work.
    pub fn finish(&mut self) -> Result<(), Error> {
        self.commands.finish()
    }

    fn upload_block_row(&mut self, values: &[f32]) -> Result<(), Error> {
        let width = self.block_row_width();
        for Reached { slab, columns, start_in_row, .. } in self.reached() {
            let of_slab: Vec<_> = values.chunks(width).map(|row| &row[start_in_row..][..columns]).collect();
            self.commands.upload(&slab.block_row, 0, &of_slab.concat())?;
        }
        Ok(())
    }

    /// Copies `rows` of the matrix to the top of the block row, or back if it `is_scatter`.
    fn move_rows(&mut self, rows: &[usize], is_scatter: bool) -> Result<(), Error> {
        assert!(rows.len() <= self.shape.exchanged_rows() && rows.iter().all(|&row| row < self.shape.rows));
        let gpu = self.commands.gpu().clone();
        let kernel = kernels::move_rows(&gpu)?;
        let words: Vec<_> = rows.iter().copied().map(word).collect();
        let slab_rows = self.commands.buffer_with("a list of rows", &words)?;
        for Reached { slab, width, left, columns, .. } in self.reached() {
            let job = [self.shape.rows, width, self.shape.depth(), left, rows.len(), usize::from(is_scatter)];
            let buffers = [&slab.entries, &slab.block_row, &slab_rows];
            self.commands.launch(&kernel.on_each(&gpu, &buffers, &job, rows.len() * columns));
        }
        Ok(())
    }

    fn pack_block_row(&mut self) -> Result<(), Error> {
        let parts = self.shape.parts;
        for Reached { slab, columns, .. } in self.reached() {
            let unpacked = Unpacked {
                buffer: &slab.block_row,
                lanes: columns,
                lane_stride: parts,
                depth_stride: columns,
                lanes_of_entry: parts,
                conjugates: false,
            };
            self.pack(&unpacked, &slab.packed_upper)?;
        }
        self.commands.end_span(debug_span!("block row"));
        Ok(())
    }

    fn pack(&mut self, unpacked: &Unpacked<'_>, packed: &Packed) -> Result<(), Error> {
        let gpu = self.commands.gpu();
        let job = [
            unpacked.lanes,
            self.shape.depth(),
            self.shape.packed_depth(),
            unpacked.lane_stride,
            unpacked.depth_stride,
            self.shape.parts,
            unpacked.lanes_of_entry,
            usize::from(unpacked.conjugates),
            usize::from(self.step.is_half),
        ];
        let buffers = [unpacked.buffer, &packed.values, &packed.scales];
        let launch = kernels::pack(gpu)?.on_groups(gpu, &buffers, &job, unpacked.lanes);
        self.commands.launch(&launch);
        Ok(())
    }

    fn reached(&self) -> Vec<Reached> {
        let first = self.step.first_block_column;
        let slabs = self.slabs.iter().filter(|slab| slab.block_columns.end > first);
        let reach = |slab: &Slab| {
            let Range { start, end } = slab.block_columns;
            let first_reached = first.max(start);
            Reached {
                slab: slab.clone(),
                width: self.shape.width(&(start..end)),
                left: self.shape.width(&(start..first_reached)),
                columns: self.shape.width(&(first_reached..end)),
                start_in_row: self.shape.width(&(first..first_reached)),
            }
        };
        slabs.map(reach).collect()
    }

    fn slab_of(&self, block_column: usize) -> &Slab {
        &self.slabs[self.slabs.partition_point(|slab| slab.block_columns.end <= block_column)]
    }

    /// The buffer of a block column, and the bytes there of its rows that matter.
    fn place_of(&self, block_column: usize) -> (Buffer, Range<usize>) {
        let slab = self.slab_of(block_column);
        let start = self.shape.width(&(slab.block_columns.start..block_column)) * self.shape.rows * VALUE;
        let row_bytes = self.shape.width(&(block_column..block_column + 1)) * VALUE;
        let first_row = self.shape.first_rows[block_column];
        (slab.entries.clone(), start + first_row * row_bytes..start + self.shape.rows * row_bytes)
    }

    /// The buffer and the bytes for the rows of L₂₁ that a block column mirrors.
    fn place_of_mirrored(&self, block_column: usize) -> (Buffer, Range<usize>) {
        let slab = self.slab_of(block_column);
        let first_reached = slab.block_columns.start.max(self.step.first_block_column);
        let bytes_up_to = |end: usize| self.shape.width(&(first_reached..end)) * self.shape.block * VALUE;
        (slab.block_row.clone(), bytes_up_to(block_column)..bytes_up_to(block_column + 1))
    }
}
