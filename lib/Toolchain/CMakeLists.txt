dotptx_add_library(Toolchain llvm_passes.cpp)
