#!/usr/bin/env bash
# Runs the .NET SDK that tests/run.sh --all installs, or else the one on the PATH. It reports to
# nobody, looks for no updates, and leaves no build server running.
set -euo pipefail

home=${XDG_CACHE_HOME:-$HOME/.cache}/onnxsize/dotnet/lib/dotnet
if [[ -x $home/dotnet ]]; then
    export DOTNET_ROOT=$home PATH=$home:$PATH
fi
export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 DOTNET_GENERATE_ASPNET_CERTIFICATE=false
export DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=true DOTNET_SKIP_WORKLOAD_INTEGRITY_CHECK=true
export DOTNET_CLI_USE_MSBUILD_SERVER=0 MSBUILDDISABLENODEREUSE=1 UseSharedCompilation=false
export DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_LTTNG=0 NUGET_CERT_REVOCATION_MODE=offline
# Builds are too short to gain from these.
export DOTNET_TieredPGO=0 DOTNET_gcServer=0
exec dotnet "$@"
