// The kernel's function: its parameters, and what it does before and after its ops.
#include "Emit/Kernel/emit.h"

#include "Analysis/distinct.h"
#include "Analysis/pressure.h"
#include "Emit/Kernel/kernel.h"
#include "IR/descriptors.h"
#include "Support/text.h"

#include <ctype.h>
#include <string.h>

// Triton's launcher always adds these: to scratch memory, and to a profiler's, which goes unused.
enum { ADDED_POINTERS = 2 };

// PTX has fewer letters than Python.
static const char *ptx_identifier(Arena *arena, const char *name) {
  Text text = {.arena = arena};
  for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
    bool plain = *at < 0x80 &&
                 (isalpha(*at) || (isdigit(*at) && text.length) || (*at == '_' && (text.length || at[1])));
    text_printf(&text, plain ? "%c" : "_%02X", *at);
  }
  return text.length ? text_chars(&text) : "kernel";
}

static Param describe_parameter(const Emitter *e, int index) {
  Value value = argument(body_of(e->func), index);
  Param param = {.name = parameter_name(e->c->arena, value),
                 .divisibility = parameter_divisibility(e->func, index)};
  MlirType type = type_of(value);
  bool is_unsigned = false;
  if (ir_type_is_descriptor(type)) {
    param.kind = arrives_as_tensor_map(value) ? DOTPTX_PARAM_TENSOR_MAP : DOTPTX_PARAM_DESCRIPTOR;
    describe_tensor_map(value, &param);
    is_unsigned = ir_descriptor_is_unsigned(type);
    type = ir_descriptor_block(type);
  } else if (ir_type_is_pointer(type)) {
    param.kind = DOTPTX_PARAM_POINTER;
    type = ir_pointer_pointee(type);
  }
  param.type = arena_format(e->c->arena, "%s%s", is_unsigned ? "u" : "", type_info[ty_of_type(type)].ir_name);
  param.type_bits = (uint32_t)ty_bits(ty_of_type(type));
  if (param.kind == DOTPTX_PARAM_TENSOR_MAP && !is_tensor_map(value))
    describe_unused_tensor_map(&param);
  return param;
}

static const char *parameter_type(const Emitter *e, int index) {
  switch (e->c->kernel.params.at[index].kind) {
  case DOTPTX_PARAM_TENSOR_MAP:
    return "!llvm.ptr {llvm.align = 64 : i32, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant}";
  case DOTPTX_PARAM_SCALAR: {
    Ty ty = stored_as(ty_of(argument(body_of(e->func), index)));
    return type_info[ty == TY_I1 ? TY_I8 : ty].ir_name;
  }
  default: return "!llvm.ptr<1>";
  }
}

static int parameter_bytes(const Emitter *e) {
  enum { POINTER_BYTES = 8 };
  const KernelInfo *kernel = &e->c->kernel;
  int end = 0;
  for (size_t i = 0; i < kernel->params.count + ADDED_POINTERS; i++) {
    const Param *param =
        i < kernel->params.count ? &kernel->params.at[i] : &(Param){.kind = DOTPTX_PARAM_POINTER};
    int bytes = POINTER_BYTES;
    if (param->kind == DOTPTX_PARAM_TENSOR_MAP)
      bytes = TENSOR_MAP_BYTES;
    else if (param->kind == DOTPTX_PARAM_SCALAR)
      bytes = max_int((int)param->type_bits / 8, 1);
    int alignment = min_int(bytes, TENSOR_MAP_ALIGNMENT);
    end = round_up(end, alignment) + bytes;
  }
  return end;
}

static bool make_room_for_parameters(Emitter *e) {

  int bytes = parameter_bytes(e);
  if (bytes > MOST_PARAMETER_BYTES)
    return fail(e->c, FAIL_UNSUPPORTED, loc_of(e->func),
                "the kernel's parameters take %d bytes, and a launch passes at most %d", bytes,
                MOST_PARAMETER_BYTES);
  if (bytes > MOST_SMALL_PARAMETER_BYTES)
    need_ptx(e, PTX_LARGE_PARAMETERS);
  return true;
}

