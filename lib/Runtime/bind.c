// From each argument to the bytes of its parameter.
#include "Runtime/launch.h"
#include "Runtime/scalar.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>

// One parameter with its argument.
typedef struct {
  Launch *launch;
  const dotptx_param *param;
  const dotptx_arg *arg;
  Slot *slot;
} Binding;

#define REFUSE(binding, ...) arena_format((binding)->launch->arena, __VA_ARGS__)

static bool is_number(const dotptx_arg *arg) {
  return arg->kind == DOTPTX_ARG_INTEGER || arg->kind == DOTPTX_ARG_UNSIGNED || arg->kind == DOTPTX_ARG_REAL;
}

static double real_value(const dotptx_arg *arg) {
  if (arg->kind == DOTPTX_ARG_REAL)
    return arg->real;
  return arg->kind == DOTPTX_ARG_UNSIGNED ? (double)(uint64_t)arg->integer : (double)arg->integer;
}

// Whether the argument is an address that the kernel gets as it is.
static bool is_address(const Binding *b) {
  return b->arg->kind == DOTPTX_ARG_GPU_POINTER ||
         (b->launch->request->host_addresses && is_number(b->arg) && b->arg->kind != DOTPTX_ARG_REAL);
}

// An address with the alignment that the kernel will see.
static uint64_t address_of(const Binding *b) {
  if (is_number(b->arg))
    return (uint64_t)b->arg->integer;
  return (is_address(b) || b->launch->request->host_addresses ? (uintptr_t)b->arg->data
                                                              : b->arg->misalignment) +
         b->arg->offset;
}

static const char *bind_buffer(const Binding *b) {
  Launch *launch = b->launch;
  const dotptx_arg *arg = b->arg;
  if (arg->kind == DOTPTX_ARG_GPU_POINTER && !launch->is_on_gpu)
    return "is in a GPU's memory, which the emulator cannot reach";
  if (is_address(b)) {
    b->slot->value = address_of(b);
    return NULL;
  }
  if (arg->misalignment >= BUFFER_ALIGNMENT)
    return REFUSE(b, "cannot lie %u bytes past a %d-byte boundary", arg->misalignment, BUFFER_ALIGNMENT);
  if (!arg->data && arg->bytes)
    return "has a size but no data";
  if (arg->offset > arg->bytes)
    return REFUSE(b, "begins at byte %zu of a buffer of %zu", arg->offset, arg->bytes);
  b->slot->value = arg->offset;
  for (const Buffer *other = launch->buffers; other < launch->buffers + launch->buffer_count; other++) {
    if (other->data == arg->data && other->bytes == arg->bytes && other->misalignment == arg->misalignment) {
      b->slot->buffer = other;
      return NULL;
    }
    uintptr_t start = (uintptr_t)arg->data, other_start = (uintptr_t)other->data;
    if (start < other_start + other->bytes && other_start < start + arg->bytes)
      return REFUSE(b, "overlaps %s, but with another size or alignment", other->name);
  }
  Buffer *buffer = &launch->buffers[launch->buffer_count++];
  *buffer = (Buffer){.name = arg->name ? arg->name : b->param->name,
                     .data = arg->data,
                     .bytes = arg->bytes,
                     .misalignment = arg->misalignment,
                     .in_slice = arg->in_slice};
  b->slot->buffer = buffer;
  return NULL;
}

static const char *bind_pointer(const Binding *b) {
  b->slot->bytes = sizeof(uint64_t);
  if (b->arg->kind == DOTPTX_ARG_NULL)
    return NULL;
  if (b->arg->kind != DOTPTX_ARG_BUFFER && !is_address(b))
    return "needs a buffer or null";
  const ScalarType *stored = scalar_type(b->arg->type), *wanted = scalar_type(b->param->type);
  if (b->param->kind != DOTPTX_PARAM_SCALAR && stored && wanted && !scalar_holds(stored, wanted))
    return REFUSE(b, "needs an array of %s, not of %s", wanted->name, stored->name);
  if (b->param->divisibility && address_of(b) % b->param->divisibility)
    return REFUSE(b, "must be aligned to %u bytes, as its tt.divisibility promises", b->param->divisibility);
  return bind_buffer(b);
}

static const char *bind_integer(const Binding *b, const ScalarType *type) {
  int64_t value = b->arg->integer;
  double real = real_value(b->arg);
  if (b->arg->kind == DOTPTX_ARG_REAL) {
    if (real != trunc(real) || fabs(real) > 0x1p53)
      return REFUSE(b, "needs an integer of type %s, not %g", b->param->type, real);
    value = (int64_t)real;
  }
  // Neither TTIR nor PTX says reliably which integers are signed, so both ranges will do.
  if (type->bits < 64 && (real >= ldexp(1, type->bits) || real < -ldexp(1, type->bits - 1)))
    return REFUSE(b, "is of type %s, which cannot hold %.0f", b->param->type, real);
  if (b->param->divisibility && value % b->param->divisibility)
    return REFUSE(b, "must be a multiple of %u, as its tt.divisibility promises, and %" PRId64 " is not",
                  b->param->divisibility, value);
  b->slot->value = (uint64_t)(type->bits == 1 ? value & 1 : value);
  return NULL;
}

