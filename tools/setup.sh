# shellcheck shell=bash
# Set-up shared by the project's scripts, which source this file. Each function does only what is
# still missing, and talks on standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${ONNXSIZE_BUILD:-$root/build}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/onnxsize
venv=$cache/venv

# ONNX Runtime would otherwise report its use to its makers.
export ORT_DISABLE_TELEMETRY=1

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    printf '%s\n' "$output" >&2
    die "this failed: $*"
}

# The package names in these scripts are those of Debian 12.
is_debian_12() {
    grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release
}

# need_packages PACKAGE[:PROGRAM]...: on Debian 12, installs those that are missing. Elsewhere it
# stops if a PROGRAM is missing, and says what to install.
need_packages() {
    local entry missing=() sudo=()
    if ! is_debian_12; then
        for entry; do
            [[ $entry != *:* ]] || have "${entry#*:}" || missing+=("${entry#*:}")
        done
        ((${#missing[@]})) || return 0
        die "install ${missing[*]} and run this again; Debian's names for all that is needed" \
            "are: ${*%%:*}"
    fi
    for entry in "${@%%:*}"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$entry" 2>/dev/null) == installed* ]] ||
            missing+=("$entry")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        have sudo || die "as root, run: apt-get install ${missing[*]}"
        sudo=(sudo)
    fi
    say "Installing ${missing[*]}"
    # One broken third-party source fails the update, but need not stop the install.
    "${sudo[@]}" apt-get update -qq >&2 || true
    quietly "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -o DPkg::Lock::Timeout=300 --no-install-recommends "${missing[@]}"
}

# once FOLDER KEY COMMAND...: runs the command unless it has filled FOLDER for this KEY before.
once() {
    local stamp
    stamp=$1/.done-$(cksum <<<"$2" | tr ' ' -)
    shift 2
    [[ -e $stamp ]] && return
    "$@"
    touch "$stamp"
}

install_python_packages() {
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        die "python3 must be Python 3.11 or later"
    say "Installing Python packages in $venv"
    [[ -x $venv/bin/pip ]] || quietly python3 -m venv "$venv"
    quietly "$venv/bin/pip" install -c "$root/tests/requirements.txt" "$@"
}

# need_python PIP_ARGUMENT...: installs into $venv, at the versions of tests/requirements.txt.
need_python() {
    need_packages python3:python3 python3-venv ca-certificates
    once "$venv" "$* $(cat "$root/tests/requirements.txt")" install_python_packages "$@"
}

install_conda_packages() {
    local folder=$1
    shift
    have micromamba || die "micromamba is needed to install $* from conda-forge. It is a single" \
        "program: get it as the mamba project's \"Micromamba Installation\" page says, or as" \
        "conda-forge's package \"micromamba\", and put it on your PATH"
    say "Installing $* in $folder"
    rm -rf "$folder"
    quietly micromamba create -y -p "$folder" --override-channels -c conda-forge "$@"
    # micromamba exits with 0 when it is interrupted. It writes the history last.
    [[ -s $folder/conda-meta/history ]] || die "the installation in $folder did not finish"
}

# need_conda NAME PACKAGE...: an environment of conda-forge packages in $cache/NAME.
need_conda() {
    local folder=$cache/$1
    shift
    once "$folder" "$*" install_conda_packages "$folder" "$@"
}

need_dotnet() {
    need_conda dotnet dotnet-sdk=8.0.408
}

install_torch() {
    install_conda_packages "$cache/torch" python=3.12 pytorch-cpu numpy pip
    quietly "$cache/torch/bin/python" -m pip install "$@"
}

need_torch() {
    local pins
    mapfile -t pins < <(grep -E '^onnx(runtime)?==' "$root/tests/requirements.txt")
    once "$cache/torch" "${pins[*]}" install_torch "${pins[@]}" onnxscript
}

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

need_wrap_sources() {
    once "$cache/sources" "$(cat "$root"/subprojects/*.wrap)" fetch_wrap_sources
}

# What tools/release.sh runs. zig is a C compiler for Linux with an old glibc, macOS and WASI.
need_release_tools() {
    need_packages gcc:cc libc6-dev git:git xz-utils:xz meson:meson ninja-build:ninja \
        gcc-mingw-w64-x86-64-win32:x86_64-w64-mingw32-gcc
    need_python build meson meson-python ninja auditwheel==6.8.2 wheel==0.48.0 ziglang==0.17.1
    need_wrap_sources
    need_dotnet
}

# configure FOLDER [MESON_OPTION...]
configure() {
    local folder=$1
    shift
    if [[ -e $folder/build.ninja ]]; then
        (($# == 0)) || quietly meson configure "$folder" "$@"
    else
        quietly meson setup "$folder" "$root" "$@"
    fi
}

# Builds in $build. The command is then $build/tools/onnxsize.
build_project() {
    # Without dpkg-dev, meson installs to lib64, where nothing on Debian looks.
    need_packages gcc:cc libc6-dev dpkg-dev meson:meson ninja-build:ninja pkgconf libnanopb-dev
    say "Building in $build"
    configure "$build"
    quietly meson compile -C "$build"
}
