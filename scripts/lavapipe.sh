# Source this from the project's root, to make lavapipe the only adapter. It is Mesa's Vulkan driver for CPUs.
# conda-forge's build has cooperative matrices. Debian's has none, so with it only the tiled kernel is tested.
if command -v micromamba >/dev/null; then
  lavapipe=$PWD/target/lavapipe
  if [ ! -e "$lavapipe/loader/libvulkan.so.1" ]; then
    rm -rf "$lavapipe"
    # The tests run tiles of 16, which lavapipe does not list, so its version is fixed.
    micromamba create --quiet --yes --prefix "$lavapipe" --channel conda-forge mesa-lavapipe=26.2.3 libvulkan-loader
    # Only the loader goes on the library path, so that no other library of the system is replaced.
    mkdir "$lavapipe/loader"
    ln -s ../lib/libvulkan.so.1 "$lavapipe/loader/"
  fi
  export LD_LIBRARY_PATH=$lavapipe/loader${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
else
  lavapipe=/usr
  if ! dpkg -s mesa-vulkan-drivers libvulkan1 >/dev/null 2>&1; then
    $([ "$(id -u)" = 0 ] || echo sudo) apt-get install -y -qq mesa-vulkan-drivers libvulkan1
  fi
fi
VK_DRIVER_FILES=$(echo "$lavapipe"/share/vulkan/icd.d/lvp_icd*.json)
export VK_DRIVER_FILES XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-/tmp}
