# One program fuzzes every reader. The ordinary build only compiles it, which keeps it in step and under lint.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(fuzz_readers OBJECT ${sources})
if(DOTPTX_SANITIZER STREQUAL address)
  dotptx_add_program(dotptx-fuzz $<TARGET_OBJECTS:fuzz_readers>)
  # The sanitizer's library must see libFuzzer's hooks.
  get_target_property(options dotptx-fuzz LINK_OPTIONS)
  list(FILTER options EXCLUDE REGEX exclude-libs)
  set_target_properties(dotptx-fuzz PROPERTIES LINK_OPTIONS "${options};-fsanitize=fuzzer")
endif()
