#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests.
#
#   tests/run.sh                  the usual tests, in a few minutes
#   tests/run.sh --all            also the linters, the slow tests, other platforms, C# and PyTorch
#   tests/run.sh tests/interop    other arguments go to pytest
set -euo pipefail
# shellcheck source=tools/setup.sh
. "$(dirname "$0")/../tools/setup.sh"

all=false
for argument; do
    case $argument in
    --all) all=true ;;
    -h | --help) exec sed -n '2,/^set /s/^# \{0,1\}//p' "$0" ;;
    esac
done

packages=(
    gcc:cc g++:c++ libc6-dev meson:meson ninja-build:ninja pkgconf:pkg-config cmake:cmake git:git
    clang:clang libclang-rt-14-dev strace:strace man-db:man xz-utils:xz python3:python3 python3-venv
    ca-certificates dpkg-dev libnanopb-dev libcmocka-dev libonnx-dev libonnx-testdata
    libprotobuf-dev
)
if $all; then
    packages+=(
        clang-format:clang-format clang-tidy:clang-tidy shellcheck:shellcheck
    )
fi
need_packages "${packages[@]}"
need_python -r "$root/tests/requirements.txt"
need_wrap_sources
if $all; then
    need_dotnet
    need_conda onnxruntime 'onnxruntime-cpp=1.24.2=*cpu'
    need_conda python39 python=3.9 pip
    need_torch
fi

# A folder's needs.sh installs what only its tests use. It sees $all and tools/setup.sh.
for needs in "$root"/tests/*/needs.sh; do
    # shellcheck disable=SC1090 # each is checked by itself
    [[ ! -e $needs ]] || . "$needs"
done

# Warnings are errors only with --all, so that a newer compiler's do not keep the tests from running.
options=(-Dtests=enabled "-Dwerror=$all")
configure "$build" "${options[@]}"
build_project
say "Building with clang, ASan and UBSan in $build-sanitized"
CC=clang CXX=clang++ configure "$build-sanitized" "${options[@]}" \
    -Db_sanitize=address,undefined -Db_lundef=false -Ddebug=true -Doptimization=1
quietly meson compile -C "$build-sanitized"

cd "$root"
ONNXSIZE_BUILD=$build exec "$venv/bin/python" -m pytest -q -n auto --maxprocesses 4 \
    --dist loadgroup --no-loadscope-reorder "$@"
