# shellcheck shell=bash
# The quota, where only a real kernel can make a create fail halfway.

# Soft-RoCE creates a QP, finds that it cannot map its rings, and destroys it.
test_a_create_that_the_provider_undoes_frees_only_its_own_claim() {
  echo 500 >/proc/sys/vm/max_map_count
  succeeds qpguard --quota 4 verbs rc 3 use_maps 0 rc 3 free_maps 0 rc 9
  stderr_has '[map-count]' '[quota]'
  stdout_has "made 4"
}
