/* Linux: registers and interrupts through UIO, and buffers from one cached u-dma-buf.
 * Tested against the simulated RTL through a stand-in for those drivers, never on a board. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shiftloom.h"

enum { PAGE = 4096, TIMEOUT_MS = 30000 };
enum { BOTH_WAYS = 0, TO_DEVICE = 1, FROM_DEVICE = 2 }; /* u-dma-buf's sync directions */
enum { FREE_PAGE, FIRST_PAGE, LATER_PAGE };

typedef struct {
    int file;
    volatile uint32_t *registers;
} window;

typedef struct {
    char dma[64];
    uint64_t address;
    unsigned char *memory, *pages;
    size_t page_count;
    int stuck;
    unsigned kernels;
    window windows[];
} board;

static sl_error failed(sl_device *device, const char *path) {
    return sl_fail(device, SL_FAILED, "%s: %s.", path, strerror(errno));
}

/* Writes `text` to one of the u-dma-buf's attributes, or with no text reads its number. */
static sl_error attribute(sl_device *device, const char *name, const char *text, uint64_t *number) {
    char path[128], value[32] = "";
    snprintf(path, sizeof path, "/sys/class/u-dma-buf/%s/%s", ((board *)device->context)->dma, name);
    int file = open(path, text ? O_WRONLY : O_RDONLY);
    if (file < 0) return failed(device, path);
    ssize_t moved = text ? write(file, text, strlen(text)) : read(file, value, sizeof value - 1);
    sl_error error = moved <= 0 ? failed(device, path) : SL_OK;
    close(file);
    if (number) *number = strtoull(value, NULL, 0);
    return error;
}

static sl_error synchronize(sl_device *device, const sl_buffer *buffer, unsigned direction) {
    board *self = device->context;
    char command[32];
    unsigned long offset = (unsigned long)(buffer->address - self->address);
    unsigned long size = (buffer->size + 15) & ~15ul; /* the low four bits hold the command */
    snprintf(command, sizeof command, "0x%08X%08X", (unsigned)offset, (unsigned)size | direction << 2 | 1);
    return attribute(device, direction == FROM_DEVICE ? "sync_for_cpu" : "sync_for_device", command, NULL);
}

static sl_error to_device(sl_device *device, const sl_buffer *buffer) {
    return synchronize(device, buffer, TO_DEVICE);
}

static sl_error from_device(sl_device *device, const sl_buffer *buffer) {
    return synchronize(device, buffer, FROM_DEVICE);
}

static sl_error allocate(sl_device *device, size_t size, sl_buffer *buffer) {
    board *self = device->context;
    size_t wanted = (size - 1) / PAGE + 1, run = 0, end = 0;
    while (run < wanted && end < self->page_count) run = self->pages[end++] == FREE_PAGE ? run + 1 : 0;
    if (run < wanted) return sl_fail(device, SL_NO_MEMORY, "%s has no room for %zu more bytes.", self->dma, size);
    size_t first = end - wanted;
    sl_buffer found = {self->address + first * PAGE, self->memory + first * PAGE, size};
    SL_TRY(synchronize(device, &found, BOTH_WAYS)); /* no dirty line may later overwrite a result */
    memset(self->pages + first, LATER_PAGE, wanted);
    self->pages[first] = FIRST_PAGE;
    *buffer = found;
    return SL_OK;
}

static void release(sl_device *device, const sl_buffer *buffer) {
    board *self = device->context;
    if (self->stuck) return; /* a kernel that still runs may still write to it */
    size_t page = (size_t)(buffer->address - self->address) / PAGE;
    do self->pages[page++] = FREE_PAGE;
    while (page < self->page_count && self->pages[page] == LATER_PAGE);
}

static volatile uint32_t *register_at(sl_device *device, unsigned kernel, uint32_t offset) {
    return ((board *)device->context)->windows[kernel].registers + offset / 4;
}

static sl_error write_words(sl_device *device, unsigned kernel, uint32_t offset, const uint32_t *words, size_t count) {
    for (size_t n = 0; n < count; n++) register_at(device, kernel, offset)[n] = words[n];
    return SL_OK;
}

static sl_error read_words(sl_device *device, unsigned kernel, uint32_t offset, uint32_t *words, size_t count) {
    for (size_t n = 0; n < count; n++) words[n] = register_at(device, kernel, offset)[n];
    return SL_OK;
}