static int block_threads(const Emitter *e) {
  return (int)(e->c->options.num_warps + e->c->kernel.extra_warps) << LANE_BITS;
}

static MlirBlock create_function(Emitter *e) {
  KernelInfo *kernel = &e->c->kernel;
  Text text = {.arena = e->c->arena};
  text_printf(&text, "llvm.func @%s(", kernel->name);
  for (size_t i = 0; i < kernel->params.count + ADDED_POINTERS; i++)
    text_printf(&text, "%s%%p%zu: %s", i ? ", " : "", i,
                i < kernel->params.count ? parameter_type(e, (int)i) : "!llvm.ptr<1>");
  text_printf(&text, ") attributes {nvvm.kernel, nvvm.reqntid = array<i32: %d>", block_threads(e));
  int registers =
      (int)(is_null(e->fork) ? e->c->options.max_registers : int_attr(e->fork, ATTR_LAUNCH_REGISTERS, 0));
  if (registers)
    text_printf(&text, ", nvvm.maxnreg = %d : i32", registers);
  else if (registers_needed(e->c->arena, body_of(e->func)) > most_registers(e->c) + OTHER_REGISTERS)
    text_printf(&text, ", nvvm.minctasm = 1 : i32"); // Once it must spill, ptxas may settle for 32 registers.
  if (cluster_size(e->c) > 1)
    text_printf(&text, ", nvvm.cluster_dim = array<i32: %u, 1, 1>", cluster_size(e->c));
  text_printf(&text, "} { llvm.return }");
  Op function = parse_into_module(e, text_chars(&text));
  mlirOperationSetLocation(function, loc_of(e->func));
  MlirBlock entry = body_of(function);
  mlirOperationDestroy(first_op(entry));
  return entry;
}

static Node *parameter_value(Emitter *e, MlirBlock entry, int index) {
  Value given = argument(entry, index);
  Ty ty = ty_of(given);
  return ty ? existing(e->b, ty, given)
            : pure(e->b, TY_I64, "llvm.ptrtoint", NODES(existing(e->b, TY_NONE, given)));
}

// Its extents and strides are the parameters that follow it. One that TMA does not serve pads with zeros.
static void bind_descriptor(Emitter *e, MlirBlock entry, Value descriptor) {
  int last = last_field(descriptor_rank(descriptor));
  Node **fields = new_nodes(e, last + 1);
  for (int field = 0; field < last; field++)
    fields[field] = parameter_value(e, entry, number_of(descriptor) + field);
  fields[last] = is_tensor_map(descriptor) ? fields[BASE_FIELD] : constant(e->b, TY_I1, false);
  if (arrives_as_tensor_map(descriptor))
    fields[BASE_FIELD] = base_in_tensor_map(e, fields[BASE_FIELD]);
  bind_nodes(e, descriptor, fields);
}

static void bind_parameters(Emitter *e, MlirBlock entry) {
  const KernelInfo *kernel = &e->c->kernel;
  for (int i = 0; i < (int)kernel->params.count; i++) {
    Value value = argument(body_of(e->func), i);
    if (is_descriptor(value)) {
      bind_descriptor(e, entry, value);
      continue;
    }
    Node *given = parameter_value(e, entry, i);
    bind_scalar(e, value, ty_of(value) == TY_I1 ? compare(e->b, CMP_NE, given, like(e->b, given, 0)) : given);
  }
  if (kernel->scratch_bytes)
    e->global_scratch = parameter_value(e, entry, (int)kernel->params.count);
}

