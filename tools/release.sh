#!/usr/bin/env bash
# Makes every file of a release from the checked-out commit. It installs the tools that it needs.
#
#   tools/release.sh FOLDER [WORK]
#
# FOLDER must be new or empty. If WORK is given, the builds are made there and are kept.
set -euo pipefail
# shellcheck source=tools/setup.sh
. "$(dirname "$0")/setup.sh"

[[ $# == [12] && $1 != -* ]] || die "usage: tools/release.sh FOLDER [WORK]"
for folder; do
    [[ ! -e $folder || -d $folder && -z $(ls -A "$folder") ]] || die "$folder is not an empty folder"
done
[[ -e $root/.git ]] || die "a release is made from a git checkout, and $root is not one"
[[ -z $(git -C "$root" status --porcelain --untracked-files=no) ]] ||
    die "the checkout has changes that are not committed; commit them or put them aside"

need_release_tools
PATH=$venv/bin:$(echo "$venv"/lib/python*/site-packages/ziglang):$PATH
SOURCE_DATE_EPOCH=$(git -C "$root" log -1 --format=%ct)
export SOURCE_DATE_EPOCH
unset CFLAGS CPPFLAGS LDFLAGS

out=$(realpath -m "$1")
if (($# == 2)); then
    work=$(realpath -m "$2")
else
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
fi
# Files gather here, so that a failure leaves no part of a release in FOLDER.
made=$work/made
mkdir -p "$made"

say "Making the source archive and the sdist"
quietly git clone "$root" "$work/checkout"
mkdir "$work/checkout/subprojects/packagecache"
cp "$cache"/sources/*.tar.* "$work/checkout/subprojects/packagecache"
quietly meson setup "$work/dist" "$work/checkout" --force-fallback-for=nanopb,cmocka -Dtests=enabled
quietly meson dist -C "$work/dist" --include-subprojects --no-tests
cp "$work"/dist/meson-dist/*.tar.xz "$made"
quietly python -m build --sdist --no-isolation --skip-dependency-check -o "$made" "$work/checkout" \
    -Csetup-args=--force-fallback-for=nanopb -Cdist-args=--include-subprojects

# Everything else is made from the source archive, which shows that it is complete.
name=$(basename "$made"/*.tar.xz .tar.xz)
tar -xf "$made/$name.tar.xz" -C "$work"
source=$work/$name
cp "$source"/vendor/* "$made"

# make_wheel PLATFORM_TAG LIBRARY COMMAND: the layout that `pip install .` gives.
make_wheel() {
    local tree=$work/wheel-$1
    mkdir -p "$tree/$name.dist-info" "$tree/$name.data/scripts"
    cp -R "$source/bindings/python/onnxsize" "$tree"
    cp "$2" "$tree/onnxsize"
    cp "$3" "$tree/$name.data/scripts"
    cp "$source/COPYING" "$tree/$name.dist-info"
    tar -xOf "$made/$name.tar.gz" "$name/PKG-INFO" >"$tree/$name.dist-info/METADATA"
    printf '%s\n' "Wheel-Version: 1.0" "Generator: tools/release.sh" "Root-Is-Purelib: false" \
        "Tag: py3-none-$1" >"$tree/$name.dist-info/WHEEL"
    quietly python -m wheel pack "$tree" -d "$made"
}

# make_platform RUNTIME PLATFORM_TAG BUILT_LIBRARY [SUFFIX_OF_PROGRAMS]
# The linker strips. For macOS that takes -x as well as -s.
make_platform() {
    local folder=$work/$1 library=$work/native/$1/libonnxsize.${3##*.}
    say "Building for $1"
    quietly meson setup "$folder" "$source" --cross-file "$source/tools/packaging/cross/$1.ini" \
        --force-fallback-for=nanopb,cmocka --wrap-mode=nodownload --werror \
        -Ddebug=false '-Dc_link_args=-s -Wl,-x' -Dexamples=false -Dtests=disabled
    quietly meson compile -C "$folder"
    install -D "$folder/$3" "$library"
    make_wheel "$2" "$library" "$folder/tools/onnxsize${4-}"
}

make_platform linux-x64 manylinux_2_28_x86_64 libonnxsize.so
make_platform linux-arm64 manylinux_2_28_aarch64 libonnxsize.so
make_platform win-x64 win_amd64 libonnxsize-1.dll .exe
make_platform osx-arm64 macosx_11_0_arm64 libonnxsize.dylib

for wheel in "$made"/*manylinux*.whl; do
    glibc=$(auditwheel show "$wheel" | grep -oP '"manylinux_2_\K\d+' | sed -n 1p) || glibc=
    ((${glibc:-99} <= 28)) || die "auditwheel finds that $wheel needs more than glibc 2.28"
done

say "Making the NuGet package"
quietly "$source/tests/dotnet/dotnet.sh" pack "$source/bindings/dotnet" -o "$made" \
    "-p:NativeLibraries=$work/native" "-p:ArtifactsPath=$work/dotnet"

(cd "$made" && sums=$(sha256sum -- *) && echo "$sums" >SHA256SUMS)
mkdir -p "$out"
mv "$made"/* "$out"
ls "$out"
