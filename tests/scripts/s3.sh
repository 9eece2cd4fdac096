#!/bin/sh
# Runs a command beside a real S3 server, SeaweedFS on loopback, whose address is in RETRO_TEST_S3.
# The bucket is `retro`. The keys are writer / writer-secret, and reader / reader-secret, which cannot write.
set -eu
[ $# -gt 0 ] || { echo "Usage: $0 COMMAND [ARGUMENT...]" >&2; exit 2; }

# No cd: the command runs in the caller's folder.
folder="$(cd "$(dirname "$0")/../.." && pwd)/target/seaweedfs"
if [ ! -x "$folder/bin/weed" ]; then
    echo "Installing SeaweedFS (once)" >&2
    micromamba create -q -y -p "$folder" -c conda-forge seaweedfs >&2
fi

# All eight are held at once, so that they differ.
ports=$(python3 -c '
import socket
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(8)]
print(*(each.getsockname()[1] for each in held))')
read -r s3 s3_grpc filer filer_grpc master master_grpc volume volume_grpc <<PORTS
$ports
PORTS

scratch=$(mktemp -d)
server=
stop() {
    if [ -n "$server" ]; then
        # A clean shutdown is slow, and saves only data that is thrown away.
        kill -KILL "$server" 2>/dev/null || true
        wait "$server" 2>/dev/null || true
        # No option moves these into the scratch folder.
        for name in "s3-grpc-$s3_grpc" "filer-grpc-$filer_grpc" "master-grpc-$master_grpc" "volume-grpc-$volume_grpc"; do
            rm -f "/tmp/seaweedfs-$name.sock"
        done
    fi
    rm -rf "$scratch"
}
trap stop EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

cat >"$scratch/identities.json" <<'JSON'
{"identities": [
  {"name": "writer", "credentials": [{"accessKey": "writer", "secretKey": "writer-secret"}], "actions": ["Read", "Write", "List"]},
  {"name": "reader", "credentials": [{"accessKey": "reader", "secretKey": "reader-secret"}], "actions": ["Read", "List"]}
]}
JSON

# weed takes settings from its folder and HOME, and would make an admin of any AWS keys in the environment.
(cd "$scratch" && exec env -i HOME="$scratch" TMPDIR="$scratch" "$folder/bin/weed" server \
    -dir="$scratch" -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
    -master.port="$master" -master.port.grpc="$master_grpc" -master.volumeSizeLimitMB=1024 \
    -volume.port="$volume" -volume.port.grpc="$volume_grpc" -volume.max=32 -volume.minFreeSpace=0 \
    -filer -filer.port="$filer" -filer.port.grpc="$filer_grpc" -filer.localSocket=filer.sock \
    -s3 -s3.port="$s3" -s3.port.grpc="$s3_grpc" -s3.localSocket=s3.sock \
    -s3.port.iceberg=0 -s3.iam=false -s3.config="$scratch/identities.json") </dev/null >"$scratch/log" 2>&1 &
server=$!
export RETRO_TEST_S3="http://127.0.0.1:$s3"

request() {
    curl -q -fsS --noproxy '*' --max-time 10 -o /dev/null "$@" 2>"$scratch/error"
}

as_writer() {
    request --aws-sigv4 aws:amz:us-east-1:s3 -u writer:writer-secret -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$@"
}

retry() {
    until "$@"; do
        if ! kill -0 "$server" 2>/dev/null || [ "$(date +%s)" -ge "$deadline" ]; then
            echo "SeaweedFS did not start:" >&2
            tail -n 30 "$scratch/log" "$scratch/error" >&2
            exit 1
        fi
        sleep 0.2
    done
}

deadline=$(($(date +%s) + 90))
# Neither identity may create a bucket, but to the filer a bucket is just a folder.
retry request -X POST "http://127.0.0.1:$filer/buckets/retro/"
retry as_writer -T "$scratch/identities.json" "$RETRO_TEST_S3/retro/ready"
retry as_writer -X DELETE "$RETRO_TEST_S3/retro/ready"

"$@"
