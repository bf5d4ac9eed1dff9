// Checks a request to launch a module, and hands it to the module's device.
#include "Runtime/module.h"

static dotptx_error *read_args(Arena *arena, const dotptx_arg **args, size_t count, size_t size) {
  enum { MAX_ARGS = 1 << 16 };
  if (count > MAX_ARGS || (count && !*args))
    return error_new(DOTPTX_BAD_INPUT, "a launch has a list of at most %d arguments", MAX_ARGS);
  dotptx_arg *copies = NEW(arena, dotptx_arg, count);
  dotptx_error *error = NULL;
  for (size_t i = 0; i < count && !error; i++)
    error = read_sized(&copies[i], sizeof copies[i], (const char *)*args + i * size, size, "dotptx_arg");
  *args = copies;
  return error;
}

static dotptx_error *check_count(Arena *arena, const dotptx_module *module, size_t count) {
  static const char *const decorations[] = {[DOTPTX_PARAM_SCALAR] = "",
                                            [DOTPTX_PARAM_POINTER] = "pointer",
                                            [DOTPTX_PARAM_DESCRIPTOR] = "descriptor",
                                            [DOTPTX_PARAM_TENSOR_MAP] = "descriptor"};
  const dotptx_param *params = module->data.params.at;
  size_t most = module->data.params.count;
  if (count <= most && count + module->unread_params >= most)
    return NULL;
  Text list = {.arena = arena};
  for (size_t i = 0; i < most; i++)
    text_printf(&list, "\n  %zu. %s: %s%s%s", i + 1, params[i].name, params[i].type,
                *params[i].type && params[i].kind != DOTPTX_PARAM_SCALAR ? " " : "",
                decorations[params[i].kind]);
  return error_new(DOTPTX_BAD_INPUT, "%s takes %zu arguments, but %zu were given%s", module->data.info.name,
                   most, count, text_chars(&list));
}

// Fills in the grid, and the scratch memory that it needs.
static dotptx_error *read_grid(Launch *launch) {
  const dotptx_kernel_info *info = &launch->data->info;
  const uint32_t limits[3] = {INT32_MAX / info->num_ctas, UINT16_MAX, UINT16_MAX};
  for (int axis = 0; axis < 3; axis++) {
    uint32_t extent = launch->request->grid[axis];
    launch->grid[axis] = extent == 0 && axis > 0 ? 1 : extent;
    if (launch->grid[axis] == 0 || extent > limits[axis])
      return error_new(DOTPTX_BAD_INPUT, "a grid has 1 to %u blocks along %c, not %u", limits[axis],
                       "xyz"[axis], extent);
  }
  launch->grid[0] *= info->num_ctas;
  size_t blocks = (size_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
  if (__builtin_mul_overflow(blocks, info->scratch_bytes, &launch->scratch_bytes))
    return error_new(DOTPTX_BAD_INPUT, "there is not enough memory for the scratch of so large a grid");
  return NULL;
}

dotptx_error *launch_prepare(Arena *arena, const dotptx_module *module, const dotptx_launch *given,
                             Launch *launch) {
  dotptx_launch *request = NEW(arena, dotptx_launch, 1);
  *launch =
      (Launch){.arena = arena, .data = &module->data, .is_on_gpu = !module->emulated, .request = request};
  dotptx_error *error = READ_OPTIONS(dotptx_launch, request, given);
  if (error || (error = read_args(arena, &request->args, request->arg_count, request->arg_size)) ||
      (error = read_args(arena, &request->extra_buffers, request->extra_buffer_count, request->arg_size)))
    return error;
  if (!module->emulated && (request->profile || request->host_addresses))
    return error_new(DOTPTX_UNSUPPORTED, "only the emulator can %s",
                     request->profile ? "make a profile" : "use host addresses");
  if ((error = check_count(arena, module, request->arg_count)) || (error = read_grid(launch)) ||
      (error = launch_bind(launch)))
    return error;
  return module_check_apart(module, launch);
}

static dotptx_error *launch_in(Arena *arena, const dotptx_module *module, const dotptx_launch *given,
                               dotptx_result *result) {
  Launch launch;
  dotptx_error *error = launch_prepare(arena, module, given, &launch);
  if (error)
    return error;
  return module->emulated ? launch_emulate(&launch, module->emulated, result)
                          : gpu_launch(&module->gpu, &launch);
}

dotptx_error *dotptx_module_launch(const dotptx_module *module, const dotptx_launch *launch,
                                   dotptx_result **out) {
  Arena arena = {0};
  dotptx_result *result = out ? object_new(sizeof *result) : NULL;
  dotptx_error *error = launch_in(&arena, module, launch, result);
  arena_free(&arena);
  if (!result)
    return error;
  result->device = dotptx_module_device(module);
  return HAND_OVER(error, result, out, object_free);
}

const char *dotptx_result_device(const dotptx_result *result) { return result->device; }
const char *dotptx_result_profile_table(const dotptx_result *result) { return result->profile_table; }
const char *dotptx_result_profile_json(const dotptx_result *result) { return result->profile_json; }
void dotptx_result_free(dotptx_result *result) { object_free(result); }
