# shellcheck shell=bash
# Files, users and services of the machine that a scenario runs on.

# put FILE LINE...
put() {
  mkdir -p "$(dirname "$1")"
  printf '%s\n' "${@:2}" >"$1"
}

# put_script FILE LINE...: an executable one for sh.
put_script() {
  put "$1" '#!/bin/sh' "${@:2}"
  chmod +x "$1"
}

# site_file LINE...
site_file() {
  put /etc/qpguard.toml "$@"
}

# as_user UID COMMAND...: only real root can.
as_user() {
  setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"
}

# mock_adapter NAME [DRIVER]: a sysfs under $SYSFS_PATH, with an InfiniBand adapter that cannot be opened.
mock_adapter() {
  export SYSFS_PATH=$HOME/sys
  put "$SYSFS_PATH/class/infiniband/$1/ports/1/state" '4: ACTIVE'
  put "$SYSFS_PATH/class/infiniband/$1/ports/1/link_layer" InfiniBand
  if (($# > 1)); then
    mkdir -p "$SYSFS_PATH/class/infiniband/$1/device"
    ln -s -f "../../drivers/$2" "$SYSFS_PATH/class/infiniband/$1/device/driver"
  fi
}

# Puts an empty /sys/class in place, apart from the network's part, for a mock driver to fill.
mock_sys_class() {
  cp -RP /sys/class/net "$TMPDIR/net"
  mount -t tmpfs -o mode=755 tmpfs /sys/class
  mv "$TMPDIR/net" /sys/class/net
}

fill_dev_shm() {
  mount --options-mode ignore -o remount,size=4k /dev/shm
  fallocate --length 4k /dev/shm/filler 2>/dev/null || [[ $(stat --file-system --format %a /dev/shm) == 0 ]]
}

# Starts a real rsyslog, which appends the system log to ./syslog.
listen_to_syslog() {
  put /run/lab/rsyslog.conf 'module(load="imuxsock")' "*.* $PWD/syslog"
  touch syslog
  LD_PRELOAD='' rsyslogd -n -i NONE -f /run/lab/rsyslog.conf &
  disown
  wait_until test -S /dev/log
}

# are_stopped COUNT NAME: whether so many processes of that name have stopped themselves.
are_stopped() {
  [[ $(pgrep --count --runstates T --exact "$2") == "$1" ]]
}

# count_files PATTERN: those in qpguard's folders on this node.
count_files() {
  find /dev/shm -mindepth 2 -name "$1" | wc -l
}

# keep_writes_private FOLDER: what the scenario writes there from now on ends with it.
keep_writes_private() {
  mkdir -p "/run/lab/written$1"/{files,work}
  mount -t overlay overlay -o "lowerdir=$1,upperdir=/run/lab/written$1/files,workdir=/run/lab/written$1/work" "$1"
}

# program_linked_to LIBRARY [C_LINE]...: builds ./program, and a library of that name with those lines in it.
program_linked_to() {
  printf '%s\n' "${@:2}" 'int f() { return 0; }' | cc -shared -fPIC -xc - -o "$1" -Wl,-soname,"$1"
  cc -xc - -o program -L. -l:"$1" -Wl,-rpath,"$PWD" <<<'int f(); int main() { return f(); }'
}

# on_glibc VERSION PRELOAD PROGRAM [ARG...]: on a release that scripts/fetch-tool has installed, with the libraries
# of the current folder.
on_glibc() {
  local libraries=$TOOLS/glibc-$1/x86_64-conda-linux-gnu/sysroot/lib64
  LD_PRELOAD=$2 "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries:$PWD" "${@:3}"
}

# mount_silent_folder FOLDER: a file system whose server never answers. Only real root can.
mount_silent_folder() {
  local server
  mkdir "$1"
  mknod /dev/fuse c 10 229
  exec {server}<>/dev/fuse
  mount --internal-only -t fuse -o "fd=$server,rootmode=40000,user_id=0,group_id=0" silent "$1"
}

# put_lammps_input FILE CELLS STEPS: a crystal of so many cells along each edge, which melts.
put_lammps_input() {
  put "$1" 'units lj' 'lattice fcc 0.85' "region box block 0 $2 0 $2 0 $2" 'create_box 1 box' 'create_atoms 1 box' \
    'mass 1 1' 'velocity all create 2.5 1234 loop geom' 'pair_style lj/cut 2.5' 'pair_coeff 1 1 1 1' 'fix 1 all nve' \
    'thermo 10' "run $3"
}
