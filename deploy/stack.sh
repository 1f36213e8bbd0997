#!/usr/bin/env bash
# Run the whole stack on this machine, on loopback only, until interrupted:
#
#   deploy/stack.sh FOLDER [s3] [dask] [prefect]      all three if none is named
#   source FOLDER/env                                 in another shell, once it says "ready"
#
# PORT (default 4200) is the first of seven ports; SeaweedFS also takes those 10000 higher.
# WORKERS (default 2) is the number of Dask workers.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
folder=${1:?usage: stack.sh FOLDER [s3] [dask] [prefect]}
shift
parts=" ${*:-s3 dask prefect} "
port=${PORT:-4200}
umask 077
mkdir -p "$folder"
cd "$folder"
rm -f env
: >env.new

stop() {
    trap - EXIT
    for job in $(jobs -p); do kill -- "-$job" 2>/dev/null || true; done
    sleep 2
    for job in $(jobs -p); do kill -KILL -- "-$job" 2>/dev/null || true; done
}
trap stop EXIT
trap exit INT TERM
set -m # each service in a process group of its own

setting() { export "$1=$2" && printf 'export %s=%q\n' "$1" "$2" >>env.new; }
secret() { [ -s "$1" ] || openssl rand -hex 20 >"$1"; cat "$1"; }
start() { "${@:2}" >"$1.log" 2>&1 </dev/null & }
await() {
    for _ in $(seq 600); do "${@:2}" >/dev/null 2>&1 && return || sleep 0.5; done
    echo "$1 did not start; see $PWD/$1.log" >&2
    exit 1
}

if [[ $parts == *" s3 "* ]]; then
    setting AWS_ENDPOINT_URL "http://127.0.0.1:$((port + 2))"
    setting AWS_REGION us-east-1
    setting AWS_ACCESS_KEY_ID distsub
    setting AWS_SECRET_ACCESS_KEY "$(secret s3.secret)"
    cat >s3.json <<JSON
{"identities": [{"name": "distsub", "actions": ["Admin", "Read", "List", "Write"],
  "credentials": [{"accessKey": "$AWS_ACCESS_KEY_ID", "secretKey": "$AWS_SECRET_ACCESS_KEY"}]}]}
JSON
    mkdir -p s3
    # These keys close the filer's and the volume's own HTTP ports, which would bypass S3's check.
    start s3 env WEED_JWT_FILER_SIGNING_KEY="$(secret filer.secret)" WEED_JWT_FILER_SIGNING_READ_KEY="$(secret filer.secret)" \
        WEED_JWT_SIGNING_KEY="$(secret volume.secret)" WEED_JWT_SIGNING_READ_KEY="$(secret volume.secret)" \
        weed server -dir=s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.peers=none -master.telemetry=false \
        -s3 -s3.config=s3.json -s3.port=$((port + 2)) -s3.port.iceberg=0 -master.port=$((port + 3)) \
        -volume.port=$((port + 4)) -filer.port=$((port + 5)) -master.volumeSizeLimitMB=64 -volume.max=0
    bucket() {
        curl --fail --silent --aws-sigv4 "aws:amz:$AWS_REGION:s3" --header x-amz-content-sha256:UNSIGNED-PAYLOAD \
            --config - "$@" "$AWS_ENDPOINT_URL/distsub" <<<"user = $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"
    }
    make_bucket() { bucket --head || bucket --request PUT; }
    await s3 make_bucket
fi

if [[ $parts == *" dask "* ]]; then
    [ -s tls/dask.pem ] || "$here/certificates.sh" tls
    setting DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE False
    setting DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION True
    setting DASK_DISTRIBUTED__COMM__TLS__CA_FILE "$PWD/tls/ca.pem"
    for role in SCHEDULER WORKER CLIENT; do
        setting "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT" "$PWD/tls/dask.pem"
        setting "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY" "$PWD/tls/dask.key"
    done
    setting DISTSUB_SCHEDULER "tls://127.0.0.1:$((port + 1))"
    private=(--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0)
    start scheduler dask scheduler --protocol tls --port $((port + 1)) "${private[@]}"
    start workers dask worker "$DISTSUB_SCHEDULER" --nworkers "${WORKERS:-2}" --nthreads 1 "${private[@]}"
    await workers grep -q "Registered to" workers.log
fi

if [[ $parts == *" prefect "* ]]; then
    setting PREFECT_HOME "$PWD/prefect"
    setting PREFECT_API_URL "http://127.0.0.1:$port/api"
    setting PREFECT_API_AUTH_STRING "distsub:$(secret prefect.secret)"
    setting DO_NOT_TRACK 1
    start prefect env PREFECT_SERVER_API_AUTH_STRING="$PREFECT_API_AUTH_STRING" PREFECT_SERVER_ANALYTICS_ENABLED=false \
        PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE=prefect.server.concurrency.lease_storage.filesystem \
        prefect server start --host 127.0.0.1 --port "$port"
    await prefect curl --fail --silent "$PREFECT_API_URL/health"
    start runner prefect worker start --pool distsub --type process
    await runner grep -q "started" runner.log
fi

mv env.new env
echo "ready: source $PWD/env"
wait
