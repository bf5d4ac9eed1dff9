file(GLOB sources CONFIGURE_DEPENDS *.c)
dotptx_add_program(dotptx ${sources})
