# Finds LLVM and MLIR 22, and defines dotptx_mlir: their static libraries. Linked statically and hidden,
# they start faster and can share a process with another LLVM, such as Triton's.

find_package(MLIR REQUIRED CONFIG HINTS ${PROJECT_SOURCE_DIR}/.deps/llvm /usr/lib/llvm-22)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "dotptx needs MLIR 22, but found ${LLVM_PACKAGE_VERSION} in ${MLIR_DIR}")
endif()

llvm_map_components_to_libnames(llvm_archives NVPTXCodeGen NVPTXDesc NVPTXInfo BitReader IRReader Linker ipo ScalarOpts)
add_library(dotptx_llvm INTERFACE IMPORTED)
target_link_libraries(dotptx_llvm INTERFACE ${llvm_archives})

# Packagers make every MLIR archive depend on the shared libLLVM. Point them at the archives instead.
get_directory_property(imported IMPORTED_TARGETS)
foreach(library ${imported})
  if(library MATCHES "^MLIR")
    get_target_property(needs ${library} INTERFACE_LINK_LIBRARIES)
    if(needs)
      list(TRANSFORM needs REPLACE "^(LLVM|\\$<LINK_ONLY:LLVM>)$" dotptx_llvm)
      set_target_properties(${library} PROPERTIES INTERFACE_LINK_LIBRARIES "${needs}")
    endif()
  endif()
endforeach()

add_library(dotptx_mlir INTERFACE)
target_link_libraries(dotptx_mlir INTERFACE
  MLIRCAPIIR MLIRCAPILLVM MLIRCAPINVVM MLIRCAPITarget MLIRCAPITransforms
  MLIRArithDialect MLIRMathDialect MLIRSCFDialect MLIRControlFlowDialect MLIRUBDialect
  MLIRBuiltinToLLVMIRTranslation MLIRLLVMToLLVMIRTranslation MLIRNVVMToLLVMIRTranslation dotptx_llvm)

# Debian's LLVM also names the Z3 solver, by a path that need not exist. Nothing here uses it.
get_target_property(needs LLVMSupport INTERFACE_LINK_LIBRARIES)
list(FILTER needs EXCLUDE REGEX "libz3")
set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${needs}")
