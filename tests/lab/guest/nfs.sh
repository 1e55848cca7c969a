# shellcheck shell=bash
# The kernel's NFS server in the guest. Each node has a mount of its own, with its own caches, at /run/nodes/nfs.

NFS_EXPORT=/run/nfs-export

# serve_nfs VERSION: a new, empty export of 1 MiB.
serve_nfs() {
  local node
  mkdir -p /run/rpcbind /var/lib/nfs/{v4recovery,rpc_pipefs}
  mount --mkdir -t tmpfs -o size=1M tmpfs $NFS_EXPORT
  mount -t nfsd nfsd /proc/fs/nfsd
  rpcbind
  exportfs -o rw,sync,no_root_squash,no_subtree_check,fsid=0 "127.0.0.1:$NFS_EXPORT"
  rpc.mountd
  rpc.nfsd --grace-time 10 4
  # No client has state to reclaim.
  echo Y >/proc/fs/nfsd/v4_end_grace

  local path=/
  [[ $1 != 3 ]] || path=$NFS_EXPORT
  for node in n{1..4}; do
    mount --mkdir -t nfs -o "vers=$1,nosharecache,nolock" "127.0.0.1:$path" "/run/nodes/$node/nfs"
  done
}

# Undoes `serve_nfs`, whose daemons have ended with their scenario.
stop_nfs() {
  [[ -e /proc/fs/nfsd/threads ]] || return 0
  umount --force --lazy /run/nodes/n{1..4}/nfs || true
  echo 0 >/proc/fs/nfsd/threads
  exportfs -ua
  umount /proc/fs/nfsd
  umount --lazy $NFS_EXPORT
}

# The `link` calls that the nodes have sent to the server.
nfs_links() {
  awk '$1 == "LINK:" { sum += $2 } END { print sum + 0 }' /proc/self/mountstats
}
