# Windows on Wine. The target is Microsoft's, but it is linked against MinGW's libraries, since those can be had.

install wine wine64 mingw-w64-x86-64-dev gcc-mingw-w64-x86-64-win32
mingw=/usr/x86_64-w64-mingw32/lib
libraries=$work/wine/libraries
if [ ! -e "$libraries/bcryptprimitives.dll" ]; then
  mkdir -p "$libraries"
  for name in kernel32 ntdll userenv ws2_32 dbghelp advapi32 bcrypt; do ln -sf "$mingw/lib$name.a" "$libraries/$name.lib"; done
  ln -sf "$mingw/libucrt.a" "$libraries/msvcrt.lib"
  # Parquet's zstd is C, and its build wants an archiver with Microsoft's flags.
  printf '%s\n' '#!/bin/sh' "exec '$work/rust/lib/rustlib/x86_64-unknown-linux-gnu/bin/rust-lld' -flavor link /lib \"\$@\"" > "$libraries/lib"
  chmod +x "$libraries/lib"
  x86_64-w64-mingw32-gcc -O2 -mfma -c -o "$libraries/runtime.o" "$emulators/wine_runtime.c"
  x86_64-w64-mingw32-gcc -shared -o "$libraries/bcryptprimitives.dll" "$emulators/wine_random.c" -ladvapi32
fi

flags="-Clinker=rust-lld -Lnative=$libraries"
for argument in -lldmingw /alternatename:__image_base__=__ImageBase "$libraries/runtime.o" \
  "$mingw"/{crt2.o,libmingw32.a,libmingwex.a}; do
  flags+=" -Clink-arg=$argument"
done
wine=/usr/lib/wine/wine64
export CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS=$flags CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUNNER=$wine
export CC_x86_64_pc_windows_msvc=x86_64-w64-mingw32-gcc AR_x86_64_pc_windows_msvc=$libraries/lib
export WINEPREFIX=$work/wine/prefix WINEPATH=$libraries WINEDLLOVERRIDES='mscoree=;mshtml=' WINEDEBUG=-all
cargo=(cargo_for x86_64-pc-windows-msvc --config profile.dev.opt-level=0
  --config profile.dev.package.halfstep-kernels.opt-level=2)

test_windows() {
  # The other tests take minutes without optimization, and do not touch the system.
  "${cargo[@]}" test --locked --quiet --lib --test compatibility --test executables --test command --test embedding \
    --test exhaustion --test files -- --skip a_matrix_cannot_go_on_for_ever </dev/null
  stage windows avx2 ::avx2
  (cd "$stage" && run=$wine timeout 900 sh job </dev/null 2>&1) | log
  expect_products avx2 "avx2-F64 avx2-F32"
  expect_embeddings avx2
}
