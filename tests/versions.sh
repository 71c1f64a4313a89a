#!/bin/sh
# Run the tests on the oldest or the newest releases that setup.cfg allows.
#
#   tests/versions.sh oldest|newest PYTHON [pytest's arguments]
#
# The environment is made once, in .venv-oldest or .venv-newest; delete it to choose again.
set -eu
usage="usage: tests/versions.sh oldest|newest PYTHON [pytest's arguments]"
end=${1:?$usage} python=${2:?$usage}
shift 2
cd "$(dirname "$0")/.."

case $end in
oldest) pins=$(sed -n '/^install_requires/,/^$/s/>=/==/p' setup.cfg) ;;
newest) pins= ;;
*) echo "$usage" >&2 && exit 2 ;;
esac

venv=.venv-$end
if [ ! -e "$venv/.installed" ]; then
    "$python" -m venv "$venv"
    "$venv/bin/pip" install --quiet --editable ".[dev]" $pins
    touch "$venv/.installed"
fi
"$venv/bin/python" --version
"$venv/bin/pip" list 2>/dev/null | grep -E '^(numpy|numba|llvmlite|ml.dtypes|scipy|threadpoolctl|tqdm) '
PATH=$PWD/$venv/bin:$PATH exec pytest -q "$@"