static sl_error wait_for(sl_device *device, unsigned kernel) {
    struct pollfd watch = {.fd = ((board *)device->context)->windows[kernel].file, .events = POLLIN};
    double deadline = sl_seconds() + 1e-3 * device->timeout_ms;
    for (;;) {
        /* A 1 written to a bit of the interrupt status toggles it, so this clears what is set. */
        *register_at(device, kernel, SL_ISR) = *register_at(device, kernel, SL_ISR);
        uint32_t control = *register_at(device, kernel, SL_CONTROL), unmask = 1, events;
        if (control & SL_DONE) return SL_OK;
        if ((control & (SL_START | SL_IDLE)) == SL_IDLE)
            return sl_fail(device, SL_FAILED, "The kernel was reset before it finished.");
        if (sl_seconds() > deadline) return sl_fail(device, SL_TIMEOUT, "The kernel did not finish in time.");
        if (write(watch.fd, &unmask, sizeof unmask) < 0)
            poll(NULL, 0, 1); /* no interrupt is wired */
        else if (poll(&watch, 1, 10) > 0 && read(watch.fd, &events, sizeof events) < 0 && errno != EINTR)
            return failed(device, "UIO");
    }
}

/* The kernel contract has no reset register, so this succeeds only if all are idle already. */
static sl_error reset(sl_device *device) {
    board *self = device->context;
    self->stuck = 0;
    for (unsigned kernel = 0; kernel < self->kernels; kernel++)
        self->stuck |= !(*register_at(device, kernel, SL_CONTROL) & SL_IDLE);
    return self->stuck ? sl_fail(device, SL_FAILED, "A kernel still runs. Load the bitstream again.") : SL_OK;
}

static void close_board(sl_device *device) {
    board *self = device->context;
    for (unsigned kernel = 0; kernel < self->kernels; kernel++) {
        munmap((void *)self->windows[kernel].registers, PAGE);
        close(self->windows[kernel].file);
    }
    if (self->memory) munmap(self->memory, self->page_count * PAGE);
    free(self->pages);
    free(self);
}

static const sl_platform platform = {write_words, read_words, allocate, release,    to_device,
                                     from_device, wait_for,   reset,    close_board};

static sl_error map(sl_device *device, const char *path, size_t size, int *file, void **memory) {
    if ((*file = open(path, O_RDWR)) < 0) return failed(device, path);
    *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *file, 0);
    if (*memory != MAP_FAILED) return SL_OK;
    sl_error error = failed(device, path);
    close(*file);
    return error;
}

static sl_error map_all(sl_device *device, const char *const *uio_paths, unsigned kernels) {
    board *self = device->context;
    char path[80];
    uint64_t size;
    int file;
    void *memory;
    SL_TRY(attribute(device, "phys_addr", NULL, &self->address));
    SL_TRY(attribute(device, "size", NULL, &size));
    self->page_count = (size_t)(size < UINT32_MAX ? size : UINT32_MAX) / PAGE; /* a sync has 32 bits */
    if (!(self->pages = calloc(self->page_count + 1, 1))) return sl_fail(device, SL_NO_MEMORY, "The host is out of memory.");
    snprintf(path, sizeof path, "/dev/%s", self->dma);
    SL_TRY(map(device, path, self->page_count * PAGE, &file, &memory));
    self->memory = memory;
    close(file);
    for (unsigned kernel = 0; kernel < kernels; kernel++) {
        SL_TRY(map(device, uio_paths[kernel], PAGE, &file, &memory));
        self->windows[self->kernels++] = (window){file, memory};
        *register_at(device, kernel, SL_GIE) = 1;
        *register_at(device, kernel, SL_IER) = 1;
    }
    return SL_OK;
}

sl_error sl_open_uio(sl_device *device, const char *const *uio_paths, unsigned kernels, const char *dma) {
    board *self = calloc(1, sizeof(board) + kernels * sizeof(window));
    *device = (sl_device){.context = self, .timeout_ms = TIMEOUT_MS};
    if (!self) return sl_fail(device, SL_NO_MEMORY, "The host is out of memory.");
    device->platform = &platform;
    snprintf(self->dma, sizeof self->dma, "%s", dma);
    sl_error error = map_all(device, uio_paths, kernels);
    if (error) sl_close(device);
    return error;
}
