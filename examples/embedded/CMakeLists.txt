cmake_minimum_required(VERSION 3.21)
project(embedded C)

find_package(dotptx 0.1 REQUIRED)
dotptx_add_kernel(matmul ../matmul.ttir ARCH 75 80 90 120 NUM_STAGES 4)

add_executable(embedded main.c)
target_link_libraries(embedded PRIVATE matmul)
