// Calls and returns. Each function has one set of registers and one place in local memory, so none may
// recurse.
#include "Emulator/Scalar/scalar.h"

static uint8_t *local_at(Warp *warp, unsigned lane, Slot slot) {
  return emu_locate(warp, lane, SPACE_LOCAL, slot.address, slot.bytes, 1, false).bytes;
}

static void copy_slots(Warp *warp, unsigned lane, const Slot *to, const Slot *from, size_t count) {
  for (size_t i = 0; i < count; i++)
    memmove(local_at(warp, lane, to[i]), local_at(warp, lane, from[i]), to[i].bytes);
}

static void call_function(Warp *warp, const Instr *in) {
  const Call *call = in->detail;
  uint64_t *return_address = warp->regs[call->callee->return_address];
  FOR_EACH_LANE (lane, warp->active) {
    if (return_address[lane])
      emu_fault(warp, lane, "'%s' calls itself, and recursion is not modelled", call->callee->name);
    return_address[lane] = warp->pc;
    copy_slots(warp, lane, call->callee->params.at, call->params, call->param_count);
  }
  emu_jump(warp, warp->active, call->callee->entry);
}

static void return_to_caller(Warp *warp, const Instr *in) {
  const Function *function = in->detail;
  uint64_t *return_address = warp->regs[function->return_address];
  FOR_EACH_LANE (lane, warp->active) {
    uint32_t next = (uint32_t)return_address[lane];
    const Call *call = warp->block->launch->module->code.at[next - 1].detail;
    copy_slots(warp, lane, call->results, function->results.at, call->result_count);
    return_address[lane] = 0;
    emu_jump(warp, lane_bit(lane), next);
  }
}

void emu_exit_lanes(Warp *warp, uint32_t lanes) {
  warp->live &= ~lanes;
  warp->lanes &= ~lanes;
  warp->parked = 0; // They may have been waiting for these.
  warp->leaves = warp->cluster->progressed = true;
  if (!warp->live) {
    warp->state = WARP_EXITED;
    warp->block->live_warps &= ~lane_bit(warp->index);
    warp->cluster->live_warps--;
    emu_release_barriers(warp->block);
    emu_release_cluster_barrier(warp->cluster);
  }
}

static void leave_kernel(Warp *warp, const Instr *in) {
  (void)in;
  emu_exit_lanes(warp, warp->active);
}

static uint64_t argument(Warp *warp, unsigned lane, const Call *call, size_t index) {
  uint64_t value = 0;
  memcpy(&value, local_at(warp, lane, call->params[index]), call->params[index].bytes);
  return value;
}

static void call_vprintf(Warp *warp, const Instr *in) {
  const Call *call = in->detail;
  const Launch *launch = warp->block->launch;
  FOR_EACH_LANE (lane, warp->active) {
    Arena arena = {0};
    Text text = {.arena = &arena};
    uint32_t count =
        emu_format(warp, lane, &text, argument(warp, lane, call, 0), argument(warp, lane, call, 1));
    if (call->result_count)
      memcpy(local_at(warp, lane, call->results[0]), &count, sizeof count);
    if (launch->options.print && !warp->cluster->fault) {
      pthread_mutex_lock(launch->callback_lock);
      launch->options.print(launch->options.context, text_chars(&text), text.length);
      pthread_mutex_unlock(launch->callback_lock);
    }
    arena_free(&arena);
  }
}

static void call_assertfail(Warp *warp, const Instr *in) {
  const Call *call = in->detail;
  unsigned lane = first_lane(warp->active);
  Arena *arena = &warp->cluster->arena;
  const char *message = emu_read_string(warp, lane, arena, argument(warp, lane, call, 0));
  const char *file = emu_read_string(warp, lane, arena, argument(warp, lane, call, 1));
  emu_fault(warp, lane, "assertion failed at %s:%u: %s", file, (uint32_t)argument(warp, lane, call, 2),
            message);
}

typedef struct {
  const char *name;
  Execute *execute;
  size_t param_count, result_count;
  const Slot *params, *results;
} Builtin;