static const char *bind_scalar(const Binding *b) {
  const ScalarType *type = scalar_type(b->param->type);
  if (!type)
    return REFUSE(b, "is of type %s, which cannot be passed", b->param->type);
  // PTX may declare a pointer as any 64-bit integer, and a float as mere bits.
  bool may_be_pointer = type->bits == 64 && type->class != SCALAR_FLOAT && strcmp(b->param->type, "i64") != 0;
  if (!is_number(b->arg))
    return may_be_pointer ? bind_pointer(b) : REFUSE(b, "needs a number of type %s", b->param->type);
  const ScalarType *as_float = scalar_type(arena_format(b->launch->arena, "f%d", type->bits));
  if (type->class == SCALAR_BITS && b->arg->kind == DOTPTX_ARG_REAL && as_float)
    type = as_float;
  b->slot->bytes = scalar_bytes(type);
  if (type->class != SCALAR_FLOAT)
    return bind_integer(b, type);
  b->slot->value = scalar_float_bits(type, real_value(b->arg));
  return NULL;
}

// An array as a tensor map sees it: outermost dimension first, and strides in elements.
typedef struct {
  const ScalarType *type;
  uint32_t rank, swizzle_bytes;
  const uint32_t *box;
  uint64_t shape[DOTPTX_MAX_RANK], strides[DOTPTX_MAX_RANK];
} Tensor;

static const char *bind_tensor_map(const Binding *b, const Tensor *tensor) {
  if (!tensor->type || tensor->rank < 1 || tensor->rank > DOTPTX_MAX_TENSOR_MAP_RANK)
    return REFUSE(b, "needs an element type and 1 to %d dimensions", DOTPTX_MAX_TENSOR_MAP_RANK);
  if (tensor->strides[tensor->rank - 1] != 1)
    return "is a tensor map, so its last stride must be 1";
  EmuTensorMapArgs *map = NEW(b->launch->arena, EmuTensorMapArgs, 1);
  enum { L2_PROMOTION_128B = 2, FILL_WITH_NAN = 1 };
  *map = (EmuTensorMapArgs){.data_type = tensor->type->tensor_map_type,
                            .rank = tensor->rank,
                            .l2_promotion = L2_PROMOTION_128B,
                            .oob_fill = b->arg->pad_with_nan ? FILL_WITH_NAN : 0};
  static const uint32_t swizzles[] = {0, 32, 64, 128}; // By CUtensorMapSwizzle.
  while (swizzles[map->swizzle] != tensor->swizzle_bytes)
    if (++map->swizzle == COUNT_OF(swizzles))
      return "needs a swizzle of 0, 32, 64 or 128 bytes";
  for (uint32_t inner = 0; inner < tensor->rank; inner++) {
    uint32_t outer = tensor->rank - 1 - inner;
    map->dims[inner] = tensor->shape[outer];
    map->box[inner] = tensor->box[outer];
    map->element_strides[inner] = 1;
    if (inner)
      map->strides[inner - 1] = tensor->strides[outer] * scalar_bytes(tensor->type);
  }
  b->slot->map = map;
  b->slot->bytes = EMU_TENSOR_MAP_BYTES;
  return NULL;
}

// A descriptor of TTIR, whose shape and strides are the parameters that follow. Those are bound already.
static const char *bind_descriptor(const Binding *b) {
  const dotptx_param *param = b->param;
  const char *problem =
      b->arg->kind == DOTPTX_ARG_BUFFER || is_address(b) ? bind_pointer(b) : "needs a buffer";
  if (problem)
    return problem;
  assert(param->rank >= 1 && param->rank <= DOTPTX_MAX_RANK);
  Tensor tensor = {scalar_type(param->type), param->rank, param->swizzle_bytes, param->box, {0}, {0}};
  for (uint32_t i = 0; i < param->rank; i++) {
    tensor.shape[i] = b->slot[1 + i].value;
    tensor.strides[i] = b->slot[1 + param->rank + i].value;
  }
  if (tensor.strides[param->rank - 1] != 1)
    return "is a tensor descriptor, so its last stride must be 1";
  if (param->kind == DOTPTX_PARAM_TENSOR_MAP)
    return bind_tensor_map(b, &tensor);
  return b->arg->pad_with_nan ? "cannot be padded with NaN, because it is not passed as a tensor map" : NULL;
}

