#!/bin/bash
# Stands in for ssh inside the guest: runs a command on one of its nodes.
while [[ $1 == -* ]]; do shift; done
node=$1
shift
echo $$ >"/sys/fs/cgroup/lab/$node/job/cgroup.procs"
exec unshare --uts --mount sh -c "echo $node >/proc/sys/kernel/hostname
  mount --bind /run/nodes/$node/shm /dev/shm
  mount --bind /run/nodes/$node/boot_id /proc/sys/kernel/random/boot_id; $*"
