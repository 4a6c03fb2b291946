#!/usr/bin/env bash
# Compares the x86-64 Linux ABI with the baseline in tools/packaging, or renews the baseline.
#
#   tools/abi.sh check     fails on any change but new functions and new constants
#   tools/abi.sh update    records the ABI as it is now
set -euo pipefail
# shellcheck source=tools/setup.sh
. "$(dirname "$0")/setup.sh"

[[ $# == 1 && ($1 == check || $1 == update) ]] || die "usage: tools/abi.sh check|update"
need_packages gcc:gcc meson:meson abigail-tools:abidiff
baseline=$root/tools/packaging
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Constants are compiled into callers, so the library's debug information does not show them.
{
    printf '#include <onnxsize.h>\n#include <stdio.h>\nint main(void) {\n'
    grep -oP '\bONNXSIZE_\w+(?= = )|^#define \KONNXSIZE_(?!VERSION)\w+(?= )' \
        "$root/include/onnxsize.h" | LC_ALL=C sort -u |
        sed 's/.*/printf("& %llu\\n", (unsigned long long)&);/'
    printf '}\n'
} | gcc -x c -I "$root/include" -o "$work/constants" -
"$work/constants" >"$work/onnxsize.constants"
if [[ $1 == check ]] && grep -vxFf "$work/onnxsize.constants" "$baseline/onnxsize.constants"; then
    die "these constants have changed or gone"
fi

CC=gcc configure "$work/build" -Dbuildtype=debug -Dcommand=false -Dexamples=false -Dtests=disabled
quietly meson compile -C "$work/build"
abidw --headers-dir "$root/include" --drop-private-types --exported-interfaces-only \
    --drop-undefined-syms --no-elf-needed --no-corpus-path --no-comp-dir-path --no-show-locs \
    --short-locs --type-id-style hash --out-file "$work/onnxsize.abi" "$work/build/libonnxsize.so"

if [[ $1 == update ]]; then
    cp "$work/onnxsize.abi" "$work/onnxsize.constants" "$baseline"
else
    abidiff --no-default-suppression --no-added-syms "$baseline/onnxsize.abi" "$work/onnxsize.abi" ||
        die "the ABI has changed; docs/vendoring.md says which changes are allowed"
fi
