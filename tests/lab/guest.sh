# shellcheck shell=bash
# Sets up the guest: adapter rxe0 and eight nodes, n1..n8.
# A node is a host name, a boot id, a /dev/shm and an rdma cgroup; all nodes share the adapters.
export PATH=$TARGET:$LAB:${BASH_SOURCE[0]%/*}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp/home
mkdir -p /dev/shm /dev/pts "$HOME"
mount -t tmpfs tmpfs /dev/shm
mount -t devpts devpts /dev/pts
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ln -s /proc/self/fd /dev/fd
ln -s /proc/self/fd/0 /dev/stdin
rm -f /.dockerenv /run/.containerenv # the host's, if it is a container
ulimit -l unlimited
echo head >/proc/sys/kernel/hostname
printf '127.0.0.1 localhost\n192.0.2.1 head\n' >/etc/hosts
# Ranks run one level below the limit, as they do under a scheduler.
mkdir -p /sys/fs/cgroup/lab/n{1..8}/job
mount --mkdir -t tmpfs tmpfs /run/nodes
mkdir -p /run/nodes/n{1..8}/shm
chmod 1777 /run/nodes/n{1..8}/shm
for group in /sys/fs/cgroup/{,lab,lab/n{1..8}}; do echo +rdma >"$group/cgroup.subtree_control"; done
ip link set lo up
for n in {1..8}; do
  read -r id </proc/sys/kernel/random/uuid
  echo "$id" >"/run/nodes/n$n/boot_id" # UCX tells machines apart by this
  echo "192.0.2.1$n n$n" >>/etc/hosts
  echo "route add local 192.0.2.1$n dev lo" # mpirun_rsh connects back to nodes
done | ip -batch -

# add_adapter 0|1: rxe0 exists from the start. The two are the ends of one cable.
add_adapter() { rdma link add "rxe$1" type rxe netdev "net$1"; }
ip link add net0 mtu 4200 type veth peer net1 mtu 4200
for n in 0 1; do
  echo 1 >"/proc/sys/net/ipv4/conf/net$n/accept_local" # each end's packets come from this same machine
  echo 1 >"/proc/sys/net/ipv4/conf/net$n/arp_ignore"
  ip address add "192.0.2.$((n + 1))/24" dev "net$n"
  ip link set "net$n" up
done

# limit_nodes COUNT: the kernel refuses a node's verbs objects past COUNT (or "max") with EAGAIN.
limit_nodes() {
  local group
  for group in /sys/fs/cgroup/lab/n?; do echo "rxe0 hca_object=$1" >"$group/rdma.max"; done
}

# small_adapter COUNT: adapters report this max_qp and refuse a node's QPs past it with ENOMEM.
small_adapter() {
  rm -rf /run/nodes/*/shm/* /dev/shm/* # new hardware comes with a reboot
  echo "$1" >/run/small-adapter
  echo "$LAB/small-adapter.so" >/etc/ld.so.preload
}

# Ends what runs on the nodes and lifts every limit.
reset_lab() {
  echo 1 >/sys/fs/cgroup/lab/cgroup.kill
  while grep -q 'populated 1' /sys/fs/cgroup/lab/cgroup.events; do sleep 0.1; done
  limit_nodes max
  [[ ! -e /sys/class/infiniband/rxe1 ]] || rdma link delete rxe1
  rm -rf /etc/ld.so.preload /run/small-adapter /run/nodes/*/shm/* /dev/shm/* /tmp/home/{*,.openmpi}
}

# sent_packets [ADAPTER]: proof that data crossed the adapter.
sent_packets() { cat "/sys/class/infiniband/${1:-rxe0}/ports/1/hw_counters/sent_pkts"; }

# job COMMAND...: runs a launcher under a time limit. Its output goes through a file, because a
# pipe that closes early orphans spinning ranks.
job() {
  local status=0
  timeout -k 5 "${JOB_TIMEOUT:-120}" "$@" >/tmp/job.log 2>&1 </dev/null || status=$?
  cat /tmp/job.log
  return $status
}

# Each launcher below takes a host list such as n1:3,n2:2, then the command.
openmpi() {
  job mpirun.openmpi --mca plm_rsh_agent "$LAB/node-ssh" --mca plm_rsh_no_tree_spawn 1 \
    --mca rtc ^hwloc --mca mpi_yield_when_idle 1 --bind-to none -H "$@"
}
# Debian's own configuration file switches openib and UCX off.
openmpi_openib() {
  openmpi "$1" -x "LD_PRELOAD=$LAB/ib-persona.so${PRELOAD:+:$PRELOAD}" --mca pml ob1 --mca btl self,vader,openib \
    --mca btl_openib_allow_ib 1 --mca btl_openib_warn_default_gid_prefix 0 \
    --mca btl_openib_warn_no_device_params_found 0 "${@:2}"
}
openmpi_ucx() {
  openmpi "$1" --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self "${@:2}"
}
mpich_ucx() { job mpirun.mpich -launcher ssh -launcher-exec "$LAB/node-ssh" -hosts "$@"; }
# Intel's mlx provider takes only an adapter whose vendor is Mellanox, so it is shown a sysfs that says so.
intel_mpi() {
  local adapter=/tmp/intel-sysfs/rxe0
  tr , '\n' <<<"$1" >/tmp/machines
  mkdir -p $adapter/device && echo 0x15b3 >$adapter/device/vendor
  ln -sf /sys/devices/virtual/infiniband/rxe0/* $adapter/
  [[ ${FI_PROVIDER:-} != mlx ]] || mount --bind /tmp/intel-sysfs /sys/class/infiniband
  FI_PROVIDER_PATH=$I_MPI_ROOT/lib LD_LIBRARY_PATH=$I_MPI_ROOT/lib I_MPI_PIN=0 \
    job mpiexec.hydra -bootstrap ssh -bootstrap-exec "$LAB/node-ssh" -machinefile /tmp/machines "${@:2}"
  local status=$?
  umount --quiet /sys/class/infiniband
  return $status
}

export -f add_adapter limit_nodes small_adapter reset_lab sent_packets job
export -f openmpi openmpi_openib openmpi_ucx mpich_ucx intel_mpi
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export UCX_UD_VERBS_ETH_DGID_CHECK=n # with the check on, UD over Soft-RoCE stalls for 30 s
export HWLOC_PLUGINS_PATH=/nonexistent # they take a fifth of a job's time, and find nothing here
add_adapter 0
