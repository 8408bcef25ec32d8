// One full-duplex AXI4 port onto device memory: a beat a cycle each way, in order.
// A read's first beat comes `latency` cycles after its address, and a write's response as long
// after its last beat. Each channel pauses in `stall` of 256 cycles.
module shiftloom_bench_memory #(
    parameter BYTES = 16, ID_BITS = 1, IN_FLIGHT = 32,
    parameter [63:0] BASE = 0, CAPACITY = 0,
    parameter [31:0] ACCESS_AT = 0, DATA_AT = 0
) (
    input clk, rst_n,
    input [31:0] latency, seed,
    input [7:0] stall,
    output reg [2:0] violation,  // the first broken rule: an index into VIOLATIONS in server.py

    input arvalid, output reg arready, input [ID_BITS-1:0] arid,
    input [63:0] araddr, input [7:0] arlen, input [2:0] arsize, input [1:0] arburst,
    output reg rvalid, input rready, output reg [ID_BITS-1:0] rid,
    output reg [8*BYTES-1:0] rdata, output reg [1:0] rresp, output reg rlast,

    input awvalid, output reg awready, input [ID_BITS-1:0] awid,
    input [63:0] awaddr, input [7:0] awlen, input [2:0] awsize, input [1:0] awburst,
    input wvalid, output reg wready, input [8*BYTES-1:0] wdata, input [BYTES-1:0] wstrb, input wlast,
    output reg bvalid, input bready, output reg [ID_BITS-1:0] bid, output reg [1:0] bresp
);
  `include "storage.vh"

  localparam [1:0] OKAY = 0, SLVERR = 2, DECERR = 3, INCR = 1;
  localparam MAPPED = 0, READ_FAILS = 1, WRITE_FAILS = 2;  // bits of a bus word's access byte

  // Rings of the bursts in flight. A counter, modulo the size, is the next entry for its channel.
  reg [63:0] read_address[0:IN_FLIGHT-1], write_address[0:IN_FLIGHT-1];
  reg [63:0] read_due[0:IN_FLIGHT-1], write_due[0:IN_FLIGHT-1];
  reg [7:0] read_left[0:IN_FLIGHT-1], write_left[0:IN_FLIGHT-1];
  reg [ID_BITS-1:0] read_id[0:IN_FLIGHT-1], write_id[0:IN_FLIGHT-1];
  reg [1:0] write_response[0:IN_FLIGHT-1];
  reg [31:0] ar_count, r_count, r_retired, aw_count, w_count, b_count, b_retired;

  reg [63:0] now = 0, dice;
  reg [31:0] at, mask;
  reg [8*BYTES-1:0] beat;
  reg [1:0] response;
  integer slot, word;

  function [1:0] respond(input [63:0] address, input integer fails);
    reg [31:0] index, access;
    begin
      respond = DECERR;
      if (address - BASE < CAPACITY) begin
        index = (address - BASE) / BYTES;
        access = peek(ACCESS_AT + index / 4 * 4) >> 8 * (index % 4);
        if (access[MAPPED]) respond = access[fails] ? SLVERR : OKAY;
      end
    end
  endfunction

  task require(input holds, input [2:0] rule);
    if (holds !== 1'b1 && violation == 0) violation <= rule;
  endtask

  task check_burst(input [63:0] address, input [7:0] length, input [2:0] size, input [1:0] burst);
    begin
      require(burst == INCR && 1 << size == BYTES, 1);
      require(address[11:0] / BYTES + length < 4096 / BYTES, 2);
    end
  endtask

  always @(posedge clk) begin
    now = now + 1;
    if (!rst_n) begin
      {ar_count, r_count, r_retired, aw_count, w_count, b_count, b_retired} = 0;
      {arready, rvalid, awready, wready, bvalid, violation} <= 0;
      dice = {seed, 32'h9e3779b9};
    end else begin
      dice = dice ^ dice << 13;
      dice = dice ^ dice >> 7;
      dice = dice ^ dice << 17;

      if (rvalid && rready && rlast) r_retired = r_retired + 1;
      if (!rvalid || rready) begin
        rvalid <= 0;
        slot = r_count % IN_FLIGHT;
        if (r_count != ar_count && now >= read_due[slot] && dice[7:0] >= stall) begin
          response = respond(read_address[slot], READ_FAILS);
          at = DATA_AT + (read_address[slot] - BASE) / BYTES * BYTES;
          beat = {BYTES{8'hee}};
          if (response == OKAY)
            for (word = 0; word < BYTES / 4; word = word + 1) beat[32*word+:32] = peek(at + 4 * word);
          rvalid <= 1;
          rdata <= beat;
          rresp <= response;
          rid <= read_id[slot];
          rlast <= read_left[slot] == 0;
          if (read_left[slot] == 0) r_count = r_count + 1;
          read_left[slot] = read_left[slot] - 1;
          read_address[slot] = read_address[slot] + BYTES;
        end
      end
      if (arvalid && arready) begin
        check_burst(araddr, arlen, arsize, arburst);
        slot = ar_count % IN_FLIGHT;
        read_address[slot] = araddr;
        read_left[slot] = arlen;
        read_id[slot] = arid;
        read_due[slot] = now + latency - 1;
        ar_count = ar_count + 1;
      end
      arready <= ar_count - r_retired < IN_FLIGHT && dice[15:8] >= stall;

      if (bvalid && bready) b_retired = b_retired + 1;
      if (!bvalid || bready) begin
        bvalid <= 0;
        slot = b_count % IN_FLIGHT;
        if (b_count != w_count && now >= write_due[slot] && dice[23:16] >= stall) begin
          bvalid <= 1;
          bresp <= write_response[slot];
          bid <= write_id[slot];
          b_count = b_count + 1;
        end
      end
      if (wvalid && wready) begin
        slot = w_count % IN_FLIGHT;
        require(wlast == (write_left[slot] == 0), 3);
        response = respond(write_address[slot], WRITE_FAILS);
        at = DATA_AT + (write_address[slot] - BASE) / BYTES * BYTES;
        if (response != OKAY) write_response[slot] = response;
        else
          for (word = 0; word < BYTES / 4; word = word + 1) begin
            mask = {{8{wstrb[4*word+3]}}, {8{wstrb[4*word+2]}}, {8{wstrb[4*word+1]}}, {8{wstrb[4*word]}}};
            require(^(wdata[32*word+:32] & mask) !== 1'bx, 4);
            if (&mask) poke(at + 4 * word, wdata[32*word+:32]);
            else if (|mask) poke(at + 4 * word, wdata[32*word+:32] & mask | peek(at + 4 * word) & ~mask);
          end
        if (write_left[slot] == 0) w_count = w_count + 1;
        write_left[slot] = write_left[slot] - 1;
        write_address[slot] = write_address[slot] + BYTES;
        write_due[slot] = now + latency - 1;
      end
      if (awvalid && awready) begin
        check_burst(awaddr, awlen, awsize, awburst);
        slot = aw_count % IN_FLIGHT;
        write_address[slot] = awaddr;
        write_left[slot] = awlen;
        write_id[slot] = awid;
        write_response[slot] = OKAY;
        aw_count = aw_count + 1;
      end
      awready <= aw_count - b_retired < IN_FLIGHT && dice[31:24] >= stall;
      wready <= w_count != aw_count && dice[39:32] >= stall;
    end
  end
endmodule
