#!/usr/bin/env bash
# Runs a one-node SLURM on loopback, with all its state in the folder $1, until it is terminated.
# It needs root and Debian's slurm-wlm. Clients find it through SLURM_CONF=$1/slurm.conf.
set -euo pipefail
state=$1
mkdir -p "$state"/{control,node}
head -c 1024 /dev/urandom > "$state/munge.key"
chmod 600 "$state/munge.key"
cat > "$state/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$2
SlurmdPort=$3
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$state/munge.socket,cred_expire=5
SlurmUser=root
StateSaveLocation=$state/control
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/control.pid
SlurmdPidFile=$state/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MpiDefault=none
MailProg=/bin/true
KillWait=2
ReturnToService=2
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
export SLURM_CONF=$state/slurm.conf
trap 'scancel --user=root || true; kill $(jobs -p); wait' EXIT
munged --foreground --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
    --pid-file="$state/munge.pid" --seed-file="$state/munge.seed" &
until [ -S "$state/munge.socket" ]; do sleep 0.1; done
slurmctld -D &
slurmd -D &
wait
