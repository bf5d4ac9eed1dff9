# pip runs CMake without the Makefile, so this fetches LLVM, MLIR and Jansson where the machine lacks them.
# It comes before project(), which needs a compiler.

if(NOT MLIR_DIR)
  execute_process(COMMAND bash ${CMAKE_SOURCE_DIR}/third_party/setup.sh compiler-only COMMAND_ERROR_IS_FATAL ANY)
  foreach(name CMAKE_PREFIX_PATH LD_LIBRARY_PATH)
    execute_process(COMMAND sh ${CMAKE_SOURCE_DIR}/third_party/with-deps printenv ${name}
                    OUTPUT_VARIABLE value OUTPUT_STRIP_TRAILING_WHITESPACE)
    set(ENV{${name}} "${value}")
  endforeach()
  # The build is another process, and TableGen may need libraries that set-up only unpacked.
  if(NOT "$ENV{LD_LIBRARY_PATH}" STREQUAL "")
    set_property(GLOBAL PROPERTY RULE_LAUNCH_CUSTOM "env 'LD_LIBRARY_PATH=$ENV{LD_LIBRARY_PATH}'")
  endif()
endif()
