//! The vector instructions that generators use, each in its 256-bit and its 512-bit encoding.

use iced_x86::Code::*;

use super::Op;

pub(crate) const ADD_F32: Op = Op(VEX_Vaddps_ymm_ymm_ymmm256, EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er);
pub(crate) const ADD_I32: Op = Op(VEX_Vpaddd_ymm_ymm_ymmm256, EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32);
pub(crate) const AND: Op = Op(VEX_Vpand_ymm_ymm_ymmm256, EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32);
pub(crate) const BROADCAST_32: Op = Op(VEX_Vbroadcastss_ymm_m32, EVEX_Vbroadcastss_zmm_k1z_xmmm32);
pub(crate) const BROADCAST_64: Op = Op(VEX_Vbroadcastsd_ymm_m64, EVEX_Vbroadcastsd_zmm_k1z_xmmm64);
pub(crate) const BROADCAST_LOWEST: Op = Op(VEX_Vbroadcastss_ymm_xmm, EVEX_Vbroadcastss_zmm_k1z_xmmm32);
pub(crate) const DIVIDE_F32: Op = Op(VEX_Vdivps_ymm_ymm_ymmm256, EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er);
pub(crate) const DOT_BF16: Op =
    Op(EVEX_Vdpbf16ps_ymm_k1z_ymm_ymmm256b32, EVEX_Vdpbf16ps_zmm_k1z_zmm_zmmm512b32);
pub(crate) const DOT_I16: Op = Op(VEX_Vpdpwssd_ymm_ymm_ymmm256, EVEX_Vpdpwssd_zmm_k1z_zmm_zmmm512b32);
pub(crate) const F16_TO_F32: Op = Op(VEX_Vcvtph2ps_ymm_xmmm128, EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae);
pub(crate) const F32_TO_F16: Op = Op(VEX_Vcvtps2ph_xmmm128_ymm_imm8, EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae);
pub(crate) const FMA_F32: Op =
    Op(VEX_Vfmadd231ps_ymm_ymm_ymmm256, EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er);
pub(crate) const FMA_F64: Op =
    Op(VEX_Vfmadd231pd_ymm_ymm_ymmm256, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er);
pub(crate) const I32_TO_F32: Op = Op(VEX_Vcvtdq2ps_ymm_ymmm256, EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er);
pub(crate) const LOAD: Op = Op(VEX_Vmovups_ymm_ymmm256, EVEX_Vmovups_zmm_k1z_zmmm512);
pub(crate) const MAX_F32: Op = Op(VEX_Vmaxps_ymm_ymm_ymmm256, EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae);
pub(crate) const MAX_I32: Op = Op(VEX_Vpmaxsd_ymm_ymm_ymmm256, EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32);
pub(crate) const MIN_F32: Op = Op(VEX_Vminps_ymm_ymm_ymmm256, EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae);
pub(crate) const MULTIPLY_F32: Op = Op(VEX_Vmulps_ymm_ymm_ymmm256, EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er);
pub(crate) const MULTIPLY_I16_PAIRS: Op = Op(VEX_Vpmaddwd_ymm_ymm_ymmm256, EVEX_Vpmaddwd_zmm_k1z_zmm_zmmm512);
pub(crate) const MULTIPLY_I32: Op = Op(VEX_Vpmulld_ymm_ymm_ymmm256, EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32);
pub(crate) const OR: Op = Op(VEX_Vpor_ymm_ymm_ymmm256, EVEX_Vpord_zmm_k1z_zmm_zmmm512b32);
pub(crate) const SHIFT_LEFT_32: Op = Op(VEX_Vpslld_ymm_ymm_imm8, EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8);
pub(crate) const SHIFT_RIGHT_32: Op = Op(VEX_Vpsrld_ymm_ymm_imm8, EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8);
pub(crate) const SQRT_F32: Op = Op(VEX_Vsqrtps_ymm_ymmm256, EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er);
pub(crate) const STORE: Op = Op(VEX_Vmovups_ymmm256_ymm, EVEX_Vmovups_zmmm512_k1z_zmm);
pub(crate) const STORE_HALF: Op = Op(VEX_Vmovdqu_xmmm128_xmm, EVEX_Vmovdqu16_ymmm256_k1z_ymm);
pub(crate) const SUBTRACT_F32: Op = Op(VEX_Vsubps_ymm_ymm_ymmm256, EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er);
pub(crate) const SUBTRACT_F64: Op = Op(VEX_Vsubpd_ymm_ymm_ymmm256, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er);
pub(crate) const U16_TO_U32: Op = Op(VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256);
pub(crate) const XOR: Op = Op(VEX_Vpxor_ymm_ymm_ymmm256, EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32);
