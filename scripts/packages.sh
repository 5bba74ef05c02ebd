# How the scripts get their tools on Debian 12 for x86-64. Source this from the project's root.

as_root=$([ "$(id -u)" = 0 ] || echo sudo)

install() {
  dpkg -s "$@" &>/dev/null && return
  $as_root apt-get update -qq
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# unpack FOLDER SUITE PACKAGE...: puts the files of packages into a folder, and installs nothing.
# The suite is a newer one of Debian's, or `own` for the sources that this system has.
unpack() (
  folder=$1 suite=$2
  shift 2
  [ -e "$folder/ready" ] && return
  rm -rf "$folder" && mkdir -p "$folder"/apt/{parts,lists/partial,cache}
  cd "$folder"
  $as_root apt-get update -qq
  apt=(apt-get -qq "-oAPT::Sandbox::User=$(id -un)")
  if [ "$suite" != own ]; then
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sort -u | tail -1)
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" > apt/sources.list
    apt+=("-oDir::Etc::SourceList=$PWD/apt/sources.list" "-oDir::Etc::SourceParts=$PWD/apt/parts"
      "-oDir::State::Lists=$PWD/apt/lists" "-oDir::Cache=$PWD/apt/cache" --target-release "$suite")
    "${apt[@]}" update
  fi
  "${apt[@]}" download "$@"
  for package in *.deb; do dpkg-deb -x "$package" .; done
  rm -r apt ./*.deb
  touch ready
)

# Runs a command with a Rust that has the standard libraries of other targets. It is the oldest that the project
# supports, so these builds test that promise too.
with_other_targets() {
  local rust=$PWD/target/emulated/rust
  if [ ! -e "$rust/ready" ]; then
    rm -rf "$rust"
    micromamba create --quiet --yes --prefix "$rust" --channel conda-forge rust=1.94.0 \
      rust-std-{aarch64-unknown-linux-gnu,aarch64-apple-darwin,x86_64-pc-windows-msvc}=1.94.0 >&2
    touch "$rust/ready"
  fi
  PATH=$rust/bin:$PATH "$@"
}

# cargo_for TARGET ARGUMENT...
cargo_for() {
  CARGO_BUILD_TARGET=$1 CARGO_TARGET_DIR=$PWD/target/emulated/build with_other_targets cargo "${@:2}"
}
