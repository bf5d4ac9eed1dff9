# find_package(dotptx) gives:
#   dotptx::dotptx      the shared library, with the compiler
#   dotptx::runtime     the static library that only loads, inspects and launches
#   dotptx::cli         the dotptx program
#   dotptx_add_kernel()
include("${CMAKE_CURRENT_LIST_DIR}/dotptx-targets.cmake")

# dotptx_add_kernel(<name> <file.ttir> [ARCH <arch>...] [NUM_WARPS <n>] [NUM_STAGES <n>] [KERNEL <name>]
#                   [OPTIONS <word>...])
# Defines the static library <name>. Its header <name>.h declares <name>_launch(), which has a typed argument for
# each parameter of the kernel. ARCH is "portable" by default, and OPTIONS go to `dotptx compile`.
function(dotptx_add_kernel name source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "NUM_WARPS;NUM_STAGES;KERNEL" "ARCH;OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS OR DEFINED arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "dotptx_add_kernel(${name}): cannot use ${arg_UNPARSED_ARGUMENTS} ${arg_KEYWORDS_MISSING_VALUES}")
  endif()
  if(NOT DEFINED arg_ARCH)
    set(arg_ARCH portable)
  endif()
  string(REPLACE ";" "," arch "${arg_ARCH}")
  foreach(keyword NUM_WARPS NUM_STAGES KERNEL)
    if(DEFINED arg_${keyword})
      string(TOLOWER "--${keyword}" flag)
      string(REPLACE "_" "-" flag "${flag}")
      list(APPEND arg_OPTIONS "${flag}" "${arg_${keyword}}")
    endif()
  endforeach()

  get_filename_component(source "${source}" ABSOLUTE)
  string(MAKE_C_IDENTIFIER "${name}" identifier)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/dotptx-kernels/${name}")
  file(MAKE_DIRECTORY "${folder}")
  if(CMAKE_C_COMPILER_LOADED)
    set(code "${folder}/${name}.c")
  else()
    set(code "${folder}/${name}.cpp")
  endif()
  add_custom_command(OUTPUT "${code}" "${folder}/${name}.h" DEPENDS "${source}" dotptx::cli
    COMMAND dotptx::cli compile "${source}" --arch "${arch}" ${arg_OPTIONS} --emit c --name "${identifier}"
            -o "${code}" --header "${folder}/${name}.h"
    COMMENT "Compiling the kernel ${name} for ${arch}" VERBATIM)

  add_library(${name} STATIC "${code}" "${folder}/${name}.h")
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  target_link_libraries(${name} PUBLIC dotptx::runtime)
endfunction()
