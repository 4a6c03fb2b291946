#!/usr/bin/env bash
# Installs what is missing, builds, and runs the benchmark. --help lists its rows and options.
set -euo pipefail
# shellcheck source=tools/setup.sh
. "$(dirname "$0")/../../tools/setup.sh"

[[ $(uname) == Linux ]] || die "the benchmark reads its figures from /proc, so it needs Linux"
need_packages g++:c++ binutils:strip libcmocka-dev libonnx-dev libprotobuf-dev
need_python numpy onnx onnx-ir safetensors huggingface_hub ml_dtypes

# runs PATTERN: whether such a row is named, or none is. A run of other rows does without its tools.
words=" $* "
words=${words/ --folder / --folder=}
runs() {
    [[ $words =~ \ ($1)\  || ! $words =~ \ ([a-z_]+|-h|--help)\  ]]
}

all=true
if runs 'measure|small|load_\w+'; then
    # shellcheck source=tests/bench/needs.sh
    . "$root/tests/bench/needs.sh"
fi
if runs 'real|cast_\w+|python_(exports|arrays|load_real)'; then
    need_torch
    # shellcheck source=tests/command/needs.sh
    . "$root/tests/command/needs.sh" # it exports t5-small
fi
if runs bindings && ! have dotnet; then
    need_dotnet
fi
build_project -Dtests=enabled
ONNXSIZE_BUILD=$build exec "$venv/bin/python" "$root/tests/bench/bench.py" "$@"
