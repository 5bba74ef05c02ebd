# AVX-512 and AMX on Bochs 3.0. QEMU has neither. Bochs emulates only whole machines, so it needs a Linux to boot.

# Debian 12's own Bochs brings the libraries that the newer one needs.
install bochs bochs-term xorriso cpio
unpack "$work/bochs" trixie bochs bochs-term bochsbios vgabios libc6 libltdl7
kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')
unpack "$work/guest" own "$kernel" isolinux syslinux-common busybox-static
cargo=(cargo)

test_avx512() {
  stage avx512 avx512 ::avx512
  boot 'run= sh job'
  expect_products "avx512 avx512_vnni avx512_bf16" "avx512-F64 avx512-F32 avx512-WidenedF16 avx512-DotBf16 avx512-DotI16"
  expect_embeddings avx512
}

test_amx() {
  stage amx auto ::amx ::avx512_bf16 ::avx_vnni
  # The guest's Linux really refuses AMX, so the first two commands test what follows a refusal.
  boot './amx_guest; ./halfstep devices; ./halfstep devices --isa amx; run= ./amx_guest /bin/sh job'
  expect "avx512_bf16 kernels on"
  expect "the system refuses this process the use of AMX"
  expect "amx kernels on"
  expect_products "amx avx512_bf16 avx_vnni" "amx-AmxI16 amx-AmxBf16 avx512-F32"
}

# Runs a command line in the guest, beside the files of the stage.
boot() {
  make_root "$1"
  make_disc
  run_bochs
  log < "$stage/serial"
}

make_root() {
  local root=$stage/root
  mkdir -p "$root"/{bin,dev,proc,tmp}
  cp "$(find "$work/guest" -type f -path '*/bin/busybox')" "$root/bin"
  cp "$stage"/{job,clicks.csv} "$root"
  cc -Wall -Wextra -Werror -o "$stage/amx_guest" "$emulators/amx_guest.c"
  for program in tests halfstep amx_guest; do
    strip -o "$root/$program" "$stage/$program"
    ldd "$stage/$program" | grep -o '/[^ ]*' | xargs cp --parents --dereference -t "$root"
  done
  cat > "$root/init" <<END
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t devtmpfs dev /dev
{ $1; } 2>&1 | cat
sleep 1
poweroff -f
END
  chmod +x "$root/init"
}

make_disc() {
  local disc=$stage/disc guest=$work/guest
  mkdir "$disc"
  (cd "$stage/root" && find . | cpio --quiet -o -H newc) > "$disc/initrd"
  cp "$guest"/boot/vmlinuz-* "$disc/linux"
  cp "$guest/usr/lib/ISOLINUX/isolinux.bin" "$guest/usr/lib/syslinux/modules/bios/ldlinux.c32" "$disc"
  # Linux does not boot on Bochs with the features that are cleared here.
  echo "default linux initrd=initrd quiet console=ttyS0,115200 mitigations=off nokaslr cryptomgr.notests" \
    "panic=-1 reboot=t no5lvl clearcpuid=amx_tile,fsrm,xsaves,xsavec,pku" > "$disc/isolinux.cfg"
  xorriso -as mkisofs -quiet 2>/dev/null -o "$stage/disc.iso" -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table "$disc"
}

run_bochs() (
  cd "$stage"
  bochs=$work/bochs/usr
  cat > bochsrc <<END
cpu: model=sapphire_rapids, ips=200000000, reset_on_triple_fault=0
megs: 512
romimage: file=$bochs/share/bochs/BIOS-bochs-latest
vgaromimage: file=$bochs/share/vgabios/vgabios.bin
display_library: term
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial
sound: driver=dummy
clock: sync=none
magic_break: enabled=1
log: bochs.log
END
  # When amx_guest stops in the debugger, this adds AMX to the state that the CPU has turned on.
  printf '%s\n' 'cpu0 = {' 'XCR0 = 0x000600e7' '}' > cpu0
  printf '%s\n' c 'restore "cpu0" "."' c > commands
  libraries=$bochs/lib/x86_64-linux-gnu
  TERM=xterm LTDL_LIBRARY_PATH=$libraries/bochs/plugins timeout 1500 "$libraries/ld-linux-x86-64.so.2" \
    --library-path "$libraries" "$bochs/bin/bochs-bin" -q -debugger -f bochsrc -rc commands </dev/null &>screen || true
)
