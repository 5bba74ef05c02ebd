# How test-emulated gets each emulator, and runs $stage/job on it. prepare_* also sets the array `cargo`.

as_root=$([ "$(id -u)" = 0 ] || echo sudo)

install() {
  dpkg -s "$@" &>/dev/null && return
  $as_root apt-get update -qq
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
}

prepare_neon() {
  install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
  local target=aarch64-unknown-linux-gnu rust=$work/rust
  cargo=(env CARGO_BUILD_TARGET=$target "CARGO_TARGET_DIR=$work/build"
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc)
  if [ ! -d "$(rustc --print target-libdir --target $target)" ]; then
    # This is also the oldest Rust that the project supports.
    [ -d "$rust/lib/rustlib/$target" ] ||
      micromamba create --quiet --yes --prefix "$rust" --channel conda-forge rust=1.94.0 rust-std-$target=1.94.0
    cargo+=("PATH=$rust/bin:$PATH")
  fi
  # The other crates have little to do here, and optimizing them takes minutes.
  cargo+=(cargo --config profile.dev.opt-level=0 --config profile.dev.package.halfstep-kernels.opt-level=2)
}

run_neon() {
  (cd "$stage" && run="qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu" timeout 900 sh job 2>&1)
}

# QEMU has no AVX-512. Bochs has, but only as a whole machine, so it needs a kernel to boot.
prepare_avx512() {
  install bochs bochs-term bochsbios vgabios xorriso cpio
  cargo=(cargo)
  guest=$work/guest
  [ -e "$guest/ready" ] && return
  rm -rf "$guest" && mkdir -p "$guest"
  $as_root apt-get update -qq
  local kernel
  kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')
  (cd "$guest" && apt-get download -qq "$kernel" isolinux syslinux-common busybox-static &&
    for package in *.deb; do dpkg-deb -x "$package" .; done && touch ready)
}

run_avx512() {
  local root=$stage/root disc=$stage/disc
  mkdir -p "$root"/{bin,dev,proc,tmp} "$disc"
  cp "$(find "$guest" -type f -path '*/bin/busybox')" "$root/bin"
  cp "$stage"/{job,clicks.csv} "$root"
  for program in tests halfstep; do
    strip -o "$root/$program" "$stage/$program"
    ldd "$stage/$program" | grep -o '/[^ ]*' | xargs cp --parents --dereference -t "$root"
  done
  cat > "$root/init" <<'EOF'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t devtmpfs dev /dev
run= sh job 2>&1 | cat
sleep 1
poweroff -f
EOF
  chmod +x "$root/init"
  (cd "$root" && find . | cpio --quiet -o -H newc) > "$disc/initrd"
  cp "$guest"/boot/vmlinuz-* "$disc/linux"
  cp "$guest/usr/lib/ISOLINUX/isolinux.bin" "$guest/usr/lib/syslinux/modules/bios/ldlinux.c32" "$disc"
  echo "default linux initrd=initrd quiet console=ttyS0,115200 mitigations=off nokaslr cryptomgr.notests" \
    "panic=-1 reboot=t no5lvl clearcpuid=fsrm,xsaves,xsavec,pku" > "$disc/isolinux.cfg"
  xorriso -as mkisofs -quiet -o "$stage/disc.iso" -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table "$disc"
  cat > "$stage/bochsrc" <<'EOF'
cpu: model=tigerlake, ips=200000000, reset_on_triple_fault=0
megs: 512
display_library: term
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial
sound: driver=dummy
clock: sync=none
log: bochs.log
EOF
  # Debian's Bochs starts in its debugger.
  echo c > "$stage/continue"
  (cd "$stage" && TERM=xterm timeout 1500 bochs-bin -q -f bochsrc -rc continue </dev/null &>/dev/null || true)
  cat "$stage/serial"
}
