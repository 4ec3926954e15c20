# shellcheck shell=bash
# Shared by the other scripts: moves to the top of the checkout, and installs what is missing.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit

# Debian packages, by purpose.
# shellcheck disable=SC2034
{
  declare -ra core_packages=(g++ cmake ninja-build libhiredis-dev redis-server)
  declare -ra bench_packages=(
    "${core_packages[@]}" pkg-config libbenchmark-dev libssl-dev openssl
    libcurl4-openssl-dev nlohmann-json3-dev etcd-server etcd-client
    zookeeper libzookeeper-st-dev libasio-dev libcli11-dev
  )
  declare -ra test_packages=(
    "${bench_packages[@]}" git lld libgtest-dev libgmock-dev
    libsqlite3-dev mariadb-server-core mariadb-client-core libmariadb-dev python3-redis nutcracker
    postgresql libpq-dev
  )
  declare -ra slow_test_packages=("${test_packages[@]}" clang libboost1.81-dev zsh fish prometheus)
  declare -ra lint_packages=(
    "${slow_test_packages[@]}" libclang-rt-14-dev llvm-14 clang-format clang-tidy-22 shellcheck
    python3 black pyflakes3 mypy
  )
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Debian starts and enables a server as soon as it is installed, but only the program is needed.
retire_service() {
  if [[ -d /run/systemd/system ]]; then
    as_root systemctl disable --now "$1"
  else
    as_root invoke-rc.d "$1" stop
  fi
}

# install_missing PACKAGE...
install_missing() {
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt here. If a step fails, install the equivalents of: $*" >&2
    return
  fi
  local package
  local -a missing=()
  for package in "$@"; do
    if [[ $package == redis-server ]] && command -v "${REDIS_SERVER:-redis-server}" >/dev/null; then
      continue
    fi
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing ${missing[*]}" >&2
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    echo "That needs root, and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  {
    as_root apt-get update -qq || true # One broken source need not stop the install.
    as_root env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq --no-install-recommends --no-remove "${missing[@]}"
    for package in "${missing[@]}"; do
      case $package in
        redis-server) retire_service redis-server || true ;;
        nutcracker) retire_service nutcracker || true ;;
        postgresql) retire_service postgresql || true ;;
        prometheus) retire_service prometheus || true ;;
        etcd-server) retire_service etcd || true ;;
      esac
    done
  } >&2
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || {
    echo "$output" >&2
    return 1
  }
}

# from_conda_forge DIRECTORY PACKAGE...: installs them there, without their dependencies, once.
from_conda_forge() {
  [[ ! -e $1/complete ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "$0 installs ${*:2} with micromamba, which is not on PATH." >&2
    exit 1
  fi
  echo "Installing ${*:2}" >&2
  rm -rf "$1"
  quietly micromamba create -y -p "$1" --no-deps --override-channels -c conda-forge "${@:2}"
  touch "$1/complete"
}

project_version() {
  sed -nE 's/^#define LATCHKEY_VERSION_\w+ ([0-9]+)$/\1/p' include/latchkey/version.hpp | paste -sd .
}
