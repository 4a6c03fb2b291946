#!/usr/bin/env bash
# Installs what is missing, builds, and runs the benchmark. --help lists its rows and options.
set -euo pipefail
# shellcheck source=tools/setup.sh
. "$(dirname "$0")/../../tools/setup.sh"

[[ $(uname) == Linux ]] || die "the benchmark reads its figures from /proc, so it needs Linux"
need_packages g++:c++ binutils:strip libcmocka-dev libonnx-dev libprotobuf-dev
need_python numpy onnx onnx-ir safetensors
# Only one row needs .NET, so a run of other rows, or --help, does without it.
words=" $* "
words=${words/ --folder / --folder=}
if ! have dotnet && [[ $words == *" bindings "* || ! $words =~ \ ([a-z]+|-h|--help)\  ]]; then
    need_dotnet
fi
build_project -Dtests=enabled
ONNXSIZE_BUILD=$build exec "$venv/bin/python" "$root/tests/bench/bench.py" "$@"
