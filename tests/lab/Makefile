# Run by ./build, in $LAB.
VPATH := $(ROOT)/tests/lab $(ROOT)/tests/programs $(ROOT)/tests/bench
CFLAGS := -O2 -Wall -Wextra -Werror -pthread

guest: initrd node-ssh ib-persona.so small-adapter.so alltoall.openmpi alltoall.mpich
all: guest gather.openmpi settings.openmpi settings.mpich spawner.openmpi observe observe.asan psm-open psm2-open
all: verbs stand-in/verbs hazard-threads hazard-fork hazard-constructor hazard-plugin other-preload.so churn shuffle killer
all: mlx5-driver mlx5-control mlx5-preload.so
all: hello.musl weak-probe lazy-plugin.so environment-watcher future-provider stand-in/regions pool-hazards
bench: all race stand-in/hooks pingpong.openmpi pingpong.mpich

vmlinuz: fetch-kernel
	$<
initrd: init vmlinuz
	install -m 755 $< initramfs/init
	cd initramfs && find . | cpio --quiet -o -H newc >../$@
node-ssh: $(ROOT)/tests/lab/node-ssh.sh
	install -m 755 $< $@

%.so: %.c
	$(CC) $(CFLAGS) -shared -fPIC $< -o $@ $(LDLIBS)
%.openmpi: %.c
	mpicc.openmpi $(CFLAGS) $< -o $@
%.mpich: %.c
	mpicc.mpich $(CFLAGS) -Wno-stringop-overflow $< -o $@
%.asan: %.c
	$(CC) $(CFLAGS) -fsanitize=address $< -o $@
spawner.openmpi: settings.c
	mpicc.openmpi $(CFLAGS) -DSPAWNS $< -o $@
psm-open: psm-open.c
	$(CC) $(CFLAGS) $< -o $@ -lpsm_infinipath
psm2-open: psm-open.c
	$(CC) $(CFLAGS) -DPSM2 $< -o $@ -lpsm2

verbs hazard-threads hazard-fork churn shuffle: %: %.c client.h
	$(CC) $(CFLAGS) $< -o $@ -libverbs -lmlx5 -lefa
plugin.so: LDLIBS := -libverbs
hazard-constructor: hazard-constructor.c plugin.so
	$(CC) $(CFLAGS) $< -o $@ -Wl,--no-as-needed $(CURDIR)/plugin.so
stand-in/libibverbs.so.1: stand-in-verbs.c stand-in-verbs.map
	mkdir -p stand-in
	$(CC) $(CFLAGS) -shared -fPIC -fsemantic-interposition $< -o $@ -Wl,-soname,$(@F),--version-script,$(word 2,$^)
stand-in/%: %.c client.h stand-in/libibverbs.so.1
	$(CC) $(CFLAGS) $< -o $@ stand-in/libibverbs.so.1 -Wl,-rpath,$(CURDIR)/stand-in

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
	$(CC) $(CFLAGS) -U_FORTIFY_SOURCE -DLIBC_VERSION='"$(LIBC_VERSION)"' -shared -fPIC $(MLX5_PRELOAD) -o $@ -Wl,--version-script,preload.map

hello.musl: hello.c
	musl-gcc $(CFLAGS) $< -o $@
pool-hazards: %: %.c client.h
	$(CC) $(CFLAGS) $< -o $@ -libverbs -lmlx5
environment-watcher: environment-watcher.c
	$(CC) $(CFLAGS) -DLIBRARY -shared -fPIC $< -o $@.so -Wl,-soname,$@.so
	$(CC) $(CFLAGS) $< -o $@ $@.so -Wl,-rpath,'$$ORIGIN'
future-provider: future-provider.c
	$(CC) $(CFLAGS) -DLIBRARY -shared -fPIC $< -o $@.so -Wl,-soname,$@.so
	$(CC) $(CFLAGS) $< -o $@ $@.so -Wl,-rpath,'$$ORIGIN'
