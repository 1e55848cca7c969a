# shellcheck shell=bash
# What scripts on the host can use. There is no adapter here, and mpirun's "nodes" are names for this machine.

# as_rank RANKS NODES COMMAND...: runs a command with the variables that Open MPI gives rank 0.
as_rank() {
  OMPI_COMM_WORLD_SIZE=$1 OMPI_MCA_orte_num_nodes=$2 OMPI_COMM_WORLD_LOCAL_SIZE=$((($1 + $2 - 1) / $2)) \
    OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_LOCAL_RANK=0 "${@:3}"
}

# put FILE TEXT
put() { mkdir -p "${1%/*}" && printf '%s\n' "$2" >"$1"; }

# pretend_adapter NAME: a sysfs with an InfiniBand adapter that cannot be opened.
pretend_adapter() {
  export SYSFS_PATH=$HOME/sys
  put "$SYSFS_PATH/class/infiniband/$1/ports/1/state" '4: ACTIVE'
  put "$SYSFS_PATH/class/infiniband/$1/ports/1/link_layer" InfiniBand
}

# site_file TEXT: /etc/qpguard.toml, for this script alone.
site_file() {
  if ! mountpoint -q /etc; then
    mkdir -p "$HOME/etc" && mount -t tmpfs tmpfs "$HOME/etc" && mkdir "$HOME"/etc/{files,work}
    mount -t overlay overlay -o "lowerdir=/etc,upperdir=$HOME/etc/files,workdir=$HOME/etc/work" /etc
  fi
  put /etc/qpguard.toml "$1"
}

# install_qpguard: a copy under $PREFIX, laid out as the packages are.
install_qpguard() {
  PREFIX=$HOME/opt
  install -D -t "$PREFIX/bin" "$TARGET/qpguard"
  install -D -t "$PREFIX/lib" "$TARGET/libqpguard.so"
  mkdir -p "$PREFIX/share/qpguard"
  cp -r "$ROOT"/scripts/{slurm,gridengine,fork-agent} "$PREFIX/share/qpguard"
  export HOOKS=$PREFIX/share/qpguard
}

# listen_to_syslog: appends the system log to ./syslog. It needs the private /dev of psm_node.
listen_to_syslog() {
  /usr/bin/python3 -uc 'import socket
listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener.bind("/dev/log")
while True: print(listener.recv(9999).decode())' >syslog &
  disown
  until [[ -S /dev/log ]]; do sleep 0.05; done
  chmod 666 /dev/log
}

# Each launcher takes a host list such as a:3,b:2, then the command.
openmpi() {
  mpirun.openmpi --mca plm_rsh_agent "$ROOT/tests/lab/local-ssh" --mca plm_rsh_no_tree_spawn 1 \
    --mca rtc ^hwloc --bind-to none -H "$@"
}
mpich() { mpirun.mpich -launcher fork -hosts "$@"; }

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_oob_tcp_if_include=lo
export WITH_OPENIB='--mca pml ob1 --mca btl self,openib --mca btl_openib_allow_ib 1'
