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

# Fills $cache/sources with the archives that the wraps name. Debian serves the same bytes as their
# makers do; a private package list leaves the system's configuration alone.
fetch_wrap_sources() {
    local work archive apt
    say "Fetching the sources of nanopb and cmocka"
    mkdir -p "$cache/sources"
    if ! is_debian_12; then
        quietly meson subprojects download --sourcedir "$root"
        cp "$root"/subprojects/packagecache/*.tar.* "$cache/sources"
        return
    fi
    work=$cache/sources/apt
    mkdir -p "$work/lists/partial" "$work/parts"
    apt=(apt-get -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work")
    # The first update tells which mirror the system uses for Debian itself.
    "${apt[@]}" update >/dev/null 2>&1 || true
    # shellcheck disable=SC2016 # apt expands this
    "${apt[@]}" indextargets --format 'deb-src $(REPO_URI) bookworm main' \
        'Origin: Debian' 'Codename: bookworm' | sort -u >"$work/sources.list"
    apt+=(-o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts")
    quietly "${apt[@]}" update
    (cd "$work" && quietly "${apt[@]}" source --download-only nanopb cmocka)
    for archive in "$work"/*.orig.tar.?z; do
        mv "$archive" "$cache/sources/$(basename "$archive" | sed 's/_/-/; s/\.orig//')"
    done
    rm -r "$work"
}

install_torch() {
    install_conda_packages "$cache/torch" python=3.12 pytorch-cpu numpy pip
    quietly "$cache/torch/bin/python" -m pip install "$@"
}

packages=(
    gcc:cc g++:c++ libc6-dev meson:meson ninja-build:ninja pkgconf:pkg-config cmake:cmake git:git
    clang:clang libclang-rt-14-dev strace:strace man-db:man xz-utils:xz python3:python3 python3-venv
    ca-certificates dpkg-dev libnanopb-dev libcmocka-dev libonnx-dev libonnx-testdata
    libprotobuf-dev
)
if $all; then
    packages+=(
        clang-format:clang-format clang-tidy:clang-tidy shellcheck:shellcheck abigail-tools:abidiff
        gcc-i686-linux-gnu:i686-linux-gnu-gcc libc6-dev-i386-cross
        gcc-s390x-linux-gnu:s390x-linux-gnu-gcc libc6-dev-s390x-cross qemu-user:qemu-s390x
        gcc-mingw-w64-x86-64-win32:x86_64-w64-mingw32-gcc wine:wine wine64
        gcc-arm-none-eabi:arm-none-eabi-gcc libnewlib-arm-none-eabi
    )
fi
need_packages "${packages[@]}"
need_python -r "$root/tests/requirements.txt"
once "$cache/sources" "$(cat "$root"/subprojects/*.wrap)" fetch_wrap_sources
if $all; then
    need_dotnet
    need_conda onnxruntime 'onnxruntime-cpp=1.24.2=*cpu'
    need_conda python39 python=3.9 pip
    mapfile -t pins < <(grep -E '^onnx(runtime)?==' "$root/tests/requirements.txt")
    once "$cache/torch" "${pins[*]}" install_torch "${pins[@]}" onnxscript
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
