#!/bin/sh
# Makes build/pythonVERSION, an environment with that version of Python and pip. It takes the
# system's Python if there is one of that version, and otherwise conda-forge's.
set -eu

version=$1
folder=$(cd "$(dirname "$0")/.." && pwd)/build/python$version
[ ! -x "$folder/bin/pip" ] || exit 0

if "python$version" -c "import ensurepip" 2>/dev/null; then
  exec "python$version" -m venv "$folder"
fi
for installer in micromamba mamba conda; do
  if command -v $installer >/dev/null; then
    echo "Getting Python $version from conda-forge."
    exec $installer create --quiet --yes --prefix "$folder" --override-channels \
      --channel conda-forge "python=$version" pip
  fi
done
echo "This needs python$version on the PATH, or micromamba, mamba or conda to get it." >&2
exit 1
