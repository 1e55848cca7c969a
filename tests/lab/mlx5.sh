# shellcheck shell=bash
# Mock ConnectX-6 adapters on every node of the sandbox, for the real libibverbs and libmlx5.

# mlx5_fabric [NAME=NUMBER]...: gives every node adapters with these settings, as if after a reboot.
mlx5_fabric() {
  local setting adapters=1 uars=8192 unit
  for setting; do
    case $setting in
      adapters=*) adapters=${setting#*=} ;;
      uars=*) uars=${setting#*=} ;;
    esac
  done
  [[ -d /dev/infiniband ]] || plug_in_driver
  wait_until mlx5-control reboot
  mlx5-control set all "$@"
  clear_nodes

  rm -rf /sys/class/{pci,infiniband,infiniband_verbs}
  mkdir /sys/class/infiniband
  put /sys/class/infiniband_verbs/abi_version 6
  # Last first, after which libibverbs lists mlx5_0 first.
  for ((unit = adapters - 1; unit >= 0; unit--)); do add_to_sysfs $unit "$uars"; done
}

# mlx5_node NODE NAME=NUMBER...: makes one node differ from the fabric. Its sysfs stays as it is.
mlx5_node() {
  mlx5-control set "${1#n}" "${@:2}"
}

plug_in_driver() {
  local file
  mock_sys_class
  mkdir -p /dev/infiniband /sys/class/drivers/mlx5_core
  for file in /dev/infiniband/uverbs{0..7}; do
    touch "$file"
    mount --bind /dev/null "$file"
  done
  hide_memlock
  order_as_on_turin
}

# UCX asks the CPU itself, so its files have to make it act as on the sandbox's: with relaxed ordering from 1.18, and
# not before. qpguard passes over that setting in a section for a model of CPU, and so still goes by the CPU.
order_as_on_turin() {
  local file section=('[lab]' 'CPU model=*')
  put /etc/ucx/ucx.conf "${section[@]}" UCX_IB_PCI_RELAXED_ORDERING=no
  for file in "$TOOLS"/*/etc/ucx/ucx.conf; do
    [[ -e $file ]] || continue
    put "/run/lab/ucx$file" "$(<"$file")" "${section[@]}" UCX_IB_PCI_RELAXED_ORDERING=try
    mount --bind "/run/lab/ucx$file" "$file"
  done
}

# use_real_cpu: after `mlx5_fabric`, lets both UCX and qpguard see this machine's.
use_real_cpu() {
  local file
  umount /sys/devices/system/cpu/modalias
  rm /etc/ucx/ucx.conf
  for file in "$TOOLS"/*/etc/ucx/ucx.conf; do
    [[ ! -e $file ]] || umount "$file"
  done
}

# Programs then see the fabric's limit on locked memory, by default none, in place of this machine's.
hide_memlock() {
  # Not in LD_PRELOAD, which is the job's own to set.
  echo "$LAB/mlx5-preload.so" >/etc/ld.so.preload
}

# add_to_sysfs UNIT UARS
add_to_sysfs() {
  local pci=/sys/class/pci/0000:1$1:00.0 verbs=/sys/class/infiniband_verbs/uverbs$1
  local adapter=$pci/infiniband/mlx5_$1 guid=0200:0000:0000:000$(($1 + 1)) bar=$((1 << 40)) file content
  mkdir -p "$adapter"/ports/1/{gids,pkeys} "$verbs"
  while read -r file content; do echo "$content" >"$file"; done <<END
$pci/modalias pci:v000015B3d0000101Bsv000015B3sd00000007bc02sc07i00
$pci/vendor 0x15b3
$pci/device 0x101b
$pci/numa_node 0
$pci/resource $(printf '0x%016x 0x%016x 0x%016x' $bar $((bar + $2 * 4096 - 1)) 0x14220c)
$pci/current_link_width 16
$pci/current_link_speed 16.0 GT/s PCIe
$adapter/node_type 1: CA
$adapter/node_guid $guid
$adapter/fw_ver 20.35.1012
$adapter/board_id MOCK
$adapter/ports/1/state 4: ACTIVE
$adapter/ports/1/phys_state 5: LinkUp
$adapter/ports/1/link_layer InfiniBand
$adapter/ports/1/rate 200 Gb/sec (4X HDR)
$adapter/ports/1/gids/0 fe80:0000:0000:0000:$guid
$adapter/ports/1/pkeys/0 0xffff
$adapter/ports/1/sm_lid 0x1
$verbs/ibdev mlx5_$1
$verbs/abi_version 1
$verbs/dev 1:3
END
  ln -s "$adapter" /sys/class/infiniband/
  ln -s "$pci" "$adapter/device"
  ln -s "$pci" "$verbs/device"
  ln -s /sys/class/drivers/mlx5_core "$pci/driver"
}

# firmware_peak COUNTER: the most that any one adapter has held since `mlx5_fabric`.
firmware_peak() {
  mlx5-control accounts | jq --slurp "map(.peak.$1) | max // 0"
}

# sent_bytes: for each node but the head that has opened an adapter, `NODE BYTES`.
sent_bytes() {
  mlx5-control accounts | jq --slurp --raw-output 'map(select(.node != "head")) | group_by(.node)[]
    | "\(.[0].node) \(map(.now | .sent_on_rc + .sent_on_ud + .sent_on_dc) | add)"'
}

# finishes_over_rdma COMMAND...: every node must send through an adapter, since one that loses it can turn to TCP.
finishes_over_rdma() {
  local before after
  before=$(sent_bytes)
  succeeds "$@"
  after=$(sent_bytes)
  [[ -n $after ]] || fail "no node opened an adapter"
  if grep -x -e '.* 0' -e "$before" <<<"$after"; then fail "those nodes sent nothing through an adapter"; fi
}

# is_carried_by rc|ud|dc: since `mlx5_fabric`, data went over that transport. UCX always connects over UD, so for
# `ud` nothing may have gone over another.
is_carried_by() {
  holds "$(firmware_peak "sent_on_$1") > 0"
  [[ $1 == rc ]] || equal "$(firmware_peak sent_on_rc)" 0
  [[ $1 == dc ]] || equal "$(firmware_peak sent_on_dc)" 0
}

# dies_of_refusal COMMAND...: the firmware must have refused something.
dies_of_refusal() {
  dies "$@"
  holds "$(firmware_peak refusals) > 0"
}
