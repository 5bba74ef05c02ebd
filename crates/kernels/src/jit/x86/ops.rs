//! The vector instructions that generators use, each in its 256-bit and its 512-bit encoding.

use iced_x86::Code::{self, *};

/// An instruction in its encodings for both vector widths.
#[derive(Clone, Copy)]
pub(crate) struct Op {
    /// For 256 bits.
    pub(super) narrow: Code,
    /// For 512 bits.
    pub(super) wide: Code,
}

/// An instruction that is the same at either width.
impl From<Code> for Op {
    fn from(code: Code) -> Self {
        op(code, code)
    }
}

const fn op(narrow: Code, wide: Code) -> Op {
    Op { narrow, wide }
}

pub(crate) const ADD_F32: Op = op(VEX_Vaddps_ymm_ymm_ymmm256, EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er);
pub(crate) const ADD_I16: Op = op(VEX_Vpaddw_ymm_ymm_ymmm256, EVEX_Vpaddw_zmm_k1z_zmm_zmmm512);
pub(crate) const ADD_I32: Op = op(VEX_Vpaddd_ymm_ymm_ymmm256, EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32);
pub(crate) const AND: Op = op(VEX_Vpand_ymm_ymm_ymmm256, EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32);
// On Zen4 the integer broadcasts from memory are plain loads, where `vbroadcastss` on 512 bits takes a vector port too.
pub(crate) const BROADCAST_32: Op = op(VEX_Vpbroadcastd_ymm_xmmm32, EVEX_Vpbroadcastd_zmm_k1z_xmmm32);
pub(crate) const BROADCAST_64: Op = op(VEX_Vpbroadcastq_ymm_xmmm64, EVEX_Vpbroadcastq_zmm_k1z_xmmm64);
pub(crate) const BROADCAST_LOWEST: Op = op(VEX_Vbroadcastss_ymm_xmm, EVEX_Vbroadcastss_zmm_k1z_xmmm32);
pub(crate) const DIVIDE_F32: Op = op(VEX_Vdivps_ymm_ymm_ymmm256, EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er);
pub(crate) const DOT_BF16: Op =
    op(EVEX_Vdpbf16ps_ymm_k1z_ymm_ymmm256b32, EVEX_Vdpbf16ps_zmm_k1z_zmm_zmmm512b32);
pub(crate) const DOT_I16: Op = op(VEX_Vpdpwssd_ymm_ymm_ymmm256, EVEX_Vpdpwssd_zmm_k1z_zmm_zmmm512b32);
pub(crate) const F16_TO_F32: Op = op(VEX_Vcvtph2ps_ymm_xmmm128, EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae);
pub(crate) const F32_TO_F16: Op = op(VEX_Vcvtps2ph_xmmm128_ymm_imm8, EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae);
pub(crate) const FMA_F32: Op =
    op(VEX_Vfmadd231ps_ymm_ymm_ymmm256, EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er);
pub(crate) const FMA_F64: Op =
    op(VEX_Vfmadd231pd_ymm_ymm_ymmm256, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er);
pub(crate) const I32_TO_F32: Op = op(VEX_Vcvtdq2ps_ymm_ymmm256, EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er);
pub(crate) const LOAD: Op = op(VEX_Vmovups_ymm_ymmm256, EVEX_Vmovups_zmm_k1z_zmmm512);
pub(crate) const MAX_F32: Op = op(VEX_Vmaxps_ymm_ymm_ymmm256, EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae);
pub(crate) const MIN_F32: Op = op(VEX_Vminps_ymm_ymm_ymmm256, EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae);
pub(crate) const MULTIPLY_F32: Op = op(VEX_Vmulps_ymm_ymm_ymmm256, EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er);
pub(crate) const MULTIPLY_I16_PAIRS: Op = op(VEX_Vpmaddwd_ymm_ymm_ymmm256, EVEX_Vpmaddwd_zmm_k1z_zmm_zmmm512);
pub(crate) const SHIFT_LEFT_32: Op = op(VEX_Vpslld_ymm_ymm_imm8, EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8);
pub(crate) const SHIFT_RIGHT_32: Op = op(VEX_Vpsrld_ymm_ymm_imm8, EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8);
pub(crate) const SQRT_F32: Op = op(VEX_Vsqrtps_ymm_ymmm256, EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er);
pub(crate) const STORE: Op = op(VEX_Vmovups_ymmm256_ymm, EVEX_Vmovups_zmmm512_k1z_zmm);
pub(crate) const STORE_HALF: Op = op(VEX_Vmovdqu_xmmm128_xmm, EVEX_Vmovdqu16_ymmm256_k1z_ymm);
pub(crate) const SUBTRACT_F32: Op = op(VEX_Vsubps_ymm_ymm_ymmm256, EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er);
pub(crate) const SUBTRACT_F64: Op = op(VEX_Vsubpd_ymm_ymm_ymmm256, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er);
pub(crate) const SUBTRACT_I32: Op = op(VEX_Vpsubd_ymm_ymm_ymmm256, EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32);
pub(crate) const U16_TO_U32: Op = op(VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256);
pub(crate) const XOR: Op = op(VEX_Vpxor_ymm_ymm_ymmm256, EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32);
