/* Stands in for Linux's UIO and u-dma-buf, and forwards to the server at $SOCKET. Link it with
 * --wrap=open,--wrap=write, which sends the platform's calls here; no real device is opened.
 * Mappings are plain files, so bytes reach the simulated device only in a sync, and registers
 * when the interrupt is unmasked. */
#define _GNU_SOURCE
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels.h"

enum { MEMORY = 5 * 4096, WORDS = 64 }; /* so small that a batch must go in pieces */
enum { OTHER, UIO, FOR_DEVICE, FOR_CPU };

static sl_device simulator;
static sl_buffer memory;
static uint32_t *registers;
static unsigned char *cache;
static int roles[1024];

ssize_t __real_write(int, const void *, size_t);

static void must(sl_error error) {
    if (error) fprintf(stderr, "stand-in: %s\n", simulator.message), abort();
}

static void *mapped(int file, size_t size) {
    assert(ftruncate(file, (off_t)size) == 0);
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

int __wrap_open(const char *path, int flags, ...) {
    (void)flags;
    if (!simulator.platform) {
        must(sl_open_simulator(&simulator, getenv("SOCKET"), SL_MANIFEST_CHECKSUM));
        must(sl_allocate(&simulator, MEMORY, &memory));
    }
    int file = memfd_create("stand-in", 0);
    roles[file] = OTHER;
    if (!strcmp(path, "/sys/class/u-dma-buf/stand-in-dma/phys_addr")) dprintf(file, "0x%016llx\n", (unsigned long long)memory.address);
    else if (!strcmp(path, "/sys/class/u-dma-buf/stand-in-dma/size")) dprintf(file, "%d\n", MEMORY);
    else if (!strcmp(path, "/sys/class/u-dma-buf/stand-in-dma/sync_for_device")) roles[file] = FOR_DEVICE;
    else if (!strcmp(path, "/sys/class/u-dma-buf/stand-in-dma/sync_for_cpu")) roles[file] = FOR_CPU;
    else if (!strcmp(path, "/dev/stand-in-dma")) cache = mapped(file, MEMORY);
    else if (!strcmp(path, "stand-in-uio")) {
        roles[file] = UIO;
        registers = mapped(file, 4096);
        registers[0] = SL_IDLE;
    } else abort();
    lseek(file, 0, SEEK_SET);
    return file;
}

ssize_t __wrap_write(int file, const void *data, size_t size) {
    if (roles[file] == OTHER) return __real_write(file, data, size);
    if (roles[file] == UIO) {
        assert(size == 4 && registers[0] == SL_START && registers[1] == 1 && registers[2] == 1);
        must(sl_run(&simulator, 0, 0x10, registers + 4, WORDS, 0x10, registers + 4, WORDS));
        registers[0] = SL_DONE | SL_IDLE;
        return 4;
    }
    unsigned long long command = strtoull(data, NULL, 0);
    size_t offset = command >> 32, length = command & 0xFFFFFFF0;
    sl_buffer part = {memory.address + offset, cache + offset, length};
    assert(command & 1 && offset + length <= MEMORY);
    must(roles[file] == FOR_DEVICE ? sl_to_device(&simulator, &part) : sl_from_device(&simulator, &part));
    return (ssize_t)size;
}
