# Builds the driver as libshiftloom.a, and the program `host`.
CFLAGS ?= -O2
FLAGS = -std=c11 -Wall -Wextra -Werror $(CFLAGS)
DRIVER = shiftloom.o kernels.o platform_sim.o platform_uio.o

host: host.o program.o libshiftloom.a
	$(CC) $(FLAGS) $(LDFLAGS) -o $@ $^ -lm

libshiftloom.a: $(DRIVER)
	$(AR) rcs $@ $^

%.o: %.c shiftloom.h kernels.h program.h
	$(CC) $(FLAGS) -c -o $@ $<

clean:
	$(RM) host libshiftloom.a *.o

.PHONY: clean
