# libdotptx_runtime.a loads, inspects and launches what dotptx has compiled. It has no LLVM and no C++ in it.

set(runtime_objects)
foreach(folder Support Target Cuda emulator Runtime)
  list(APPEND runtime_objects $<TARGET_OBJECTS:dotptx_${folder}>)
  list(APPEND runtime_folders dotptx_${folder})
endforeach()

# As one object, so that the names which its parts and Jansson share can be made local, and cannot clash with a user's.
set(runtime_object ${PROJECT_BINARY_DIR}/dotptx_runtime.o)
add_custom_command(OUTPUT ${runtime_object} DEPENDS ${runtime_folders} ${runtime_objects}
  COMMAND ${CMAKE_LINKER} -r -o ${runtime_object} ${runtime_objects} ${JANSSON_ARCHIVE}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=dotptx_* ${runtime_object}
  COMMAND_EXPAND_LISTS VERBATIM)

add_library(dotptx_runtime STATIC ${runtime_object})
target_include_directories(dotptx_runtime INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:include>)
target_link_libraries(dotptx_runtime INTERFACE pthread m ${CMAKE_DL_LIBS})
set_target_properties(dotptx_runtime PROPERTIES EXPORT_NAME runtime LINKER_LANGUAGE C
                      ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
