# libdotptx.so, and the installation of everything.

add_library(dotptx_shared SHARED $<TARGET_OBJECTS:dotptx_Driver>)
target_link_libraries(dotptx_shared PRIVATE dotptx_core)
target_link_options(dotptx_shared PRIVATE -static-libstdc++ -static-libgcc LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_include_directories(dotptx_shared INTERFACE $<INSTALL_INTERFACE:include>)
set_target_properties(dotptx_shared PROPERTIES OUTPUT_NAME dotptx EXPORT_NAME dotptx LINKER_LANGUAGE CXX
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# The program and the library look for NVIDIA's tools in ../libexec/dotptx first. In the build tree that is
# what set-up fetched, and an installation gets a copy.
set(cuda_tools ${PROJECT_SOURCE_DIR}/.deps/cuda)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
file(CREATE_LINK ${cuda_tools} ${PROJECT_BINARY_DIR}/libexec/dotptx SYMBOLIC)
install(DIRECTORY ${cuda_tools}/ DESTINATION libexec/dotptx USE_SOURCE_PERMISSIONS OPTIONAL)

install(TARGETS dotptx DESTINATION bin)
install(TARGETS dotptx-opt DESTINATION bin OPTIONAL)
install(TARGETS dotptx_shared EXPORT dotptx DESTINATION lib)
install(DIRECTORY include/dotptx DESTINATION include)
install(EXPORT dotptx NAMESPACE dotptx:: FILE dotptx-config.cmake DESTINATION lib/cmake/dotptx)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(dotptx-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(${CMAKE_CURRENT_LIST_DIR}/dotptx.pc.in dotptx.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/dotptx-config-version.cmake DESTINATION lib/cmake/dotptx)
install(FILES ${PROJECT_BINARY_DIR}/dotptx.pc DESTINATION lib/pkgconfig)
