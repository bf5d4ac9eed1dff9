// All that a launch needs to know, and the text as which it travels inside each image: the value of a global
// variable named __dotptx_launch_<kernel>. docs/formats.md describes it.
#ifndef DOTPTX_CUDA_LAUNCH_DATA_H
#define DOTPTX_CUDA_LAUNCH_DATA_H

#include "Support/file.h"
#include "Support/json.h"

#include <dotptx/dotptx.h>

#define LAUNCH_DATA_PREFIX "__dotptx_launch_"

typedef struct {
  dotptx_kernel_info info;
  VEC(dotptx_param) params;
} LaunchData;

const char *launch_data_write(Arena *arena, const LaunchData *data);
// Fails unless the text is whole and consistent, and this release knows its version and target.
bool launch_data_read(Arena *arena, Bytes text, LaunchData *out);
LaunchData launch_data_copy(Arena *arena, const LaunchData *data);
json_t *launch_data_json(const LaunchData *data);

// The PTX with that variable at its end.
const char *ptx_with_launch_data(Arena *arena, const char *ptx, const LaunchData *data);
// The value of the next such variable in PTX, after which *at then points. Empty past the last.
Bytes ptx_next_launch_data(Arena *arena, const char **at);

#endif
