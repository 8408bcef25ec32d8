// 32-bit words of the file that the bench shares with the host (see sim/storage.py).
`ifdef VERILATOR
import "DPI-C" function int unsigned peek(input int unsigned offset);
import "DPI-C" function void poke(input int unsigned offset, input int unsigned word);
`else
integer storage;
string storage_path;
initial if ($value$plusargs("storage=%s", storage_path)) storage = $fopen(storage_path, "r+b");

function [31:0] peek(input [31:0] offset);
  reg [31:0] bytes;
  integer ignored;
  begin
    $fflush(storage);  // the host may have written since the last read was buffered
    ignored = $fseek(storage, offset, 0);
    ignored = $fread(bytes, storage);
    peek = {bytes[7:0], bytes[15:8], bytes[23:16], bytes[31:24]};
  end
endfunction

task poke(input [31:0] offset, input [31:0] word);
  integer ignored;
  begin
    ignored = $fseek(storage, offset, 0);
    $fwrite(storage, "%u", word);
    $fflush(storage);
  end
endtask
`endif
