# shellcheck shell=bash
# What a scenario can do to the guest.

# All nodes run from the boot on.
start_nodes() { :; }

# on NODE COMMAND...
on() {
  local words=("${@:2}")
  node-ssh "$1" "${words[*]@Q}"
}

# limit_nodes COUNT: the kernel refuses a node's verbs objects past COUNT (or "max") with EAGAIN.
limit_nodes() {
  local group
  for group in /sys/fs/cgroup/lab/n?; do echo "rxe0 hca_object=$1" >"$group/rdma.max"; done
}

# end_group GROUP: kills all in one of the guest's cgroups.
end_group() {
  echo 1 >"/sys/fs/cgroup/$1/cgroup.kill"
  while grep -q 'populated 1' "/sys/fs/cgroup/$1/cgroup.events"; do sleep 0.1; done
}

# Ends what runs on the nodes, and removes qpguard's files there.
clear_nodes() {
  end_group lab
  rm -rf /run/nodes/*/shm/* /dev/shm/*
}

# Undoes all that a scenario may have done.
reset_guest() {
  end_group scenario
  clear_nodes
  stop_nfs
  limit_nodes max
  echo 65530 >/proc/sys/vm/max_map_count
  umount --quiet /sys/class/infiniband || true
  rm -rf /etc/ld.so.preload "$HOME"
  mkdir "$HOME"
}

# openib insists on an InfiniBand port.
use_openib_on_soft_roce() {
  use_openib
  echo "$LAB/ib-persona.so" >/etc/ld.so.preload
}

# Soft-RoCE's CQs are too short for libfabric's own guess at the job's size.
use_rxm() {
  export FI_PROVIDER='verbs;ofi_rxm' FI_UNIVERSE_SIZE=16 FI_VERBS_GID_IDX=1 MPIR_CVAR_CH4_NETMOD=ofi
  export OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi OMPI_MCA_btl=self OMPI_MCA_mtl_ofi_provider_include='verbs;ofi_rxm'
}

# Intel's mlx provider takes only an adapter whose vendor is Mellanox.
show_mellanox_vendor() {
  put "$HOME/class/rxe0/device/vendor" 0x15b3
  ln -s /sys/devices/virtual/infiniband/rxe0/* "$HOME/class/rxe0/"
  mount --bind "$HOME/class" /sys/class/infiniband
}

sent_packets() {
  cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts
}

# finishes_over_rdma COMMAND...: an MPI job that loses its adapter can finish over TCP without a word.
finishes_over_rdma() {
  local before
  before=$(sent_packets)
  succeeds "$@"
  holds "$(sent_packets) > $before"
}
