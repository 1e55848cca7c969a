# shellcheck shell=bash
# In the sandbox: what a pool that is too shallow costs, in instructions. Its time is below the noise of any clock here.

# in_the_shim CYCLES OPTION...: prints how many instructions a run spends in the shim's own file.
in_the_shim() {
  qpguard "${@:2}" valgrind --quiet --tool=callgrind --callgrind-out-file=profile churn "$1" 14 >/dev/null
  callgrind_annotate --threshold=100 profile | awk '/libqpguard/ { gsub(",", "", $1); sum += $1 } END { print sum }'
}

# for_a_cycle OPTION...: the difference of two runs leaves out their start. `churn` runs half as many cycles again to warm up,
# so the 800 more that are asked for make 1,200.
for_a_cycle() {
  echo $((($(in_the_shim 1200 "$@") - $(in_the_shim 400 "$@")) / 1200))
}

measure() {
  mlx5_fabric
  echo "The shim's instructions to connect, send and disconnect: $(for_a_cycle) without a pool, $(for_a_cycle --pool 1) with a pool of 1"
}
