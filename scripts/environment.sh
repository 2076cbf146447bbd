# Sourced by the other scripts: goes to the project's root and activates .venv, which it makes if need be.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
export PATH="$PWD/.venv/bin:$PATH" PIP_DISABLE_PIP_VERSION_CHECK=1

# Installs a system package, given its names for apt, dnf and Homebrew.
install_system_package() {
  local sudo=
  [ "$(id -u)" = 0 ] || sudo=sudo
  if command -v apt-get >/dev/null; then
    $sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$1" >/dev/null
  elif command -v dnf >/dev/null; then
    $sudo dnf install -y -q "$2"
  elif command -v brew >/dev/null; then
    brew install "$3"
  else
    echo "Install $1 with your package manager, then run this again." >&2
    return 1
  fi
}

# Configures the extension and the C++ tests in the folder $1, apart from .venv. The other arguments go to CMake.
configure_apart() {
  cmake -S . -B "$1" -G Ninja -DTILEPIPE_PYTHON=ON -DTILEPIPE_TESTS=ON -DPython_EXECUTABLE="$(command -v python)" \
    -Dnanobind_DIR="$(python -m nanobind --cmake_dir)" "${@:2}" >/dev/null
}

# Builds that extension, and leaves the package with it in $1/python.
package_apart() {
  cmake --build "$1" --target _core
  rm -rf "$1/python"
  cp -r python "$1/python"
  cmake --install "$1" --prefix "$1/python" >/dev/null
}

# Prints the folder of a conda-forge environment that has the package $1 in the version $2, which may be "newest", and
# a build that matches $3. Makes it, unless it is there.
conda_environment() {
  if ! command -v micromamba >/dev/null; then
    echo "This needs micromamba, which installs packages of conda-forge." >&2
    return 1
  fi
  local version=$2
  # Left to choose, the solver gives an older one if that suits other packages better.
  if [ "$version" = newest ]; then
    version=$(micromamba search --json --channel conda-forge "$1=*=$3" |
      grep -oP '"version": "\K[0-9.]+(?=")' | sort --version-sort | tail -n 1)
  fi
  local folder=$PWD/build/$1-$version
  [ -x "$folder/bin/python" ] ||
    micromamba create --quiet --yes --prefix "$folder" --channel conda-forge pip "$1=$version.*=$3" >&2 || return
  echo "$folder"
}
