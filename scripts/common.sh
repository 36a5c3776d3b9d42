# shellcheck shell=bash
# What the scripts beside this file share. Sourcing it moves to the root of the checkout.

set -euo pipefail

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
  sed -n '2,/^$/s/^# \?//p' "$0" # The comment at the top of the script.
  exit 0
fi

CDPATH='' cd -P -- "$(dirname -- "${BASH_SOURCE[0]}")/.."

build_dir=${LOCKSTEP_BUILD_DIR:-build}

# Debian's packages. PACKAGE:OTHER is also satisfied by a command named OTHER from anywhere, or by
# any package that provides OTHER.
build_packages=(
  g++:g++ cmake:cmake ninja-build:ninja ccache:ccache git:git ca-certificates
  libfmt-dev libcli11-dev nlohmann-json3-dev
  zlib1g-dev libarchive-dev libcurl4-openssl-dev:libcurl-dev libssl-dev libgtest-dev libgmock-dev
  libjpeg-dev libpng-dev libwebp-dev libtiff-dev
  libgloo-dev libstb-dev libtomlplusplus-dev
)
# Not every release of Debian and Ubuntu has these. Without them, a copy is downloaded.
optional_packages=(libgloo-dev libstb-dev libtomlplusplus-dev dataset-fashion-mnist)

say() { printf '==> %s\n' "$*"; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

has_command() { command -v "$1" >/dev/null; }

# The names of the installed packages, and of all that they provide, one to a line.
installed_packages() {
  has_command dpkg-query || return 0
  dpkg-query --show --showformat='${db:Status-Status} ${Package} ${Provides}\n' |
    sed -n 's/^installed //p' | tr ', ' '\n'
}

is_optional() { [[ " ${optional_packages[*]} " == *" $1 "* ]]; }

apt_offers() { [[ $(LC_ALL=C apt-cache policy "$1") =~ Candidate:\ [0-9] ]]; }

# Prints its arguments, one to a line, but for optional packages that this release lacks. Before
# apt's first update, that is not known.
packages_to_install() {
  local package
  for package in "$@"; do
    if ! is_optional "$package" || apt_offers "$package" || [[ -z $(apt-get indextargets) ]]; then
      echo "$package"
    fi
  done
}

compiler_is_from_conda() {
  [[ -n ${CONDA_PREFIX:-} && $(command -v "${CXX:-c++}") == "$CONDA_PREFIX"/* ]]
}

# install_missing PACKAGE[:OTHER]...
install_missing() {
  local installed entry missing=() required=() wanted as_root=()
  local advice="Without root, conda can supply them: see docs/install.md"
  installed=$(installed_packages)
  for entry in "$@"; do
    if grep -qxF -e "${entry%:*}" -e "${entry#*:}" <<<"$installed"; then continue; fi
    has_command "${entry#*:}" || missing+=("${entry%:*}")
  done
  ((${#missing[@]} > 0)) || return 0

  if ! has_command apt-get; then
    say "There is no apt here. If a step below fails, install your system's equivalents of:"
    printf '      %s\n' "${missing[@]}"
    say "$advice"
    return 0
  fi
  mapfile -t wanted < <(packages_to_install "${missing[@]}")
  ((${#wanted[@]} > 0)) || return 0
  if ((EUID != 0)); then
    as_root=(sudo)
    for entry in "${wanted[@]}"; do is_optional "$entry" || required+=("$entry"); done
    if ((${#required[@]} == 0)); then
      sudo -n true 2>/dev/null || return 0 # They are not worth asking for a password.
    else
      has_command sudo || die "there is no sudo to install ${required[*]}. $advice"
    fi
  fi
  say "Installing ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q)
  # One broken source fails the update, but seldom the installation.
  "${apt[@]}" update || say "Going on with the package lists that are here"
  mapfile -t wanted < <(packages_to_install "${missing[@]}")
  "${apt[@]}" install --yes --no-install-recommends -o DPkg::Lock::Timeout=300 "${wanted[@]}" ||
    die "could not install ${wanted[*]}. $advice"
}

# A job for each core, but no more than can have 1.5 GB each. A container may limit either.
job_count() {
  if [[ -n ${CMAKE_BUILD_PARALLEL_LEVEL:-} ]]; then
    echo "$CMAKE_BUILD_PARALLEL_LEVEL"
    return
  fi
  local cgroup=/sys/fs/cgroup limit
  {
    env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc
    awk '/^[0-9]/ { print int(($1 + $2 - 1) / $2) }' $cgroup/cpu.max || true
    awk '/^MemAvailable:/ { print int($2 / 1.5e6) }' /proc/meminfo || true
    for limit in $cgroup/memory.max $cgroup/memory/memory.limit_in_bytes; do
      awk '/^[0-9]/ { printf "%d\n", $1 / 1.5e9 }' "$limit" || true
    done
  } 2>/dev/null | sort -n | awk 'NR == 1 { print ($1 < 1 ? 1 : $1) }'
}

# configure [CMAKE_ARGUMENT]...
# Installs what the build needs, and sets up the build folder.
configure() {
  # Conda's compiler takes the libraries from its environment, and cannot use the system's.
  compiler_is_from_conda || install_missing "${build_packages[@]}"
  local generator=() cache=$build_dir/CMakeCache.txt
  if compiler_is_from_conda && grep -qs '^CMAKE_CXX_COMPILER:' "$cache" &&
    ! grep '^CMAKE_CXX_COMPILER:' "$cache" | grep -qF "=$CONDA_PREFIX/"; then
    die "$build_dir was set up with a compiler from outside this conda environment; remove that folder"
  fi
  # CMake refuses to change the generator of a folder that it has set up before.
  if [[ ! -f $cache ]] && has_command ninja; then generator=(-G Ninja); fi
  cmake -S . -B "$build_dir" "${generator[@]}" --log-level=NOTICE -DCMAKE_BUILD_TYPE=Release \
    -DLOCKSTEP_BUILD_APPS=ON -DLOCKSTEP_BUILD_TESTS=ON "$@"
}

# compile TARGET...
compile() {
  local jobs
  jobs=$(job_count)
  say "Building in $build_dir with $jobs job(s)"
  cmake --build "$build_dir" --parallel "$jobs" --target "$@"
}
