dotptx_add_program(dotptx-opt main.cpp readiness.c run_passes.c)
target_link_libraries(dotptx-opt PRIVATE MLIROptLib MLIRTransforms)
