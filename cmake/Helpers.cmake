include(CheckLinkerFlag)

# The default linker takes many seconds over LLVM's archives.
foreach(linker lld gold)
  check_linker_flag(CXX -fuse-ld=${linker} HAVE_LINKER_${linker})
  if(HAVE_LINKER_${linker})
    # A file that was written through a mapping stays cached in small pages, and starts milliseconds slower.
    add_link_options(-fuse-ld=${linker} LINKER:--no-mmap-output-file)
    break()
  endif()
endforeach()
# The build ID keys the cache.
add_link_options(LINKER:--build-id LINKER:--gc-sections LINKER:--as-needed LINKER:--exclude-libs,ALL)

# Defines the object library dotptx_<folder> from the C files under lib/<folder> and any further sources.
function(dotptx_add_library folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/lib/${folder}/*.c)
  if(sources OR ARGN)
    add_library(dotptx_${folder} OBJECT ${sources} ${ARGN})
  endif()
endfunction()

# Defines a program that may use anything in lib/. A fixed address and a static C++ library spare it most
# of the relocations that would otherwise dominate a short compile.
function(dotptx_add_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE dotptx_core)
  target_link_options(${name} PRIVATE -no-pie -static-libstdc++ -static-libgcc)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()

function(dotptx_add_unit_test source)
  get_filename_component(name ${source} NAME_WE)
  dotptx_add_program(unit_${name} ${source})
  set_target_properties(unit_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY test/unit)
  add_test(NAME ${name} COMMAND unit_${name})
endfunction()
