# NEON and SVE on QEMU. Its named cores are used, since `max` would hide an instruction that a real core lacks.

install gcc-aarch64-linux-gnu libc6-dev-arm64-cross
# Debian 12's own QEMU has no Neoverse V1.
unpack "$work/qemu" trixie-backports qemu-user
# The other crates have little to do here, and optimizing them takes minutes.
cargo=(cargo_for aarch64-unknown-linux-gnu --config target.aarch64-unknown-linux-gnu.linker=\"aarch64-linux-gnu-gcc\"
  --config profile.dev.opt-level=0 --config profile.dev.package.halfstep-kernels.opt-level=2)

run_on() {
  (cd "$stage" && run="$work/qemu/usr/bin/qemu-aarch64 -cpu $1 -L /usr/aarch64-linux-gnu" timeout 900 sh job 2>&1) | log
}

test_neon() {
  stage neon neon ::neon
  run_on neoverse-n2
  expect_products "neon neon_fhm neon_bf16" "neon-F64 neon-F32 neon-LongF16 neon-MatrixBf16 neon-LongI16"
  expect_embeddings neon
}

test_sve() {
  stage a64fx sve ::sve --skip sve_bf16
  run_on a64fx
  expect "core: A64FX"
  expect_products sve "sve-F64-6x32 sve-F32-6x64 sve-WidenedF16 sve-WidenedBf16 sve-WideDotI16 sve-SummedF16"
  expect_embeddings sve

  # Each core with the columns of its tile in f32. No core has the longest vectors, of 2048 bits.
  for core in neoverse-v1:32 neoverse-n2:16 max,sve-default-vector-length=256:64; do
    stage "${core%%[:,]*}" sve ::sve
    run_on "${core%:*}"
    expect_products "sve sve_bf16" "sve-F64 sve-F32-6x${core#*:} sve-MatrixBf16 sve-WideDotI16"
    expect_embeddings sve
  done
}
