// Plays the USB UART: joins the board's two serial pins to a pseudo-terminal.
// Usage: board DESCRIPTOR DIVISOR. It ends when its standard input does.
#include <poll.h>
#include <unistd.h>

#include <cstdlib>
#include <deque>

#include "Vboard.h"

namespace {

constexpr int kFrameBits = 10;
constexpr long kCyclesPerPoll = 1024;
// Time runs on for this long after the last byte, and then stands still until the next.
constexpr long kLingerCycles = 100000;

struct Sender {
    int divisor;
    std::deque<bool> levels = {};

    void queue(unsigned char byte) {
        const unsigned frame = 1u << (kFrameBits - 1) | byte << 1;
        for (int bit = 0; bit < kFrameBits; bit++) levels.insert(levels.end(), divisor, frame >> bit & 1);
    }

    bool next() {
        if (levels.empty()) return true;
        const bool level = levels.front();
        levels.pop_front();
        return level;
    }
};

struct Listener {
    int divisor;
    int elapsed = -1;  // cycles since the start bit fell
    unsigned char byte = 0;

    // Whether `byte` has just been completed by a good stop bit.
    bool sample(bool level) {
        if (elapsed < 0 && level) return false;
        if (++elapsed % divisor != divisor / 2) return false;
        if (elapsed / divisor < kFrameBits - 1) {
            byte = byte >> 1 | level << 7;
            return false;
        }
        elapsed = -1;
        return level;
    }
};

}  // namespace

int main(int, char **argv) {
    const int terminal = std::atoi(argv[1]), divisor = std::atoi(argv[2]);
    Vboard board;
    Sender sender{divisor};
    Listener listener{divisor};
    sender.levels.assign(kCyclesPerPoll, true);  // the board leaves its power-on reset

    for (long quiet = 0;;) {
        pollfd watched[] = {{terminal, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
        if (poll(watched, 2, quiet > kLingerCycles ? -1 : 0) < 0) continue;
        if (watched[1].revents) return 0;
        if (watched[0].revents) {
            unsigned char bytes[4096];
            const ssize_t count = read(terminal, bytes, sizeof bytes);
            if (count <= 0) return 1;
            for (ssize_t n = 0; n < count; n++) sender.queue(bytes[n]);
        }
        for (long cycle = 0; cycle < kCyclesPerPoll; cycle++) {
            board.ftdi_txd = sender.next();
            board.clk_25mhz = 0;
            board.eval();
            board.clk_25mhz = 1;
            board.eval();
            quiet = board.ftdi_txd && board.ftdi_rxd ? quiet + 1 : 0;
            if (listener.sample(board.ftdi_rxd) && write(terminal, &listener.byte, 1) != 1) return 1;
        }
    }
}
