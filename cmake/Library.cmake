# libdotptx.so, and the installation of everything.

# Our objects go in directly, because nothing from an archive is exported. The library calls its own functions, even
# where the program also holds the runtime library.
add_library(dotptx_shared SHARED ${objects})
target_link_libraries(dotptx_shared PRIVATE dotptx_core)
target_link_options(dotptx_shared PRIVATE -static-libstdc++ -static-libgcc LINKER:--no-undefined LINKER:-Bsymbolic
                    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_include_directories(dotptx_shared INTERFACE $<INSTALL_INTERFACE:include>)
set_target_properties(dotptx_shared PROPERTIES OUTPUT_NAME dotptx EXPORT_NAME dotptx LINKER_LANGUAGE CXX
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(dotptx PROPERTIES EXPORT_NAME cli)
include(${CMAKE_CURRENT_LIST_DIR}/Runtime.cmake)

# The program and the library look for NVIDIA's tools in ../libexec/dotptx. In the build tree that is what set-up
# fetched or linked. An installation gets the files themselves, so that it can be moved.
set(cuda_tools ${PROJECT_SOURCE_DIR}/.deps/cuda)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
file(CREATE_LINK ${cuda_tools} ${PROJECT_BINARY_DIR}/libexec/dotptx SYMBOLIC)
file(GLOB_RECURSE cuda_files RELATIVE ${cuda_tools} ${cuda_tools}/cuda-*)
foreach(file ${cuda_files})
  file(REAL_PATH ${cuda_tools}/${file} real)
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET file FILENAME name)
  install(PROGRAMS ${real} DESTINATION libexec/dotptx/${folder} RENAME ${name} COMPONENT cuda OPTIONAL)
endforeach()

install(TARGETS dotptx dotptx_shared dotptx_runtime EXPORT dotptx
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
install(TARGETS dotptx-opt DESTINATION bin OPTIONAL)
install(DIRECTORY include/dotptx DESTINATION include)
install(EXPORT dotptx NAMESPACE dotptx:: FILE dotptx-targets.cmake DESTINATION lib/cmake/dotptx)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(dotptx-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/dotptx-config.cmake ${PROJECT_BINARY_DIR}/dotptx-config-version.cmake
        DESTINATION lib/cmake/dotptx)
foreach(package dotptx dotptx-runtime)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/${package}.pc.in ${package}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${package}.pc DESTINATION lib/pkgconfig)
endforeach()