// What only other compilers' PTX asks of a tensor map.
static const char *specialize_map(const dotptx_arg *arg, EmuTensorMapArgs *map) {
  enum { TYPE_UINT8 = 0, TYPE_16U4_ALIGN16B = 14 };
  for (uint32_t inner = 0; inner < arg->rank; inner++)
    if (arg->element_strides[arg->rank - 1 - inner])
      map->element_strides[inner] = arg->element_strides[arg->rank - 1 - inner];
  if (arg->padded_fp4 && map->data_type != TYPE_UINT8)
    return "holds pairs of fp4, so it must be an array of bytes";
  if (arg->padded_fp4) {
    map->data_type = TYPE_16U4_ALIGN16B;
    map->dims[0] *= 2;
  }
  if (arg->im2col) {
    map->is_im2col = true;
    map->box[0] = arg->box[1];
    map->box[1] = arg->box[0];
    for (uint32_t inner = 0; inner + 2 < arg->rank; inner++) {
      map->lower_corner[inner] = arg->lower_corner[arg->rank - 3 - inner];
      map->upper_corner[inner] = arg->upper_corner[arg->rank - 3 - inner];
    }
  }
  return NULL;
}

static const char *bind_described_map(const Binding *b) {
  const dotptx_arg *arg = b->arg;
  if (arg->kind != DOTPTX_ARG_TENSOR_MAP && !(arg->kind == DOTPTX_ARG_GPU_POINTER && arg->rank))
    return "needs a tensor map, such as tensormap:a.npy:128x64:128";
  Tensor tensor = {scalar_type(arg->type), arg->rank, arg->swizzle_bytes, arg->box, {0}, {0}};
  uint64_t stride = 1;
  for (uint32_t i = arg->rank <= DOTPTX_MAX_TENSOR_MAP_RANK ? arg->rank : 0; i-- > 0;) {
    tensor.shape[i] = arg->shape[i];
    tensor.strides[i] = arg->strides[arg->rank - 1] ? arg->strides[i] : stride;
    stride *= arg->shape[i];
  }
  const char *problem = bind_tensor_map(b, &tensor);
  return problem || (problem = specialize_map(arg, b->slot->map)) ? problem : bind_buffer(b);
}

static const char *bind(const Binding *b) {
  if (b->param->kind == DOTPTX_PARAM_SCALAR)
    return bind_scalar(b);
  if (b->param->kind == DOTPTX_PARAM_POINTER)
    return bind_pointer(b);
  return b->param->rank ? bind_descriptor(b) : bind_described_map(b);
}

dotptx_error *launch_bind(Launch *launch) {
  const dotptx_param *params = launch->data->params.at;
  size_t count = launch->request->arg_count;
  launch->buffers = NEW(launch->arena, Buffer, count + launch->request->extra_buffer_count + 1);
  launch->slot_count = launch->data->params.count + launch->data->info.scratch_params;
  launch->slots = NEW(launch->arena, Slot, launch->slot_count);
  for (size_t i = count; i < launch->slot_count; i++)
    launch->slots[i] = (Slot){.name = "scratch", .bytes = sizeof(uint64_t)};
  // Descriptors come second, because they read the parameters that follow them.
  for (int descriptors = 0; descriptors <= 1; descriptors++) {
    for (size_t i = 0; i < count; i++) {
      if ((params[i].rank > 0) != descriptors)
        continue;
      launch->slots[i].name = params[i].name;
      const char *problem =
          bind(&(Binding){launch, &params[i], &launch->request->args[i], &launch->slots[i]});
      if (problem)
        return error_new(DOTPTX_BAD_INPUT, "argument %zu (%s) %s", i + 1, params[i].name, problem);
    }
  }
  for (size_t i = 0; i < launch->request->extra_buffer_count; i++) {
    const char *problem = bind_buffer(&(Binding){launch, &(dotptx_param){.name = "a buffer"},
                                                 &launch->request->extra_buffers[i], &(Slot){0}});
    if (problem)
      return error_new(DOTPTX_BAD_INPUT, "extra buffer %zu %s", i + 1, problem);
  }
  return NULL;
}

dotptx_error *launch_pack(const Launch *launch, TensorMapEncoder *encode, void ***values) {
  *values = NEW(launch->arena, void *, launch->slot_count);
  for (size_t i = 0; i < launch->slot_count; i++) {
    const Slot *slot = &launch->slots[i];
    uint64_t value = slot->value + (slot->buffer ? slot->buffer->address : 0);
    if (!slot->map) {
      (*values)[i] = arena_copy(launch->arena, &value, sizeof value);
      continue;
    }
    slot->map->address = value;
    (*values)[i] = arena_alloc(launch->arena, EMU_TENSOR_MAP_BYTES);
    const char *problem = encode(slot->map, (*values)[i]);
    if (problem)
      return error_new(DOTPTX_BAD_INPUT, "argument %zu (%s) cannot be a tensor map: %s", i + 1, slot->name,
                       problem);
  }
  return NULL;
}
