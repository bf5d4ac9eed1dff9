# A build with no LLVM: the runtime library, with the emulator in it, and the unit tests of its parts.

include_directories(SYSTEM ${JANSSON_INCLUDE_DIR})
foreach(folder Support Target Cuda Runtime)
  dotptx_add_library(${folder})
endforeach()
add_subdirectory(lib/Emulator)
target_compile_definitions(dotptx_Support PRIVATE DOTPTX_VERSION="${PROJECT_VERSION}")
include(${CMAKE_CURRENT_LIST_DIR}/Runtime.cmake)

add_library(dotptx_core STATIC ${runtime_objects})
target_link_libraries(dotptx_core INTERFACE ${JANSSON_ARCHIVE} Threads::Threads m ${CMAKE_DL_LIBS})
foreach(name encoding float_rows json min_cut numbers parallel scalar)
  dotptx_add_unit_test(test/unit/${name}_test.c)
endforeach()
