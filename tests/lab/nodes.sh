# shellcheck shell=bash
# The sandbox's nodes, n1 to n256. A scenario itself runs on `head`, and `on NODE COMMAND...` runs on another.
#
# A node has its own host name, boot id, /dev/shm and TMPDIR: Open MPI tells nodes apart by name, UCX by boot id,
# and qpguard by /dev/shm. All share the network, the process table and, as on a cluster, the home.

NODES=/run/lab/nodes

prepare_nodes() {
  local number
  mkdir -p $NODES/head
  echo 1 >$NODES/head/pid
  hostname head
  # Launchers take a node for this machine if its address is an interface's own, which these are not.
  {
    echo '127.0.0.1 localhost head'
    for number in {1..256}; do echo "127.1.$((number / 100)).$((number % 100 + 1)) n$number"; done
  } >$NODES/hosts
  mount --bind $NODES/hosts /etc/hosts
  # What the head mounts from now on shows on the nodes too.
  mount --make-rshared /
}

# start_node NAME: does nothing if it runs already. A process that sleeps keeps its namespaces alive.
start_node() {
  local state=$NODES/$1
  [[ ! -e $state ]] || return 0
  mkdir "$state"
  cat /proc/sys/kernel/random/uuid >"$state/boot_id"
  setsid --fork unshare --mount --uts --propagation slave sh -c 'echo $$ && exec sleep infinity' \
    </dev/null 2>/dev/null | head -1 >"$state/pid"
  on "$1" hostname "$1"
  on "$1" mount --bind "$state/boot_id" /proc/sys/kernel/random/boot_id
  on "$1" mount -t tmpfs tmpfs /dev/shm
  on "$1" mount -t tmpfs tmpfs "$TMPDIR"
}

# start_nodes HOSTS: for a list such as n1:3,n2:2.
start_nodes() {
  local host
  for host in ${1//,/ }; do
    [[ $host == localhost* ]] || start_node "${host%:*}"
  done
}

# give_own_home NODE: an empty home, which no other node sees.
give_own_home() {
  start_node "$1"
  on "$1" mount -t tmpfs -o mode=755 tmpfs "$HOME"
}

# Removes all that qpguard keeps on each node, as a reboot does.
clear_nodes() {
  local state
  rm -rf /run/qpguard
  for state in "$NODES"/*/; do
    on "$(basename "$state")" find /dev/shm -mindepth 1 -delete
  done
}
