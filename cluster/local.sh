#!/usr/bin/env bash
# A real Ray cluster and an MLflow server on this Linux machine, to rehearse a sweep before it goes to a large one.
#
#   cluster/local.sh start DIR      then: source DIR/env
#   cluster/local.sh stop DIR       everything that `start DIR` started, and nothing else
#   cluster/local.sh stop DIR PART  one of head, worker-1, worker-2, ... and mlflow, to rehearse its loss
#
# WORKERS (1) is the number of nodes beside the head, and CPUS (1) what each node offers. MLFLOW=0 starts no server.
# `python` must have twbr installed; or name another in PYTHON.
set -euo pipefail

fail() {
    echo "local.sh: $*" >&2
    exit 2
}

free_port() {
    "$python" -Sc 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# Process ids are reused, so a part is known by its id and its start time. A process that has ended has none.
start_time() {
    sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" {print $20}' || true
}

is_running() {
    [ -f "$dir/$1.pid" ] && [ "$(start_time "$(<"$dir/$1.pid")")" = "$(<"$dir/$1.started")" ]
}

# Each part has a home of its own, so the cluster does not lean on this user's cache.
launch() {
    local part=$1
    shift
    mkdir -p "$dir/$part"
    echo '{}' >"$dir/$part/ray_bootstrap_config.yaml" # without it, Ray probes the cloud providers' metadata addresses
    : >"$dir/$part.log" # at once, so that no line of an earlier start is taken for this one's
    (cd "$dir/$part" && HOME=$PWD exec setsid "$@") </dev/null >"$dir/$part.log" 2>&1 &
    start_time $! | grep . >"$dir/$part.started" || fail "$part did not start. See $dir/$part.log."
    echo $! >"$dir/$part.pid"
}

# Ray gives a node's agents a fixed 15 s to start, which a busy machine may miss.
start_node() {
    local part=$1 address=$2
    shift 2
    for _ in 1 2 3; do
        launch "$part" ray start --block --node-ip-address "$address" --temp-dir "$scratch/$part" \
            --num-cpus "${CPUS:-1}" --object-store-memory $((2 ** 28)) \
            --min-worker-port 0 --max-worker-port 0 --dashboard-agent-listen-port 0 "$@"
        if wait_for "$part" 'Ray runtime started'; then return; fi
        kill_family "$(<"$dir/$part.pid")"
        rm -rf "${scratch:?}/$part"
    done
    fail "$part did not start. See $dir/$part.log."
}

wait_for() {
    local part=$1 text=$2 deadline=$((SECONDS + 600))
    until grep -q "$text" "$dir/$part.log"; do
        if ! is_running "$part" || ((SECONDS > deadline)); then return 1; fi
        sleep 0.5
    done
}

start() {
    python=$(command -v "${PYTHON:-python}") || fail "there is no ${PYTHON:-python}. Activate twbr's environment."
    PATH=$(cd "$(dirname "$python")" && pwd):$PATH
    command -v ray >/dev/null || fail "$python has no Ray. Activate twbr's environment, or set PYTHON."
    for part in $(parts); do
        if is_running "$part"; then fail "$dir has a running cluster. Stop it first."; fi
    done
    stop
    trap stop EXIT
    scratch=$(mktemp -d /tmp/twbr-ray.XXXXXX) # Ray's sockets need a short path
    ln -s "$scratch" "$dir/ray"
    (umask 077 && "$python" -Sc 'import secrets; print(secrets.token_hex(32), end="")' >"$dir/token")

    unset RAY_ADDRESS RAY_AUTH_TOKEN TWBR_CACHE_DIR XDG_CACHE_HOME
    export RAY_AUTH_MODE=token RAY_AUTH_TOKEN_PATH=$dir/token
    export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=nowhere # Ray reports even that reports are off
    export RAY_worker_niceness=0 RAY_enable_worker_prestart=0 RAY_prestart_worker_first_driver=0
    export RAY_DASHBOARD_STARTUP_TIMEOUT_S=480 # after its default of 60 s, Ray would go on without the job server
    export AWS_SHARED_CREDENTIALS_FILE=${AWS_SHARED_CREDENTIALS_FILE:-~/.aws/credentials} AWS_EC2_METADATA_DISABLED=true
    export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI='' MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false

    # Ray would replace 127.0.0.1 by the machine's outside address, so the nodes take the next loopback addresses.
    local head jobs port exports=(RAY_AUTH_TOKEN_PATH TWBR_JOBS TWBR_HEAD)
    head=127.0.0.2:$(free_port) jobs=127.0.0.2:$(free_port)
    if [ "${MLFLOW:-1}" != 0 ]; then
        port=$(free_port)
        launch mlflow mlflow server --host 127.0.0.1 --port "$port" --workers 1 --backend-store-uri sqlite:///mlflow.db
        export MLFLOW_TRACKING_URI=http://127.0.0.1:$port
        exports+=(MLFLOW_TRACKING_URI)
    fi
    # Without this variable, the head asks for a route to a public name server, to learn an address that it was given.
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 start_node head 127.0.0.2 --head --port "${head#*:}" \
        --dashboard-host 127.0.0.2 --dashboard-port "${jobs#*:}" \
        --include-dashboard true --ray-client-server-port "$(free_port)"
    for number in $(seq "${WORKERS:-1}"); do
        start_node "worker-$number" "127.0.0.$((number + 2))" --address "$head"
    done
    if [ "${MLFLOW:-1}" != 0 ] && ! wait_for mlflow 'Application startup complete'; then
        fail "mlflow did not start. See $dir/mlflow.log."
    fi

    export TWBR_JOBS=http://$jobs TWBR_HEAD=$head
    for name in "${exports[@]}"; do printf 'export %s=%q\n' "$name" "${!name}"; done >"$dir/env"
    trap - EXIT
    echo "Started. Next: source $dir/env && twbr sweep demo --address \$TWBR_JOBS"
}

parts() {
    find "$dir" -maxdepth 1 -name '*.started' -exec basename {} .started \;
}

family() {
    echo "$1"
    for child in $(pgrep --parent "$1"); do family "$child"; done
}

# Never `ray stop`, which ends every Ray on the machine.
kill_family() {
    local members
    mapfile -t members < <(family "$1" && pgrep --session "$1")
    kill -KILL "${members[@]}" 2>/dev/null || true
    for member in "${members[@]}"; do
        while [ -n "$(start_time "$member")" ]; do sleep 0.1; done
    done
}

stop_part() {
    if is_running "$1"; then kill_family "$(<"$dir/$1.pid")"; fi
    rm -f "$dir/$1.pid" "$dir/$1.started"
}

stop() {
    for part in $(parts); do stop_part "$part"; done
    if [[ $(readlink "$dir/ray") = /tmp/twbr-ray.?????? ]]; then
        rm -rf "$(readlink "$dir/ray")" "$dir/ray" "$dir/env" "$dir/token"
    fi
}

case "${1:-}:$#" in
    start:2)
        mkdir -p "$2"
        [ -z "$(ls -A "$2")" ] || [ -d "$2/head" ] || fail "$2 holds other files. Give a new folder."
        ;;
    stop:2 | stop:3) [ -d "$2/head" ] || fail "no cluster was started in $2." ;;
    *) fail "usage: local.sh start DIR | stop DIR [PART]" ;;
esac
dir=$(cd "$2" && pwd)
if [ $# = 3 ]; then
    [ -f "$dir/$3.started" ] || fail "$3 is not running. The parts are: $(parts | xargs)."
    stop_part "$3"
else
    "$1"
fi
