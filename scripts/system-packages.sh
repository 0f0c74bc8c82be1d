#!/bin/sh
# Installs the Debian packages that the named groups need and this machine lacks.
set -eu

packages_of() {
  case "$1" in
    build) echo g++ cmake ninja-build ccache llvm-19-dev libcli11-dev libfmt-dev libprotozero-dev \
      libpcre2-dev libxxhash-dev libzip-dev nlohmann-json3-dev python3-dev python3-venv clang-19 liblld-19-dev \
      lld-19 libcpp-httplib-dev libutf8proc-dev libstb-dev pkgconf libssl-dev libbrotli-dev libzstd-dev zlib1g-dev "$(cross_compiler)" ;;
    test) echo libgtest-dev libgmock-dev qemu-user mesa-vulkan-drivers pocl-opencl-icd \
      ocl-icd-libopencl1 libgomp1 nodejs oclgrind ;;
    browser) echo chromium chromium-driver ;;
    sanitize) echo libclang-rt-19-dev ;;
    lint) echo git clang-format-19 clang-tidy-19 ;;
    *) echo "unknown group of packages: $1" >&2 && exit 2 ;;
  esac
}

cross_compiler() {
  if [ "$(uname -m)" = aarch64 ]; then echo g++-x86-64-linux-gnu; else echo g++-aarch64-linux-gnu; fi
}

wanted=$(for group in "$@"; do packages_of "$group"; done | xargs)

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
  echo "This system has no apt. If the next step fails, install its counterparts of: $wanted"
  exit 0
fi

missing=""
for package in $wanted; do
  dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root=""
if [ "$(id -u)" -ne 0 ]; then
  as_root=sudo
  command -v sudo >/dev/null || { echo "Please install these packages as root:$missing" >&2 && exit 1; }
fi
echo "Installing system packages${as_root:+ with sudo}:$missing"
$as_root apt-get update -qq
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing >/dev/null
