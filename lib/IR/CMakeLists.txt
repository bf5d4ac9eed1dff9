find_program(MLIR_TBLGEN NAMES mlir-tblgen mlir-tblgen-22 HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)

# Makes <stem>.h.inc and <stem>.cpp.inc from <source>, which needs only Triton.td besides itself.
function(dotptx_tablegen stem source generator)
  set(extensions h cpp)
  set(parts decls defs)
  foreach(extension part IN ZIP_LISTS extensions parts)
    add_custom_command(OUTPUT ${stem}.${extension}.inc DEPENDS Dialects/${source} Dialects/Triton.td
      COMMAND ${MLIR_TBLGEN} -gen-${generator}-${part} ${CMAKE_CURRENT_SOURCE_DIR}/Dialects/${source} ${includes}
              -I${PROJECT_SOURCE_DIR}/lib --write-if-changed -o ${stem}.${extension}.inc)
    list(APPEND generated ${CMAKE_CURRENT_BINARY_DIR}/${stem}.${extension}.inc)
  endforeach()
  set(generated ${generated} PARENT_SCOPE)
endfunction()

dotptx_tablegen(TritonDialect Triton.td dialect)
dotptx_tablegen(TritonEnums Triton.td enum)
dotptx_tablegen(TritonTypes Triton.td typedef)
dotptx_tablegen(TritonOps TritonOps.td op)
dotptx_tablegen(TileDialect Tile.td dialect)
dotptx_tablegen(TileAttrs Tile.td attrdef)
dotptx_tablegen(TileTypes Tile.td typedef)
dotptx_tablegen(TileOps Tile.td op)

# Nearly every C file includes these, so they are made with the build files, and again when a definition changes.
find_program(LLVM_TBLGEN NAMES llvm-tblgen llvm-tblgen-22 HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
find_program(PYTHON python3 REQUIRED)
file(GLOB definitions Dialects/*.td)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${definitions} ops.def make_names.py)
execute_process(COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/make_names.py ${LLVM_TBLGEN} ${CMAKE_CURRENT_BINARY_DIR}
                        ${PROJECT_SOURCE_DIR}/lib ${MLIR_INCLUDE_DIRS} COMMAND_ERROR_IS_FATAL ANY)

file(GLOB glue CONFIGURE_DEPENDS Dialects/*.cpp)
dotptx_add_library(IR ${glue} ${generated})
# Generated code names parameters that it does not use.
set_source_files_properties(${glue} PROPERTIES COMPILE_OPTIONS -Wno-unused-parameter)
target_link_libraries(dotptx_mlir INTERFACE MLIRCAPIArith MLIRCAPIControlFlow MLIRCAPIFunc MLIRCAPIMath MLIRCAPISCF MLIRCAPIUB
                                            MLIRControlFlowToSCF MLIRTransforms)
