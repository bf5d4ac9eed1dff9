file(GLOB sources CONFIGURE_DEPENDS *.c)
dotptx_add_program(dotptx ${sources})
target_link_options(dotptx PRIVATE LINKER:--warn-unresolved-symbols)
