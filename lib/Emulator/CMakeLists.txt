# The emulator needs only Support, Jansson, libm and threads, so it can be carried to a machine without MLIR.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(dotptx_emulator OBJECT ${sources})
target_include_directories(dotptx_emulator PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/..)
set_target_properties(dotptx_emulator PROPERTIES POSITION_INDEPENDENT_CODE ON)
# Lane loops must be vectorised, and every rounding must be the one that the source spells out.
target_compile_options(dotptx_emulator PRIVATE -O3 -ffp-contract=off -fno-math-errno -fno-trapping-math)

find_package(Threads REQUIRED)
target_link_libraries(dotptx_emulator PUBLIC Threads::Threads m)
