# shellcheck shell=bash
# `--quota`.

test_the_quota_holds_for_dc_and_devx() {
  mlx5_fabric
  succeeds qpguard --quota 3 verbs dc 2 devx 0x050000 devx 0x071000 dc 1 run firmware-qps destroy 1 devx 0x071000 \
    run firmware-qps
  stdout_is 'errno 12' 'errno 12' 'firmware rc=1 ud=0 dc=2' 'firmware rc=0 ud=0 dc=2' 'made 1'
  stderr_count 1 '[quota]'
}

test_the_quota_holds_for_xrc_and_efa_and_spares_opened_qps() {
  succeeds qpguard --quota 2 "$LAB/mock-verbs/verbs" efa 1 xrc 2 opened 1 efa 1
  stdout_is 'errno 12' 'errno 12' 'made 3'
  stderr_count 1 '[quota]'
}

test_sixteen_racers_get_exactly_the_quota_and_a_killed_ones_share_returns() {
  mlx5_fabric
  export LD_PRELOAD=$SHIM QPGUARD_QUOTA=100 PMIX_NAMESPACE=job OMPI_COMM_WORLD_SIZE=16
  local ways=(rc extended dlvsym ud) pids=() racer refusals
  for racer in {0..15}; do
    verbs signal 19 "${ways[racer % 4]}" 20 signal 19 >"$racer.out" 2>>racers.err &
    pids+=($!)
  done
  wait_until are_stopped 16 verbs
  kill -CONT "${pids[@]}"
  wait_until are_stopped 16 verbs
  equal "$(firmware_peak qps)" 100
  equal "$(cat ./*.out | grep -c 'errno 12')" 220
  equal "$(occurrences racers.err 'qpguard: [quota]')" 1

  IFS=: read -r racer refusals < <(grep -c errno {0..15}.out | sort -t: -k2n)
  kill -KILL "${pids[${racer%.out}]}"
  wait "${pids[${racer%.out}]}" 2>/dev/null || true
  succeeds verbs rc 100
  stdout_lines 1 "made $((20 - refusals))"
}

test_a_wrapped_job_adapts_to_its_quota() {
  use_openib
  mlx5_fabric
  dies openmpi n1:1,n2:1 -x LD_PRELOAD="$SHIM" -x QPGUARD_QUOTA=6 -x QPGUARD_MODE=observe alltoall.openmpi
  stderr_has '[quota]'
  finishes_over_rdma openmpi n1:1,n2:1 -x LD_PRELOAD="$SHIM" -x QPGUARD_QUOTA=6 alltoall.openmpi
  finishes_over_rdma openmpi n1:1,n2:1 qpguard --quota 6 alltoall.openmpi 1 firmware-qps
  stdout_has 'rc=8 '
  stderr_lacks '[quota]'
}
