/* The runtime under the generated drivers in kernels.h. It has no global state. Use a device from
 * one thread at a time. Data in buffers is little-endian. */
#ifndef SHIFTLOOM_H
#define SHIFTLOOM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The Vitis handshake, which every kernel has at the same place. */
enum { SL_CONTROL = 0x00, SL_GIE = 0x04, SL_IER = 0x08, SL_ISR = 0x0C };
enum { SL_START = 1, SL_DONE = 2, SL_IDLE = 4 };

/* After any error, the device's `message` says what happened. */
typedef enum {
    SL_OK,
    SL_INVALID,   /* a bad argument */
    SL_NO_MEMORY, /* on the host or the device */
    SL_TIMEOUT,
    SL_FAILED, /* the platform or the hardware */
    SL_BUS_ERROR,
    SL_BAD_INDEX, /* the report has its position */
    SL_MISALIGNED
} sl_error;

/* Bytes on the device, and the host's copy. Only a migration carries one to the other. */
typedef struct {
    uint64_t address;
    void *host;
    size_t size;
} sl_buffer;

typedef struct sl_device sl_device;

/* All that a new platform must supply. `kernel` is an index into the manifest's kernels. */
typedef struct {
    sl_error (*write)(sl_device *, unsigned kernel, uint32_t offset, const uint32_t *, size_t count);
    sl_error (*read)(sl_device *, unsigned kernel, uint32_t offset, uint32_t *, size_t count);
    sl_error (*allocate)(sl_device *, size_t size, sl_buffer *); /* size is at least 1 */
    void (*free)(sl_device *, const sl_buffer *);
    sl_error (*to_device)(sl_device *, const sl_buffer *);
    sl_error (*from_device)(sl_device *, const sl_buffer *);
    sl_error (*wait)(sl_device *, unsigned kernel); /* for `timeout_ms`; clears the done bit */
    sl_error (*reset)(sl_device *);
    void (*close)(sl_device *);
} sl_platform;

struct sl_device {
    const sl_platform *platform;
    void *context;       /* the platform's */
    uint32_t timeout_ms; /* for one launch; opening sets a default, which you may change */
    char message[256];
};

/* The device that `shiftloom serve` offers. `checksum` is SL_MANIFEST_CHECKSUM. */
sl_error sl_open_simulator(sl_device *, const char *socket_path, const char *checksum);

/* Linux: a UIO device ("/dev/uio0") for each kernel, and a u-dma-buf by its name ("udmabuf0"). */
sl_error sl_open_uio(sl_device *, const char *const *uio_paths, unsigned kernels, const char *dma);

/* Free all buffers first. Safe after a failed opening. */
void sl_close(sl_device *);

sl_error sl_allocate(sl_device *, size_t size, sl_buffer *);
void sl_free(sl_device *, sl_buffer *); /* safe on a zeroed or freed buffer */
sl_error sl_to_device(sl_device *, const sl_buffer *);
sl_error sl_from_device(sl_device *, const sl_buffer *);
sl_error sl_reset(sl_device *);

/* For the generated drivers and for platforms. */

typedef struct {
    const void *data;
    size_t size;
} sl_input;

typedef struct {
    void *data;
    size_t size;
} sl_output;

/* Write the arguments, start, wait, and read the results. A kernel that doesn't end is reset. */
sl_error sl_run(sl_device *, unsigned kernel, uint32_t arguments_at, const uint32_t *arguments,
                size_t argument_words, uint32_t results_at, uint32_t *results, size_t result_words);
sl_error sl_status(sl_device *, uint64_t status, uint64_t error_position);
sl_error sl_fail(sl_device *, sl_error, const char *format, ...);
double sl_seconds(void); /* on a monotonic clock */

#define SL_TRY(call)                      \
    do {                                  \
        sl_error sl_failure = (call);     \
        if (sl_failure) return sl_failure; \
    } while (0)

#ifdef __cplusplus
}
#endif
#endif
