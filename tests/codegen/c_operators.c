/* Fill and Gather through the generated C driver, with the data left on the device between them. */
#include <assert.h>
#include <string.h>

#include "kernels.h"

enum { ROWS = 7, WIDTH = 5, PICKS = 4, LOG2_INT32 = 2, INT32_INDICES = 1 };

int main(int argc, char **argv) {
    sl_device device;
    sl_buffer table, indices, picked;
    assert(argc == 2 && sl_open_simulator(&device, argv[1], SL_MANIFEST_CHECKSUM) == SL_OK);
    assert(sl_allocate(&device, ROWS * WIDTH * 4, &table) == SL_OK);
    assert(sl_allocate(&device, PICKS * 4, &indices) == SL_OK);
    assert(sl_allocate(&device, PICKS * WIDTH * 4, &picked) == SL_OK);

    fill_report filled;
    fill_arguments fill = {.bytes = WIDTH * 4, .element_size = LOG2_INT32};
    for (int row = 0; row < ROWS; row++) {
        fill.output = table.address + row * WIDTH * 4;
        fill.value = 1000 + row;
        assert(fill_launch(&device, &fill, &filled) == SL_OK && filled.cycles > 64);
    }

    int32_t rows[PICKS] = {6, 0, -2, 3};
    gather_report gathered;
    gather_arguments gather = {.data = table.address, .indices = indices.address, .output = picked.address,
                               .outer = 1, .length = ROWS, .count = PICKS, .inner = WIDTH, .rows = 1,
                               .element_size = LOG2_INT32, .index_type = INT32_INDICES};
    for (int bad = 1; bad >= 0; bad--) { /* a launch that fails, then one that must not */
        rows[1] = bad ? ROWS : 0;
        memcpy(indices.host, rows, sizeof rows);
        assert(sl_to_device(&device, &indices) == SL_OK);
        assert(gather_launch(&device, &gather, &gathered) == (bad ? SL_BAD_INDEX : SL_OK));
        assert(!bad || gathered.error_position == 1);
    }
    assert(sl_from_device(&device, &picked) == SL_OK);
    for (int n = 0; n < PICKS * WIDTH; n++)
        assert(((int32_t *)picked.host)[n] == 1000 + (rows[n / WIDTH] + ROWS) % ROWS);

    fill.output = 0;
    assert(fill_launch(&device, &fill, &filled) == SL_BUS_ERROR);
    fill.element_size = 1000;
    assert(fill_launch(&device, &fill, &filled) == SL_INVALID && strstr(device.message, "element_size"));

    sl_free(&device, &table);
    sl_free(&device, &indices);
    sl_free(&device, &picked);
    sl_close(&device);
    return 0;
}
