#!/bin/sh
# One job as two workers on this machine. Arguments go to both, as in
#   examples/two_workers.sh --config coma_smac --out runs/two
# On two machines, put their names in the cluster and start one worker on each.

cluster="{\"worker\": [\"127.0.0.1:${PORT_0:-23450}\", \"127.0.0.1:${PORT_1:-23451}\"]}"

worker() {
    export TF_CONFIG="{\"cluster\": $cluster, \"task\": {\"type\": \"worker\", \"index\": $1}}"
    shift
    exec "${PYTHON:-python}" -m tfcf.run "$@"
}

worker 1 "$@" &
(worker 0 "$@")
status=$?
wait
exit $status
