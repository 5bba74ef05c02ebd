//! A row's state, and the coefficient that follows from it.

use std::mem::offset_of;

use iced_x86::Code;

use super::generator::Generator;
use super::registers::{G, NEXT_COEFFICIENT, ROW_STATE, RUN, SPARE, SQUARE, constant};
use crate::embedding::update::rule::RowState;
use crate::embedding::update::runs::Run;
use crate::embedding::x86::ROW;
use crate::jit::x86::{Operand, Vector, at, emit, indexed, ops};

impl Generator {
    /// Sets `SQUARE` from the gradient with the current row's L2 decay.
    ///
    /// The order of the sum is that of eight lanes, so it runs on 256 bits at either width.
    pub(super) fn square_with_decay(&mut self, kind: RowState) {
        let was_wide = self.asm.set_wide(false);
        emit!(self.asm, ops::XOR, SQUARE, SQUARE, SQUARE);
        self.across_row(|this, columns| {
            this.load_weights(columns);
            this.load_gradient(columns);
            emit!(this.asm, ops::MULTIPLY_F32, G, G, G);
            emit!(this.asm, ops::ADD_F32, SQUARE, SQUARE, G);
        });
        // Neighbouring lanes, then neighbouring pairs, then the two halves.
        for swap in [0b10_11_00_01, 0b01_00_11_10] {
            emit!(self.asm, Code::VEX_Vpermilps_ymm_ymmm256_imm8, G, SQUARE, swap);
            emit!(self.asm, ops::ADD_F32, SQUARE, SQUARE, G);
        }
        emit!(self.asm, Code::VEX_Vextractf128_xmmm128_ymm_imm8, G.xmm(), SQUARE, 1);
        self.scalar(Code::VEX_Vaddss_xmm_xmm_xmmm32, SQUARE, G.xmm().into());
        if self.update.layout.dim.is_power_of_two() {
            // The product is as exact as the quotient, and spares the divider, which each row needs twice more.
            self.scalar(Code::VEX_Vmulss_xmm_xmm_xmmm32, SQUARE, constant!(dim_reciprocal));
        } else {
            self.scalar(Code::VEX_Vdivss_xmm_xmm_xmmm32, SQUARE, constant!(dim));
        }
        self.asm.set_wide(was_wide);
        self.take_share_of_square(kind);
    }

    /// Sets `SQUARE` from the run that is `distance` after the current one.
    pub(super) fn square_of_run(&mut self, kind: RowState, distance: usize) {
        let mean_square = at(RUN, distance * size_of::<Run>() + offset_of!(Run, mean_square));
        emit!(self.asm, Code::VEX_Vmovss_xmm_m32, SQUARE.xmm(), mean_square);
        self.take_share_of_square(kind);
    }

    fn take_share_of_square(&mut self, kind: RowState) {
        match kind {
            RowState::SumOfSquares => {}
            RowState::AverageOfSquares => {
                self.scalar(Code::VEX_Vmulss_xmm_xmm_xmmm32, SQUARE, constant!(square_taken));
            }
        }
    }

    /// Updates the state of [`ROW`], and sets `NEXT_COEFFICIENT` from it.
    pub(super) fn coefficient(&mut self, kind: RowState) {
        let state = indexed(ROW_STATE, ROW, 4, 0);
        let root = SPARE[0];
        emit!(self.asm, Code::VEX_Vmovss_xmm_m32, root.xmm(), state);
        match kind {
            RowState::SumOfSquares => {
                self.scalar(Code::VEX_Vaddss_xmm_xmm_xmmm32, root, SQUARE.xmm().into());
                emit!(self.asm, Code::VEX_Vmovss_m32_xmm, state, root.xmm());
                self.scalar(Code::VEX_Vsqrtss_xmm_xmm_xmmm32, root, root.xmm().into());
            }
            RowState::AverageOfSquares => {
                self.scalar(Code::VEX_Vmulss_xmm_xmm_xmmm32, root, constant!(square_kept));
                self.scalar(Code::VEX_Vaddss_xmm_xmm_xmmm32, root, SQUARE.xmm().into());
                emit!(self.asm, Code::VEX_Vmovss_m32_xmm, state, root.xmm());
                self.scalar(Code::VEX_Vsqrtss_xmm_xmm_xmmm32, root, root.xmm().into());
                self.scalar(Code::VEX_Vmulss_xmm_xmm_xmmm32, root, constant!(root_correction));
            }
        }
        self.scalar(Code::VEX_Vaddss_xmm_xmm_xmmm32, root, constant!(eps));
        emit!(self.asm, Code::VEX_Vmovss_xmm_m32, NEXT_COEFFICIENT.xmm(), constant!(rate));
        self.scalar(Code::VEX_Vdivss_xmm_xmm_xmmm32, NEXT_COEFFICIENT, root.xmm().into());
    }

    fn scalar(&mut self, code: Code, target: Vector, operand: Operand) {
        emit!(self.asm, code, target.xmm(), target.xmm(), operand);
    }
}
