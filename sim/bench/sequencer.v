// Runs a list of commands from the shared file, so that Python sleeps until the list ends.
// A list runs while `go` differs from `finished`. sim/storage.py defines commands and outcomes.
module shiftloom_bench_sequencer (
    input clk, go,
    output reg finished = 0,
    output reg [2:0] outcome = 0,
    output reg rst_n = 0,
    output reg [7:0] kernel = 0,  // the signals below are this kernel's
    output reg waiting = 0,
    input interrupt, moved,
    output reg awvalid = 0, wvalid = 0, arvalid = 0,
    output reg [31:0] address = 0, wdata = 0,
    input awready, wready, bvalid, arready, rvalid,
    input [31:0] rdata
);
  `include "storage.vh"

  localparam [7:0] END = 0, WRITE = 1, READ = 2, WAIT = 3, IDLE = 4, RESET = 5, FETCH = 255;
  localparam [2:0] COMPLETE = 0, RUNNING = 1, STALLED = 2, UNANSWERED = 3;
  localparam PATIENCE = 1000;  // cycles that a register access may take

  reg [7:0] state = FETCH;
  reg [31:0] at = 0, header, elapsed = 0, quiet = 0;

  task next;
    begin
      state <= FETCH;
      at <= at + 12;
      waiting <= 0;
      quiet <= 0;
    end
  endtask

  task stop(input [2:0] how);
    begin
      state <= FETCH;
      at <= 0;
      {waiting, awvalid, wvalid, arvalid} <= 0;
      outcome <= how;
      finished <= go;
    end
  endtask

  always @(posedge clk) begin
    elapsed <= elapsed + 1;
    case (state)
      FETCH:
      if (go != finished) begin
        header = peek(at);
        {kernel, state} <= header[15:0];
        address <= peek(at + 4);
        wdata <= peek(at + 8);
        elapsed <= 1;
        {awvalid, wvalid} <= {2{header[7:0] == WRITE}};
        arvalid <= header[7:0] == READ;
        waiting <= header[7:0] == WAIT;
        if (header[7:0] == RESET) rst_n <= 0;
      end
      WRITE: begin
        if (awready) awvalid <= 0;
        if (wready) wvalid <= 0;
        if (bvalid) next;
        else if (elapsed == PATIENCE) stop(UNANSWERED);
      end
      READ: begin
        if (arready) arvalid <= 0;
        if (rvalid) begin
          poke(at + 8, rdata);
          next;
        end else if (elapsed == PATIENCE) stop(UNANSWERED);
      end
      WAIT: begin
        quiet <= moved ? 0 : quiet + 1;
        if (interrupt) next;
        else if (quiet >= address) stop(STALLED);
        else if (elapsed >= wdata) stop(RUNNING);
      end
      IDLE, RESET:
      if (elapsed >= wdata) begin
        rst_n <= 1;
        next;
      end
      END: stop(COMPLETE);
    endcase
  end
endmodule
