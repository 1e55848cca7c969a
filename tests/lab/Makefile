# Run by ./build, in $LAB. Each of the first four targets is all that one kind of run needs.
VPATH := $(ROOT)/tests/lab/guest $(ROOT)/tests/programs $(ROOT)/tests/bench
CFLAGS := -O2 -Wall -Wextra -Werror -pthread
.PHONY: demo guest all bench

demo: mlx5-driver mlx5-control mlx5-preload.so alltoall.openmpi
guest: initrd ib-persona.so
all: demo guest alltoall.mpich gather.openmpi settings.openmpi settings.mpich spawner.openmpi ucx-star
all: psm-open psm2-open observe observe.asan hello.musl killer other-preload.so lazy-plugin.so
all: verbs churn shuffle pool-hazards hazard-threads hazard-fork hazard-constructor hazard-plugin
all: weak-probe environment-watcher future-provider mock-verbs/verbs mock-verbs/regions
all: ring.openmpi ring.mpich spawner.mpich put.openmpi one-sided.openmpi alltoall-static.mpich start-watcher
all: alltoall-mpif.openmpi alltoall-f08.openmpi alltoall-mpif.mpich alltoall-f08.mpich
all: hypercube.openmpi fresh-buffers.openmpi profiler.so serial-mpi.so mpi-probe mpi-probe.lazy
all: container-plugin.so unlinked-profiler.so hello.musl-static mpi-probe.musl weak-probe.musl
bench: all timed-start.openmpi race mock-verbs/hooks pingpong.openmpi pingpong.mpich starts-mpi.mpich empty-start.so

