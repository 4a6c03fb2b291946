#!/usr/bin/env bash
# The whole job, from a fresh clone: builds the project, measures a model, saves it so that it
# fits, and runs the result in ONNX Runtime. All files are temporary.
#
#   examples/run.sh          with a model of 2.25 GiB that it makes; needs 4.5 GiB in TMPDIR
#   examples/run.sh MODEL    with your model, which is only read
set -euo pipefail
# shellcheck source=tools/setup.sh
. "$(dirname "$0")/../tools/setup.sh"

case ${1-} in
-h | --help) exec sed -n '2,/^set /s/^# \{0,1\}//p' "$0" ;;
-*) die "unknown option $1; see $0 --help" ;;
esac
(($# <= 1)) || die "give one model, or none"
(($# == 0)) || [[ -e $1 ]] || die "there is no file $1"

# shellcheck disable=SC2119 # it takes options for meson, not our arguments
build_project
need_python onnx onnxruntime numpy

# /tmp is often memory.
work=$(mktemp -d "${TMPDIR:-/var/tmp}/onnxsize-example.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir "$work/saved"

onnxsize() {
    printf '\n$ onnxsize %s\n' "$*"
    "$build/tools/onnxsize" "$@"
}

if (($#)); then
    model=$1
    reference=(--original "$model")
else
    model=$work/huge.onnx
    reference=(--expected "$work/expected.npz")
    say "Making a model that is too large for protobuf"
    "$venv/bin/python" "$root/examples/make_model.py" "$model" "$work/expected.npz"
fi

saved=$work/saved/model.onnx
onnxsize size "$model"
onnxsize save "$model" -o "$saved"
onnxsize check "$saved"

echo
say "Running the result in ONNX Runtime"
"$venv/bin/python" "$root/examples/verify_model.py" "$saved" "${reference[@]}"

say "Done; the temporary files are removed. To keep a result:"
printf '    %q save %q -o OUT.onnx\n' "$build/tools/onnxsize" "${1-MODEL.onnx}" >&2
