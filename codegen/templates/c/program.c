#define _POSIX_C_SOURCE 200809L
#include "program.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char common_usage[] =
    "  -s SOCKET   the simulator, as offered by `shiftloom serve`\n"
    "  -u UIO,...  or a board: a UIO device for each kernel, such as /dev/uio0\n"
    "  -d NAME     the board's u-dma-buf (default udmabuf0)\n"
    "  -w SECONDS  the time-out of one launch";

void quit(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("host: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    fflush(NULL);
    _Exit(status);
}

static void check_bundle(const char *bundle) {
    char *path = room_for(strlen(bundle) + sizeof "/manifest.json", 1);
    size_t size;
    sprintf(path, "%s/manifest.json", bundle);
    char *manifest = read_file(path, &size);
    if (!strstr(manifest, SL_MANIFEST_CHECKSUM))
        quit(BAD_INPUT, "This program was built from another bundle than %s. Build that one's.", bundle);
    free(manifest);
    free(path);
}

options parse_options(int argc, char **argv, const char *usage, const char *default_kernel) {
    options chosen = {.kernel = default_kernel, .dma = "udmabuf0"};
    char *end;
    for (int flag; (flag = getopt(argc, argv, "b:n:i:t:o:s:u:d:w:h")) != -1;) {
        switch (flag) {
        case 'b': chosen.bundle = optarg; break;
        case 'n': chosen.kernel = optarg; break;
        case 'i': chosen.inputs = optarg; break;
        case 't': chosen.targets = optarg; break;
        case 'o': chosen.output = optarg; break;
        case 's': chosen.socket = optarg; break;
        case 'u': chosen.uio = optarg; break;
        case 'd': chosen.dma = optarg; break;
        case 'w':
            chosen.timeout = strtod(optarg, &end);
            if (*end || !(chosen.timeout > 0 && chosen.timeout < 4e6))
                quit(BAD_INPUT, "-w takes a positive number of seconds, not %s.", optarg);
            break;
        case 'h':
            printf("%s%s\n", usage, common_usage);
            exit(0);
        default: quit(BAD_INPUT, "See `host -h`.");
        }
    }
    if (!chosen.bundle || !chosen.socket == !chosen.uio)
        quit(BAD_INPUT, "Give -b, and either -s or -u.\n%s%s", usage, common_usage);
    check_bundle(chosen.bundle);
    chosen.rest = argv + optind;
    return chosen;
}

void open_device(sl_device *device, const options *chosen) {
    if (chosen->socket) {
        check(device, sl_open_simulator(device, chosen->socket, SL_MANIFEST_CHECKSUM));
    } else {
        const char *paths[SL_KERNELS];
        for (unsigned n = 0; n < SL_KERNELS; n++)
            if (!(paths[n] = strtok(n ? NULL : chosen->uio, ",")))
                quit(BAD_INPUT, "-u takes a device for each of the %d kernels.", SL_KERNELS);
        check(device, sl_open_uio(device, paths, SL_KERNELS, chosen->dma));
    }
    if (chosen->timeout) device->timeout_ms = (uint32_t)ceil(1000 * chosen->timeout);
}

void check(sl_device *device, sl_error error) {
    if (error) quit(error == SL_INVALID ? BAD_INPUT : CHECK_FAILED, "%s", device->message);
}

void *room_for(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) quit(BAD_INPUT, "Out of memory. Use less data at once.");
    return memory;
}

char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    if (!file || (getc(file) == EOF && ferror(file)) || fseek(file, 0, SEEK_END) || ftell(file) < 0)
        quit(BAD_INPUT, "%s: %s.", path, strerror(errno));
    *size = (size_t)ftell(file);
    char *data = room_for(*size + 1, 1);
    rewind(file);
    if (fread(data, 1, *size, file) != *size) quit(BAD_INPUT, "%s can't be read whole.", path);
    fclose(file);
    return data;
}

void write_file(const char *path, const void *data, size_t size) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file))
        quit(BAD_INPUT, "%s: %s.", path, strerror(errno));
}

#define BLANKS " \t\""
#define SEPARATORS ",;"

/* Whether a line is an empty row or, above the numbers, has no cell that starts like one. */
static bool is_skipped(const char *line, bool above) {
    for (; *(line += strspn(line, BLANKS SEPARATORS)); line += strcspn(line, BLANKS SEPARATORS))
        if (!above || strchr("+-.0123456789", *line)) return false;
    return true;
}

float *read_numbers(const char *path, size_t *count) {
    size_t size, tight_commas = 0, other_gaps = 0;
    char *text = read_file(path, &size), *end;
    char *start = strncmp(text, "\xEF\xBB\xBF", 3) ? text : text + 3; /* a byte order mark */
    float *numbers = room_for(size / 2 + 1, sizeof *numbers);
    bool has_points = strchr(text, '.');
    if (strlen(text) < size) quit(BAD_INPUT, "%s is not text. `shiftloom run` reads other formats.", path);
    *count = 0;
    for (char *next = strtok(start, "\r\n"); next; next = strtok(NULL, "\r\n")) {
        if (is_skipped(next, !*count)) continue;
        while (*(next += strspn(next, BLANKS))) {
            double number = strtod(next, &end);
            if (end == next || !(fabs(number) <= FLT_MAX) || !strchr(BLANKS SEPARATORS, *end))
                quit(BAD_INPUT, "%s: value %zu is not a finite number. Correct it.", path, *count + 1);
            numbers[(*count)++] = (float)number;
            next = end + strspn(end, BLANKS);
            tight_commas += *end == ',' && isdigit((unsigned char)end[1]);
            other_gaps += *next && *next != ',';
            next += *next && strchr(SEPARATORS, *next);
        }
    }
    bool all_pairs = *count > 2 && *count == 2 * tight_commas && !has_points;
    if (tight_commas && (other_gaps || all_pairs))
        quit(BAD_INPUT, "%s: a comma may be a decimal mark. Write decimal points.", path);
    free(text);
    return numbers;
}