# The mock mlx5 fabric.
MLX5 := $(ROOT)/tests/lab/mlx5
MLX5_PRELOAD := $(wildcard $(MLX5)/preload_*.c)
MLX5_DRIVER := $(filter-out $(MLX5_PRELOAD) %/control.c,$(wildcard $(MLX5)/*.c))
LIBC_VERSION := $(if $(filter x86_64,$(shell uname -m)),GLIBC_2.2.5,GLIBC_2.17)
mlx5-driver mlx5-control mlx5-preload.so: CFLAGS += -D_GNU_SOURCE
mlx5-driver mlx5-control mlx5-preload.so: $(wildcard $(MLX5)/*.h)
mlx5-driver: $(MLX5_DRIVER)
	$(CC) $(CFLAGS) $(MLX5_DRIVER) -o $@
mlx5-control: $(MLX5)/control.c
	$(CC) $(CFLAGS) $< -o $@
mlx5-preload.so: $(MLX5_PRELOAD) $(MLX5)/preload.map
	sed s/LIBC_VERSION/$(LIBC_VERSION)/ $(MLX5)/preload.map >preload.map
	$(CC) $(CFLAGS) -U_FORTIFY_SOURCE -DLIBC_VERSION='"$(LIBC_VERSION)"' -shared -fPIC $(MLX5_PRELOAD) -o $@ \
	  -Wl,--version-script,preload.map

# The guest.
vmlinuz: fetch-kernel
	$<
initrd: init vmlinuz
	install -m 755 $< initramfs/init
	cd initramfs && find . | cpio --quiet -o -H newc >../$@

# The mock verbs library, and programs that use it.
MOCK_VERBS := $(ROOT)/tests/lab/mock-verbs
mock-verbs/libibverbs.so.1: $(MOCK_VERBS)/verbs.c $(MOCK_VERBS)/verbs.map
	mkdir -p $(@D)
	$(CC) $(CFLAGS) -shared -fPIC -fsemantic-interposition $< -o $@ -Wl,-soname,$(@F),--version-script,$(word 2,$^)
mock-verbs/%: %.c client.h mock-verbs/libibverbs.so.1
	$(CC) $(CFLAGS) -DMOCK_VERBS $< -o $@ mock-verbs/libibverbs.so.1 -Wl,-rpath,'$$ORIGIN'

# MPI programs. TOOL/alltoall is for a release that scripts/fetch-tool has installed.
%.openmpi: %.c
	mpicc.openmpi $(CFLAGS) $< -o $@
%.mpich: %.c
	mpicc.mpich $(CFLAGS) -Wno-stringop-overflow $< -o $@
spawner.openmpi: settings.c
	mpicc.openmpi $(CFLAGS) -DSPAWNS $< -o $@
one-sided.openmpi: workers.c
	mpicc.openmpi $(CFLAGS) -DONE_SIDED $< -o $@
spawner.mpich: ring.c
	mpicc.mpich $(CFLAGS) -DSPAWNS $< -o $@
alltoall-static.mpich: alltoall.c
	$(CC) -O2 -w $< -o $@ -s $(shell pkg-config --cflags mpich) -l:libmpich.a -lhwloc -lucp -lucs -lm
alltoall-mpif.%: alltoall.F90
	mpif90.$* -w -fallow-argument-mismatch $< -o $@
alltoall-f08.%: alltoall.F90
	mpif90.$* -DF08 $< -o $@
FOR_TOOL = -O2 -w $< -o $@ -I$(TOOLS)/$(@D)/include -L$(TOOLS)/$(@D)/lib -Wl,-rpath,$(TOOLS)/$(@D)/lib,--allow-shlib-undefined
%/alltoall: alltoall.c
	mkdir -p $(@D)
	$(CC) $(FOR_TOOL) -lmpi
%/settings: settings.c %/alltoall
	$(CC) $(FOR_TOOL) -lmpi
openmpi/ring openmpi/workers: openmpi/%: %.c openmpi/alltoall
	$(CC) $(FOR_TOOL) -lmpi
mpich/fresh-buffers: fresh-buffers.c mpich/alltoall
	$(CC) $(FOR_TOOL) -lmpi
openmpi/one-sided: workers.c openmpi/alltoall
	$(CC) $(FOR_TOOL) -DONE_SIDED -lmpi
openmpi/alltoall-mpif: alltoall.F90 openmpi/alltoall
	gfortran $(FOR_TOOL) -fallow-argument-mismatch -lmpi_mpifh
openmpi/alltoall-f08: alltoall.F90 openmpi/alltoall
	gfortran $(FOR_TOOL) -DF08 -lmpi_usempif08 -lmpi_mpifh

# Other programs.
%.so: %.c
	$(CC) $(CFLAGS) -shared -fPIC $< -o $@ $(LDLIBS)
%.asan: %.c
	$(CC) $(CFLAGS) -fsanitize=address $< -o $@
%.musl: %.c
	musl-gcc $(CFLAGS) $< -o $@
%.musl-static: %.c
	musl-gcc $(CFLAGS) -static $< -o $@
weak-probe.musl: CFLAGS += -idirafter /usr/include -idirafter /usr/include/$(shell $(CC) -print-multiarch)
unlinked-profiler.so: CFLAGS += $(shell mpicc.openmpi --showme:compile)
container-plugin.so: CFLAGS += -DSLURM_RELEASE=$(shell dpkg-query --show slurmd | awk -F '[\t.]' '{ print $$2 * 65536 + $$3 * 256 }')
mpi-probe: CFLAGS += -Wl,-z,relro,-z,now
mpi-probe.lazy: mpi-probe.c
	$(CC) $(CFLAGS) $< -o $@ -Wl,-z,norelro,--hash-style=sysv
psm-open: psm-open.c
	$(CC) $(CFLAGS) $< -o $@ -lpsm_infinipath
psm2-open: psm-open.c
	$(CC) $(CFLAGS) -DPSM2 $< -o $@ -lpsm2
ucx-star: LDLIBS := -lucp -lucs
verbs churn shuffle pool-hazards hazard-threads hazard-fork: %: %.c client.h
	$(CC) $(CFLAGS) $< -o $@ -libverbs -lmlx5 -lefa
plugin.so: LDLIBS := -libverbs
hazard-constructor: hazard-constructor.c plugin.so
	$(CC) $(CFLAGS) $< -o $@ -Wl,--no-as-needed $(CURDIR)/plugin.so
# Each of these is a program and its library in one file.
environment-watcher future-provider start-watcher: %: %.c
	$(CC) $(CFLAGS) -DLIBRARY -shared -fPIC $< -o $@.so -Wl,-soname,$@.so
	$(CC) $(CFLAGS) $< -o $@ $@.so -Wl,-rpath,'$$ORIGIN'
