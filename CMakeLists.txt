cmake_minimum_required(VERSION 3.21)
project(dotptx VERSION 0.1.0 LANGUAGES C CXX)

option(DOTPTX_WERROR "Treat compiler warnings as errors" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Assertions stay on in our C: they are cheap, and a wrong kernel is worse than a stopped compile.
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(Threads REQUIRED)
include(cmake/StaticMLIR.cmake)
include(cmake/Helpers.cmake)

add_compile_options(-Wall -Wextra -ffunction-sections -fdata-sections $<$<BOOL:${DOTPTX_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
include_directories(include lib ${PROJECT_BINARY_DIR}/lib)
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

# Each folder of lib/ is one object library.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/lib lib/*)
file(GLOB own_lists CONFIGURE_DEPENDS lib/*/CMakeLists.txt tools/*/CMakeLists.txt)
foreach(folder ${folders})
  if(${PROJECT_SOURCE_DIR}/lib/${folder}/CMakeLists.txt IN_LIST own_lists)
    add_subdirectory(lib/${folder})
    get_directory_property(defined DIRECTORY lib/${folder} BUILDSYSTEM_TARGETS)
    list(APPEND libraries ${defined})
  else()
    dotptx_add_library(${folder})
  endif()
endforeach()
get_directory_property(defined BUILDSYSTEM_TARGETS)
foreach(library ${libraries} ${defined})
  get_target_property(type ${library} TYPE)
  if(type STREQUAL OBJECT_LIBRARY)
    list(APPEND objects $<TARGET_OBJECTS:${library}>)
  endif()
endforeach()

target_compile_definitions(dotptx_Support PRIVATE DOTPTX_VERSION="${PROJECT_VERSION}")

# An archive, so that each program takes only the parts that it uses.
add_library(dotptx_core STATIC ${objects})
target_link_libraries(dotptx_core INTERFACE dotptx_mlir Threads::Threads m ${CMAKE_DL_LIBS})

foreach(list ${own_lists})
  if(list MATCHES "/(tools/[^/]+)/CMakeLists.txt$")
    add_subdirectory(${CMAKE_MATCH_1})
  endif()
endforeach()

include(cmake/Library.cmake)

enable_testing()
# A stand-in for the CUDA driver, through which the tests reach the code for real GPUs.
add_library(mock_cuda MODULE test/gpu/mock_cuda.c)
target_link_libraries(mock_cuda PRIVATE dotptx_core)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY test/mock
                      C_VISIBILITY_PRESET default)
file(GLOB unit_tests CONFIGURE_DEPENDS test/unit/*.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  dotptx_add_program(unit_${name} ${source})
  set_target_properties(unit_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY test/unit)
  add_test(NAME ${name} COMMAND unit_${name})
endforeach()
