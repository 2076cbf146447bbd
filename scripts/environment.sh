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
