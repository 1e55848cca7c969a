# Run by ./build, in $LAB.
VPATH := $(ROOT)/tests/lab $(ROOT)/tests/programs $(ROOT)/tests/bench
CFLAGS := -O2 -Wall -Wextra -Werror -pthread

guest: initrd node-ssh ib-persona.so small-adapter.so alltoall.openmpi alltoall.mpich
all: guest gather.openmpi settings.openmpi settings.mpich spawner.openmpi observe observe.asan psm-open psm2-open
all: verbs stand-in/verbs hazard-threads hazard-fork hazard-constructor hazard-plugin other-preload.so churn shuffle killer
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