static void describe_kernel(Emitter *e) {
  Compile *c = e->c;
  c->kernel = (KernelInfo){.name = ptx_identifier(c->arena, string_attr(c->arena, e->func, ATTR_SYM_NAME)),
                           .num_stages = (uint32_t)int_attr(e->func, MARK_STAGES, c->options.num_stages),
                           .shared_bytes = (uint32_t)int_attr(e->func, MARK_SHARED_BYTES, 0),
                           .tmem_columns = (uint32_t)int_attr(e->func, MARK_TENSOR_COLUMNS, 0)};
  FOR_EACH_OP (op, body_of(e->func))
    if (kind_of(op) == OP_SPECIALIZE)
      e->fork = op;
  if (!is_null(e->fork))
    c->kernel.extra_warps = (uint32_t)int_attr(e->fork, ATTR_WARPS, 0);
  e->thieves = ops_of_kind(c->arena, e->func, OP_NEXT_PROGRAM);
  e->paired = has_attr(e->func, MARK_PAIRED);
  list_pairs_relied_on(c, e->func);
  if (c->options.explains)
    c->largest_tensor = largest_tensor(c, e->func);
  for (int i = 0; i < argument_count(body_of(e->func)); i++)
    PUSH(c->arena, c->kernel.params, describe_parameter(e, i));
  FOR_EACH_OF_KIND (descriptor, c, e->func, OP_MAKE_TENSOR_DESCRIPTOR)
    if (is_tensor_map(result_of(descriptor)) && !has_attr(descriptor, MARK_POOLED))
      c->kernel.scratch_bytes += TENSOR_MAP_BYTES;
  e->pooled_maps = pooled_maps(c->arena, e->func);
}

static void emit_prologue(Emitter *e) {
  Builder *b = e->b;
  const KernelInfo *kernel = &e->c->kernel;
  e->thread =
      special_register(e, FORMAT(b, "tid.x {range = #llvm.constant_range<i32, 0, %d>}", block_threads(e)));
  // The shuffle tells ptxas that a warp agrees on its number, which can then live in a uniform register.
  if (kernel->tmem_columns || kernel->extra_warps || e->thieves.count || has_feature(e, FEAT_WGMMA) ||
      has_attr(e->func, MARK_TMA))
    e->warp = pure(b, TY_I32, "nvvm.shfl.sync {kind = #nvvm<shfl_kind idx>}",
                   NODES(i32(b, -1), shift(b, e->thread, -LANE_BITS), i32(b, 0), i32(b, 31)));
  if (kernel->shared_bytes) {
    add_to_module(
        e,
        "llvm.mlir.global external @dotptx$shared() {addr_space = 3 : i32, alignment = 1024 : i64} : !llvm.array<0 x i8>");
    Node *start =
        pure(b, named_type(b, "!llvm.ptr<3>"), "llvm.mlir.addressof {global_name = @dotptx$shared}", 0, NULL);
    e->shared = pure(b, TY_I32, "llvm.ptrtoint", NODES(start));
  }
  e->signals = ops_of_kind(e->c->arena, e->func, OP_SIGNALS);
  if (e->thieves.count)
    open_mailbox(e);
  if (!e->signals.count && !kernel->tmem_columns && !e->pooled_maps.count)
    return;
  if (e->paired) // A pair's allocation reaches into both blocks, so both must have started.
    wait_for_cluster(e);
  if (kernel->tmem_columns)
    allocate_tensor_memory(e);
  start_signals(e);
  build_pooled_maps(e);
  if (kernel->tmem_columns) {
    emit_barrier_for_all(e);
    find_tensor_memory(e);
  } else if (e->pooled_maps.count && is_null(e->fork)) { // The fork has one.
    emit_barrier(e);
  }
}

bool emit(Compile *c, Op module) {
  Emitter e = {.emit_block = emit_block, .c = c, .module = module, .func = kernel_of(module)};
  e.values = e.index_tensors = e.symbols = e.wgmma_a_words = (Map){.arena = c->arena};

  e.b = &e.builder;
  e.axes = analyse_axes(c->arena, e.func);
  e.ranges = (Ranges){&e.axes, {.arena = c->arena}};
  describe_kernel(&e);
  if (!make_room_for_parameters(&e))
    return false;
  MlirBlock entry = create_function(&e);
  builder_start(e.b, c, entry);
  e.b->loc = loc_of(e.func);
  bind_parameters(&e, entry);
  emit_prologue(&e);
  emit_block(&e, body_of(e.func));
  e.b->loc = loc_of(terminator(body_of(e.func)));
  close_turns(&e);
  wait_for_cluster(&e);
  if (e.pooled_maps.count)
    leave_berths(&e);
  if (c->kernel.tmem_columns)
    free_tensor_memory(&e);
  statement(e.b, "llvm.return");
  mlirOperationDestroy(e.func);
  return !c->failure;
}
