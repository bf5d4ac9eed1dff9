dotptx_add_program(dotptx-opt main.cpp run_passes.c)
target_link_libraries(dotptx-opt PRIVATE MLIROptLib)
