# shellcheck shell=bash
# Sets up the guest, once: the Soft-RoCE adapter rxe0, and eight nodes, n1 to n8.
# A node is a host name, a boot id, a /dev/shm and an rdma cgroup. All nodes share the adapter.
export PREFIX=/opt/qpguard HOME=/root/home TMPDIR=/tmp
export PATH=$PREFIX/bin:$ROOT/tests/lab/guest/bin:$LAB:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
export UCX_UD_VERBS_ETH_DGID_CHECK=n # with the check on, UD over Soft-RoCE stalls for 30 s

mkdir -p /dev/shm /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t devpts devpts /dev/pts
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ln -s /proc/self/fd /dev/fd
ln -s /proc/self/fd/0 /dev/stdin
rm -f /.dockerenv /run/.containerenv /etc/qpguard.toml # the host's
ulimit -l unlimited

echo head >/proc/sys/kernel/hostname
printf '127.0.0.1 localhost\n192.0.2.1 head\n' >/etc/hosts
ip link set lo up
mount --mkdir -t tmpfs tmpfs /run/nodes
mkdir -p /run/nodes/n{1..8}/{shm,nfs} /run/nodes/nfs
chmod 1777 /run/nodes/n{1..8}/shm
for n in {1..8}; do
  read -r id </proc/sys/kernel/random/uuid
  echo "$id" >"/run/nodes/n$n/boot_id" # UCX tells machines apart by this
  echo "192.0.2.1$n n$n" >>/etc/hosts
  echo "route add local 192.0.2.1$n dev lo" # launchers connect back to nodes
done | ip -batch -

# Ranks run one level below the limit, as they do under a scheduler.
mkdir -p /sys/fs/cgroup/lab/n{1..8}/job /sys/fs/cgroup/scenario
for group in /sys/fs/cgroup/{,lab,lab/n{1..8}}; do echo +rdma >"$group/cgroup.subtree_control"; done

ip link add net0 mtu 4200 type veth peer net1 mtu 4200
ip address add 192.0.2.1/24 dev net0
ip link set net0 up
ip link set net1 up
rdma link add rxe0 type rxe netdev net0

# shellcheck source=tests/lab/product.sh
source "$ROOT/tests/lab/product.sh"
install_product
