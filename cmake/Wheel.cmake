# What a wheel holds beside the Python files: the library and both commands, which need nothing but the C library.

# A second copy of LLVM would double the wheel, so here the command gets the compiler from the shared library.
get_target_property(sources dotptx SOURCES)
add_executable(dotptx_wheel ${sources})
target_link_libraries(dotptx_wheel PRIVATE dotptx_shared $<TARGET_FILE:dotptx_core> ${JANSSON_ARCHIVE}
                      Threads::Threads m ${CMAKE_DL_LIBS})
set_target_properties(dotptx_wheel PROPERTIES OUTPUT_NAME dotptx RUNTIME_OUTPUT_DIRECTORY wheel
                      INSTALL_RPATH "$ORIGIN/../lib")

# A wheel cannot hold links, so the library has one name.
set_property(TARGET dotptx_shared PROPERTY VERSION)
set_property(TARGET dotptx_shared PROPERTY SOVERSION)

# LLVM asks for shared compression libraries, which not every machine has.
foreach(pair "ZLIB::ZLIB;z" "zstd::libzstd_shared;zstd")
  list(POP_FRONT pair shared name)
  find_library(DOTPTX_STATIC_${name} lib${name}.a)
  if(DOTPTX_STATIC_${name})
    get_target_property(needs LLVMSupport INTERFACE_LINK_LIBRARIES)
    list(TRANSFORM needs REPLACE ${shared} ${DOTPTX_STATIC_${name}})
    set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${needs}")
  endif()
endforeach()

# What glibc a program needs is settled when it is linked.
set(DOTPTX_OLD_GLIBC "" CACHE PATH "The root of an older system, whose C library the wheel is linked against")
if(DOTPTX_OLD_GLIBC)
  set(old ${DOTPTX_OLD_GLIBC})
  add_library(dotptx_newer_glibc OBJECT ${CMAKE_CURRENT_LIST_DIR}/newer_glibc.c)
  foreach(target dotptx_shared dotptx_wheel dotptx-opt)
    target_link_options(${target} PRIVATE --sysroot=${old} -B${old}/usr/lib64 -L${old}/usr/lib64 -L${old}/lib64 -static-libgcc)
    target_link_libraries(${target} PRIVATE dotptx_newer_glibc pthread rt dl)
  endforeach()
endif()

install(TARGETS dotptx_wheel dotptx-opt DESTINATION dotptx/bin COMPONENT wheel)
install(TARGETS dotptx_shared DESTINATION dotptx/lib COMPONENT wheel)
install(DIRECTORY include/dotptx DESTINATION dotptx/include COMPONENT wheel)
install(FILES python/dotptx.pth DESTINATION . COMPONENT wheel)
