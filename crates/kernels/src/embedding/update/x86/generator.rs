//! The kernel's loops over runs and entries.

use std::mem::offset_of;

use iced_x86::{Code, Register};

use super::registers::{
    COEFFICIENT, DECAY, GRADIENT, NEXT_COEFFICIENT, NOISE, OF_VALUE_STATE, ROW_STATE, RUN, SAVED, SEEDS,
    STATES, constant,
};
use super::store::load_rounding_constants;
use crate::embedding::noise::SEED_SHIFT;
use crate::embedding::update::descriptor::{Arguments, Update};
use crate::embedding::update::rule::{RowState, ValueState};
use crate::embedding::update::runs::Run;
use crate::embedding::x86::{END, ENTRY, GIVEN, ROW, VALUES};
use crate::jit::x86::{Assembler, at, emit, indexed, ops};

/// From so many instructions for a row's values, too few rows are in flight to overlap their page walks.
const INSTRUCTIONS_OF_LONG_ROW: usize = 36;
/// A row in main memory is prefetched again at the distance divided by this.
const SECOND_PREFETCH_DIVISOR: usize = 4;

pub(in crate::embedding::update) fn generate(update: Update) -> Option<Vec<u8>> {
    let mut generator = Generator { asm: Assembler::new(update.isa)?, update };
    generator.kernel();
    Some(generator.asm.finish())
}

pub(super) struct Generator {
    pub(super) asm: Assembler,
    pub(super) update: Update,
}

impl Generator {
    fn kernel(&mut self) {
        for register in SAVED {
            emit!(self.asm, Code::Push_r64, register);
        }
        self.asm.begin_kernel(self.update.layout, offset_of!(Arguments, table));
        self.load_arguments();
        emit!(self.asm, Code::Xor_r64_rm64, ENTRY, ENTRY);
        if let Some(kind) = self.state_updated_ahead() {
            self.square_of_run(kind, 0);
            self.asm.load_row(0);
            self.coefficient(kind);
        }

        let next_run = self.asm.here();
        self.begin_run();
        let next_entry = self.asm.here();
        self.entry();
        self.asm.advance(ENTRY, 1);
        emit!(self.asm, Code::Cmp_r64_rm64, ENTRY, END);
        self.asm.jump_back(Code::Jb_rel32_64, next_entry);
        self.asm.advance(RUN, size_of::<Run>());
        emit!(self.asm, Code::Cmp_r64_rm64, RUN, at(GIVEN, offset_of!(Arguments, last_run)));
        self.asm.jump_back(Code::Jbe_rel32_64, next_run);

        self.asm.end_kernel();
        for register in SAVED.into_iter().rev() {
            emit!(self.asm, Code::Pop_r64, register);
        }
    }

    fn load_arguments(&mut self) {
        self.asm.expect_rows_of(self.update.layout.dim);
        for (register, field) in [
            (RUN, offset_of!(Arguments, first_run)),
            (ROW_STATE, offset_of!(Arguments, row_state)),
            (SEEDS, offset_of!(Arguments, seeds)),
        ] {
            emit!(self.asm, Code::Mov_r64_rm64, register, at(GIVEN, field));
        }
        emit!(self.asm, ops::BROADCAST_32, COEFFICIENT, constant!(rate));
        emit!(self.asm, ops::BROADCAST_32, DECAY, constant!(decay));
        let first_constant = match self.update.rule.description().value_state {
            Some(ValueState::SumOfSquares) => constant!(eps),
            Some(ValueState::Momentum) => constant!(momentum_kept),
            // Without a value state, neither constant is read.
            None => constant!(momentum_kept),
        };
        emit!(self.asm, ops::BROADCAST_32, OF_VALUE_STATE[0], first_constant);
        emit!(self.asm, ops::BROADCAST_32, OF_VALUE_STATE[1], constant!(momentum_taken));
        load_rounding_constants(&mut self.asm, self.update.layout.format);
    }

    fn begin_run(&mut self) {
        emit!(self.asm, Code::Mov_r32_rm32, Register::EDX, at(RUN, offset_of!(Run, end)));
        emit!(self.asm, Code::Mov_r32_rm32, Register::R9D, at(RUN, offset_of!(Run, origin)));
        emit!(
            self.asm,
            Code::Imul_r64_rm64,
            GRADIENT,
            at(GIVEN, offset_of!(Arguments, gradient_stride_bytes))
        );
        emit!(self.asm, Code::Add_r64_rm64, GRADIENT, at(GIVEN, offset_of!(Arguments, gradient)));
        self.hold_gradient();
    }

