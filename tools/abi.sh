#!/usr/bin/env bash
# Compares the x86-64 Linux ABI with that of every release, or records it for this release.
#
#   tools/abi.sh check [BUILD]     fails on any change that docs/abi.md does not allow
#   tools/abi.sh update [BUILD]    writes this version's baseline, and leaves earlier ones alone
#
# BUILD is a meson build by gcc with debug information. Without it, a fresh one is made.
set -euo pipefail
# shellcheck source=tools/setup.sh
. "$(dirname "$0")/setup.sh"

[[ $# == [12] && ($1 == check || $1 == update) ]] || die "usage: tools/abi.sh check|update [BUILD]"
need_packages gcc:gcc meson:meson abigail-tools:abidiff python3:python3
baselines=$root/tools/packaging/abi
version=$(grep -oP '^#define ONNXSIZE_VERSION_M\w+ \K\d+' "$root/include/onnxsize.h" | paste -sd .)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Constants are compiled into callers, so the library's debug information does not show them.
{
    printf '#include <onnxsize.h>\n#include <stdio.h>\nint main(void) {\n'
    grep -rhoP --include='*.h' '\bONNXSIZE_\w+(?= = )|^#define \KONNXSIZE_(?!VERSION)\w+(?= )' \
        "$root/include" | LC_ALL=C sort -u |
        sed 's/.*/printf("& %llu\\n", (unsigned long long)&);/'
    printf '}\n'
} | gcc -x c -I "$root/include" -o "$work/constants" -
"$work/constants" >"$work/$version.constants"

if (($# == 1)); then
    CC=gcc configure "$work/build" -Dbuildtype=debug -Dcommand=false -Dexamples=false -Dtests=disabled
    quietly meson compile -C "$work/build"
fi
abidw --headers-dir "$root/include" --drop-private-types --exported-interfaces-only \
    --drop-undefined-syms --no-elf-needed --no-corpus-path --no-comp-dir-path --no-show-locs \
    --short-locs --type-id-style hash --out-file "$work/$version.abi" \
    "${2:-$work/build}/libonnxsize.so"

if [[ $1 == update ]]; then
    cp "$work/$version".{abi,constants} "$baselines"
fi

for baseline in "$baselines"/*.abi; do
    release=$(basename "$baseline" .abi)
    if grep -vxFf "$work/$version.constants" "$baselines/$release.constants"; then
        die "these constants of $release have changed or gone"
    fi
    if [[ $release == "$version" ]]; then
        cp "$work/$version.abi" "$work/seen"
    else
        python3 "$baselines/as_seen_by.py" "$baseline" "$work/$version.abi" >"$work/seen"
    fi
    abidiff --no-default-suppression --no-added-syms "$baseline" "$work/seen" ||
        die "the ABI differs from that of $release; docs/abi.md says which changes are allowed"
done
