/* What the program `host` needs besides the driver: its options, its device and its files. */
#ifndef SHIFTLOOM_PROGRAM_H
#define SHIFTLOOM_PROGRAM_H

#include "kernels.h"

enum { CHECK_FAILED = 1, BAD_INPUT = 2 }; /* exit statuses */

typedef struct {
    const char *bundle, *kernel, *inputs, *targets, *output, *socket, *dma;
    char *uio;
    double timeout;
    char **rest; /* the arguments after the options, up to a NULL */
} options;

/* These print the cause and exit on any failure. */
_Noreturn void quit(int status, const char *format, ...);
options parse_options(int argc, char **argv, const char *usage, const char *default_kernel);
void open_device(sl_device *, const options *);
void check(sl_device *, sl_error);
void *room_for(size_t count, size_t size);
char *read_file(const char *path, size_t *size); /* with a NUL after it */
void write_file(const char *path, const void *data, size_t size);
float *read_numbers(const char *path, size_t *count); /* separated by commas or white space */

#endif
