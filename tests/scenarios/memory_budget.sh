# shellcheck shell=bash
# What a node pins under --max-memory, and with room to spare, by the firmware's counts on the mlx5 lab.

# The most that a node has pinned, over all its adapters.
pinned_on_a_node() {
  mlx5-control accounts | jq --slurp 'group_by(.node) | map(map(.peak.pinned_bytes) | add) | max'
}

# pins_an_eighth ADAPTERS INTS LAUNCHER PROGRAM: 16 ranks, whose budget is an eighth of what they pin without one.
pins_an_eighth() {
  local without budget
  mlx5_fabric adapters="$1"
  succeeds "$3" n1:8,n2:8 "$4" "$2"
  without=$(pinned_on_a_node)
  budget=$((without / 8))
  mlx5_fabric adapters="$1"
  finishes_over_rdma "$3" n1:8,n2:8 qpguard --max-memory $budget "$4" "$2"
  stdout_has 'alltoall ok'
  stderr_count 1 'the memory budget is'
  echo "$3, $1 adapters, $2 ints: $((without >> 20)) MiB a node without, and $(($(pinned_on_a_node) >> 20)) with"
  holds "$(pinned_on_a_node) <= $budget"
  # Every adapter is still in use.
  equal "$(mlx5-control accounts | jq --slurp 'map(select(.node == "n1" and .peak.dct >= 8)) | length')" "$1"
}

test_a_job_pins_an_eighth() {
  use_ucx
  pins_an_eighth 1 1 openmpi alltoall.openmpi
  pins_an_eighth 1 262144 openmpi alltoall.openmpi
  pins_an_eighth 4 262144 openmpi alltoall.openmpi
}

test_the_budget_holds_on_this_machines_own_cpu() {
  use_ucx
  mlx5_fabric
  use_real_cpu
  pins_an_eighth 1 262144 openmpi alltoall.openmpi
}

# needs: mpich alone
test_a_job_on_the_current_ucx_pins_an_eighth() {
  pins_an_eighth 1 262144 mpich5 "$LAB/mpich/alltoall"
  pins_an_eighth 4 262144 mpich5 "$LAB/mpich/alltoall"
}

# What the firmware holds for the nodes while every connection is up. DC's initiators and the pool for sends
# depend on timing, so they are left out.
held_in() {
  grep '^{' "$STDOUT" | jq --compact-output 'select(.node != "head") | .now | {rc, ud, dct, cq, srq, uar, pd, opens}'
}

# is_left_alone LAUNCHER PROGRAM
is_left_alone() {
  local unwrapped pinned
  mlx5_fabric memlock=$((512 << 20)) uars=64
  succeeds "$1" n1:2,n2:2 "$2" 1 'sleep 1; mlx5-control accounts'
  unwrapped=$(held_in)
  pinned=$(pinned_on_a_node)
  mlx5_fabric memlock=$((512 << 20)) uars=64
  succeeds "$1" n1:2,n2:2 qpguard --strict --max-memory 2G "$2" 1 'sleep 1; mlx5-control accounts'
  stderr_is_empty
  equal "$(held_in)" "$unwrapped"
  holds "100 * $(pinned_on_a_node) >= 90 * $pinned && 100 * $(pinned_on_a_node) <= 110 * $pinned"
}

# needs: mpich
test_with_room_to_spare_the_counts_are_those_without_qpguard() {
  is_left_alone mpich alltoall.mpich
  is_left_alone mpich5 "$LAB/mpich/alltoall"
}