static const Slot vprintf_params[] = {{.bytes = 8}, {.bytes = 8}}, vprintf_result[] = {{.bytes = 4}};
static const Slot assert_params[] = {{.bytes = 8}, {.bytes = 8}, {.bytes = 4}, {.bytes = 8}, {.bytes = 8}};
static const Builtin builtins[] = {
    {"vprintf", call_vprintf, COUNT_OF(vprintf_params), 1, vprintf_params, vprintf_result},
    {"__assertfail", call_assertfail, COUNT_OF(assert_params), 0, assert_params, NULL},
};

static const Builtin *find_builtin(const Function *function) {
  for (size_t i = 0; i < COUNT_OF(builtins) && !function->defined; i++)
    if (strcmp(function->name, builtins[i].name) == 0)
      return &builtins[i];
  return NULL;
}

static bool same_sizes(const Slot *a, size_t a_count, const Slot *b, size_t b_count) {
  for (size_t i = 0; i < a_count && i < b_count; i++)
    if (a[i].bytes != b[i].bytes)
      return false;
  return a_count == b_count;
}

void ptx_link_call(Loader *loader, const Call *call) {
  const Function *callee = call->callee;
  const Builtin *builtin = find_builtin(callee);
  bool matches;
  if (builtin) {
    loader->module->code.at[call->pc].execute = builtin->execute;
    matches = same_sizes(call->params, call->param_count, builtin->params, builtin->param_count) &&
              same_sizes(call->results, call->result_count, builtin->results, builtin->result_count);
  } else {
    matches = same_sizes(call->params, call->param_count, callee->params.at, callee->params.count) &&
              same_sizes(call->results, call->result_count, callee->results.at, callee->results.count);
  }
  if (!builtin && (!callee->defined || callee->is_kernel))
    ptx_error(loader, call->name, "this module defines no function '%s'", callee->name);
  else if (!matches)
    ptx_error(loader, call->name, "the call does not match the parameters of '%s'", callee->name);
}

static const Slot *decode_slots(Decoder *d, size_t *count) {
  if (!ptx_next_is(d, OPERAND_LIST))
    return NULL;
  const Operand *list = ptx_operand(d);
  Slot *slots = NEW(d->loader->arena, Slot, list->count);
  for (size_t i = 0; i < list->count; i++) {
    const Operand *item = &list->items[i];
    if (item->kind == OPERAND_SYMBOL && item->symbol->space == SPACE_PARAM && !item->symbol->param)
      slots[i] = (Slot){(uint32_t)item->symbol->address, (uint32_t)item->symbol->size};
    else
      ptx_reject(d, "'%s' is not a .param variable", item->token.text);
  }
  *count = list->count;
  return slots;
}

static void decode_call(Decoder *d) {
  ptx_take(d, "uni");
  Call *call = NEW(d->loader->arena, Call, 1);
  call->results = decode_slots(d, &call->result_count);
  const Operand *callee = ptx_operand(d);
  if (callee->kind != OPERAND_SYMBOL || callee->symbol->kind != SYMBOL_FUNCTION) {
    ptx_reject(d, "'%s' is not a function, and indirect calls are not modelled", callee->token.text);
    return;
  }
  call->name = callee->token;
  call->callee = callee->symbol->function;
  call->params = decode_slots(d, &call->param_count);
  call->pc = (uint32_t)d->loader->module->code.count;
  d->in->detail = call;
  PUSH(d->loader->scratch, d->loader->calls, call);
}

static void set_return(Instr *in, const Function *function) {
  in->execute = function->is_kernel ? leave_kernel : return_to_caller;
  in->detail = function;
}

static void decode_ret(Decoder *d) {
  ptx_take(d, "uni");
  set_return(d->in, d->loader->function);
}

void ptx_end_function(Loader *loader, Token brace) {
  Instr in = {.opcode = "ret", .counter = EMU_COUNT_CONTROL, .line = brace.line, .column = brace.column};
  set_return(&in, loader->function);
  ptx_append(loader, in);
}

const Opcode ptx_call_opcodes[] = {
    {"call", .execute = call_function, .decode = decode_call},
    {"ret", .decode = decode_ret},
    {"exit", .execute = leave_kernel},
    {0},
};
