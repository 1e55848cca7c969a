# shellcheck shell=bash
# `qpguard exports`, whose output a shell or Slurm reads.

test_values_stay_text_in_every_shell() {
  local awkward="libm.so.6:/a'b\$(touch ran)!c\`id\`;d"
  LD_PRELOAD=$awkward qpguard exports >for-sh 2>/dev/null
  LD_PRELOAD=$awkward qpguard exports --format csh >for-csh 2>/dev/null
  succeeds dash -c '. ./for-sh; printenv LD_PRELOAD'
  stdout_is "$SHIM:$awkward"
  succeeds tcsh -fc 'source for-csh; printenv LD_PRELOAD'
  stdout_is "$SHIM:$awkward"
  [[ ! -e ran ]] || fail 'a value was run'
}

test_a_line_break_in_a_value_gives_slurm_no_command() {
  succeeds env LD_PRELOAD=$'a\nprint injected' qpguard exports --format slurm
  stdout_lacks injected
}
