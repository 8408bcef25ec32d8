# Stand-ins for Vivado's commands. Each prints its call, tab-separated, and returns a handle.
# Usage: tclsh vivado.tcl SCRIPT ARGUMENT...
namespace eval ipx {}

proc record {name args} {
    puts [join [list $name {*}$args] \t]
    return "$name:[lindex $args 0]:[lindex $args end]"
}

foreach name {
    create_project close_project add_files current_fileset update_compile_order set_property
    package_xo ipx::package_project ipx::current_core ipx::save_core ipx::infer_bus_interface
    ipx::associate_bus_interfaces ipx::get_memory_maps ipx::get_address_blocks ipx::add_register
    ipx::add_register_parameter
} {
    interp alias {} $name {} record $name
}

set argv [lassign $argv script]
source $script
