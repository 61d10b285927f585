#!/usr/bin/env bash
# Runs the job array of docs/job-arrays.md on a real Slurm of one node. Needs root and Debian's packages, so it is
# not part of `./dev test`. Slurm is unpacked into a temporary folder, since installing it would start services. It
# runs in namespaces that have only a loopback interface, and whose processes end with this script.
set -Eeuo pipefail

project=$(cd "$(dirname "$0")/.." && pwd)
program=${TENSORGRAFT_BIN:-$project/build/bin}/tensorgraft
# shellcheck source=packaging/setup.sh
source "$project/packaging/setup.sh"

if (($# == 0)); then
    install_system_packages iproute2 strace
    # Short, since it holds sockets.
    scratch=$(mktemp -d)
    trap 'rm -rf --one-file-system "$scratch"' EXIT
    chmod 755 "$scratch"
    mkdir -p "$scratch/debs/partial"
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends --download-only --reinstall -o Dir::Cache::archives="$scratch/debs" \
        slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge
    for package in "$scratch"/debs/*.deb; do
        dpkg-deb --extract "$package" "$scratch/root"
    done
    unshare --net --uts --pid --fork --kill-child --mount-proc "$0" "$scratch"
    exit
fi

scratch=$1
libraries=$(dirname "$scratch"/root/usr/lib/*/slurm-wlm)
export PATH=$scratch/bin:$scratch/root/usr/sbin:$scratch/root/usr/bin:$PATH
export LD_LIBRARY_PATH=$libraries:$libraries/slurm-wlm SLURM_CONF=$scratch/slurm.conf
mkdir "$scratch"/{bin,state,spool,work}
cd "$scratch/work"
trap 'tail -n 5 "$scratch"/*.log "slurm-${job-}"*.out >&2; echo "slurm.sh: line $LINENO failed" >&2' ERR

# eventually COMMAND...
eventually() {
    for _ in {1..600}; do
        "$@" && return
        sleep 0.2
    done
    echo "slurm.sh: gave up waiting for: $*" >&2
    return 1
}

is_idle() { [[ $(sinfo --noheader --format=%T 2>/dev/null) == idle && -z $(squeue --noheader) ]]; }

start_slurm() {
    hostname localhost
    ip link set lo up
    # Slurm resolves no name while 127.0.0.1 is the only address.
    ip address add 127.0.0.2/8 dev lo
    cat >"$SLURM_CONF" <<EOF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
PluginDir=$libraries/slurm-wlm
AuthInfo=socket=$scratch/munge.socket
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
DependencyParameters=kill_invalid_depend
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=32 RealMemory=16384
PartitionName=all Nodes=ALL Default=YES
EOF
    mungekey --create --keyfile="$scratch/munge.key"
    munged --foreground --key-file="$scratch/munge.key" --socket="$scratch/munge.socket" \
        --pid-file="$scratch/munge.pid" --seed-file="$scratch/munge.seed" &>"$scratch/munged.log" &
    eventually test -S "$scratch/munge.socket"
    slurmctld-wlm -D &>"$scratch/slurmctld.log" &
    slurmd-wlm -D -d "$scratch/root/usr/sbin/slurmstepd-wlm" &>"$scratch/slurmd.log" &
    eventually is_idle
}

# submit [OPTION...]. Sets $job.
submit() { job=$(sbatch --parsable "$@" convert.sh); }

# ends_with TASK:STATE...: the tasks of $job that did not complete.
ends_with() {
    eventually is_idle
    diff <(squeue --noheader --states=all --array --jobs="$job" --format=%K:%T | sed /COMPLETED/d) \
        <(for task; do echo "$task"; done)
}

is_as_one_run() {
    diff -r expected out
    [[ -z $(find . -name '.tensorgraft-*') ]]
}

# The model is tiny, so it needs small shards. A task that has a file `hold-I` hangs as it writes.
cat >"$scratch/bin/tensorgraft" <<EOF
#!/bin/sh
[ -e "hold-\$SLURM_ARRAY_TASK_ID" ] && hold="strace -f -qq -o /dev/null -e inject=pwrite64:delay_enter=600s"
exec \$hold "$program" "\$@" --max-shard-size 10KB
EOF
chmod +x "$scratch/bin/tensorgraft"
sed -n '\|^#!/bin/sh|,\|^tensorgraft|p' "$project/docs/job-arrays.md" >convert.sh
"$venv/bin/python" - <<'EOF'
from transformers import LlamaConfig, LlamaForCausalLM

sizes = dict(vocab_size=64, hidden_size=32, intermediate_size=64, num_hidden_layers=6, num_attention_heads=4)
LlamaForCausalLM(LlamaConfig(**sizes)).save_pretrained("model")
EOF
tensorgraft convert model/ -o expected/ --dtype bfloat16
start_slurm
sinfo --version

echo "The array publishes the model before a job that depends on it starts"
submit
sbatch --quiet --dependency="afterok:$job" --wrap 'cp -r out seen'
ends_with
is_as_one_run
diff -r expected seen
"$venv/bin/python" - <<'EOF'
import torch
from transformers import AutoModelForCausalLM

load = AutoModelForCausalLM.from_pretrained
ids = torch.arange(8)[None]
assert torch.equal(load("out", dtype="auto")(ids).logits, load("model", dtype=torch.bfloat16)(ids).logits)
EOF

echo "A task that runs again after publication does no harm"
submit --array=3
ends_with
is_as_one_run

echo "An array that counts from 0 fails"
rm -r out
submit --array=0-7
ends_with 0:FAILED
[[ ! -e out ]]
submit --array=8
ends_with
is_as_one_run

echo "A task that is killed runs again alone"
rm -r out
touch hold-3
submit
is_held() { [[ $(squeue --noheader --array --format=%K) == 3 && -n $(compgen -G '.tensorgraft-*/writing-*-3-*/*') ]]; }
eventually is_held
scancel --signal=KILL "${job}_3"
ends_with 3:CANCELLED
[[ ! -e out ]]
rm hold-3
submit --array=3
ends_with
is_as_one_run

echo "All passed"