    fn entry(&mut self) {
        if self.update.layout.distance > 0 {
            self.prefetch();
        }
        self.asm.load_row(0);
        self.locate();
        if let Some(kind) = self.state_updated_ahead() {
            emit!(self.asm, ops::BROADCAST_LOWEST, COEFFICIENT, NEXT_COEFFICIENT.xmm());
            self.coefficient_of_next_entry(kind);
        } else if let Some(kind) = self.update.rule.description().row_state {
            self.square_with_decay(kind);
            self.coefficient(kind);
            emit!(self.asm, ops::BROADCAST_LOWEST, COEFFICIENT, NEXT_COEFFICIENT.xmm());
        }
        if self.update.is_stochastic() {
            emit!(self.asm, Code::Movzx_r64_rm16, ROW, indexed(SEEDS, ENTRY, 2, 0));
            emit!(self.asm, Code::Shr_rm64_imm8, ROW, SEED_SHIFT as i32);
            emit!(self.asm, Code::Mov_r64_rm64, NOISE, at(GIVEN, offset_of!(Arguments, noise)));
            emit!(self.asm, Code::Lea_r64_m, NOISE, indexed(NOISE, ROW, 4, 0));
        }
        self.across_row(Self::update_values);
    }

    /// The row state, if each entry updates it while the entry before updates its values.
    ///
    /// A root and a quotient take some 40 cycles, in which the instructions that wait for them would fill the
    /// scheduler. With L2 decay they need the row's values, which the entry before may change.
    fn state_updated_ahead(&self) -> Option<RowState> {
        if self.update.has_l2_decay() { None } else { self.update.rule.description().row_state }
    }

    fn coefficient_of_next_entry(&mut self, kind: RowState) {
        emit!(self.asm, Code::Lea_r64_m, ROW, at(ENTRY, 1));
        emit!(self.asm, Code::Cmp_r64_rm64, ROW, END);
        let if_in_same_run = self.asm.jump_forward(Code::Jb_rel32_64);
        emit!(self.asm, Code::Cmp_r64_rm64, RUN, at(GIVEN, offset_of!(Arguments, last_run)));
        let if_no_more = self.asm.jump_forward(Code::Jae_rel32_64);
        self.square_of_run(kind, 1);
        self.asm.land(if_in_same_run);
        self.asm.load_row(1);
        self.coefficient(kind);
        self.asm.land(if_no_more);
    }

    /// Finds the values and the value state of [`ROW`].
    fn locate(&mut self) {
        let Update { layout, rule, .. } = self.update;
        self.asm.locate_values(layout);
        if rule.has_value_state() {
            emit!(self.asm, Code::Imul_r64_rm64_imm32, STATES, ROW, (layout.dim * 4) as i32);
            emit!(self.asm, Code::Add_r64_rm64, STATES, at(GIVEN, offset_of!(Arguments, value_state)));
        }
    }

    fn prefetch(&mut self) {
        let layout = self.update.layout;
        if layout.is_in_memory && self.has_long_rows() {
            self.asm.translate_ahead(layout);
        }
        let if_none = self.asm.load_row_ahead(layout);
        self.prefetch_row(layout.to_second_level);
        if layout.is_in_memory {
            // A core drops a prefetch for which it has no free buffer, and the row would then stall it.
            self.asm.load_row(layout.distance / SECOND_PREFETCH_DIVISOR);
            self.prefetch_row(false);
        }
        self.asm.land(if_none);
    }

    /// Fetches the values and the states of [`ROW`].
    fn prefetch_row(&mut self, to_second_level: bool) {
        let Update { layout, rule, .. } = self.update;
        self.locate();
        if rule.has_row_state() {
            self.asm.prefetch(to_second_level, indexed(ROW_STATE, ROW, 4, 0));
        }
        for offset in self.asm.prefetch_offsets(layout.dim, layout.format.bytes(), layout.straddles) {
            self.asm.prefetch(to_second_level, at(VALUES, offset));
        }
        if rule.has_value_state() {
            for offset in self.asm.prefetch_offsets(layout.dim, 4, true) {
                self.asm.prefetch(to_second_level, at(STATES, offset));
            }
        }
    }

    fn has_long_rows(&self) -> bool {
        let instructions_of_vector = if self.update.is_stochastic() { 7 } else { 3 };
        let vectors = self.update.layout.dim.div_ceil(self.asm.lanes());
        vectors * instructions_of_vector >= INSTRUCTIONS_OF_LONG_ROW
    }
}
