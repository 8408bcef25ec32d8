#define _POSIX_C_SOURCE 200809L
#include "shiftloom.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

void sl_close(sl_device *device) {
    if (device->platform) device->platform->close(device);
    device->platform = NULL;
}

sl_error sl_allocate(sl_device *device, size_t size, sl_buffer *buffer) {
    *buffer = (sl_buffer){0};
    SL_TRY(device->platform->allocate(device, size ? size : 1, buffer));
    buffer->size = size;
    return SL_OK;
}

void sl_free(sl_device *device, sl_buffer *buffer) {
    sl_device quiet = *device; /* freeing follows errors, whose message must survive it */
    if (buffer->host) device->platform->free(&quiet, buffer);
    *buffer = (sl_buffer){0};
}

sl_error sl_to_device(sl_device *device, const sl_buffer *buffer) {
    return buffer->size ? device->platform->to_device(device, buffer) : SL_OK;
}

sl_error sl_from_device(sl_device *device, const sl_buffer *buffer) {
    return buffer->size ? device->platform->from_device(device, buffer) : SL_OK;
}

sl_error sl_reset(sl_device *device) { return device->platform->reset(device); }

sl_error sl_run(sl_device *device, unsigned kernel, uint32_t arguments_at, const uint32_t *arguments,
                size_t argument_words, uint32_t results_at, uint32_t *results, size_t result_words) {
    const sl_platform *platform = device->platform;
    uint32_t control, start = SL_START;
    SL_TRY(platform->read(device, kernel, SL_CONTROL, &control, 1)); /* clears a stale done bit */
    if (!(control & SL_IDLE)) return sl_fail(device, SL_FAILED, "The kernel is still running.");
    SL_TRY(platform->write(device, kernel, arguments_at, arguments, argument_words));
    SL_TRY(platform->write(device, kernel, SL_CONTROL, &start, 1));
    sl_error error = platform->wait(device, kernel);
    if (!error) return platform->read(device, kernel, results_at, results, result_words);
    sl_device quiet = *device;
    sl_reset(&quiet); /* or it would go on writing to buffers that the caller now frees */
    return error;
}

sl_error sl_status(sl_device *device, uint64_t status, uint64_t error_position) {
    switch (status) {
    case 0:
        return SL_OK;
    case 1:
        return sl_fail(device, SL_BUS_ERROR, "The kernel stopped on a bus error.");
    case 2:
        return sl_fail(device, SL_BAD_INDEX,
                       "The kernel stopped on a bad index at position %" PRIu64 ".", error_position);
    default:
        return sl_fail(device, SL_MISALIGNED, "The kernel stopped on a misaligned pointer.");
    }
}

sl_error sl_fail(sl_device *device, sl_error error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(device->message, sizeof device->message, format, arguments);
    va_end(arguments);
    return error;
}

double sl_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
