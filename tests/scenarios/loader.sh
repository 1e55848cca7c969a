# shellcheck shell=bash
# The shim in processes that make unusual use of the loader.

test_a_program_that_probes_for_weak_verbs_finds_no_adapter_as_without_the_shim() {
  mlx5_fabric
  local verb
  for verb in list open; do
    succeeds weak-probe $verb
    stdout_is "0 adapters"
    succeeds qpguard weak-probe $verb
    stdout_is "0 adapters"
  done
}

test_a_program_that_probes_for_weak_verbs_can_look_at_the_adapters_once_libibverbs_is_loaded() {
  mlx5_fabric
  LD_PRELOAD=libibverbs.so.1 succeeds weak-probe list
  stdout_is "mlx5_0 has 131072 QPs" "1 adapters"
  LD_PRELOAD=libibverbs.so.1 succeeds qpguard weak-probe list
  stdout_is "mlx5_0 has 131072 QPs" "1 adapters"
  succeeds qpguard weak-probe list libibverbs.so.1
  stdout_has "1 adapters"
}

test_a_plugin_that_loads_libibverbs_on_its_first_verb_keeps_its_adapter() {
  mlx5_fabric
  succeeds qpguard hazard-plugin "$LAB/lazy-plugin.so" true
  stdout_has "1 adapters"
  stdout_lacks "0 adapters"
}

test_a_hooks_notice_is_said_once_and_only_by_a_program_that_opens_an_adapter() {
  mlx5_fabric adapters=2
  export QPGUARD_NOTICE=$'qpguard: a notice\t'
  LD_PRELOAD=$SHIM succeeds echo ran
  stderr_is_empty
  LD_PRELOAD=$SHIM succeeds ibv_devinfo
  stdout_has mlx5_0 mlx5_1
  stderr_count 1 $'qpguard: a notice\n'
}

test_the_shim_takes_itself_out_and_moves_no_variable() {
  LD_PRELOAD=$SHIM QPGUARD_MODE=off succeeds environment-watcher 'echo "[$LD_PRELOAD]"'
  stdout_is "in place" "[]"
}

test_on_musl_the_shim_loads_and_does_nothing() {
  shim_is_idle_on_musl "$SHIM"
}

test_a_private_command_with_more_arguments_than_todays_gets_them_all() {
  LD_PRELOAD=$SHIM succeeds future-provider
  stdout_is "2 3 4 5 6 7 8 9 10 11 12 13 14"
}

# The loader's last call unmaps its cache.
test_the_shim_makes_no_system_call_in_a_program_without_verbs() {
  succeeds strace -o /dev/stdout -E LD_PRELOAD="$SHIM" true
  stdout_has libqpguard.so
  equal "$(sed '0,/^munmap/d; s/(.*//' "$STDOUT" | head -1)" exit_group
}
